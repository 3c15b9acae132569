"""Stochastic local search for SAT and weighted partial MaxSAT: the shared state, and probSAT.

Literal 2 v is variable v, and 2 v + 1 is its negation. Time is estimated by counting operations, not read from a clock,
so that a seeded run is reproducible.
"""

cimport cython

from cython_ext.containers.scopes cimport get_scope, get_scope_length
from cython_ext.containers.splitmix cimport draw_uniform

import numpy as np

# The cost model. An operation is about one visit to a literal or a clause.
cdef const double NANOSECONDS_PER_OPERATION = 5.5
cdef enum:
    OPERATIONS_PER_FLIP = 12

cdef enum:
    MAX_BREAK_COUNT = 63  # the last entry of the table of flip weights, where they are already negligible

# The constants that Balint and Schöning tuned on random k-SAT. A flip that breaks b clauses has the weight
# (offset + b)^-exponent for k = 3, and base^-b for longer clauses.
POLYNOMIAL_OFFSET = 0.9
POLYNOMIAL_EXPONENT = 2.06
MIN_EXPONENTIAL_LENGTH = 3.5
EXPONENTIAL_BASE_BY_LENGTH = {4: 2.85, 5: 3.7, 6: 5.1, 7: 5.4}


cdef class ClauseWalk:
    """The base class of the searches. A subclass implements `initialize_scores` and `run_step`.

    The first `hard_count` clauses are hard, and no clause may be empty. Assignments are compared by their number of
    unsatisfied hard clauses, and then by their cost. `weights` are integers, so costs accumulate no rounding error.
    """

    def __init__(self, Scopes clauses not None, Py_ssize_t hard_count, weights, uint64_t seed):
        if len(weights) != clauses.scope_count:
            raise ValueError(f"expected {clauses.scope_count} weights, got {len(weights)}")
        if not 0 <= hard_count <= clauses.scope_count:
            raise ValueError(f"hard_count must be between 0 and {clauses.scope_count}, not {hard_count}")
        if not clauses.lengths.all():
            raise ValueError("clauses must not contain an empty clause")
        self.clauses = clauses
        self.clauses_by_literal = clauses.build_incidence()
        self.variable_count = clauses.variable_count // 2
        self.hard_count = hard_count
        self.primary_count = hard_count or clauses.scope_count
        self.weights = weights
        self.rng_state = seed
        self.assignment = np.zeros(self.variable_count, np.uint8)
        self.best_assignment = np.zeros(self.variable_count, np.uint8)
        self.flip_log = np.zeros(self.variable_count + 1, np.int32)
        self.arrays = []
        self.clause_states = <ClauseState*>self.allocate_indices(2 * clauses.scope_count)
        cdef int32_t* positions = self.allocate_indices(clauses.scope_count)  # shared, as the two sets are disjoint
        cdef Py_ssize_t secondary_count = clauses.scope_count - self.primary_count
        self.unsatisfied[PRIMARY] = IndexedSet(self.allocate_indices(self.primary_count), positions, 0)
        self.unsatisfied[SECONDARY] = IndexedSet(self.allocate_indices(secondary_count), positions, 0)

    cdef int32_t* allocate_indices(self, Py_ssize_t length) except NULL:
        """Return an array filled with -1, which lives as long as this object."""
        cdef int32_t[::1] array = np.full(length + 1, -1, np.int32)
        self.arrays.append(array)
        return &array[0]

    cdef void initialize_scores(self) noexcept nogil:
        """Compute the subclass's state from `clause_states`, after a reset."""

    cdef void run_step(self) noexcept nogil:
        """Flip at most one variable, and increase `operation_count`. Some clause is unsatisfied on entry."""
        self.operation_count += 1

    def reset_state(self, row):
        """Restart from the assignment `row`, which also becomes the best one."""
        cdef Py_ssize_t clause, literal, i
        self.assignment.base[:] = self.best_assignment.base[:] = row != 0
        self.unsatisfied[PRIMARY].length = 0
        self.unsatisfied[SECONDARY].length = 0
        self.cost = 0
        self.violation_count = 0
        self.flip_log_length = 0
        with nogil:
            for clause in range(self.clauses.scope_count):
                self.clause_states[clause] = ClauseState(0, 0)
                for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
                    literal = self.clauses.variable[i]
                    if self.assignment[literal >> 1] != literal & 1:
                        self.clause_states[clause].true_count += 1
                        self.clause_states[clause].critical_variable ^= literal >> 1
                if self.clause_states[clause].true_count == 0:
                    mark_unsatisfied(self, clause)
            self.best_violation_count = self.violation_count
            self.best_cost = self.cost
            self.has_new_best = True
            self.initialize_scores()

    def find_solution(self, double nanoseconds):
        """Continue the search for about `nanoseconds`, or until every clause is satisfied.

        Return the best assignment since `reset_state`, or None if an earlier call has already returned it.
        """
        self.operation_count = 0
        with nogil:
            while NANOSECONDS_PER_OPERATION * self.operation_count < nanoseconds:
                if self.unsatisfied[PRIMARY].length + self.unsatisfied[SECONDARY].length == 0:
                    break
                self.run_step()
        if not self.has_new_best:
            return None
        self.has_new_best = False
        return np.array(self.best_assignment)


