"""A packed, indexed store of every solution that a run has proposed."""

from array import array

import numpy as np

import graphmodels as gm
from cython_ext.containers.row_index import RowIndex
from cython_ext.search.solution_status import EVALUATED, INFEASIBLE, NEW, PENDING
from optimize.core.arrays import Codes, Indices, Values
from optimize.core.space import Space

__all__ = ["EVALUATED", "INFEASIBLE", "NEW", "PENDING", "Archive"]

# Beside the packed row: two slots of the hash index, the value, the status and an entry of the evaluation log.
OVERHEAD_BYTES_PER_SOLUTION = 41
# While the arrays double, the old and the new ones both exist.
PEAK_GROWTH_FACTOR = 3


class Archive:
    """Assigns each distinct row of codes a solution ID, in order of first appearance.

    Anyone may add rows. Only `RunState` writes the other attributes, and it never overwrites a value.

    Attributes
    ----------
    statuses : ndarray of uint8
        By solution ID: NEW, PENDING, EVALUATED or INFEASIBLE.
    values : ndarray of float
        By solution ID: the first value of an evaluated solution.
    evaluation_ids, evaluation_values : array.array
        The solution ID and the value of every evaluation, in order.
    """

    def __init__(self, space: Space) -> None:
        self._variable_count = len(space.cards)
        self._dtype = space.dtype
        self._is_binary = bool(space.cards.max() <= 2)
        row_bytes = -(-self._variable_count // 8) if self._is_binary else self._variable_count * space.dtype.itemsize
        self._index = RowIndex(row_bytes)
        self.statuses = np.zeros(0, np.uint8)
        self.values: Values = np.empty(0)
        self.evaluation_ids = array("q")
        self.evaluation_values = array("d")

    @property
    def is_full(self) -> bool:
        """Whether the next doubling could exceed the memory limit."""
        solution_bytes = int(self._index.rows.shape[1]) + OVERHEAD_BYTES_PER_SOLUTION
        return PEAK_GROWTH_FACTOR * len(self._index) * solution_bytes > int(gm.get_config()["memory_limit"])

    def _grow_arrays(self) -> None:
        padding = (0, len(self._index))
        self.values = np.pad(self.values, padding)
        self.statuses = np.pad(self.statuses, padding)

    def add_rows(self, codes: Codes) -> Indices:
        """Return the solution IDs of the rows, adding those that are not in the archive."""
        keys = np.packbits(codes, axis=1) if self._is_binary else codes
        solution_ids = self._index.add_rows(np.ascontiguousarray(keys).view(np.uint8))
        if len(self._index) > len(self.values):
            self._grow_arrays()
        return solution_ids

    def add_row(self, row: Codes) -> int:
        """`add_rows` for one row, without the overhead of NumPy calls."""
        solution_id = self._index.add_bit_row(row.tobytes()) if self._is_binary else self._index.add_row(row.tobytes())
        if solution_id >= len(self.values):
            self._grow_arrays()
        return solution_id

    def get_codes(self, solution_ids: Indices | list[int]) -> Codes:
        """Return a new array with the rows of these solutions."""
        keys = self._index.rows.take(solution_ids, axis=0)
        return np.unpackbits(keys, axis=1, count=self._variable_count) if self._is_binary else keys.view(self._dtype)

    def get_int64_row(self, solution_id: int) -> Codes:
        """Return one row as int64, without the overhead of `get_codes`."""
        if self._is_binary:
            return np.frombuffer(self._index.get_bits(solution_id, self._variable_count), np.int64)
        row: Codes = self._index.rows[solution_id].view(self._dtype).astype(np.int64)
        return row

    def find_first_occurrences(self, solution_ids: Indices, max_status: int) -> Indices:
        """Return the index in `solution_ids` of the first occurrence of each solution with at most that status."""
        indices = np.sort(np.unique(solution_ids, return_index=True)[1])
        return indices[self.statuses[solution_ids[indices]] <= max_status]
