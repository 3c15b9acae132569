"""Joint counts of all pairs of indicators (see indicators.pyx): the lower triangle of XᵀWX for a binary matrix X.

The counts are produced for a strip of consecutive indicators at a time, by one of three methods:

- Without weights, a count is the population count of the AND of two bit planes.
- With weights, the rows that have an indicator are listed, and their weights are added to all earlier indicators by
  masked vector additions (see indicator_sums.pxd).
- For `SparseRows`, each pair of indicators in each row is visited.
"""

cimport cython
from libc.string cimport memset

from cython_ext.containers.bits cimport count_set_bits, list_set_bits
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.elementary cimport convert_u64_to_f64
from cython_ext.vector.indicator_sums cimport (
    MAX_GROUP_SIZE, SPAN_VECTORS, SPAN_WIDTH, accumulate_group_weights, accumulate_span_weights,
)
from cython_ext.vector.simd cimport (
    LANES64, accumulate_popcount, load_f64, load_u64, reduce_popcount, splat_u64, store_f64, u64v,
)

import numpy as np

cdef enum:
    # Blocks of rows that are processed at a time.
    WEIGHTED_CHUNK_BLOCKS = 64  # one tile of them fits the L1 cache
    UNWEIGHTED_CHUNK_BLOCKS = 31  # the limit of `accumulate_popcount`

    # The cost model of `is_grouping_faster`, in units of adding one row to one span in registers.
    SAMPLING_INTERVAL = 4  # blocks
    GROUPED_COST_PER_SAMPLED_ROW = 5  # the sampling interval, plus a quarter because these sums are in memory
    COST_PER_PATTERN = 2  # to clear it and to marginalise it


