from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows

class TableCounter:
    rows: PackedRows
    weights: Floats | None
    total_weight: float
    def __init__(self, rows: PackedRows, weights: Floats | None = None) -> None: ...
    def to_dense(self) -> TableCounter: ...
    def count_tables(self, layout: Layout) -> Floats: ...
