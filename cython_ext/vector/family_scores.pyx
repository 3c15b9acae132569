"""The score of a family (a child and its parents), and the gain from adding each other variable as a parent.

Both scores are sums over the contexts of Σ f(cell count, 1) - f(context count, the child's cardinality), where f is
`compute_score_term`. The rows are sorted by their cell of the family's table. One pass over a cell's rows then counts
every state of every other variable, which gives the cells of all the extended families at once. The cost is
proportional to rows × variables, whatever the size of the table.
"""

cimport cython
from libc.string cimport memcpy, memset

from cython_ext.containers.bits cimport list_set_bits, match_bit
from cython_ext.vector.elementary cimport MIN_LOG_ARGUMENT, log_f64
from cython_ext.vector.indicator_sums cimport SPAN_WIDTH, accumulate_span_weights
from cython_ext.vector.simd cimport LANES64, f64v, load_f64, max_f64, splat_f64, store_f64, sum_f64

import numpy as np


cdef inline f64v compute_log_gamma(f64v z) noexcept nogil:
    """Return log Γ(z) plus a constant, for z >= 1, to within 1e-8: Stirling's series at z + 4, and the recurrence."""
    cdef f64v y = z + 4.0
    cdef f64v inverse_square = splat_f64(1) / (y * y)
    cdef f64v series = (1.0 / 12 - inverse_square * (1.0 / 360 - inverse_square * (1.0 / 1260))) / y
    return (y - 2.5) * log_f64(y) - y + series - log_f64((z / y) * ((z + 1.0) / y) * (z + 2.0) * (z + 3.0))


cdef inline f64v compute_score_term(f64v count, double pseudocount, bint k2) noexcept nogil:
    """Return log Γ(count + pseudocount) - log Γ(pseudocount) for K2, or else count × log count. Both are 0 at 0."""
    count = max_f64(count, splat_f64(0))  # a count that is a difference can be slightly negative
    if k2:
        return compute_log_gamma(count + pseudocount) - compute_log_gamma(splat_f64(pseudocount))
    return count * log_f64(max_f64(count, splat_f64(MIN_LOG_ARGUMENT)))


cdef inline double compute_scalar_term(double count, double pseudocount, bint k2) noexcept nogil:
    """Return `compute_score_term` of one count. It uses the same approximations, so their errors cancel in a gain."""
    return sum_f64(compute_score_term(splat_f64(count), pseudocount, k2)) / LANES64


