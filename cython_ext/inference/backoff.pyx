"""Hierarchical smoothing of conditional tables (MacKay and Peto 1995).

A child's distribution given j parents is shrunk towards its distribution given the j - 1 most informative of them:

    p_j(x | context) = (count + pseudocount + α p_{j-1}(x | shorter context)) / (the same, summed over x)

The concentration α of each level of each table maximises the leave-one-out likelihood of that level's counts.
"""

cimport cython
from libc.math cimport exp, log
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from cython_ext.containers.scopes cimport Layout, get_scope_length, get_scope, get_table_size
from cython_ext.containers.strides cimport list_offsets, set_strides
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np

from cython_ext.runtime.resources import LIMITS, require_memory
from cython_ext.runtime.threads import parallel_for

cdef enum:
    # Shrinkage does not help with so few parameters: a whole table of two ternary variables or three bits, or a level
    # of two bits within a larger table. These get only the prior.
    SMALL_TABLE_CELLS = 9
    SMALL_LEVEL_CELLS = 4
    MAX_PARENTS = 32  # of two or more states, as a table has under 2^31 cells
    BISECTION_STEPS = 10  # on log α, followed by one secant step
    SCRATCH_BYTES_PER_CELL = 68  # eight doubles and an offset
    NANOSECONDS_PER_CELL = 30  # an estimate, which decides how many threads are used
    INTERRUPT_CHECK_INTERVAL = 64  # families

MAX_UNSMOOTHED_CELLS = SMALL_TABLE_CELLS
MAX_UNPOOLED_STATES = SMALL_LEVEL_CELLS

# The range of α: from no effect on a context with one row, to this multiple of the table's total count.
cdef const double MIN_CONCENTRATION = 1e-3
cdef const double MAX_CONCENTRATION_FACTOR = 1e3

cdef const double MIN_DENOMINATOR = 1e-300  # avoids 0 / 0 where a prior underflows
# Parents whose scores are this close keep their order, whatever the order in which the counts were summed.
cdef const double SCORE_TOLERANCE = 1e-9


cdef struct HeldOutCell:
    # A non-empty cell. All but `weight` are computed without one of its observations.
    double weight
    double count
    double context_count
    double backoff_probability


cdef inline double compute_slope(const HeldOutCell* cells, Py_ssize_t cell_count, double log_alpha) noexcept nogil:
    """Return the derivative of the leave-one-out log-likelihood with respect to log α."""
    cdef double alpha = exp(log_alpha), slope = 0
    cdef const HeldOutCell* cell
    cdef Py_ssize_t index
    for index in range(cell_count):
        cell = cells + index
        slope += cell.weight * (cell.backoff_probability * cell.context_count - cell.count) / max(
            (cell.count + alpha * cell.backoff_probability) * (cell.context_count + alpha), MIN_DENOMINATOR
        )
    return alpha * slope


cdef double fit_concentration(const HeldOutCell* cells, Py_ssize_t cell_count, double total) noexcept nogil:
    """Return the α of a maximum of the leave-one-out likelihood."""
    cdef double low = log(MIN_CONCENTRATION), high = log(MAX_CONCENTRATION_FACTOR * max(total, 1.0))
    cdef double low_slope = 0, high_slope = 0, middle, slope
    cdef int _step
    for _step in range(BISECTION_STEPS):
        middle = (low + high) / 2
        slope = compute_slope(cells, cell_count, middle)
        if slope >= 0:
            low = middle
            low_slope = slope
        else:
            high = middle
            high_slope = slope
    if low_slope > 0 > high_slope:
        return exp(low + (high - low) * low_slope / (low_slope - high_slope))
    return exp(low)


