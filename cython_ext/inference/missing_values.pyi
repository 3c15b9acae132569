import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Words
from cython_ext.containers.scopes import Layout
from cython_ext.vector.packed_rows import PackedRows

MAX_ROW_CELLS: int

class MissingValueEliminator:
    def __init__(self, layout: Layout, log_cells: Floats, order: Indices, max_cells: float) -> None: ...
    def compute_log_sums(self, rows: PackedRows) -> Floats: ...
    def complete_rows(
        self, rows: PackedRows, row_indices: NDArray[np.int64], seeds: Words | None
    ) -> tuple[Words, Floats]: ...
    def compute_expected_counts(self, rows: PackedRows, weights: Floats) -> Floats: ...