cdef inline void add_score_terms(
    const double* counts, Py_ssize_t size, double pseudocount, double sign, bint k2, double* scores
) noexcept nogil:
    cdef Py_ssize_t vector, offset
    cdef f64v term
    for vector in range((size + LANES64 - 1) // LANES64):
        offset = vector * LANES64
        term = compute_score_term(load_f64(counts + offset), pseudocount, k2)
        store_f64(scores + offset, load_f64(scores + offset) + sign * term)


cdef inline void add_state_scores(
    FamilyScores scorer, const double* counts, double pseudocount, double sign
) noexcept nogil:
    """Add the signed score term of each entry of the state vector `counts` to `state_scores`."""
    cdef double* scores = &scorer.state_scores[0]
    add_score_terms(counts, scorer.first_indicator[scorer.variable_count], pseudocount, sign, scorer.k2, scores)
    add_score_terms(counts + scorer.width, scorer.variable_count, pseudocount, sign, scorer.k2, scores + scorer.width)


@cython.final
cdef class FamilyScores:
    """Scores families on the rows of `counter`, by log-likelihood or with `k2` by Cooper and Herskovits's (1992) score.

    An instance has scratch memory, and must not be shared between threads.
    """

    def __init__(self, counter, bint k2):
        self.counter = counter.to_dense()
        rows = self.counter.rows
        if rows.observed_mask is not None:
            raise ValueError("family scores need rows without missing values")
        self.singletons = Layout.from_singletons(rows.cards)
        self.variable_count = len(rows.cards)
        self.k2 = k2
        self.planes = rows.planes
        self.indicators_by_row = rows.indicators_by_row
        self.first_indicator = rows.indicators[1]
        self.is_binary = (np.diff(self.first_indicator) == 1).all()
        weights = np.zeros(64 * len(rows.present))
        weights[:rows.row_count] = 1 if counter.weights is None else counter.weights
        self.weights = weights
        self.counted_mask = np.packbits(weights > 0, bitorder="little").view(np.uint64)
        self.width = 64 * ((max(self.first_indicator[self.variable_count], self.variable_count) + 63) // 64)
        self.cell_counts, self.context_counts, self.state_scores = np.zeros((3, 2 * self.width))
        self.sorted_rows, self.sort_buffer, self.row_cells = np.zeros((3, len(weights)), np.int32)
        self.histogram = np.zeros(rows.cards.max() + 1, np.int32)
        self.table = np.zeros(MAX_FAMILY_CELLS)

    cdef void sort_rows_by_variable(self, Py_ssize_t row_count, int variable) noexcept nogil:
        """Append the variable's code to each row's cell index as its last digit, and counting-sort by that digit."""
        cdef Py_ssize_t card = self.singletons.card[variable], plane, row, code, i
        cdef Py_ssize_t first_plane = self.singletons.first_plane[variable]
        cdef Py_ssize_t end_plane = self.singletons.first_plane[variable + 1]
        cdef int32_t* histogram = &self.histogram[0]
        memset(histogram, 0, (card + 1) * sizeof(int32_t))
        for i in range(row_count):
            row = self.sorted_rows[i]
            code = 0
            for plane in range(first_plane, end_plane):
                code |= (self.planes[plane, row >> 6] >> (row & 63) & 1) << (plane - first_plane)
            self.row_cells[row] = self.row_cells[row] * card + code
            histogram[code + 1] += 1
        for code in range(card):
            histogram[code + 1] += histogram[code]
        for i in range(row_count):
            row = self.sorted_rows[i]
            code = self.row_cells[row] & 1 if card == 2 else self.row_cells[row] % card  # avoids a division for bits
            self.sort_buffer[histogram[code]] = row
            histogram[code] += 1
        memcpy(&self.sorted_rows[0], &self.sort_buffer[0], row_count * sizeof(int32_t))

    cdef Py_ssize_t sort_rows_by_cell(self, int child, list parents, tuple path) except -1:
        """List the rows that match `path` in `sorted_rows`, and return their count.

        This is a radix sort that starts with the child, so the rows of each cell and of each context are contiguous.
        """
        cdef Py_ssize_t row_count = 0, block, plane, i
        cdef int variable
        cdef uint64_t state
        cdef const uint64_t[::1] row_mask = self.counted_mask
        cdef uint64_t[::1] path_mask
        if path:
            row_mask = path_mask = np.array(self.counted_mask)
            for variable, state in path:
                for plane in range(self.singletons.first_plane[variable], self.singletons.first_plane[variable + 1]):
                    for block in range(path_mask.shape[0]):
                        path_mask[block] &= match_bit(self.planes[plane, block], state)
                    state >>= 1
        with nogil:
            for block in range(row_mask.shape[0]):
                row_count += list_set_bits(row_mask[block], 64 * block, &self.sorted_rows[0] + row_count)
            for i in range(row_count):
                self.row_cells[self.sorted_rows[i]] = 0
            self.sort_rows_by_variable(row_count, child)
        for variable in parents:
            with nogil:
                self.sort_rows_by_variable(row_count, variable)
        return row_count

    cdef void count_states(self, Py_ssize_t start, Py_ssize_t stop, double* counts) noexcept nogil:
        """Fill the state vector `counts` with the weights of sorted_rows[start:stop]."""
        cdef Py_ssize_t span, variable, indicator, i
        cdef double* frequent_counts = counts + self.width
        cdef double total = 0
        memset(counts, 0, self.width * sizeof(double))
        for span in range((self.first_indicator[self.variable_count] + SPAN_WIDTH - 1) // SPAN_WIDTH):
            indicator = span * SPAN_WIDTH
            accumulate_span_weights(
                &self.indicators_by_row[indicator >> 6, 0, 0], indicator & 63, &self.sorted_rows[start],
                &self.weights[0], stop - start, counts + indicator,
            )
        for i in range(start, stop):
            total += self.weights[self.sorted_rows[i]]
        if self.is_binary:
            for variable in range(self.variable_count):
                frequent_counts[variable] = total - counts[variable]
            return
        for variable in range(self.variable_count):
            frequent_counts[variable] = total
            for indicator in range(self.first_indicator[variable], self.first_indicator[variable + 1]):
                frequent_counts[variable] -= counts[indicator]

    cdef double score_family(self, int child, list parents, tuple path, double* gains) except? -1:
        """Return the family's score on the rows that match `path`, a tuple of (variable, state) pairs.

        Unless `gains` is NULL, gains[v] receives the change in score from adding variable v as a parent.
        """
        cdef Py_ssize_t row_count = self.sort_rows_by_cell(child, parents, path), start = 0, stop, variable, i
        cdef Py_ssize_t card = self.singletons.card[child], context_count = 1, vector_size = 2 * self.width
        cdef double score = 0, cell_weight, context_weight = 0
        cdef double* cell_counts = &self.cell_counts[0]
        cdef double* context_counts = &self.context_counts[0]  # all 0 between contexts
        cdef int cell
        for variable in parents:
            context_count *= self.singletons.card[variable]
        cdef bint keeps_table = context_count * card <= MAX_FAMILY_CELLS
        if keeps_table:
            memset(&self.table[0], 0, context_count * card * sizeof(double))
        if gains:
            memset(&self.state_scores[0], 0, vector_size * sizeof(double))
        with nogil:
            while start < row_count:
                cell = self.row_cells[self.sorted_rows[start]]
                cell_weight = 0
                stop = start
                while stop < row_count and self.row_cells[self.sorted_rows[stop]] == cell:
                    cell_weight += self.weights[self.sorted_rows[stop]]
                    stop += 1
                score += compute_scalar_term(cell_weight, 1, self.k2)
                context_weight += cell_weight
                if keeps_table:
                    self.table[cell] = cell_weight
                if gains:
                    self.count_states(start, stop, cell_counts)
                    add_state_scores(self, cell_counts, 1, 1)
                    for i in range(vector_size):
                        context_counts[i] += cell_counts[i]
                start = stop
                if stop == row_count or self.row_cells[self.sorted_rows[stop]] % context_count != cell % context_count:
                    score -= compute_scalar_term(context_weight, card, self.k2)
                    context_weight = 0
                    if gains:
                        add_state_scores(self, context_counts, card, -1)
                        memset(context_counts, 0, vector_size * sizeof(double))
            if gains:
                for variable in range(self.variable_count):
                    gains[variable] = self.state_scores[self.width + variable] - score
                    for i in range(self.first_indicator[variable], self.first_indicator[variable + 1]):
                        gains[variable] += self.state_scores[i]
        return score

    cdef double score_without_parent(self, int child, list parents, int removed_parent) except? -1:
        """Return the score without one parent, by marginalising the table of the last call of `score_family`."""
        cdef Py_ssize_t card = self.singletons.card[child], removed_card = self.singletons.card[removed_parent]
        cdef Py_ssize_t outer_size = 1, inner_size = 1  # the joint states of the parents before and after that one
        cdef Py_ssize_t parent, context, state, removed_state, first_cell
        cdef double score = 0, cell_weight, context_weight
        for parent in parents:
            if parent == removed_parent:
                outer_size = inner_size
                inner_size = 1
            else:
                inner_size *= self.singletons.card[parent]
        if card * outer_size * removed_card * inner_size > MAX_FAMILY_CELLS:  # the table was not kept
            return self.score_family(child, [other for other in parents if other != removed_parent], (), NULL)
        for context in range(outer_size * inner_size):
            context_weight = 0
            for state in range(card):
                first_cell = (state * outer_size + context // inner_size) * removed_card * inner_size
                first_cell += context % inner_size
                cell_weight = 0
                for removed_state in range(removed_card):
                    cell_weight += self.table[first_cell + removed_state * inner_size]
                if cell_weight:
                    score += compute_scalar_term(cell_weight, 1, self.k2)
                context_weight += cell_weight
            if context_weight:
                score -= compute_scalar_term(context_weight, card, self.k2)
        return score
