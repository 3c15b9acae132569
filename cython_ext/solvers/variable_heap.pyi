from cython_ext.containers.arrays import Floats

class VariableHeap:
    def __init__(self, activities: Floats) -> None: ...
