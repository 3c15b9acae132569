"""Contingency tables of packed rows, with or without weights.

A small table is counted by recursive partitioning: a bit mask of rows is split by each plane of the scope in turn, and
each leaf of the recursion is one cell, whose count is a population count. That work doubles with each plane, so a
larger table is counted by computing each row's cell index and incrementing that cell.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from cython_ext.containers.bits cimport count_trailing_zeros
from cython_ext.containers.scopes cimport Layout, get_scope, get_scope_length
from cython_ext.vector.cell_indices cimport compute_cell_indices
from cython_ext.vector.simd cimport (
    BLOCK_VECTORS64, LANES64, add_where_f64, f64v, has_set_bit, load_f64, load_u64, popcount_u64, splat_f64, splat_u64,
    store_u64, sum_f64, sum_u64, u64v,
)

import numpy as np

from cython_ext.runtime.threads import parallel_for

cdef enum:
    CHUNK_BLOCKS = 64  # blocks of rows counted at a time, so that the masks of the recursion stay in the L1 cache
    # The most planes for which partitioning is faster than indexing. A weighted leaf costs more than a popcount.
    MAX_PARTITION_PLANES = 6
    MAX_WEIGHTED_PARTITION_PLANES = 3

# Estimated times for one block of rows, which decide how many threads are used.
cdef const double NANOSECONDS_PER_LEAF = 0.2
cdef const double NANOSECONDS_PER_WEIGHTED_LEAF = 2
cdef const double NANOSECONDS_PER_INDEXED_TABLE = 50


cdef inline double count_rows(const uint64_t* row_mask, Py_ssize_t block_count) noexcept nogil:
    """Return the number of rows in `row_mask`. `block_count` is a multiple of the vector width."""
    cdef u64v counts = splat_u64(0)
    cdef Py_ssize_t vector
    for vector in range(block_count // LANES64):
        counts += popcount_u64(load_u64(row_mask + vector * LANES64))
    return sum_u64(counts)


cdef inline double sum_row_weights(
    const uint64_t* row_mask, Py_ssize_t block_count, const double* weights
) noexcept nogil:
    """Return the total weight of the rows in `row_mask`."""
    cdef f64v sums[4]  # independent accumulators, which hide the latency of the addition
    cdef Py_ssize_t block
    cdef int vector
    for vector in range(4):
        sums[vector] = splat_f64(0)
    for block in range(block_count):
        if row_mask[block]:
            for vector in range(BLOCK_VECTORS64):
                sums[vector & 3] = add_where_f64(
                    sums[vector & 3], row_mask[block] >> (vector * LANES64), load_f64(weights + vector * LANES64)
                )
        weights += 64
    return sum_f64((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef void count_by_partitioning(
    TableCounter counter, const IndexTerm* terms, int term_count, const uint64_t* row_mask, Py_ssize_t first_block,
    Py_ssize_t block_count, double* cells,
) noexcept nogil:
    """Split the rows in `row_mask` by the first term's plane, and recurse on both parts.

    An empty part is skipped, so a bit pattern that is not a valid code never addresses a cell.
    """
    if term_count == 0:
        if counter.is_weighted:
            cells[0] += sum_row_weights(row_mask, block_count, &counter.weight[64 * first_block])
        else:
            cells[0] += count_rows(row_mask, block_count)
        return
    cdef uint64_t zero_mask[CHUNK_BLOCKS]
    cdef uint64_t one_mask[CHUNK_BLOCKS]
    cdef const uint64_t* plane = &counter.planes[terms.plane, first_block]
    cdef u64v rows, ones, zero_union = splat_u64(0), one_union = splat_u64(0)
    cdef Py_ssize_t vector
    for vector in range(block_count // LANES64):
        rows = load_u64(row_mask + vector * LANES64)
        ones = rows & load_u64(plane + vector * LANES64)
        store_u64(one_mask + vector * LANES64, ones)
        store_u64(zero_mask + vector * LANES64, rows ^ ones)
        one_union |= ones
        zero_union |= rows ^ ones
    if has_set_bit(zero_union):
        count_by_partitioning(counter, terms + 1, term_count - 1, zero_mask, first_block, block_count, cells)
    if has_set_bit(one_union):
        count_by_partitioning(
            counter, terms + 1, term_count - 1, one_mask, first_block, block_count, cells + terms.stride
        )


cdef void count_by_indexing(
    TableCounter counter, const IndexTerm* terms, int term_count, const uint64_t* row_mask, Py_ssize_t first_block,
    Py_ssize_t block_count, double* cells,
) noexcept nogil:
    """Add the weight of each row in `row_mask` to its cell."""
    cdef uint32_t cell_indices[64]
    cdef uint64_t remaining_rows
    cdef Py_ssize_t block, row
    for block in range(first_block, first_block + block_count):
        remaining_rows = row_mask[block - first_block]
        if remaining_rows:
            compute_cell_indices(
                terms, terms + term_count, &counter.planes[0, block], counter.planes.shape[1], cell_indices
            )
        while remaining_rows:
            row = count_trailing_zeros(remaining_rows)
            cells[cell_indices[row]] += counter.weight[64 * block + row] if counter.is_weighted else 1.0
            remaining_rows &= remaining_rows - 1


@cython.final
cdef class TableCounter:
    """Counts tables over `rows`, a `PackedRows` or `SparseRows`, with an optional weight for each row.

    A row is excluded from the tables in whose scope it has a missing value.
    """

    def __init__(self, rows, weights=None):
        self.rows = rows
        self.weights = weights
        self.is_sparse = hasattr(rows, "indicator_lists")
        self.is_weighted = weights is not None
        self.has_missing = rows.observed_mask is not None
        if not self.is_sparse:
            self.planes = rows.planes
        if self.has_missing:
            self.observed_planes = rows.observed_mask.planes
            self.cards = rows.cards
        if weights is None:
            self.counted_mask = rows.present
            self.total_weight = rows.row_count
            return
        padded_weights = np.zeros(64 * len(rows.present))
        padded_weights[:rows.row_count] = weights
        self.weight = padded_weights
        self.total_weight = padded_weights.sum()
        self.counted_mask = np.packbits(padded_weights > 0, bitorder="little").view(np.uint64)

    def to_dense(self):
        """Return a counter of the same rows that has all of their bit planes in memory."""
        if not self.is_sparse:
            return self
        return TableCounter(self.rows.packed(), self.weights)

    cdef void add_counts(
        self, const IndexTerm* terms, int term_count, const int32_t* variables, int variable_count, double* cells
    ) noexcept nogil:
        """Add the table over `variables`, indexed by `terms`, to `cells`. The counter must not be sparse."""
        cdef uint64_t complete_mask[CHUNK_BLOCKS]
        cdef const uint64_t* row_mask
        cdef Py_ssize_t first_block = 0, block_count, block, i
        while first_block < self.counted_mask.shape[0]:
            block_count = min(CHUNK_BLOCKS, self.counted_mask.shape[0] - first_block)
            row_mask = &self.counted_mask[first_block]
            if self.has_missing:
                memcpy(complete_mask, row_mask, block_count * sizeof(uint64_t))
                row_mask = complete_mask
                for i in range(variable_count):
                    if self.cards[variables[i]] == 1:  # its value is known even where it is missing
                        continue
                    for block in range(block_count):
                        complete_mask[block] &= self.observed_planes[variables[i], first_block + block]
            if term_count <= (MAX_WEIGHTED_PARTITION_PLANES if self.is_weighted else MAX_PARTITION_PLANES):
                count_by_partitioning(self, terms, term_count, row_mask, first_block, block_count, cells)
            else:
                count_by_indexing(self, terms, term_count, row_mask, first_block, block_count, cells)
            first_block += CHUNK_BLOCKS

    def count_tables(self, Layout layout not None):
        """Return the counts of every table of `layout`, as its flat array of cells."""
        layout.check_cards(self.rows.cards)
        if self.is_sparse:
            return sum(
                TableCounter(chunk, self.weights[row_slice] if self.is_weighted else None).count_tables(layout)
                for row_slice, chunk in self.rows.iter_chunks()
            )
        cdef double[::1] cells = np.zeros(layout.cell_count)

        def count_scopes(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t scope
            with nogil:
                for scope in range(start, stop):
                    self.add_counts(
                        layout.term + layout.first_term[scope], layout.first_term[scope + 1] - layout.first_term[scope],
                        get_scope(layout, scope), get_scope_length(layout, scope), &cells[layout.offset[scope]],
                    )

        leaf_nanoseconds = NANOSECONDS_PER_WEIGHTED_LEAF if self.is_weighted else NANOSECONDS_PER_LEAF
        block_nanoseconds = min(
            leaf_nanoseconds * layout.cell_count, NANOSECONDS_PER_INDEXED_TABLE * layout.scope_count
        )
        parallel_for(count_scopes, layout.scope_count, block_nanoseconds * len(self.counted_mask))
        return cells.base
