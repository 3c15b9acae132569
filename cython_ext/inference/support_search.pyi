from cython_ext.containers.arrays import Floats, Integers
from cython_ext.containers.scopes import Layout

class SupportSearch:
    operation_count: float
    def __init__(self, factors: Layout, log_cells: Floats) -> None: ...
    def find_state(self, seed: int, max_operations: float) -> Integers | None: ...
