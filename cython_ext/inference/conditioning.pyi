from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Layout

def condition_tables(layout: Layout, cells: Floats, states: Indices) -> tuple[Layout, Floats]: ...
