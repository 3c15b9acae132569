"""A search for a state of positive probability, as a constraint satisfaction problem over a model's zero cells.

The search backtracks with generalised arc consistency and restarts. It branches on the variable with the smallest
ratio of domain size to conflict count (dom/wdeg, Boussemart et al. 2004), and on a random value.

A "value" here is a pair of a variable and one of its states, indexed as singletons.offset[variable] + state.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t

from cython_ext.containers.scopes cimport Layout, Scopes, get_scope, get_scope_length, get_table_size
from cython_ext.containers.splitmix cimport derive_rng_state, draw_index
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np

cdef enum:
    # The conflicts before the first restart. The limit grows by a quarter each time, so the search is complete.
    INITIAL_CONFLICT_LIMIT = 32
    MAX_BRANCHING_CANDIDATES = 1000  # variables compared for a decision, so that a descent is not quadratic

cdef enum Outcome:
    SATISFIED, UNSATISFIABLE, RESTART, INTERRUPTED


@cython.final
cdef class SupportSearch:
    """Finds states at which no factor is 0. The conflict counts persist from one search to the next."""

    cdef Layout factors, singletons
    cdef Scopes factors_by_variable
    cdef const double[::1] log_cells
    cdef uint8_t[::1] has_zero  # by factor; the others constrain nothing
    cdef int32_t[::1] variable_by_value
    cdef uint8_t[::1] is_in_domain  # by value
    cdef int32_t[::1] domain_sizes
    cdef double[::1] conflict_counts
    # The removed values, in order. Each decision level has its assigned value and the trail's length before it.
    cdef int32_t[::1] trail, decisions, level_starts
    cdef Py_ssize_t trail_length
    # The factors to revise.
    cdef int32_t[::1] queue
    cdef uint8_t[::1] is_queued
    cdef Py_ssize_t queue_length
    # Scratch memory of `revise_factor`.
    cdef uint8_t[::1] is_supported
    cdef int32_t[::1] cell_values
    cdef readonly double operation_count

    def __init__(self, Layout factors not None, const double[::1] log_cells):
        factors.check_cells(log_cells)
        self.factors = factors
        self.singletons = Layout.from_singletons(factors.cards)
        self.factors_by_variable = factors.build_incidence()
        self.log_cells = log_cells
        self.has_zero = np.logical_or.reduceat(np.isneginf(log_cells), factors.offsets[:len(factors)]).view(np.uint8)
        value_count = self.singletons.cell_count
        self.variable_by_value = np.repeat(np.arange(factors.variable_count, dtype=np.int32), factors.cards)
        self.is_in_domain = np.ones(value_count, np.uint8)
        self.domain_sizes = factors.cards.copy()
        self.conflict_counts = np.ones(factors.variable_count)
        self.trail = np.zeros(value_count, np.int32)
        self.decisions = np.zeros(value_count, np.int32)
        self.level_starts = np.zeros(value_count, np.int32)
        self.queue = np.zeros(len(factors), np.int32)
        self.is_queued = np.zeros(len(factors), np.uint8)
        self.is_supported = np.ones(value_count, np.uint8)
        self.cell_values = np.zeros(factors.lengths.max(initial=0) + 1, np.int32)

    cdef inline void enqueue_factor(self, Py_ssize_t factor) noexcept nogil:
        if self.has_zero[factor] and not self.is_queued[factor]:
            self.is_queued[factor] = True
            self.queue[self.queue_length] = factor
            self.queue_length += 1

    cdef void remove_value(self, Py_ssize_t value) noexcept nogil:
        cdef Py_ssize_t variable = self.variable_by_value[value], i
        self.is_in_domain[value] = False
        self.domain_sizes[variable] -= 1
        self.trail[self.trail_length] = value
        self.trail_length += 1
        for i in range(self.factors_by_variable.start[variable], self.factors_by_variable.start[variable + 1]):
            self.enqueue_factor(self.factors_by_variable.variable[i])

    cdef void restore_values(self, Py_ssize_t trail_length) noexcept nogil:
        """Undo removals until the trail has the given length."""
        cdef Py_ssize_t value
        while self.trail_length > trail_length:
            self.trail_length -= 1
            value = self.trail[self.trail_length]
            self.is_in_domain[value] = True
            self.domain_sizes[self.variable_by_value[value]] += 1

    cdef inline bint mark_supported_values(self, Py_ssize_t factor) noexcept nogil:
        """Mark the values of each positive cell that lies within the domains, and return whether there is one."""
        cdef const int32_t* scope = get_scope(self.factors, factor)
        cdef Py_ssize_t length = get_scope_length(self.factors, factor), cell, value, i
        cdef bint is_allowed, has_allowed_cell = False
        for i in range(length):
            self.cell_values[i] = self.singletons.offset[scope[i]]
            for value in range(self.singletons.offset[scope[i]], self.singletons.offset[scope[i] + 1]):
                self.is_supported[value] = False
        for cell in range(self.factors.offset[factor], self.factors.offset[factor + 1]):
            is_allowed = self.log_cells[cell] > -INFINITY
            if is_allowed:
                for i in range(length):
                    is_allowed &= self.is_in_domain[self.cell_values[i]]
            if is_allowed:
                has_allowed_cell = True
                for i in range(length):
                    self.is_supported[self.cell_values[i]] = True
            for i in range(length - 1, -1, -1):  # advances `cell_values` to the next cell
                self.cell_values[i] += 1
                if self.cell_values[i] < self.singletons.offset[scope[i] + 1]:
                    break
                self.cell_values[i] = self.singletons.offset[scope[i]]
        self.operation_count += length * get_table_size(self.factors, factor)
        return has_allowed_cell

    cdef bint revise_factor(self, Py_ssize_t factor) noexcept nogil:
        """Remove the values that `factor` does not support. Return False on a conflict: it has no allowed cell."""
        cdef const int32_t* scope = get_scope(self.factors, factor)
        cdef Py_ssize_t length = get_scope_length(self.factors, factor), value, i
        if not self.mark_supported_values(factor):
            for i in range(length):
                self.conflict_counts[scope[i]] += 1
            return False
        for i in range(length):
            for value in range(self.singletons.offset[scope[i]], self.singletons.offset[scope[i] + 1]):
                if self.is_in_domain[value] and not self.is_supported[value]:
                    self.remove_value(value)
        return True

    cdef bint propagate_constraints(self) noexcept nogil:
        """Empty the queue, revising its factors up to the first conflict. Return False if there was one."""
        cdef bint is_consistent = True
        cdef Py_ssize_t factor
        while self.queue_length:
            self.queue_length -= 1
            factor = self.queue[self.queue_length]
            if is_consistent:
                is_consistent = self.revise_factor(factor)
            self.is_queued[factor] = False
        return is_consistent

    cdef inline Py_ssize_t select_variable(self, const int32_t* candidates, Py_ssize_t count) noexcept nogil:
        """Return the unassigned candidate of minimum dom/wdeg. The first candidate must be unassigned."""
        cdef Py_ssize_t best = candidates[0], variable, i
        for i in range(1, count):
            variable = candidates[i]
            if self.domain_sizes[variable] > 1 and (
                self.domain_sizes[variable] * self.conflict_counts[best]
                < self.domain_sizes[best] * self.conflict_counts[variable]
            ):
                best = variable
        self.operation_count += count
        return best

    cdef inline Py_ssize_t assign_random_value(self, Py_ssize_t variable, uint64_t* rng_state) noexcept nogil:
        """Reduce the variable's domain to one random value, and return that value."""
        cdef Py_ssize_t countdown = draw_index(rng_state, self.domain_sizes[variable]), value, assigned_value = -1
        for value in range(self.singletons.offset[variable], self.singletons.offset[variable + 1]):
            if self.is_in_domain[value]:
                if countdown == 0:
                    assigned_value = value
                else:
                    self.remove_value(value)
                countdown -= 1
        return assigned_value

    cdef Outcome run_search(
        self, uint64_t* rng_state, const int32_t* order, Py_ssize_t conflict_limit
    ) except INTERRUPTED nogil:
        """Search from the current domains. Ties between variables go to the first in `order`."""
        cdef Py_ssize_t variable_count = self.singletons.variable_count, level = 0, conflict_count = 0, variable
        cdef Py_ssize_t first_unassigned = 0  # an index into `order`
        while True:
            check_interrupt()
            while not self.propagate_constraints():
                conflict_count += 1
                if level == 0:
                    return UNSATISFIABLE
                if conflict_count > conflict_limit:
                    return RESTART
                level -= 1
                first_unassigned = 0
                self.restore_values(self.level_starts[level])
                self.remove_value(self.decisions[level])
            while first_unassigned < variable_count and self.domain_sizes[order[first_unassigned]] == 1:
                first_unassigned += 1
            if first_unassigned == variable_count:
                return SATISFIED
            variable = self.select_variable(
                order + first_unassigned, min(variable_count - first_unassigned, MAX_BRANCHING_CANDIDATES)
            )
            self.level_starts[level] = self.trail_length
            self.decisions[level] = self.assign_random_value(variable, rng_state)
            level += 1

    def find_state(self, uint64_t seed, double max_operations):
        """Return a random state of positive probability, or None if there is none.

        Raise TimeoutError at a restart if `operation_count`, which covers all calls, exceeds `max_operations`.
        """
        cdef uint64_t rng_state = derive_rng_state(seed, 0)
        cdef int32_t[::1] order = np.random.default_rng(seed).permutation(len(self.domain_sizes)).astype(np.int32)
        cdef Py_ssize_t conflict_limit = INITIAL_CONFLICT_LIMIT, factor
        cdef Outcome outcome = RESTART
        while outcome == RESTART:
            if self.operation_count > max_operations:
                raise TimeoutError(f"the search exceeded max_operations={max_operations:g}")
            with nogil:
                self.restore_values(0)
                for factor in range(self.factors.scope_count):
                    self.enqueue_factor(factor)
                outcome = self.run_search(&rng_state, &order[0], conflict_limit)
            conflict_limit += conflict_limit // 4
        if outcome == UNSATISFIABLE:
            return None
        return np.flatnonzero(self.is_in_domain) - self.singletons.offsets[:len(order)]
