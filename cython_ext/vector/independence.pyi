from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.vector.counting import TableCounter

MAX_DEGREES_OF_FREEDOM: int

class IndependenceTest:
    def __init__(self, counter: TableCounter, pearson: bool) -> None: ...
    def __call__(self, x: int, y: int, conditioning_set: Sequence[int] = ()) -> tuple[float, int] | None: ...
    def prune_edges(self, edges: Indices, max_order: int, critical_values: Floats) -> NDArray[np.bool_]: ...
