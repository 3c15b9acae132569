"""Ancestral (forward) sampling from a Bayesian network, a block of 64 rows at a time.

A child's state is found by binary search in its cumulative distribution. Each step of the search yields one bit of the
state's code for all 64 rows, which is one word of a bit plane, so the output needs no packing.
"""

cimport cython
from libc.math cimport exp, rint
from libc.stdint cimport int64_t, uint32_t, uint64_t

from cython_ext.containers.bits cimport count_code_bits
from cython_ext.containers.scopes cimport IndexTerm, Layout, get_plane_count, get_table_size
from cython_ext.containers.splitmix cimport derive_rng_state
from cython_ext.vector.cell_indices cimport compute_cell_indices
from cython_ext.vector.simd cimport (
    BLOCK_VECTORS32, LANES32, add_where_u32, compare_less_u32, load_u32, lookup_u32, splat_u32, store_u32, u32v,
)
from cython_ext.vector.xoshiro cimport XoshiroState, draw_block, seed_generators

import numpy as np

from cython_ext.runtime.threads import parallel_for
from cython_ext.vector.packed_rows import PackedRows

cdef const uint32_t FIXED_POINT_ONE = 0x80000000U  # probabilities are multiples of 2^-31
cdef const double MIN_LOG_PROBABILITY = -745  # exp underflows to 0 below this

# Estimated times for one block, which decide how many threads are used.
cdef const double NANOSECONDS_PER_BLOCK = 50
cdef const double NANOSECONDS_PER_INDEX_TERM = 5


@cython.final
cdef class AncestralSampler:
    """Samples from a product of conditional tables, given as logarithms.

    Each family lists the parents and then the child, and the families are in topological order.
    """

    cdef Layout families
    # The cumulative probabilities in fixed point. Each context of a family has a power of two of entries.
    cdef uint32_t[::1] thresholds
    cdef int64_t[::1] threshold_offsets  # by family
    cdef uint32_t[:, ::1] terms  # the families' `IndexTerm`s, with strides for `thresholds`

    def __init__(self, Layout families not None, const double[::1] log_cells):
        families.check_cells(log_cells)
        children = families.variables[families.starts[1:] - 1] if families.lengths.all() else ()
        if len(children) != families.variable_count or np.bincount(children).max(initial=1) != 1:
            raise ValueError("each variable must be the child of exactly one family")
        self.families = families
        self.threshold_offsets = np.zeros(families.scope_count + 1, np.int64)
        self.terms = np.empty((families.term_count, 2), np.uint32)
        cdef Py_ssize_t family, term, context, context_count
        cdef int card, bit_count
        for family in range(families.scope_count):
            card = families.card[self.get_child(family)]
            bit_count = count_code_bits(card)
            context_count = get_table_size(families, family) // card
            self.threshold_offsets[family + 1] = self.threshold_offsets[family] + (context_count << bit_count)
            for term in range(families.first_term[family], families.first_term[family + 1]):
                self.terms[term, 0] = families.term[term].plane
                self.terms[term, 1] = families.term[term].stride // card << bit_count
        self.thresholds = np.full(self.threshold_offsets[families.scope_count], FIXED_POINT_ONE, np.uint32)
        with nogil:
            for family in range(families.scope_count):
                card = families.card[self.get_child(family)]
                bit_count = count_code_bits(card)
                for context in range(get_table_size(families, family) // card):
                    compute_thresholds(
                        &log_cells[families.offset[family] + context * card], card,
                        &self.thresholds[self.threshold_offsets[family] + (context << bit_count)],
                    )

    cdef inline int get_child(self, Py_ssize_t family) noexcept nogil:
        return self.families.variable[self.families.start[family + 1] - 1]

    cdef void sample_block(self, uint64_t rng_state, uint64_t* block) noexcept nogil:
        cdef XoshiroState generators
        cdef uint32_t indices[64]  # for each row, the start of its search interval in the family's thresholds
        cdef uint32_t random_bits[64]
        cdef const IndexTerm* terms = <const IndexTerm*>&self.terms[0, 0]
        cdef Py_ssize_t family, start, stop
        cdef int child, first_plane, bit, bit_count, vector, lane, half_width
        cdef uint64_t is_below, zero_rows
        cdef u32v midpoints
        seed_generators(&generators, &rng_state)
        for family in range(self.families.scope_count):
            child = self.get_child(family)
            first_plane = self.families.first_plane[child]
            bit_count = get_plane_count(self.families, child)
            start = self.threshold_offsets[family]
            stop = self.threshold_offsets[family + 1]
            compute_cell_indices(  # over the parents only: the child's terms are the last
                terms + self.families.first_term[family], terms + self.families.first_term[family + 1] - bit_count,
                block, 1, indices,
            )
            draw_block(&generators, random_bits)
            for bit in range(bit_count - 1, -1, -1):
                zero_rows = 0
                half_width = 1 << bit
                for vector in range(BLOCK_VECTORS32):
                    lane = vector * LANES32
                    midpoints = lookup_u32(
                        &self.thresholds[start + half_width - 1], stop - start - half_width + 1, indices + lane
                    )
                    is_below = compare_less_u32(load_u32(random_bits + lane) >> 1, midpoints)
                    store_u32(indices + lane, add_where_u32(load_u32(indices + lane), ~is_below, splat_u32(half_width)))
                    zero_rows |= is_below << lane
                block[first_plane + bit] = ~zero_rows

    def sample_rows(self, row_count, uint64_t seed):
        """Return `row_count` samples as `PackedRows`. With the same seed, a smaller sample is a prefix of a larger."""
        rows = PackedRows.zeros(self.families.cards, row_count)
        cdef uint64_t[:, ::1] blocks = rows.blocks

        def sample_blocks(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t block
            with nogil:
                for block in range(start, stop):
                    self.sample_block(derive_rng_state(seed, block), &blocks[block, 0])

        block_nanoseconds = NANOSECONDS_PER_BLOCK + NANOSECONDS_PER_INDEX_TERM * self.families.term_count
        parallel_for(sample_blocks, len(blocks), len(blocks) * block_nanoseconds)
        return rows


cdef inline void compute_thresholds(const double* log_probabilities, int card, uint32_t* thresholds) noexcept nogil:
    """Set thresholds[s] to P(state <= s).

    The entries from the last possible state on keep the value 1, so that rounding never selects an impossible state.
    """
    cdef double total = 0
    cdef int state, last_possible_state = card - 1
    while last_possible_state > 0 and log_probabilities[last_possible_state] < MIN_LOG_PROBABILITY:
        last_possible_state -= 1
    for state in range(last_possible_state):
        total += exp(log_probabilities[state])
        if total < 1:
            thresholds[state] = <uint32_t>rint(total * FIXED_POINT_ONE)
