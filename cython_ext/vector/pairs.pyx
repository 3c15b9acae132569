"""Pearson's χ² or G² of every pair of variables.

The joint counts of a strip of variables with all earlier ones (see pair_counts.pyx) are converted to statistics at
once, so the counts of all pairs are never stored. Only indicators are counted: the cells of each variable's most
frequent state follow from the marginal counts.

A state vector has an entry for each state of each variable: the indicators from index 0, and each variable's most
frequent state from index `width`. One state of a variable is thus tested against all earlier variables in vector loops.
"""

cimport cython
from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from cython_ext.vector.counting cimport TableCounter
from cython_ext.vector.elementary cimport MIN_LOG_ARGUMENT, log_f64
from cython_ext.vector.indicator_sums cimport SPAN_WIDTH
from cython_ext.vector.pair_counts cimport QUAD_SIZE, PairCounter
from cython_ext.vector.simd cimport LANES64, f64v, load_f64, max_f64, splat_f64, store_f64

import numpy as np

from cython_ext.runtime.resources import LIMITS, require_memory
from cython_ext.runtime.threads import parallel_for

cdef enum:
    STRIP_SIZE = 16  # variables: enough to reuse each loaded span, and few enough for their counts to stay in the cache
    SCRATCH_ROWS = 4  # of `width` doubles each, for testing one variable

# A state with at most this fraction of the total weight is treated as unseen, as its cells would be rounding error.
cdef const double MIN_FREQUENCY = 1e-10

# Estimated times for one pair of indicators, which decide how many threads are used.
cdef const double NANOSECONDS_PER_CELL = 2
cdef const double NANOSECONDS_PER_BLOCK = 0.1
cdef const double NANOSECONDS_PER_WEIGHTED_BLOCK = 0.2