@cython.final
cdef class PairCounter:
    """Counts indicators, and pairs of them, on the rows of `counter`. Threads can share an instance."""

    def __init__(self, TableCounter counter not None):
        rows = counter.rows
        self.counter = counter
        if counter.is_sparse:
            csr_matrix, csc_matrix, self.first_indicator = rows.indicator_lists
            self.row_starts = csr_matrix.indptr.astype(np.int64)
            self.row_indicators = csr_matrix.indices.astype(np.int32, copy=False)
            self.column_starts = csc_matrix.indptr.astype(np.int64)
            self.column_rows = csc_matrix.indices.astype(np.int32, copy=False)
            self.tiles = np.empty((0, 0, 64), np.uint64)
        else:
            self.tiles, self.first_indicator = rows.indicators
            if counter.is_weighted:
                self.indicators_by_row = rows.indicators_by_row
        self.variable_count = len(rows.cards)
        self.indicator_count = self.first_indicator[self.variable_count]
        self.width = 64 * ((max(self.indicator_count, self.variable_count) + 63) // 64)

    cdef int add_marginal_counts(self, double* counts) except -1 nogil:
        """Add the count of each indicator to `counts`, which has `width` entries."""
        cdef Py_ssize_t tile, block, span, indicator, i
        cdef int32_t rows[64]
        cdef int row_count
        if self.counter.is_sparse:
            for indicator in range(self.indicator_count):
                for i in range(self.column_starts[indicator], self.column_starts[indicator + 1]):
                    counts[indicator] += self.counter.weight[self.column_rows[i]] if self.counter.is_weighted else 1
        for tile in range(self.tiles.shape[0]):
            check_interrupt()
            for block in range(self.tiles.shape[1]):
                if not self.counter.is_weighted:
                    for i in range(64):
                        counts[64 * tile + i] += count_set_bits(self.tiles[tile, block, i])
                    continue
                row_count = list_set_bits(self.counter.counted_mask[block], 0, rows)
                for span in range(count_spans(min(64, self.indicator_count - 64 * tile))):
                    accumulate_span_weights(
                        &self.indicators_by_row[tile, block, 0], span * SPAN_WIDTH, rows,
                        &self.counter.weight[64 * block], row_count, counts + 64 * tile + span * SPAN_WIDTH,
                    )
        return 0

    cdef int count_strip(self, Py_ssize_t start, Py_ssize_t stop, double* joint) except -1 nogil:
        """Set joint[(p - start) * width + q] to the count of indicators p and q, for start <= p < stop and q < p.

        Other entries are undefined. `start` is a multiple of QUAD_SIZE, and `joint` has QUAD_SIZE - 1 extra rows.
        """
        cdef Py_ssize_t first_block = 0, block_count, indicator
        memset(joint, 0, (stop - start + QUAD_SIZE - 1) * self.width * sizeof(double))
        if self.counter.is_sparse:
            for indicator in range(start, stop):
                add_sparse_counts(self, indicator, joint + (indicator - start) * self.width)
        while first_block < self.tiles.shape[1]:
            check_interrupt()
            if self.counter.is_weighted:
                block_count = min(WEIGHTED_CHUNK_BLOCKS, self.tiles.shape[1] - first_block)
                add_weighted_counts(self, start, stop, first_block, block_count, joint)
            else:
                block_count = min(UNWEIGHTED_CHUNK_BLOCKS, self.tiles.shape[1] - first_block)
                add_unweighted_counts(self, start, stop, first_block, block_count, joint)
            first_block += block_count
        return 0


cdef inline Py_ssize_t count_spans(Py_ssize_t indicator_count) noexcept nogil:
    return (indicator_count + SPAN_WIDTH - 1) // SPAN_WIDTH


cdef inline void add_sparse_counts(PairCounter pairs, Py_ssize_t indicator, double* counts) noexcept nogil:
    """Add the joint counts of one indicator with all earlier ones. Each row's indicators are sorted."""
    cdef Py_ssize_t row, i
    cdef const int32_t* other
    cdef double weight
    for i in range(pairs.column_starts[indicator], pairs.column_starts[indicator + 1]):
        row = pairs.column_rows[i]
        weight = pairs.counter.weight[row] if pairs.counter.is_weighted else 1
        other = &pairs.row_indicators[pairs.row_starts[row]]
        while other[0] < indicator:
            counts[other[0]] += weight
            other += 1


cdef inline void add_quad_counts(
    const uint64_t* quad, const uint64_t* span, Py_ssize_t block_count, double* joint, Py_ssize_t row_stride
) noexcept nogil:
    """Add the joint counts of QUAD_SIZE indicators with a span. Both point into tiles, with 64 words to a block."""
    cdef u64v accumulators[QUAD_SIZE][SPAN_VECTORS]
    cdef Py_ssize_t block
    cdef int i, vector
    cdef double* counts
    for i in range(QUAD_SIZE):
        for vector in range(SPAN_VECTORS):
            accumulators[i][vector] = splat_u64(0)
    for block in range(block_count):
        for i in range(QUAD_SIZE):
            for vector in range(SPAN_VECTORS):
                accumulators[i][vector] = accumulate_popcount(
                    accumulators[i][vector], splat_u64(quad[64 * block + i]),
                    load_u64(span + 64 * block + vector * LANES64),
                )
    for i in range(QUAD_SIZE):
        for vector in range(SPAN_VECTORS):
            counts = joint + i * row_stride + vector * LANES64
            store_f64(counts, load_f64(counts) + convert_u64_to_f64(reduce_popcount(accumulators[i][vector])))


cdef inline void add_unweighted_counts(
    PairCounter pairs, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_block, Py_ssize_t block_count, double* joint
) noexcept nogil:
    cdef Py_ssize_t span, quad, row_indicator, column_indicator
    for span in range(count_spans(stop)):
        column_indicator = span * SPAN_WIDTH
        for quad in range((stop - start + QUAD_SIZE - 1) // QUAD_SIZE):
            row_indicator = start + QUAD_SIZE * quad
            add_quad_counts(
                &pairs.tiles[row_indicator >> 6, first_block, row_indicator & 63],
                &pairs.tiles[column_indicator >> 6, first_block, column_indicator & 63], block_count,
                joint + (row_indicator - start) * pairs.width + column_indicator, pairs.width,
            )


cdef int list_group_rows(
    PairCounter pairs, Py_ssize_t start, int group_size, Py_ssize_t first_block, Py_ssize_t block_count, int32_t* rows
) noexcept nogil:
    """List the rows of positive weight that have any indicator of a group, relative to `first_block`."""
    cdef int row_count = 0, block, i
    cdef uint64_t row_mask
    for block in range(block_count):
        row_mask = 0
        for i in range(group_size):
            row_mask |= pairs.tiles[start >> 6, first_block + block, (start & 63) + i]
        row_mask &= pairs.counter.counted_mask[first_block + block]
        row_count += list_set_bits(row_mask, 64 * block, rows + row_count)
    return row_count


cdef bint is_grouping_faster(
    PairCounter pairs, Py_ssize_t start, int group_size, Py_ssize_t first_block, Py_ssize_t block_count
) noexcept nogil:
    """Estimate, from a sample of blocks, whether rows have enough of a group's indicators to be added just once."""
    cdef int saving = 0, sample, i
    cdef Py_ssize_t block
    cdef uint64_t row_mask, union_mask
    for sample in range((block_count + SAMPLING_INTERVAL - 1) // SAMPLING_INTERVAL):
        block = first_block + sample * SAMPLING_INTERVAL
        union_mask = 0
        for i in range(group_size):
            row_mask = pairs.tiles[start >> 6, block, (start & 63) + i] & pairs.counter.counted_mask[block]
            saving += SAMPLING_INTERVAL * count_set_bits(row_mask)
            union_mask |= row_mask
        saving -= GROUPED_COST_PER_SAMPLED_ROW * count_set_bits(union_mask)
    return saving > COST_PER_PATTERN << group_size


cdef void add_group_counts(
    PairCounter pairs, Py_ssize_t start, int group_size, Py_ssize_t first_block, Py_ssize_t block_count, double* joint
) noexcept nogil:
    """Add the weighted joint counts of a group of consecutive indicators, within one tile, with all earlier ones."""
    cdef int32_t rows[64 * WEIGHTED_CHUNK_BLOCKS]
    cdef const double* weights = &pairs.counter.weight[64 * first_block]
    cdef Py_ssize_t indicator, span, column
    cdef int row_count
    if is_grouping_faster(pairs, start, group_size, first_block, block_count):
        row_count = list_group_rows(pairs, start, group_size, first_block, block_count, rows)
        for span in range(count_spans(start + group_size - 1)):
            column = span * SPAN_WIDTH
            accumulate_group_weights(
                &pairs.indicators_by_row[column >> 6, first_block, 0], column & 63,
                &pairs.indicators_by_row[start >> 6, first_block, 0], start & 63, group_size, rows, weights, row_count,
                joint + column, pairs.width,
            )
        return
    for indicator in range(start, start + group_size):
        row_count = list_group_rows(pairs, indicator, 1, first_block, block_count, rows)
        for span in range(count_spans(indicator)):
            column = span * SPAN_WIDTH
            accumulate_span_weights(
                &pairs.indicators_by_row[column >> 6, first_block, 0], column & 63, rows, weights, row_count,
                joint + (indicator - start) * pairs.width + column,
            )


cdef inline void add_weighted_counts(
    PairCounter pairs, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first_block, Py_ssize_t block_count, double* joint
) noexcept nogil:
    cdef Py_ssize_t indicator = start
    cdef int group_size
    while indicator < stop:
        group_size = min(MAX_GROUP_SIZE, stop - indicator, 64 - (indicator & 63))
        add_group_counts(
            pairs, indicator, group_size, first_block, block_count, joint + (indicator - start) * pairs.width
        )
        indicator += group_size