@cython.final
cdef class TableSmoother:
    """Scratch memory for smoothing one table at a time, with its parents ordered from the most informative."""

    cdef Layout families
    cdef double prior
    cdef int32_t variables[MAX_PARENTS + 1]
    cdef int parent_count
    cdef Py_ssize_t state_count
    cdef int64_t[::1] strides
    cdef uint32_t[::1] offsets
    cdef double[::1] level_counts, probabilities, held_out_probabilities, held_out_cells

    def __init__(self, Layout families, double prior, Py_ssize_t max_cells):
        self.families = families
        self.prior = prior
        self.strides = np.zeros(families.variable_count, np.int64)
        self.offsets = np.empty(max_cells, np.uint32)
        self.level_counts = np.empty(2 * max_cells)
        self.probabilities = np.empty(max_cells)
        self.held_out_probabilities = np.empty(max_cells)
        self.held_out_cells = np.empty(4 * max_cells)

    cdef double score_parent(
        self, const double* counts, Py_ssize_t cell_count, Py_ssize_t card, Py_ssize_t stride
    ) noexcept nogil:
        """Return G² of the child and the parent with this cardinality and stride, minus its degrees of freedom."""
        cdef Py_ssize_t width = self.state_count, block, row, state, context
        cdef double* joint = &self.probabilities[0]
        cdef double* child_counts = &self.held_out_probabilities[0]
        cdef double total = 0, statistic = 0, row_count, count
        memset(joint, 0, card * width * sizeof(double))
        memset(child_counts, 0, width * sizeof(double))
        for block in range(cell_count // stride):
            row = block % card
            for context in range(stride // width):
                for state in range(width):
                    joint[row * width + state] += counts[block * stride + context * width + state]
        for row in range(card):
            for state in range(width):
                child_counts[state] += joint[row * width + state]
                total += joint[row * width + state]
        for row in range(card):
            row_count = 0
            for state in range(width):
                row_count += joint[row * width + state]
            for state in range(width):
                count = joint[row * width + state]
                if count > 0:
                    statistic += 2 * count * (log(count / row_count) - log(child_counts[state] / total))
        return statistic - (card - 1) * (width - 1)

    cdef void order_variables(self, Py_ssize_t family, const double* counts) noexcept nogil:
        """Set `variables` to the parents of two or more states, by decreasing score, and then the child."""
        cdef const int32_t* scope = get_scope(self.families, family)
        cdef Py_ssize_t length = get_scope_length(self.families, family), index, position, card
        cdef Py_ssize_t cell_count = get_table_size(self.families, family), stride = cell_count
        cdef double scores[MAX_PARENTS]
        cdef double score
        self.state_count = self.families.card[scope[length - 1]]
        self.parent_count = 0
        for index in range(length - 1):
            card = self.families.card[scope[index]]
            stride //= card
            if card == 1:
                self.strides[scope[index]] = 0
                continue
            score = self.score_parent(counts, cell_count, card, stride) if length > 2 else 0
            position = self.parent_count
            while position and score > scores[position - 1] + SCORE_TOLERANCE * (1 + abs(score)):
                scores[position] = scores[position - 1]
                self.variables[position] = self.variables[position - 1]
                position -= 1
            scores[position] = score
            self.variables[position] = scope[index]
            self.parent_count += 1
        self.variables[self.parent_count] = scope[length - 1]

    cdef void smooth_level(
        self, const double* counts, Py_ssize_t context_count, Py_ssize_t card, bint has_backoff
    ) noexcept nogil:
        """Replace the probabilities of the level below by those given one more parent, of `card` states."""
        cdef Py_ssize_t width = self.state_count, context, state, cell, lower_cell, held_out_count = 0
        cdef HeldOutCell* held_out = <HeldOutCell*>&self.held_out_cells[0]
        cdef double context_pseudocount = 2 * self.prior / context_count, pseudocount = context_pseudocount / width
        cdef double alpha = 0, total = 0, context_total, removed
        if has_backoff and context_count * width > SMALL_LEVEL_CELLS:
            for context in range(context_count):
                context_total = sum_cells(counts + context * width, width)
                total += context_total
                if context_total == 0:
                    continue
                for state in range(width):
                    cell = context * width + state
                    if counts[cell] > 0:
                        removed = min(counts[cell], 1.0)
                        held_out[held_out_count] = HeldOutCell(
                            counts[cell],
                            counts[cell] - removed + pseudocount,
                            context_total - removed + context_pseudocount,
                            self.held_out_probabilities[context // card * width + state],
                        )
                        held_out_count += 1
            alpha = fit_concentration(held_out, held_out_count, total)
        # In place, from the end: a cell is overwritten only after every cell that backs off to it.
        for context in range(context_count - 1, -1, -1):
            context_total = sum_cells(counts + context * width, width)
            lower_cell = context // card * width
            for state in range(width):
                cell = context * width + state
                removed = min(counts[cell], 1.0)
                self.probabilities[cell] = (
                    counts[cell] + pseudocount + alpha * self.probabilities[lower_cell + state]
                ) / (context_total + context_pseudocount + alpha)
                self.held_out_probabilities[cell] = (
                    counts[cell] - removed + pseudocount + alpha * self.held_out_probabilities[lower_cell + state]
                ) / (context_total - removed + context_pseudocount + alpha)

    cdef void smooth_table(
        self, Py_ssize_t family, const double* counts, const double* pooled_counts, double* output
    ) noexcept nogil:
        """Write one family's probabilities: reorder its counts, sum out the parents, and smooth level by level."""
        cdef Py_ssize_t cell_count = get_table_size(self.families, family), cell, context, state, card, width
        cdef Py_ssize_t level_cells = cell_count, context_count = 1
        cdef double* level = &self.level_counts[0]
        cdef int depth
        self.order_variables(family, counts)
        width = self.state_count
        set_strides(self.variables, self.parent_count + 1, self.families.card, &self.strides[0])
        list_offsets(
            get_scope(self.families, family), get_scope_length(self.families, family), self.families.card,
            &self.strides[0],
            &self.offsets[0],
        )
        for cell in range(cell_count):
            level[self.offsets[cell]] = counts[cell]
        # Each level is followed in memory by its sum over its last parent.
        for depth in range(self.parent_count - 1, -1, -1):
            card = self.families.card[self.variables[depth]]
            memset(level + level_cells, 0, level_cells // card * sizeof(double))
            for context in range(level_cells // width):
                for state in range(width):
                    level[level_cells + context // card * width + state] += level[context * width + state]
            level += level_cells
            level_cells //= card
        memset(&self.probabilities[0], 0, width * sizeof(double))
        memset(&self.held_out_probabilities[0], 0, width * sizeof(double))
        if pooled_counts:
            self.smooth_level(pooled_counts, 1, 1, False)
        self.smooth_level(level, 1, 1, pooled_counts != NULL)
        for depth in range(self.parent_count):
            card = self.families.card[self.variables[depth]]
            context_count *= card
            level -= context_count * width
            self.smooth_level(level, context_count, card, cell_count > SMALL_TABLE_CELLS)
        for cell in range(cell_count):
            output[cell] = self.probabilities[self.offsets[cell]]


cdef inline double sum_cells(const double* cells, Py_ssize_t cell_count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t index
    for index in range(cell_count):
        total += cells[index]
    return total


def estimate_with_backoff(
    Layout families not None, const double[::1] counts, double prior, const double[::1] pooled_counts=None
):
    """Return the conditional probabilities of each family's last variable.

    Each level of a table has 2 `prior` pseudocounts, spread evenly. `pooled_counts` has the counts of every state of
    every variable in a larger sample, towards which a child's marginal is shrunk.
    """
    families.check_cells(counts)
    if not prior > 0:
        raise ValueError(f"prior must be above 0, not {prior}")
    if not families.lengths.all():
        raise ValueError("every family must have a child")
    cdef const int64_t[::1] state_offsets = np.concatenate([[0], np.cumsum(families.cards, dtype=np.int64)])
    cdef bint is_pooled = pooled_counts is not None
    if is_pooled and len(pooled_counts) != state_offsets[families.variable_count]:
        raise ValueError("pooled_counts must have a count for each state of each variable")
    sizes = np.diff(families.offsets)
    scratch_bytes = SCRATCH_BYTES_PER_CELL * np.sort(sizes)[-LIMITS.threads:].sum()
    require_memory(
        2 * sizeof(double) * families.cell_count + scratch_bytes,
        f"Smoothing tables of {families.cell_count:,} cells",
        "Use a sparser graph.",
    )
    cdef double[::1] probabilities = np.empty(families.cell_count)

    def smooth_tables(Py_ssize_t start, Py_ssize_t stop):
        cdef TableSmoother smoother = TableSmoother(families, prior, sizes[start:stop].max(initial=1))
        cdef Py_ssize_t family, child
        with nogil:
            for family in range(start, stop):
                if (family + 1) % INTERRUPT_CHECK_INTERVAL == 0:
                    check_interrupt()
                child = families.variable[families.start[family + 1] - 1]
                smoother.smooth_table(
                    family,
                    &counts[families.offset[family]],
                    &pooled_counts[state_offsets[child]] if is_pooled else NULL,
                    &probabilities[families.offset[family]],
                )

    parallel_for(smooth_tables, families.scope_count, NANOSECONDS_PER_CELL * families.cell_count)
    return probabilities.base
