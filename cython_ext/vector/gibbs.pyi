from cython_ext.containers.arrays import Floats, Integers
from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows

SCAN_ORDERS: tuple[str, ...]

class GibbsSampler:
    sweep_nanoseconds: float
    def __init__(self, factors: Layout, log_cells: Floats, sites: Layout) -> None: ...
    def run_sweeps(
        self,
        rows: PackedRows,
        sweep_count: int,
        scan_order: str,
        seed: int,
        exponents: Floats | None = None,
        state_counts: Integers | None = None,
    ) -> None: ...
