import numpy as np
from numpy.typing import ArrayLike, NDArray

from cython_ext.containers.arrays import Floats, Indices, Words
from cython_ext.vector.packed_rows import PackedRows

HIDDEN_UNIT_MULTIPLE: int

class AutoregressiveKernel:
    values: NDArray[np.float32]
    unit_count: int
    hidden_count: int
    source_count: int
    def __init__(
        self, cards: Indices, unit_variables: Indices, unit_states: Indices, hidden_count: int, has_direct: bool
    ) -> None: ...
    def get_weights(self, name: str) -> NDArray[np.float32]: ...
    def set_weights(self, name: str, weights: ArrayLike) -> None: ...
    def estimate_nanoseconds(self, block_count: float) -> float: ...
    def compute_log_prob(self, rows: PackedRows, free: Words | None = None) -> Floats: ...
    def sample_rows(self, seeds: Words, free: Words | None = None, fixed: Words | None = None) -> PackedRows: ...
