"""Rows in which most codes are 0. They are kept as a sparse matrix, and packed one chunk at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from cython_ext.containers.arrays import Indices, Words
from cython_ext.vector.packed_rows import MAX_VECTOR_WORDS, PackedRows, compute_plane_offsets, count_code_bits

# The packed size of a chunk: small beside the memory limit, and large beside the overhead of Python for each chunk.
MAX_CHUNK_BYTES = 2**23


class SparseRows(PackedRows):
    """`codes` is a SciPy CSR matrix with sorted indices, no duplicates and no stored zeros.

    `blocks` is built only if a kernel needs all the rows at once.
    """

    def __init__(self, cards: Indices, codes: Any) -> None:
        self.cards = cards
        self.row_count = codes.shape[0]
        self.codes = codes
        self.observed_mask = None

    @cached_property
    def blocks(self) -> Words:  # type: ignore[override]
        return self.packed().blocks

    def packed(self) -> PackedRows:
        """Return all the rows in dense form, without caching them."""
        return self._pack_range(0, self.row_count)

    def iter_chunks(self) -> Iterator[tuple[slice, PackedRows]]:
        """Yield packed chunks of rows, each with its slice. All but the last have a whole number of vectors."""
        plane_count = max(1, int(count_code_bits(self.cards).sum()))
        vector_count = max(1, MAX_CHUNK_BYTES // (8 * MAX_VECTOR_WORDS * plane_count))
        chunk_size = 64 * MAX_VECTOR_WORDS * vector_count
        for start in range(0, max(1, self.row_count), chunk_size):
            yield slice(start, start + chunk_size), self._pack_range(start, min(start + chunk_size, self.row_count))

    def _pack_range(self, start: int, stop: int) -> PackedRows:
        rows = PackedRows.zeros(self.cards, stop - start)
        row_starts = self.codes.indptr[start : stop + 1]
        entries = slice(row_starts[0], row_starts[-1])
        row_indices = np.repeat(np.arange(stop - start), np.diff(row_starts))
        first_planes = compute_plane_offsets(self.cards)[self.codes.indices[entries]]
        word_indices = (row_indices >> 6) * rows.blocks.shape[1] + first_planes
        for bit in range(count_code_bits(self.cards).max()):
            is_set = self.codes.data[entries] >> bit & 1 == 1
            row_bits = np.uint64(1) << (row_indices[is_set] & 63).astype(np.uint64)
            np.add.at(rows.blocks.ravel(), word_indices[is_set] + bit, row_bits)
        return rows

    @cached_property
    def indicator_lists(self) -> tuple[Any, Any, Any]:
        """A column for each state but 0, as a CSR and a CSC matrix, and the index of each variable's first column."""
        first_indicator = np.concatenate([[0], np.cumsum(self.cards - 1, dtype=np.int64)])
        indices = (first_indicator[self.codes.indices] + self.codes.data - 1).astype(np.int32)
        shape = (self.row_count, int(first_indicator[-1]))
        matrix = type(self.codes)((np.ones(len(indices), bool), indices, self.codes.indptr), shape=shape)
        return matrix, matrix.tocsc(), first_indicator
