from cython_ext.vector.counting import TableCounter

class FamilyScores:
    def __init__(self, counter: TableCounter, k2: bool) -> None: ...