cdef inline void add_statistic_terms(
    const double* cells, double row_count, const double* frequencies, const double* inverse_frequencies,
    Py_ssize_t length, bint pearson, double* sums,
) noexcept nogil:
    """Add each cell's term of the statistic to `sums`. Cell j has the expected count row_count × frequencies[j].

    Both the frequency and the inverse frequency of an unseen state are 0, and so is its term.
    """
    cdef Py_ssize_t vector, offset
    cdef f64v observed, inverse_expected, term
    for vector in range((length + LANES64 - 1) // LANES64):
        offset = vector * LANES64
        observed = max_f64(load_f64(cells + offset), splat_f64(0))
        inverse_expected = load_f64(inverse_frequencies + offset) * splat_f64(1 / row_count)
        if pearson:
            term = observed - load_f64(frequencies + offset) * splat_f64(row_count)
            term = term * term * inverse_expected
        else:
            term = (observed + observed) * log_f64(max_f64(observed * inverse_expected, splat_f64(MIN_LOG_ARGUMENT)))
            # A true term is above -2 × expected, so this bound changes only that of an unseen state.
            term = max_f64(term, load_f64(frequencies + offset) * splat_f64(-2 * row_count))
        store_f64(sums + offset, load_f64(sums + offset) + term)


cdef inline void add_null_terms(
    double row_count, const double* column_counts, Py_ssize_t length, double total, double* sums
) noexcept nogil:
    """Add each cell's term of the mean of G² under independence, given the margins.

    A cell X is hypergeometric, so E[X log X] = E[X] E[log(1 + Y)], where Y is the cell of a table with one observation
    fewer in that row and column. The logarithm is expanded to second order. In a well-filled table the terms sum to
    the degrees of freedom; in a sparse one their sum can be far above or below them.
    """
    cdef double size = max(total, 3.0), row = max(row_count, 1.0)
    cdef f64v mean_factor = splat_f64((row - 1) / (size - 1))
    cdef f64v variance_factor = splat_f64(max(size - row, 0.0) / (size - 1) / (size - 2))
    cdef f64v column_count, column, mean, variance, term
    cdef Py_ssize_t vector, offset
    for vector in range((length + LANES64 - 1) // LANES64):
        offset = vector * LANES64
        column_count = max_f64(load_f64(column_counts + offset), splat_f64(0))
        column = max_f64(column_count, splat_f64(1))
        mean = (column - 1.0) * mean_factor
        variance = mean * max_f64(splat_f64(size) - column, splat_f64(0)) * variance_factor
        mean = mean + 1.0
        term = log_f64(mean * splat_f64(size / row) / column) - variance / (2.0 * mean * mean)
        store_f64(sums + offset, load_f64(sums + offset) + term * column_count * splat_f64(2 * row_count / size))


cdef inline double compute_cell_term(double observed, double expected, bint pearson) noexcept nogil:
    if pearson:
        return (observed - expected) * (observed - expected) / expected
    return 2 * observed * log(observed / expected) if observed > 0 else 0


@cython.final
cdef class PairTests:
    """The state of one call of `compute_pair_statistics`. Threads share it, and each has its own scratch memory."""

    cdef PairCounter pairs
    cdef int64_t[::1] first_indicator
    cdef Py_ssize_t variable_count, width
    cdef double total_weight, penalty_deviations
    cdef bint pearson, rescale, is_penalized, has_missing
    cdef bint is_binary  # whether every variable has exactly one indicator
    cdef double[::1] counts, frequencies, inverse_frequencies  # state vectors
    cdef const double[::1] x_log_x  # of each integer count, or None if the table of logarithms is not used
    cdef int32_t[::1] seen_state_counts
    cdef double[:, ::1] statistics

    def __init__(self, TableCounter counter, bint pearson, bint rescale, penalty_deviations):
        rows = counter.rows
        self.pairs = PairCounter(counter)
        self.first_indicator = self.pairs.first_indicator
        self.variable_count = self.pairs.variable_count
        self.width = self.pairs.width
        self.total_weight = counter.total_weight
        self.penalty_deviations = penalty_deviations or 0
        self.pearson = pearson
        self.rescale = rescale
        self.is_penalized = penalty_deviations is not None and rows.cards.max() > 2
        self.has_missing = counter.has_missing
        self.is_binary = (np.diff(self.first_indicator.base) == 1).all()
        self.counts, self.frequencies, self.inverse_frequencies = np.zeros((3, 2 * self.width))
        self.seen_state_counts = np.zeros(self.variable_count, np.int32)
        self.x_log_x = None
        # A table of logarithms pays if there are at least two pairs of variables for each of its entries.
        is_short = rows.row_count < self.variable_count**2 // 4
        if self.is_binary and is_short and not (pearson or counter.is_weighted or counter.has_missing):
            integers = np.arange(rows.row_count + 1.0)
            self.x_log_x = integers * np.log(np.maximum(integers, 1))

    cdef int compute_marginals(self) except -1 nogil:
        """Fill in the three state vectors and `seen_state_counts`."""
        cdef Py_ssize_t variable, indicator, end
        cdef bint is_seen
        self.pairs.add_marginal_counts(&self.counts[0])
        for variable in range(self.variable_count):
            end = self.first_indicator[variable + 1]
            self.counts[self.width + variable] = self.total_weight
            for indicator in range(self.first_indicator[variable], end):
                self.counts[self.width + variable] -= self.counts[indicator]
                is_seen = self.set_frequency(indicator)
                if is_seen and not (self.has_missing and indicator == end - 1):
                    self.seen_state_counts[variable] += 1
            if self.set_frequency(self.width + variable):
                self.seen_state_counts[variable] += 1
        return 0

    cdef bint set_frequency(self, Py_ssize_t state) noexcept nogil:
        """Set the frequency of one entry of the state vectors, and its inverse. Return whether the state is seen."""
        if self.counts[state] <= MIN_FREQUENCY * self.total_weight:
            return False
        self.frequencies[state] = self.counts[state] / self.total_weight
        self.inverse_frequencies[state] = self.total_weight / self.counts[state]
        return True

    cdef inline void sum_by_variable(
        self, const double* values, Py_ssize_t variable_count, double sign, double* sums
    ) noexcept nogil:
        """Add to sums[v], for each v < variable_count, `sign` times the sum of `values` over v's indicators."""
        cdef Py_ssize_t variable, indicator
        if self.is_binary:
            for variable in range(variable_count):
                sums[variable] += sign * values[variable]
            return
        for variable in range(variable_count):
            for indicator in range(self.first_indicator[variable], self.first_indicator[variable + 1]):
                sums[variable] += sign * values[indicator]

    cdef void add_state_terms(
        self, Py_ssize_t variable, Py_ssize_t state, const double* cells, double* frequent_cells, double* terms
    ) noexcept nogil:
        """Add, to the state vector `terms`, those of one state of `variable` against all earlier variables.

        `cells` has its joint counts with their indicators, and `frequent_cells` is scratch memory for those with their
        most frequent states.
        """
        cdef double count = self.counts[state]
        cdef Py_ssize_t other, width = self.width
        if self.frequencies[state] == 0:
            return
        for other in range(variable):
            frequent_cells[other] = count
        self.sum_by_variable(cells, variable, -1, frequent_cells)
        add_statistic_terms(
            cells, count, &self.frequencies[0], &self.inverse_frequencies[0], self.first_indicator[variable],
            self.pearson, terms,
        )
        add_statistic_terms(
            frequent_cells, count, &self.frequencies[width], &self.inverse_frequencies[width], variable, self.pearson,
            terms + width,
        )

    cdef void test_variable(self, Py_ssize_t variable, const double* joint, double* scratch) noexcept nogil:
        """Test `variable` against all earlier ones. `joint` has a row of counts for each of its indicators."""
        cdef Py_ssize_t width = self.width, earlier_count = self.first_indicator[variable], indicator, other
        cdef double* terms = scratch
        cdef double* frequent_cells = scratch + 2 * width
        cdef double* frequent_row = scratch + 3 * width  # the row of counts of the variable's most frequent state
        memset(terms, 0, 2 * width * sizeof(double))
        memcpy(frequent_row, &self.counts[0], earlier_count * sizeof(double))
        for indicator in range(self.first_indicator[variable], self.first_indicator[variable + 1]):
            self.add_state_terms(variable, indicator, joint, frequent_cells, terms)
            for other in range(earlier_count):
                frequent_row[other] -= joint[other]
            joint += width
        self.add_state_terms(variable, width + variable, frequent_row, frequent_cells, terms)
        self.sum_by_variable(terms, variable, 1, terms + width)
        for other in range(variable):
            self.statistics[variable, other] = max(terms[width + other], 0.0)

    cdef inline double compute_penalty(self, double null_mean) noexcept nogil:
        """Return by how much chance gives this pair a higher statistic than a pair with one degree of freedom."""
        if null_mean <= 1:
            return 0
        return null_mean - 1 + self.penalty_deviations * (sqrt(2 * null_mean) - sqrt(2.0))

    cdef void penalize_variable(self, Py_ssize_t variable, double* null_terms) noexcept nogil:
        """Subtract the penalties from the statistics of `test_variable`. `null_terms` is a scratch state vector."""
        cdef Py_ssize_t width = self.width, end = self.first_indicator[variable + 1], other, indicator
        cdef double* null_means = null_terms + width
        cdef double count
        memset(null_terms, 0, 2 * width * sizeof(double))
        if self.pearson:
            for other in range(variable):
                null_means[other] = (self.seen_state_counts[variable] - 1.0) * (self.seen_state_counts[other] - 1)
        else:
            for indicator in range(self.first_indicator[variable], end + 1):  # and then the most frequent state
                count = max(self.counts[indicator if indicator < end else width + variable], 0.0)
                add_null_terms(count, &self.counts[0], self.first_indicator[variable], self.total_weight, null_terms)
                add_null_terms(count, &self.counts[width], variable, self.total_weight, null_means)
            self.sum_by_variable(null_terms, variable, 1, null_means)
        for other in range(variable):
            self.statistics[variable, other] -= self.compute_penalty(null_means[other])

    cdef void test_binary_variable(self, Py_ssize_t variable, const double* joint) noexcept nogil:
        """Like `test_variable`, for G² of integer counts: 2 N (H(variable) - H(variable | other)), by table lookup."""
        cdef const double* x_log_x = &self.x_log_x[0]
        cdef int total = <int>self.total_weight, count = <int>self.counts[variable], other_count, both_count
        cdef double marginal_term = x_log_x[count] + x_log_x[total - count] - x_log_x[total], set_term, clear_term
        cdef Py_ssize_t other
        for other in range(variable):
            other_count = <int>self.counts[other]
            both_count = <int>joint[other]
            if count == 0 or other_count == 0:
                self.statistics[variable, other] = 0
                continue
            set_term = x_log_x[both_count] + x_log_x[other_count - both_count] - x_log_x[other_count]
            clear_term = (
                x_log_x[count - both_count] + x_log_x[total - count - other_count + both_count]
                - x_log_x[total - other_count]
            )
            self.statistics[variable, other] = max(2 * (set_term + clear_term - marginal_term), 0.0)

    cdef inline double test_incomplete_pair(
        self, Py_ssize_t variable, Py_ssize_t other, const double* joint, double* scratch
    ) noexcept nogil:
        """Return the statistic of one pair, on the data rows in which both are observed.

        The last row and column of the pair's joint counts are those of the missing-value indicators. They are
        subtracted from the margins, and in the tested table the most frequent states take their positions.
        """
        cdef Py_ssize_t last_row = self.first_indicator[variable + 1] - self.first_indicator[variable] - 1
        cdef Py_ssize_t last_column = self.first_indicator[other + 1] - self.first_indicator[other] - 1
        cdef Py_ssize_t width = self.width, nonempty_rows = 0, nonempty_columns = 0, row, column
        cdef const double* row_counts = &self.counts[self.first_indicator[variable]]
        cdef const double* column_counts = &self.counts[self.first_indicator[other]]
        cdef double* column_sums = scratch
        cdef double* column_remainders = scratch + width  # the column sums, less the cells visited so far
        cdef double* null_terms = scratch + 2 * width
        cdef double min_count = MIN_FREQUENCY * self.total_weight, statistic = 0, row_sum, row_remainder, cell
        joint += self.first_indicator[other]
        cdef const double* missing_row = joint + last_row * width
        cdef double total = (
            self.total_weight - row_counts[last_row] - column_counts[last_column] + missing_row[last_column]
        )
        cdef double total_remainder = total
        if self.is_penalized:
            memset(null_terms, 0, (last_column + LANES64) * sizeof(double))
        column_sums[last_column] = total
        for column in range(last_column):
            column_remainders[column] = column_sums[column] = column_counts[column] - missing_row[column]
            column_sums[last_column] -= column_sums[column]
        for row in range(last_row + 1):
            row_sum = row_counts[row] - joint[row * width + last_column] if row < last_row else total_remainder
            row_remainder = row_sum
            total_remainder -= row_sum
            nonempty_rows += row_sum > min_count
            if self.is_penalized and row_sum > min_count:
                add_null_terms(row_sum, column_sums, last_column + 1, total, null_terms)
            for column in range(last_column + 1):
                if column == last_column:
                    cell = row_remainder
                elif row == last_row:
                    cell = column_remainders[column]
                else:
                    cell = joint[row * width + column]
                row_remainder -= cell
                column_remainders[column] -= cell
                if row_sum > min_count and column_sums[column] > min_count:
                    statistic += compute_cell_term(cell, row_sum / total * column_sums[column], self.pearson)
        for column in range(last_column + 1):
            nonempty_columns += column_sums[column] > min_count
        if nonempty_rows < 2 or nonempty_columns < 2:
            return 0
        return self.adjust_statistic(
            max(statistic, 0.0), (nonempty_rows - 1) * (nonempty_columns - 1), total, null_terms, last_column + 1
        )

    cdef inline double adjust_statistic(
        self, double statistic, double degrees_of_freedom, double observed_weight, const double* null_terms,
        Py_ssize_t null_term_count,
    ) noexcept nogil:
        """Apply the penalty and the rescaling, where they are enabled, to the statistic of an incomplete pair."""
        cdef double null_mean = 0
        cdef Py_ssize_t i
        if self.is_penalized:
            for i in range(null_term_count):
                null_mean += null_terms[i]
            statistic -= self.compute_penalty(degrees_of_freedom if self.pearson else null_mean)
            degrees_of_freedom = 1
        if self.rescale and statistic > degrees_of_freedom:  # only the excess over chance grows with the sample size
            return degrees_of_freedom + (statistic - degrees_of_freedom) * self.total_weight / observed_weight
        return statistic

    cdef int test_strip(self, Py_ssize_t start, Py_ssize_t stop, double* scratch) except -1 nogil:
        """Test the variables from `start` to `stop` against all earlier ones, and fill in both triangles."""
        cdef Py_ssize_t first_counted = self.first_indicator[start] // QUAD_SIZE * QUAD_SIZE, variable, other
        cdef double* strip_counts = scratch + SCRATCH_ROWS * self.width
        cdef const double* joint
        self.pairs.count_strip(first_counted, self.first_indicator[stop], strip_counts)
        for variable in range(start, stop):
            joint = strip_counts + (self.first_indicator[variable] - first_counted) * self.width
            if self.has_missing:
                for other in range(variable):
                    self.statistics[variable, other] = self.test_incomplete_pair(variable, other, joint, scratch)
            elif self.x_log_x is not None:
                self.test_binary_variable(variable, joint)
            else:
                self.test_variable(variable, joint, scratch)
                if self.is_penalized:
                    self.penalize_variable(variable, scratch)
            self.statistics[variable, variable] = 0
        for other in range(stop):
            for variable in range(max(start, other + 1), stop):
                self.statistics[other, variable] = self.statistics[variable, other]
        return 0


def compute_pair_statistics(TableCounter counter not None, bint pearson, bint rescale=False, penalty_deviations=None):
    """Return the symmetric matrix of Pearson's χ², or else of G², and the number of seen states of each variable.

    A pair is tested on the rows in which both are observed. With `rescale`, its statistic is extrapolated to all rows.

    With `penalty_deviations`, statistics are comparable across cardinalities, and can be negative. Each is reduced by
    its mean under independence plus that many standard deviations, less the same for one degree of freedom. A table
    of binary variables is not affected.
    """
    cdef PairTests tests = PairTests(counter, pearson, rescale, penalty_deviations)
    cdef Py_ssize_t variable_count = tests.variable_count, indicator_count = tests.pairs.indicator_count
    cdef Py_ssize_t strip_count = (variable_count + STRIP_SIZE - 1) // STRIP_SIZE
    max_strip_indicators = min(indicator_count, STRIP_SIZE * np.diff(tests.first_indicator.base).max())
    # A strip is extended to whole quads at both ends.
    cdef Py_ssize_t scratch_size = (SCRATCH_ROWS + max_strip_indicators + 2 * (QUAD_SIZE - 1)) * tests.width
    require_memory(
        sizeof(double) * (variable_count * variable_count + LIMITS.threads * scratch_size),
        f"Comparing all pairs of {variable_count:,} columns",
    )
    tests.statistics = np.empty((variable_count, variable_count))
    with nogil:
        tests.compute_marginals()

    def test_strips(Py_ssize_t start, Py_ssize_t stop):
        cdef double[::1] scratch = np.zeros(scratch_size)
        cdef Py_ssize_t index, strip
        with nogil:
            for index in range(start, stop):
                strip = strip_count - 1 - index  # the most expensive first, to balance the threads' load
                tests.test_strip(strip * STRIP_SIZE, min(variable_count, (strip + 1) * STRIP_SIZE), &scratch[0])

    block_nanoseconds = NANOSECONDS_PER_WEIGHTED_BLOCK if counter.is_weighted else NANOSECONDS_PER_BLOCK
    pair_nanoseconds = NANOSECONDS_PER_CELL + tests.pairs.tiles.shape[1] * block_nanoseconds
    parallel_for(test_strips, strip_count, pair_nanoseconds * indicator_count * (indicator_count + SPAN_WIDTH) / 2)
    return tests.statistics.base, tests.seen_state_counts.base
