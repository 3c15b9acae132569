# Weighted counts of indicators (see indicators.pyx) over a list of rows.
#
# `row_words` is one tile of `PackedRows.indicators_by_row`: a word for each row, with a bit for each of 64 indicators.
# A span is a run of indicators whose sums fit in registers. A row's word is the lane mask for adding its weight.
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from cython_ext.vector.simd cimport LANES64, add_where_f64, f64v, load_f64, splat_f64, store_f64


cdef enum:
    SPAN_VECTORS = 4  # independent accumulators, which hide the latency of the addition
    SPAN_WIDTH = SPAN_VECTORS * LANES64
    MAX_GROUP_SIZE = 8  # a group needs 2^size spans of scratch memory, which should stay in the cache


cdef inline void accumulate_span_weights(
    const uint64_t* row_words, int first_bit, const int32_t* rows, const double* weights, int row_count, double* sums
) noexcept nogil:
    """Add to sums[j] the weights of the listed `rows` that have bit first_bit + j set, for j < SPAN_WIDTH."""
    cdef f64v totals[SPAN_VECTORS]
    cdef uint64_t lane_mask
    cdef int i, vector
    for vector in range(SPAN_VECTORS):
        totals[vector] = load_f64(sums + vector * LANES64)
    for i in range(row_count):
        lane_mask = row_words[rows[i]] >> first_bit
        for vector in range(SPAN_VECTORS):
            totals[vector] = add_where_f64(totals[vector], lane_mask >> (vector * LANES64), splat_f64(weights[rows[i]]))
    for vector in range(SPAN_VECTORS):
        store_f64(sums + vector * LANES64, totals[vector])


cdef inline void accumulate_group_weights(
    const uint64_t* row_words, int first_bit, const uint64_t* group_words, int first_group_bit, int group_size,
    const int32_t* rows, const double* weights, int row_count, double* sums, Py_ssize_t sums_stride,
) noexcept nogil:
    """Add to sums[k * sums_stride + j] the weights of the `rows` that have both indicator j and group indicator k.

    Indicator j is bit first_bit + j of `row_words`, and group indicator k is bit first_group_bit + k of `group_words`.
    This is the method of the four Russians: each row is added once, to the span of its pattern of group bits, and the
    2^group_size spans are then marginalised.
    """
    cdef double pattern_sums[(1 << MAX_GROUP_SIZE) * SPAN_WIDTH]
    cdef double* target
    cdef f64v totals[SPAN_VECTORS]
    cdef f64v sums_with_bit, weight
    cdef uint64_t lane_mask
    cdef int i, vector, bit, pattern
    memset(pattern_sums, 0, sizeof(double) * SPAN_WIDTH << group_size)
    for i in range(row_count):
        lane_mask = row_words[rows[i]] >> first_bit
        weight = splat_f64(weights[rows[i]])
        target = pattern_sums + SPAN_WIDTH * (group_words[rows[i]] >> first_group_bit & ((1 << group_size) - 1))
        for vector in range(SPAN_VECTORS):
            store_f64(
                target + vector * LANES64,
                add_where_f64(load_f64(target + vector * LANES64), lane_mask >> (vector * LANES64), weight),
            )
    # Total the patterns that have the highest remaining bit, and merge them into the patterns without it.
    for bit in range(group_size - 1, -1, -1):
        for vector in range(SPAN_VECTORS):
            totals[vector] = load_f64(sums + bit * sums_stride + vector * LANES64)
        for pattern in range(1 << bit):
            for vector in range(SPAN_VECTORS):
                target = pattern_sums + SPAN_WIDTH * pattern + vector * LANES64
                sums_with_bit = load_f64(target + (SPAN_WIDTH << bit))
                totals[vector] += sums_with_bit
                store_f64(target, load_f64(target) + sums_with_bit)
        for vector in range(SPAN_VECTORS):
            store_f64(sums + bit * sums_stride + vector * LANES64, totals[vector])
