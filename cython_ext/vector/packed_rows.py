"""Rows of categorical codes stored as bit planes, which is the input format of the vector kernels.

A code is the index of a variable's state. A variable of k states has ceil(log2 k) planes, one for each bit of its code,
lowest first. A block is 64 consecutive rows, and holds one 64-bit word of each plane, so that one instruction on a word
processes 64 rows.

Other arrangements of the same bits are computed on demand and cached: `planes` for counting, `words` for operations on
single rows, and `indicators` for counting all pairs of variables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers, Words
from cython_ext.containers.row_index import RowIndex
from cython_ext.runtime.resources import require_memory
from cython_ext.vector import indicators, packing

MAX_STATES = 2**16  # a code has at most two bytes
FEW_ROWS = 1000  # up to this many, transposing a column-major matrix is faster than packing its columns separately
MAX_VECTOR_WORDS = 8  # the 64-bit words in the widest vector
ALL_BITS = 2**64 - 1


def get_code_dtype(cards: Integers) -> np.dtype[np.uint8] | np.dtype[np.uint16]:
    """Return the smallest type that holds every code."""
    return np.dtype(np.uint8) if cards.max(initial=1) <= 256 else np.dtype(np.uint16)


def count_code_bits(cards: Indices) -> Indices:
    """Return the number of planes of each variable."""
    return np.frexp(cards - 1)[1]


def compute_plane_offsets(cards: Indices) -> NDArray[np.int64]:
    """Return the index of each variable's first plane."""
    bit_counts = count_code_bits(cards)
    return np.cumsum(bit_counts, dtype=np.int64) - bit_counts


def _count_words(bit_count: int) -> int:
    return (bit_count + 63) // 64


