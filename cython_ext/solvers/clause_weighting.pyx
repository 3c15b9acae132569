"""Dynamic local search for MaxSAT: the clauses that are unsatisfied at a local minimum gain weight (Morris 1993).

Each step flips the best of a sample of the improving variables, judged by the dynamic weights. At a local minimum it
increases the weights of the unsatisfied primary clauses, and flips the best variable of a random unsatisfied clause.

If there are hard clauses, they are the primary ones. The soft clauses then keep their relative weights and share one
multiplier, which grows while their cost is no better than the best (Zheng et al. 2024).

Earlier increases decay exponentially. That is implemented by growing the increment, and rescaling from time to time.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from cython_ext.containers.scopes cimport Scopes, get_scope_length
from cython_ext.containers.splitmix cimport draw_index
from cython_ext.solvers.clause_walk cimport (
    PRIMARY, SECONDARY, ClauseState, ClauseWalk, IndexedSet, draw_unsatisfied_clause, get_tier, insert_item,
    mark_satisfied, mark_unsatisfied, record_flip, remove_item,
)

import numpy as np

cdef enum:
    SAMPLE_SIZE = 32  # improving variables compared in a step, which bounds its time on large formulas
    # A new multiplier needs a scan of all variables. Increases are batched to amortise to this many variables each.
    SCANNED_VARIABLES_PER_MINIMUM = 256
    DEFAULT_WEIGHT_DECAY_STEPS = 1000

    # The cost model, in the operations of `ClauseWalk`.
    OPERATIONS_PER_STEP = 2
    OPERATIONS_PER_FLIP = 10
    OPERATIONS_PER_OCCURRENCE = 2
    OPERATIONS_PER_CLAUSE_UPDATE = 2
    SCANNED_VARIABLES_PER_OPERATION = 3

cdef const double MAX_INCREMENT = 1e3  # rescaling at this point keeps the scores' rounding error below the tolerance
cdef const double RELATIVE_TOLERANCE = 1e-7  # gains that differ by less, relative to the increment, are equal
cdef const double MIN_WEIGHT_FRACTION = 1e-3  # of a clause's base weight, so that decay never makes it irrelevant


@cython.final
cdef class WeightingWalk(ClauseWalk):
    """A clause weighting search, with the constructor of `ClauseWalk`.

    Attributes
    ----------
    weight_decay_steps : float
        The number of local minima over which a weight increase decays by a factor of e.
    multiplier_increment : float
        The increase of the soft clauses' multiplier, relative to that of a hard clause's weight.
    """

    cdef public double weight_decay_steps, multiplier_increment
    cdef const double[::1] base_weights  # 1 for a hard clause; those of the soft clauses have mean 1
    cdef double[::1] dynamic_weights
    cdef double[:, ::1] scores  # [variable, tier]: the decrease in unsatisfied dynamic weight if it is flipped
    cdef int64_t[::1] last_flip_times
    cdef IndexedSet candidates  # improving variables; one that stops improving is removed only when it is sampled
    cdef double increment, multiplier
    cdef double pending_increase  # of the multiplier, accumulated over `pending_count` local minima
    cdef int64_t flip_count, pending_count

    def __init__(self, Scopes clauses not None, Py_ssize_t hard_count, weights, uint64_t seed):
        ClauseWalk.__init__(self, clauses, hard_count, weights, seed)
        soft_weights = weights[hard_count:].astype(float)
        if soft_weights.any():
            soft_weights /= soft_weights.mean()
        self.base_weights = np.append(np.ones(hard_count), soft_weights)
        self.dynamic_weights = np.array(self.base_weights)
        self.scores = np.zeros((self.variable_count, 2))
        self.last_flip_times = np.zeros(self.variable_count, np.int64)
        self.candidates = IndexedSet(
            self.allocate_indices(self.variable_count), self.allocate_indices(self.variable_count), 0
        )
        self.weight_decay_steps = DEFAULT_WEIGHT_DECAY_STEPS
        self.multiplier_increment = 1

    cdef void initialize_scores(self) noexcept nogil:
        self.dynamic_weights[:] = self.base_weights
        self.increment = 1
        self.multiplier = 0
        self.pending_increase = 0
        self.pending_count = 0
        self.rescale_weights()

    cdef void rescale_weights(self) noexcept nogil:
        """Rescale so that the increment is 1, and recompute the scores, which removes their rounding error."""
        cdef Py_ssize_t clause, variable, i
        cdef int tier
        self.scores[:, :] = 0
        for clause in range(self.clauses.scope_count):
            tier = get_tier(self, clause)
            if tier == PRIMARY:
                self.dynamic_weights[clause] = max(
                    self.dynamic_weights[clause] / self.increment, MIN_WEIGHT_FRACTION * self.base_weights[clause]
                )
            if self.clause_states[clause].true_count == 1:
                self.scores[self.clause_states[clause].critical_variable, tier] -= self.dynamic_weights[clause]
            elif self.clause_states[clause].true_count == 0:
                for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
                    self.scores[self.clauses.variable[i] >> 1, tier] += self.dynamic_weights[clause]
        self.multiplier /= self.increment
        self.pending_increase /= self.increment
        self.increment = 1
        for variable in range(self.variable_count):
            self.add_if_improving(variable)
        self.operation_count += self.clauses.scope_count + self.variable_count

    cdef inline double compute_gain(self, Py_ssize_t variable) noexcept nogil:
        """Return the improvement from flipping `variable`, less the tolerance."""
        return (
            self.scores[variable, <int>PRIMARY] + self.multiplier * self.scores[variable, <int>SECONDARY]
            - RELATIVE_TOLERANCE * self.increment
        )

    cdef inline void add_if_improving(self, Py_ssize_t variable) noexcept nogil:
        if self.compute_gain(variable) > 0 and self.candidates.positions[variable] < 0:
            insert_item(&self.candidates, variable)

    cdef inline void add_to_scores(self, Py_ssize_t clause, double change, Py_ssize_t flipped_variable) noexcept nogil:
        """Add `change` to the score of each variable of `clause`. `flipped_variable` does not become a candidate."""
        cdef Py_ssize_t variable, i
        cdef int tier = get_tier(self, clause)
        for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
            variable = self.clauses.variable[i] >> 1
            self.scores[variable, tier] += change
            if change > 0 and variable != flipped_variable:
                self.add_if_improving(variable)
        self.operation_count += OPERATIONS_PER_CLAUSE_UPDATE + get_scope_length(self.clauses, clause)

    cdef void flip_variable(self, int32_t variable) noexcept nogil:
        """Flip a variable. It is no candidate until one of its clauses changes, which prevents an immediate undo."""
        cdef const int32_t* starts = self.clauses_by_literal.start
        cdef Py_ssize_t true_literal = 2 * variable + self.assignment[variable]  # after the flip
        cdef Py_ssize_t clause, i
        cdef ClauseState* state
        self.assignment[variable] ^= 1
        for i in range(starts[true_literal], starts[true_literal + 1]):
            clause = self.clauses_by_literal.variable[i]
            state = self.clause_states + clause
            if state.true_count == 0:
                mark_satisfied(self, clause)
                self.add_to_scores(clause, -self.dynamic_weights[clause], variable)
                self.scores[variable, get_tier(self, clause)] -= self.dynamic_weights[clause]
            elif state.true_count == 1:
                self.scores[state.critical_variable, get_tier(self, clause)] += self.dynamic_weights[clause]
                self.add_if_improving(state.critical_variable)
            state.true_count += 1
            state.critical_variable ^= variable
        for i in range(starts[true_literal ^ 1], starts[(true_literal ^ 1) + 1]):
            clause = self.clauses_by_literal.variable[i]
            state = self.clause_states + clause
            state.true_count -= 1
            state.critical_variable ^= variable
            if state.true_count == 0:
                mark_unsatisfied(self, clause)
                self.add_to_scores(clause, self.dynamic_weights[clause], variable)
                self.scores[variable, get_tier(self, clause)] += self.dynamic_weights[clause]
            elif state.true_count == 1:
                self.scores[state.critical_variable, get_tier(self, clause)] -= self.dynamic_weights[clause]
        if self.candidates.positions[variable] >= 0:
            remove_item(&self.candidates, variable)
        self.flip_count += 1
        self.last_flip_times[variable] = self.flip_count
        self.operation_count += OPERATIONS_PER_FLIP
        self.operation_count += OPERATIONS_PER_OCCURRENCE * (starts[2 * variable + 2] - starts[2 * variable])
        record_flip(self, variable)

    cdef inline Py_ssize_t select_better_variable(self, Py_ssize_t variable, Py_ssize_t best) noexcept nogil:
        """Return the variable of higher gain, or in a tie the one flipped less recently. `best` can be -1 for none."""
        if best < 0:
            return variable
        cdef double difference = self.compute_gain(variable) - self.compute_gain(best)
        cdef double tolerance = RELATIVE_TOLERANCE * self.increment
        if difference > tolerance:
            return variable
        if difference > -tolerance and self.last_flip_times[variable] < self.last_flip_times[best]:
            return variable
        return best

    cdef inline void increase_multiplier(self) noexcept nogil:
        cdef Py_ssize_t variable
        self.pending_increase += self.multiplier_increment * self.increment
        self.pending_count += 1
        if self.pending_count * SCANNED_VARIABLES_PER_MINIMUM < self.variable_count:
            return
        self.multiplier += self.pending_increase
        self.pending_increase = 0
        self.pending_count = 0
        for variable in range(self.variable_count):
            self.add_if_improving(variable)
        self.operation_count += self.variable_count // SCANNED_VARIABLES_PER_OPERATION

    cdef void increase_weights(self) noexcept nogil:
        """Update the weights at a local minimum."""
        cdef Py_ssize_t clause, i
        for i in range(self.unsatisfied[PRIMARY].length):
            clause = self.unsatisfied[PRIMARY].items[i]
            self.dynamic_weights[clause] += self.increment * self.base_weights[clause]
            self.add_to_scores(clause, self.increment * self.base_weights[clause], -1)
        if self.best_violation_count == 0 and self.cost >= self.best_cost and self.unsatisfied[SECONDARY].length:
            self.increase_multiplier()
        self.increment *= 1 + 1 / self.weight_decay_steps
        if self.increment > MAX_INCREMENT:
            self.rescale_weights()

    cdef void run_step(self) noexcept nogil:
        cdef Py_ssize_t best = -1, candidate_count = self.candidates.length, variable, clause, i
        for i in range(min(candidate_count, SAMPLE_SIZE)):
            if candidate_count <= SAMPLE_SIZE:  # backwards, because a removal moves the last item
                variable = self.candidates.items[candidate_count - 1 - i]
            else:
                variable = self.candidates.items[draw_index(&self.rng_state, self.candidates.length)]
            if self.compute_gain(variable) > 0:
                best = self.select_better_variable(variable, best)
            else:
                remove_item(&self.candidates, variable)
        self.operation_count += OPERATIONS_PER_STEP + min(candidate_count, SAMPLE_SIZE)
        if best < 0 and self.candidates.length == 0:
            self.increase_weights()
            clause = draw_unsatisfied_clause(self)
            for i in range(self.clauses.start[clause], self.clauses.start[clause + 1]):
                best = self.select_better_variable(self.clauses.variable[i] >> 1, best)
            self.operation_count += get_scope_length(self.clauses, clause)
        if best >= 0:
            self.flip_variable(best)
