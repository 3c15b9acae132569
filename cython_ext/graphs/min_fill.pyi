import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.containers.scopes import Scopes

def find_min_fill_order(
    scopes: Scopes, weights: Integers, scales: Floats, offsets: Floats, max_cells: float
) -> tuple[Indices | None, int, float]: ...
def find_bounded_order(
    scopes: Scopes, random_scales: Floats, max_clique_cells: float
) -> tuple[Indices, NDArray[np.bool_]]: ...
