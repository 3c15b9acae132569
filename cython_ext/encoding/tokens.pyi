import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers

def scan_tokens(data: bytes, comment_characters: bytes) -> tuple[Integers, Indices, Floats, NDArray[np.bool_]]: ...
