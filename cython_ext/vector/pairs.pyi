from cython_ext.containers.arrays import Floats, Indices
from cython_ext.vector.counting import TableCounter

def compute_pair_statistics(
    counter: TableCounter, pearson: bool, rescale: bool = False, penalty_deviations: float | None = None
) -> tuple[Floats, Indices]: ...
