from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Layout, Scopes

def gather_factors(factors: Layout, log_cells: Floats, outer: Layout, regions_by_factor: Scopes) -> Floats: ...

class RegionBeliefs:
    messages: Floats
    outer_beliefs: Floats
    inner_beliefs: Floats
    sweep_nanoseconds: float
    has_underflow: bool
    def __init__(self, outer: Layout, potentials: Floats, inner: Layout, links: Scopes) -> None: ...
    def shift_messages(self, change: Floats) -> None: ...
    def run_sweep(self, order: Indices, counting_numbers: Floats, bounds: Floats, anchors: Floats) -> float: ...
