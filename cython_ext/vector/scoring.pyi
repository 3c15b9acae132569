from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows

def sum_tables(layout: Layout, cells: Floats, rows: PackedRows) -> Floats: ...
