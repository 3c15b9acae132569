"""Evaluation and local improvement of populations on a formula in conjunctive normal form."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cython_ext.containers.bits cimport count_trailing_zeros, match_bit
from cython_ext.containers.scopes cimport Scopes, get_scope, get_scope_length
from cython_ext.containers.splitmix cimport derive_rng_state, draw_index

import numpy as np

from cython_ext.runtime.threads import parallel_for
from cython_ext.vector.packed_rows import compute_plane_offsets

# Estimated times, which decide how many threads are used.
cdef const double NANOSECONDS_PER_CLAUSE = 8  # to evaluate it on a block of rows
cdef const double NANOSECONDS_PER_LITERAL = 5  # to improve one row


@cython.final
cdef class Formula:
    """`clauses` are scopes over literals: literal 2 v is variable v, and 2 v + 1 is its negation.

    `cards` can include variables that are not binary, if no clause contains them.
    """

    cdef readonly Scopes clauses
    cdef Scopes clauses_by_literal
    cdef const int64_t[::1] plane_by_variable
    cdef object cards

    def __init__(self, Scopes clauses not None, cards):
        self.clauses = clauses
        self.clauses_by_literal = clauses.build_incidence()
        self.cards = cards
        self.check_variable_count(len(cards))
        if (cards[clauses.variables >> 1] != 2).any():
            raise ValueError("the variables of a clause must have two states")
        self.plane_by_variable = compute_plane_offsets(cards)

    def __reduce__(self):
        return Formula, (self.clauses, self.cards)

    cdef check_variable_count(self, Py_ssize_t variable_count):
        if 2 * variable_count != self.clauses.variable_count:
            raise ValueError(f"the formula has {self.clauses.variable_count // 2} variables, not {variable_count}")

    def sum_unsatisfied_weights(self, rows, const double[::1] weights):
        """Return the total weight of the unsatisfied clauses for each packed row. 64 rows are evaluated at once."""
        cdef const uint64_t[:, ::1] blocks = rows.blocks
        if len(weights) != self.clauses.scope_count:
            raise ValueError(f"expected {self.clauses.scope_count} weights, got {len(weights)}")
        if not np.array_equal(rows.cards, self.cards):
            raise ValueError(f"expected the cardinalities {self.cards}, got {rows.cards}")
        cdef double[::1] sums = np.zeros(rows.row_count)

        def sum_blocks(Py_ssize_t start, Py_ssize_t stop):
            cdef Py_ssize_t block, clause, i
            cdef uint64_t valid_rows, unsatisfied_rows, literal
            with nogil:
                for block in range(start, stop):
                    valid_rows = ~0ULL >> max(0, 64 * (block + 1) - len(sums))
                    for clause in range(self.clauses.scope_count):
                        unsatisfied_rows = valid_rows
                        for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
                            literal = self.clauses.variable[i]  # it is false where its variable equals its lowest bit
                            unsatisfied_rows &= match_bit(blocks[block, self.plane_by_variable[literal >> 1]], literal)
                        while unsatisfied_rows:
                            sums[64 * block + count_trailing_zeros(unsatisfied_rows)] += weights[clause]
                            unsatisfied_rows &= unsatisfied_rows - 1

        parallel_for(sum_blocks, len(blocks), NANOSECONDS_PER_CLAUSE * len(blocks) * self.clauses.scope_count)
        return sums.base

    cdef Py_ssize_t flip_variable(self, uint8_t* row, int32_t variable, int32_t* true_counts) noexcept nogil:
        """Flip a variable, update each clause's count of true literals, and return the change in satisfied clauses."""
        cdef const int32_t* starts = self.clauses_by_literal.start
        cdef const int32_t* clauses = self.clauses_by_literal.variable
        cdef Py_ssize_t old_literal = 2 * variable + (row[variable] == 0), new_literal = old_literal ^ 1, change = 0, i
        row[variable] = row[variable] == 0
        for i in range(starts[new_literal], starts[new_literal + 1]):
            change += true_counts[clauses[i]] == 0
            true_counts[clauses[i]] += 1
        for i in range(starts[old_literal], starts[old_literal + 1]):
            true_counts[clauses[i]] -= 1
            change -= true_counts[clauses[i]] == 0
        return change

    cdef void improve_row(
        self, uint8_t* row, uint64_t rng_state, int32_t* true_counts, int32_t* unsatisfied
    ) noexcept nogil:
        """Improve one row. `true_counts` and `unsatisfied` are scratch memory, with an entry for each clause."""
        cdef Py_ssize_t clause, unsatisfied_count = 0, i
        cdef int32_t literal
        for clause in range(self.clauses.scope_count):
            true_counts[clause] = 0
            for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
                literal = self.clauses.variable[i]
                true_counts[clause] += (row[literal >> 1] != 0) ^ (literal & 1)
            if true_counts[clause] == 0 and get_scope_length(self.clauses, clause):
                unsatisfied[unsatisfied_count] = clause
                unsatisfied_count += 1
        while unsatisfied_count:
            i = draw_index(&rng_state, unsatisfied_count)
            clause = unsatisfied[i]
            unsatisfied_count -= 1
            unsatisfied[i] = unsatisfied[unsatisfied_count]
            literal = get_scope(self.clauses, clause)[draw_index(&rng_state, get_scope_length(self.clauses, clause))]
            if self.flip_variable(row, literal >> 1, true_counts) < 0:
                self.flip_variable(row, literal >> 1, true_counts)

    def improve_rows(self, uint8_t[:, ::1] rows, uint64_t seed):
        """Apply algorithm 4.6 of the thesis to each row, in place.

        For each initially unsatisfied clause, in random order, it flips a random variable of that clause, unless this
        reduces the number of satisfied clauses.
        """
        self.check_variable_count(rows.shape[1])

        def improve_chunk(Py_ssize_t start, Py_ssize_t stop):
            cdef int32_t[:, ::1] scratch = np.empty((2, self.clauses.scope_count), np.int32)
            cdef Py_ssize_t row
            with nogil:
                for row in range(start, stop):
                    self.improve_row(&rows[row, 0], derive_rng_state(seed, row), &scratch[0, 0], &scratch[1, 0])

        parallel_for(improve_chunk, len(rows), NANOSECONDS_PER_LITERAL * len(rows) * len(self.clauses.variables))
