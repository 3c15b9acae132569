from cython_ext.containers.arrays import Integers, Words
from cython_ext.vector.packed_rows import PackedRows

def indicator_tiles(rows: PackedRows) -> tuple[Words, Integers]: ...
