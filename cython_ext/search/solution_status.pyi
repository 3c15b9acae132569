import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats

NEW: int
PENDING: int
EVALUATED: int
INFEASIBLE: int

def mark_pending(statuses: NDArray[np.uint8], solution_ids: list[int]) -> None: ...
def record_values(
    statuses: NDArray[np.uint8],
    stored_values: Floats,
    solution_ids: list[int],
    values: list[float],
    sign: int,
    best_fitness: float,
) -> tuple[int, int, int, list[int]]: ...