@dataclass(eq=False)
class PackedRows:
    """A table of codes, in which values can be missing.

    Attributes
    ----------
    cards : ndarray of int32
        The number of states of each variable.
    row_count : int
        The number of rows. The rows that pad the last block hold valid codes, and are ignored.
    blocks : ndarray of uint64
        Bit r of blocks[b, p] is plane p of row 64 b + r.
    observed_mask : PackedRows or None
        A binary table of the same shape that is 1 where a value is observed, or None if all are. A missing value has
        the code 0.
    """

    cards: Indices
    row_count: int
    blocks: Words
    observed_mask: PackedRows | None = None

    @classmethod
    def zeros(cls, cards: Indices, row_count: int) -> PackedRows:
        """Return rows in which every code is 0."""
        shape = (_count_words(row_count), int(count_code_bits(cards).sum()))
        require_memory(8 * shape[0] * shape[1], f"A table of {row_count:,} rows")
        return cls(cards, row_count, np.zeros(shape, np.uint64))

    @classmethod
    def from_codes(cls, codes: NDArray[Any], cards: Indices) -> PackedRows:
        """Pack a matrix of integers or booleans. Raise ValueError unless 0 <= codes[:, v] < cards[v]."""
        if codes.ndim != 2 or codes.shape[1] != len(cards) or codes.dtype.kind not in "biu":
            raise ValueError(f"expected rows of {len(cards)} integers, not {codes.dtype} {codes.shape}")
        if codes.flags.f_contiguous and not codes.flags.c_contiguous and len(codes) > FEW_ROWS:
            return cls.from_columns(list(codes.T), cards)
        rows = cls.zeros(cards, len(codes))
        if not packing.pack(codes.astype(codes.dtype.newbyteorder("="), copy=False), cards, rows.blocks):
            raise ValueError("a code is outside its variable's states")
        return rows

    @classmethod
    def from_columns(cls, columns: Sequence[Integers], cards: Indices) -> PackedRows:
        """Like `from_codes`, for one array for each variable."""
        rows = cls.zeros(cards, len(columns[0]))
        native_columns = [np.require(column, column.dtype.newbyteorder("="), ["C", "A"]) for column in columns]
        if rows.row_count and not packing.pack_columns(native_columns, cards, rows.blocks):
            raise ValueError("a code is outside its variable's states")
        return rows

    @classmethod
    def from_evidence(cls, cards: Indices, evidence: Indices | None) -> PackedRows:
        """Pack one row in which -1 marks a missing value. With None, every value is missing."""
        codes = np.full((1, len(cards)), -1) if evidence is None else evidence[None]
        row = cls.from_codes(np.maximum(codes, 0), cards)
        row.observed_mask = cls.from_codes(codes >= 0, np.full_like(cards, 2))
        return row

    @classmethod
    def from_planes(cls, planes: Sequence[NDArray[np.uint8]], cards: Indices, row_count: int) -> PackedRows:
        """Join a matrix of planes for each variable, as from `numpy.packbits(..., bitorder="little")`."""
        rows = cls.zeros(cards, row_count)
        padded_planes = np.zeros((rows.blocks.shape[1], 8 * len(rows.blocks)), np.uint8)
        np.concatenate(planes, out=padded_planes[:, : (row_count + 7) // 8])
        rows.blocks[:] = padded_planes.view(np.uint64).T
        return rows

    @classmethod
    def from_words(cls, words: Words, cards: Indices) -> PackedRows:
        """Invert `to_words`."""
        row_count, word_count = words.shape
        block_count = _count_words(row_count)
        padded_words = np.zeros((64 * block_count, word_count), np.uint64)
        padded_words[:row_count] = words
        squares = packing.transpose_squares(padded_words.reshape(block_count, 64, word_count).swapaxes(1, 2))
        blocks = squares.reshape(block_count, 64 * word_count)[:, : count_code_bits(cards).sum()]
        return cls(cards, row_count, np.ascontiguousarray(blocks))

    def to_words(self) -> Words:
        """Return the row-major form, in which plane p of row r is bit p % 64 of words[r, p // 64]."""
        block_count, plane_count = self.blocks.shape
        word_count = max(1, _count_words(plane_count))
        padded_blocks = np.zeros((block_count, 64 * word_count), np.uint64)
        padded_blocks[:, :plane_count] = self.blocks
        squares = packing.transpose_squares(padded_blocks).reshape(block_count, word_count, 64)
        return np.ascontiguousarray(squares.swapaxes(1, 2)).reshape(-1, word_count)[: self.row_count]

    def iter_chunks(self) -> Iterator[tuple[slice, PackedRows]]:
        """Yield chunks of rows, each with its slice. There is one chunk here, but `SparseRows` can have many."""
        yield slice(0, self.row_count), self

    def take_rows(self, row_indices: Integers) -> PackedRows:
        """Return a copy of the selected rows."""
        rows = PackedRows.from_words(self.words.take(row_indices, axis=0), self.cards)
        if self.observed_mask is not None:
            rows.observed_mask = self.observed_mask.take_rows(row_indices)
        return rows

    def mask_cells(self, observed_mask: PackedRows) -> PackedRows:
        """Return a copy of complete rows in which the values that are 0 in `observed_mask` are missing."""
        plane_masks = np.repeat(observed_mask.blocks, count_code_bits(self.cards), axis=1)
        return PackedRows(self.cards, self.row_count, self.blocks & plane_masks, observed_mask)

    def compute_row_keys(self) -> Words:
        """Return words that are equal for two rows exactly if their codes and their missing values are."""
        return self.to_words() if self.observed_mask is None else np.hstack([self.words, self.observed_mask.words])

    def merge_duplicates(self, weights: Floats | None) -> tuple[PackedRows, Floats]:
        """Return the distinct rows in order of first appearance, and the total weight of each."""
        keys = self.compute_row_keys().view(np.uint8)
        index = RowIndex(keys.shape[1])
        total_weights = np.bincount(index.add_rows(keys), weights).astype(float)
        distinct_keys = index.rows.view(np.uint64)
        if self.observed_mask is None:
            return PackedRows.from_words(distinct_keys, self.cards), total_weights
        word_count = self.words.shape[1]
        rows = PackedRows.from_words(distinct_keys[:, :word_count], self.cards)
        rows.observed_mask = PackedRows.from_words(distinct_keys[:, word_count:], self.observed_mask.cards)
        return rows, total_weights

    def to_codes(self, dtype: DTypeLike | None = None) -> Integers:
        """Return the matrix of codes, by default in the smallest type. A missing value is 0."""
        code_dtype = np.dtype(get_code_dtype(self.cards) if dtype is None else dtype)
        require_memory(code_dtype.itemsize * self.row_count * len(self.cards), f"A table of {self.row_count:,} rows")
        codes = np.empty((self.row_count, len(self.cards)), code_dtype)
        packing.unpack(self.blocks, self.cards, codes)
        return codes

    def get_codes_at(self, row_indices: Integers, variables: Integers) -> Integers:
        """Return the code of variables[i] in row row_indices[i], for each i."""
        bit_counts = count_code_bits(self.cards)
        first_planes = self.first_plane[variables]
        codes = np.zeros(len(variables), np.int64)
        for bit in range(bit_counts.max()):
            has_bit = bit_counts[variables] > bit
            words = self.blocks[row_indices[has_bit] >> 6, first_planes[has_bit] + bit].view(np.int64)
            codes[has_bit] |= (words >> (row_indices[has_bit] & 63) & 1) << bit
        return codes

    def get_column(self, variable: int) -> Integers:
        """Return the codes of one variable, with -1 for a missing value."""
        card = self.cards[variable : variable + 1]
        codes = np.zeros(self.row_count, get_code_dtype(card))
        for bit in range(count_code_bits(card)[0]):
            plane = np.ascontiguousarray(self.blocks[:, self.first_plane[variable] + bit]).view(np.uint8)
            codes |= np.unpackbits(plane, count=self.row_count, bitorder="little") * codes.dtype.type(1 << bit)
        if self.observed_mask is None:
            return codes
        return np.where(self.observed_mask.get_column(variable), codes, np.int32(-1))

    def get_evidence(self, row_index: int | np.integer[Any]) -> Indices:
        """Return the codes of one row, with -1 for a missing value."""
        row = self.take_rows(np.array([row_index]))
        evidence: Indices = row.to_codes(np.int32)[0]
        if row.observed_mask is not None:
            evidence[row.observed_mask.to_codes()[0] == 0] = -1
        return evidence

    def insert_evidence(self, cards: Indices, evidence: Indices | None) -> PackedRows:
        """Return rows over `cards` that have the codes of `evidence` where it is not -1.

        These rows must come from a model conditioned on that evidence, in which an observed variable has no planes.
        """
        if evidence is None:
            return self
        rows = PackedRows.zeros(cards, self.row_count)
        bit_counts = count_code_bits(cards)
        code_by_plane = np.repeat(evidence, bit_counts)
        bit_by_plane = np.arange(len(code_by_plane)) - np.repeat(compute_plane_offsets(cards), bit_counts)
        rows.blocks[:, code_by_plane >> bit_by_plane & 1 == 1] = ALL_BITS
        rows.blocks[:, code_by_plane < 0] = self.blocks
        return rows

    @cached_property
    def first_plane(self) -> NDArray[np.int64]:
        """The index of each variable's first plane."""
        return compute_plane_offsets(self.cards)

    @cached_property
    def words(self) -> Words:
        """The cached result of `to_words`. It is not updated if a kernel changes `blocks`."""
        return self.to_words()

    @cached_property
    def missing_counts(self) -> Integers:
        """The number of missing values in each row."""
        if self.observed_mask is None:
            return np.zeros(self.row_count, np.int64)
        return len(self.cards) - np.bitwise_count(self.observed_mask.words).sum(axis=1, dtype=np.int64)

    @cached_property
    def present(self) -> Words:
        """For each block, the mask of the rows that are not padding. Zero words extend it to whole vectors."""
        vector_count = (_count_words(self.row_count) + MAX_VECTOR_WORDS - 1) // MAX_VECTOR_WORDS
        row_masks = np.zeros(vector_count * MAX_VECTOR_WORDS, np.uint64)
        full_block_count, remaining_row_count = divmod(self.row_count, 64)
        row_masks[:full_block_count] = ALL_BITS
        if remaining_row_count:
            row_masks[full_block_count] = 2**remaining_row_count - 1
        return row_masks

    @cached_property
    def planes(self) -> Words:
        """The transpose of `blocks`, padded like `present`, for the kernels that scan along a plane."""
        planes = np.zeros((self.blocks.shape[1], len(self.present)), np.uint64)
        planes[:, : len(self.blocks)] = self.blocks.T
        return planes

    @cached_property
    def indicators(self) -> tuple[Words, Integers]:
        """The one-hot planes, and each variable's first one; see indicators.pyx."""
        return indicators.indicator_tiles(self)

    @cached_property
    def indicators_by_row(self) -> Words:
        """The transposed indicators: bit i of element [t, b, r] is indicator 64 t + i of row 64 b + r."""
        return packing.transpose_squares(self.indicators[0])
