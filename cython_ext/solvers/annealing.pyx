"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983) on any `CostTerms`.

The local cost of a state of a variable is the sum of the terms that contain the variable, with all others fixed. Local
costs are cached until a neighbour changes, so a sweep at low temperature costs little more than its random numbers.

Time is estimated by counting operations, not read from a clock, so that a seeded run is reproducible.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cython_ext.containers.cost_terms cimport VARIATE_COUNT, CostTerms
from cython_ext.containers.scopes cimport Scopes
from cython_ext.containers.splitmix cimport draw_word

import numpy as np

from cython_ext.containers.cost_terms import VARIATES

# The cost model. An operation is about one visit to a cell, a literal or a neighbour.
cdef const double NANOSECONDS_PER_OPERATION = 3
cdef enum:
    OPERATIONS_PER_CACHE_MISS = 4
    OPERATIONS_PER_STATE = 2  # in each sweep


@cython.final
cdef class Annealer:
    """A single annealing chain. `SpinAnnealer` has the same interface, with several replicas."""

    cdef CostTerms terms
    cdef int32_t[::1] states, best_states
    cdef int64_t[::1] current_cells  # for each table, the index of the cell that `states` selects
    cdef int32_t[::1] true_literal_counts  # by clause
    cdef double[::1] local_costs  # variable v's start at state_offsets[v]
    cdef int64_t[::1] state_offsets
    cdef uint8_t[::1] is_stale  # whether a variable's local costs must be recomputed
    cdef const float[::1] variates
    cdef double penalty
    cdef double cost, best_cost  # relative to the initial state
    cdef uint64_t rng_state
    cdef int64_t operation_count
    cdef readonly int replica_count

    def __init__(self, CostTerms terms not None, uint64_t seed):
        self.terms = terms
        self.rng_state = seed
        self.variates = VARIATES
        self.replica_count = 1
        self.states = np.zeros(terms.variable_count, np.int32)
        self.best_states = np.zeros(terms.variable_count, np.int32)
        self.current_cells = np.zeros(terms.tables.scope_count, np.int64)
        self.true_literal_counts = np.zeros(terms.clauses.scope_count, np.int32)
        self.state_offsets = np.append(0, np.cumsum(terms.tables.cards))
        self.local_costs = np.zeros(self.state_offsets[terms.variable_count])
        self.is_stale = np.ones(terms.variable_count, np.uint8)
        self.reset_states(np.zeros((1, terms.variable_count), np.int32), 0)

    def reset_states(self, rows, double penalty):
        """Restart from rows[0]. A forbidden cell or clause costs `penalty`, which must be at least any finite cost."""
        cdef CostTerms terms = self.terms
        cdef Scopes tables = terms.tables_by_variable, clauses = terms.clauses_by_literal
        cdef Py_ssize_t variable, true_literal, i
        if np.shape(rows) != (1, terms.variable_count) or rows.min() < 0 or (rows >= terms.tables.cards).any():
            raise ValueError(f"rows must have shape (1, {terms.variable_count}), with 0 <= rows < cards")
        self.states.base[:] = rows[0]
        self.current_cells.base[:] = terms.tables.offsets[:terms.tables.scope_count]
        self.true_literal_counts[:] = 0
        self.is_stale[:] = True
        self.penalty = penalty
        self.cost = 0
        self.best_cost = 0
        with nogil:
            for variable in range(terms.variable_count):
                self.best_states[variable] = self.states[variable]
                for i in range(tables.start[variable], tables.start[variable + 1]):
                    self.current_cells[tables.variable[i]] += self.states[variable] * terms.stride[i]
                true_literal = 2 * variable + (self.states[variable] == 0)
                for i in range(clauses.start[true_literal], clauses.start[true_literal + 1]):
                    self.true_literal_counts[clauses.variable[i]] += 1

    cdef inline void add_table_costs(self, Py_ssize_t variable, double* costs) noexcept nogil:
        cdef const int32_t* starts = self.terms.tables_by_variable.start
        cdef const int32_t* tables = self.terms.tables_by_variable.variable
        cdef Py_ssize_t card = self.terms.tables.card[variable], current_state = self.states[variable], state, stride, i
        cdef const double* cells
        cdef double penalty = self.penalty
        for i in range(starts[variable], starts[variable + 1]):
            stride = self.terms.stride[i]
            cells = &self.terms.cells[self.current_cells[tables[i]] - current_state * stride]
            for state in range(card):
                costs[state] += min(cells[state * stride], penalty)
        self.operation_count += card * (starts[variable + 1] - starts[variable])

    cdef inline void add_clause_costs(self, Py_ssize_t variable, double* costs) noexcept nogil:
        """State s falsifies literal 2 v + s, and costs that literal's clauses which have no other true literal."""
        cdef const int32_t* starts = self.terms.clauses_by_literal.start + 2 * variable
        cdef const int32_t* clauses = self.terms.clauses_by_literal.variable
        cdef Py_ssize_t state, i
        cdef bint is_literal_true, is_unsatisfied
        cdef double total, penalty = self.penalty
        if starts[2] == starts[0]:  # it is in no clause, and so need not be binary
            return
        for state in range(2):
            is_literal_true = self.states[variable] != state
            total = 0
            for i in range(starts[state], starts[state + 1]):
                is_unsatisfied = self.true_literal_counts[clauses[i]] == is_literal_true
                total += min(self.terms.weights[clauses[i]], penalty) * is_unsatisfied  # a branch would mispredict
            costs[state] += total
        self.operation_count += starts[2] - starts[0]

    cdef inline const double* get_local_costs(self, Py_ssize_t variable) noexcept nogil:
        """Return the local cost of each state of `variable`, recomputing them if they are stale."""
        cdef double* costs = &self.local_costs[self.state_offsets[variable]]
        if self.is_stale[variable]:
            self.is_stale[variable] = False
            memset(costs, 0, self.terms.tables.card[variable] * sizeof(double))
            self.add_table_costs(variable, costs)
            self.add_clause_costs(variable, costs)
            self.operation_count += OPERATIONS_PER_CACHE_MISS
        return costs

    cdef inline void invalidate_scope(self, Scopes scopes, Py_ssize_t index, int shift) noexcept nogil:
        """Mark the variables of a scope as stale. `shift` is 1 for a scope of literals, and otherwise 0."""
        cdef uint8_t* is_stale = &self.is_stale[0]
        cdef const int32_t* members = scopes.variable
        cdef Py_ssize_t i
        for i in range(scopes.start[index], scopes.start[index + 1]):
            is_stale[members[i] >> shift] = True
        self.operation_count += scopes.start[index + 1] - scopes.start[index]

    cdef void set_state(self, Py_ssize_t variable, Py_ssize_t new_state) noexcept nogil:
        """Change the state of a variable, whose own local costs must be up to date and remain so."""
        cdef const int32_t* starts = self.terms.tables_by_variable.start
        cdef const int32_t* tables = self.terms.tables_by_variable.variable
        cdef const int32_t* clauses = self.terms.clauses_by_literal.variable
        cdef Py_ssize_t negation, i
        cdef bint becomes_true
        for i in range(starts[variable], starts[variable + 1]):
            self.current_cells[tables[i]] += (new_state - self.states[variable]) * self.terms.stride[i]
            self.invalidate_scope(self.terms.tables, tables[i], 0)
        starts = self.terms.clauses_by_literal.start + 2 * variable
        for negation in range(2):
            becomes_true = negation != new_state
            for i in range(starts[negation], starts[negation + 1]):
                self.true_literal_counts[clauses[i]] += 1 if becomes_true else -1
                # A clause affects local costs only while it has at most one true literal, before or after the change.
                if self.true_literal_counts[clauses[i]] <= 1 + becomes_true:
                    self.invalidate_scope(self.terms.clauses, clauses[i], 1)
        self.states[variable] = new_state
        self.is_stale[variable] = False

    cdef inline void update_variable(self, Py_ssize_t variable, double temperature) noexcept nogil:
        """Move to the state of lowest cost, after reducing each other state's by an exponential variate.

        For two states this is the Metropolis criterion.
        """
        cdef const double* costs = self.get_local_costs(variable)
        cdef Py_ssize_t current_state = self.states[variable], new_state = current_state, state, i
        cdef double min_cost = costs[current_state], noisy_cost
        for i in range(self.terms.tables.card[variable] - 1):
            state = i + (i >= current_state)
            noisy_cost = costs[state] - temperature * self.variates[draw_word(&self.rng_state) % VARIATE_COUNT]
            if noisy_cost < min_cost:
                min_cost = noisy_cost
                new_state = state
        if new_state != current_state:
            self.cost += costs[new_state] - costs[current_state]
            self.set_state(variable, new_state)

    def run_sweeps(self, const double[::1] temperatures):
        """Update every variable once at each temperature. Return the estimated time in nanoseconds."""
        cdef Py_ssize_t sweep, variable, variable_count = self.terms.variable_count
        self.operation_count = 0
        with nogil:
            for sweep in range(len(temperatures)):
                for variable in range(variable_count):
                    self.update_variable(variable, temperatures[sweep])
                self.operation_count += OPERATIONS_PER_STATE * self.state_offsets[variable_count]
                if self.cost <= self.best_cost:
                    self.best_cost = self.cost
                    memcpy(&self.best_states[0], &self.states[0], variable_count * sizeof(int32_t))
        return NANOSECONDS_PER_OPERATION * self.operation_count

    def get_best_rows(self):
        """Return the best state at the end of any sweep since `reset_states`, as a matrix of one row."""
        return np.array(self.best_states, ndmin=2)

    def compute_move_costs(self):
        """Return, for each variable, the lowest cost increase among its changes from the current state."""
        cdef double[::1] move_costs = np.full(self.terms.variable_count, INFINITY)
        cdef const double* costs
        cdef Py_ssize_t variable, state
        for variable in range(self.terms.variable_count):
            costs = self.get_local_costs(variable)
            for state in range(self.terms.tables.card[variable]):
                if state != self.states[variable]:
                    move_costs[variable] = min(move_costs[variable], costs[state] - costs[self.states[variable]])
        return move_costs.base
