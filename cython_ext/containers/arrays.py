"""The array types that cross the kernels' boundary, and aligned allocation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int32]
type Integers = NDArray[np.integer[Any]]
type Words = NDArray[np.uint64]

CACHE_LINE_BYTES = 64


def allocate_aligned_floats(size: int) -> NDArray[np.float32]:
    """Return `size` zeros that start at a cache line boundary, so that no vector load spans two cache lines."""
    itemsize = np.dtype(np.float32).itemsize
    memory = np.zeros(size + CACHE_LINE_BYTES // itemsize, np.float32)
    start: int = -memory.__array_interface__["data"][0] % CACHE_LINE_BYTES // itemsize
    return memory[start : start + size]
