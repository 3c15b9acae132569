from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows

class AncestralSampler:
    def __init__(self, families: Layout, log_cells: Floats) -> None: ...
    def sample_rows(self, row_count: int, seed: int) -> PackedRows: ...