@cython.final
cdef class ProbSatWalk(ClauseWalk):
    """probSAT (Balint and Schöning 2012): flips a random variable of a random unsatisfied clause.

    A variable's probability decreases with its break count: the number of primary clauses that only it satisfies.
    """

    cdef int32_t[::1] break_counts
    cdef double[::1] flip_weights  # by break count
    cdef double[::1] cumulative_weights  # scratch memory, over the literals of a clause

    def __init__(self, Scopes clauses not None, Py_ssize_t hard_count, weights, uint64_t seed):
        ClauseWalk.__init__(self, clauses, hard_count, weights, seed)
        self.break_counts = np.zeros(self.variable_count, np.int32)
        self.cumulative_weights = np.zeros(clauses.lengths.max())
        mean_length = clauses.lengths[:self.primary_count].mean()
        counts = np.arange(MAX_BREAK_COUNT + 1, dtype=float)
        if mean_length < MIN_EXPONENTIAL_LENGTH:
            self.flip_weights = (POLYNOMIAL_OFFSET + counts) ** -POLYNOMIAL_EXPONENT
        else:
            base = np.interp(mean_length, list(EXPONENTIAL_BASE_BY_LENGTH), list(EXPONENTIAL_BASE_BY_LENGTH.values()))
            self.flip_weights = base**-counts

    cdef void initialize_scores(self) noexcept nogil:
        cdef Py_ssize_t clause
        self.break_counts[:] = 0
        for clause in range(self.primary_count):
            if self.clause_states[clause].true_count == 1:
                self.break_counts[self.clause_states[clause].critical_variable] += 1

    cdef inline Py_ssize_t draw_literal(self, Py_ssize_t clause) noexcept nogil:
        cdef const int32_t* literals = get_scope(self.clauses, clause)
        cdef Py_ssize_t length = get_scope_length(self.clauses, clause), selected = 0, i
        cdef double total = 0
        for i in range(length):
            total += self.flip_weights[min(self.break_counts[literals[i] >> 1], MAX_BREAK_COUNT)]
            self.cumulative_weights[i] = total
        cdef double threshold = total * draw_uniform(&self.rng_state)
        for i in range(length - 1):
            selected += self.cumulative_weights[i] <= threshold
        self.operation_count += length
        return literals[selected]

    cdef inline void satisfy_literal(self, Py_ssize_t literal) noexcept nogil:
        """Flip the variable of a false literal.

        Whether a clause has one true literal is unpredictable, so that case has no branch: in the other cases the
        update adds 0 to the flipped variable's own break count.
        """
        cdef int32_t variable = literal >> 1
        cdef const int32_t* starts = self.clauses_by_literal.start
        cdef const int32_t* clauses = self.clauses_by_literal.variable
        cdef int32_t* break_counts = &self.break_counts[0]
        cdef ClauseState* state
        cdef Py_ssize_t clause, i
        cdef bint is_primary, is_critical
        self.assignment[variable] ^= 1
        for i in range(starts[literal], starts[literal + 1]):
            clause = clauses[i]
            state = self.clause_states + clause
            is_primary = clause < self.primary_count
            if state.true_count == 0:
                mark_satisfied(self, clause)
                break_counts[variable] += is_primary
            is_critical = state.true_count == 1
            break_counts[state.critical_variable if is_critical else variable] -= is_critical & is_primary
            state.true_count += 1
            state.critical_variable ^= variable
        for i in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
            clause = clauses[i]
            state = self.clause_states + clause
            is_primary = clause < self.primary_count
            state.true_count -= 1
            state.critical_variable ^= variable
            if state.true_count == 0:
                mark_unsatisfied(self, clause)
                break_counts[variable] -= is_primary
            is_critical = state.true_count == 1
            break_counts[state.critical_variable if is_critical else variable] += is_critical & is_primary
        self.operation_count += OPERATIONS_PER_FLIP + starts[2 * variable + 2] - starts[2 * variable]
        record_flip(self, variable)

    cdef void run_step(self) noexcept nogil:
        self.satisfy_literal(self.draw_literal(draw_unsatisfied_clause(self)))
