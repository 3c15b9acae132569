"""The square lattice with periodic boundaries that spin glasses and IsoTorus share."""

import math

import numpy as np

from graphmodels.utils.checks import check_integer
from optimize.core.arrays import Indices
from optimize.core.space import MAX_VARIABLES


def build_square_grid(n: int, min_side: int) -> Indices:
    """Return the indices 0..n-1 as a square matrix. `np.roll` then gives each cell's neighbour on the torus."""
    side = math.isqrt(check_integer("n", n, min_side**2, MAX_VARIABLES))
    if side * side != n:
        raise ValueError(f"n must be a square, not {n}")
    return np.arange(n).reshape(side, side)
