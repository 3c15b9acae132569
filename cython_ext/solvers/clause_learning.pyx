"""Conflict-driven clause learning (CDCL, Marques-Silva and Sakallah 1999), with branch and bound on soft clauses.

It solves circuits and other tightly constrained formulas on which local search fails, and it can prove optimality. The
parts are the standard ones: two watched literals with blockers, first-UIP learning with clause minimisation, VSIDS,
phase saving, Luby restarts, and deletion of learnt clauses by literal block distance (LBD, Audemard and Simon 2009).

Soft clauses become weights on literals. A unit clause puts its weight on the negation of its literal, and a longer one
gets a relaxation literal that carries its weight. When the true literals weigh more than the bound, their negations
form the conflict clause. The bound only decreases, so learnt clauses stay valid.

Literal 2 v is variable v, and 2 v + 1 is its negation. Time is estimated by counting operations, not read from a clock,
so that a seeded run is reproducible.
"""

cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memmove, memset

from cython_ext.containers.int_list cimport IntList, append_item
from cython_ext.containers.scopes cimport Scopes, get_scope, get_scope_length
from cython_ext.solvers.variable_heap cimport VariableHeap

import numpy as np

cdef enum:
    # A clause is stored in the database as [length, LBD, literals...], and referred to by its offset there.
    HEADER_SIZE = 2
    NO_CLAUSE = -1
    BOUND_EXCEEDED = -2  # the conflict is with the cost bound

    RESTART_UNIT = 100  # conflicts for each unit of the Luby sequence, as in MiniSat
    MAX_MINIMIZATION_DEPTH = 4  # bounds the time of `is_redundant`, which caches nothing
    # The database is reduced after INTERVAL + GROWTH × √conflicts further conflicts, so that it can grow slowly.
    REDUCTION_INTERVAL = 2000
    REDUCTION_INTERVAL_GROWTH = 10
    MAX_LBD = 255  # higher values share the last bin of the histogram
    MIN_DELETED_LBD = 3  # clauses of lower LBD ("glue clauses") are always kept

    # The cost model. An operation is about one visit to a watch or a literal.
    NANOSECONDS_PER_OPERATION = 3
    OPERATIONS_PER_PROPAGATION = 12
    OPERATIONS_PER_CLAUSE_VISIT = 4
    OPERATIONS_PER_RESOLVED_LITERAL = 6
    OPERATIONS_PER_DECISION = 20


@cython.final
cdef class CdclSolver:
    """Minimises the weight of the unsatisfied soft clauses, subject to the first `hard_count` clauses.

    No clause may be empty. `priorities` is added to the initial activity of each variable.
    """

    cdef Py_ssize_t original_variable_count, variable_count  # without and with the relaxation variables
    cdef IntList database  # the original clauses and then the learnt ones; a clause watches its first two literals
    cdef Py_ssize_t first_learnt_offset
    cdef IntList* watches  # for each literal, pairs of a clause offset and a blocker: another literal of that clause
    cdef IntList new_clause  # the clause being built

    cdef int8_t[::1] values  # by literal: 1 if true, -1 if false, 0 if unassigned
    cdef int32_t[::1] levels, reasons  # by variable: its decision level, and the clause that implied it or NO_CLAUSE
    cdef uint8_t[::1] saved_phases
    cdef int32_t[::1] trail  # the true literals, in order of assignment
    cdef int32_t[::1] level_starts  # the index in `trail` of each level's decision
    cdef Py_ssize_t trail_length, propagated_count, level
    cdef VariableHeap heap

    cdef uint8_t[::1] is_seen  # by variable, during conflict analysis
    cdef int64_t[::1] level_stamps  # equals `conflict_count` for the levels in the clause being learnt

    cdef uint64_t[::1] literal_weights
    cdef IntList bound_clause  # the negations of the propagated literals that have a weight
    cdef uint64_t cost, max_cost  # the weight of the propagated literals, and the highest that is allowed

    cdef int64_t operation_count, conflict_count, next_restart, next_reduction, luby_index, luby_term
    cdef readonly bint is_exhausted  # whether it is proved that no solution is within the bound

    def __init__(self, Scopes clauses not None, Py_ssize_t hard_count, const uint64_t[::1] weights, priorities):
        self.original_variable_count = clauses.variable_count // 2
        if len(weights) != clauses.scope_count or len(priorities) != self.original_variable_count:
            raise ValueError(f"expected {clauses.scope_count} weights and {self.original_variable_count} priorities")
        if not clauses.lengths.all():
            raise ValueError("clauses must not contain an empty clause")
        relaxation_count = (clauses.lengths[hard_count:] > 1).sum()
        self.variable_count = self.original_variable_count + relaxation_count
        self.watches = <IntList*>calloc(2 * self.variable_count, sizeof(IntList))
        if not self.watches:
            raise MemoryError
        self.values = np.zeros(2 * self.variable_count, np.int8)
        self.levels = np.zeros(self.variable_count + 1, np.int32)
        self.reasons = np.zeros(self.variable_count + 1, np.int32)
        self.saved_phases = np.zeros(self.variable_count, np.uint8)
        self.trail = np.zeros(self.variable_count + 1, np.int32)
        self.level_starts = np.zeros(self.variable_count + 1, np.int32)
        self.is_seen = np.zeros(self.variable_count, np.uint8)
        self.level_stamps = np.zeros(self.variable_count + 1, np.int64)
        self.literal_weights = np.zeros(2 * self.variable_count, np.uint64)
        self.max_cost = ~0ULL
        self.luby_index = 1
        self.luby_term = 1
        self.next_reduction = REDUCTION_INTERVAL
        self.load_clauses(clauses, hard_count, weights)
        # The variables that affect the cost most are decided first.
        weight_ranges = np.ptp(self.literal_weights.base.reshape(-1, 2).astype(float), axis=1)
        padded_priorities = np.append(priorities, np.zeros(relaxation_count))
        self.heap = VariableHeap(weight_ranges / max(1, weight_ranges.max()) + padded_priorities)

    cdef int load_clauses(self, Scopes clauses, Py_ssize_t hard_count, const uint64_t[::1] weights) except -1:
        cdef Py_ssize_t clause, relaxation_literal = clauses.variable_count, i
        cdef int32_t first_literal
        for clause in range(clauses.scope_count):
            self.new_clause.length = 0
            for i in range(get_scope_length(clauses, clause)):
                append_item(&self.new_clause, get_scope(clauses, clause)[i])
            first_literal = self.new_clause.item[0]
            if clause >= hard_count:
                if self.new_clause.length == 1:
                    self.literal_weights[first_literal ^ 1] += weights[clause]
                    continue
                append_item(&self.new_clause, relaxation_literal)
                self.literal_weights[relaxation_literal] = weights[clause]
                relaxation_literal += 2
            if self.new_clause.length > 1:
                self.store_new_clause(0)
            elif self.values[first_literal] == 0:
                self.assign_literal(first_literal, NO_CLAUSE)
            elif self.values[first_literal] < 0:
                self.is_exhausted = True
        self.first_learnt_offset = self.database.length
        return 0

    cdef inline int32_t* get_literals(self, Py_ssize_t clause) noexcept nogil:
        return self.database.item + clause + HEADER_SIZE

    cdef inline Py_ssize_t get_length(self, Py_ssize_t clause) noexcept nogil:
        return self.database.item[clause]

    cdef inline Py_ssize_t get_lbd(self, Py_ssize_t clause) noexcept nogil:
        return min(self.database.item[clause + 1], MAX_LBD)

    cdef inline int add_watch(self, int32_t literal, int32_t clause, int32_t blocker) except -1 nogil:
        append_item(self.watches + literal, clause)
        return append_item(self.watches + literal, blocker)

    cdef int watch_clause(self, int32_t clause) except -1 nogil:
        cdef const int32_t* literals = self.get_literals(clause)
        self.add_watch(literals[0], clause, literals[1])
        return self.add_watch(literals[1], clause, literals[0])

    cdef int32_t store_new_clause(self, int32_t lbd) except -1 nogil:
        """Add `new_clause` to the database and watch it. Return its offset."""
        cdef Py_ssize_t clause = self.database.length, i
        append_item(&self.database, self.new_clause.length)
        append_item(&self.database, lbd)
        for i in range(self.new_clause.length):
            append_item(&self.database, self.new_clause.item[i])
        self.watch_clause(clause)
        return clause

    cdef inline void assign_literal(self, int32_t literal, int32_t reason) noexcept nogil:
        self.values[literal] = 1
        self.values[literal ^ 1] = -1
        self.levels[literal >> 1] = self.level
        self.reasons[literal >> 1] = reason
        self.trail[self.trail_length] = literal
        self.trail_length += 1

    cdef void backtrack_to_level(self, Py_ssize_t level) noexcept nogil:
        cdef int32_t literal
        while self.level > level and self.trail_length > self.level_starts[level + 1]:
            self.trail_length -= 1
            literal = self.trail[self.trail_length]
            self.values[literal] = 0
            self.values[literal ^ 1] = 0
            self.saved_phases[literal >> 1] = not literal & 1
            self.heap.insert_variable(literal >> 1)
            if self.trail_length < self.propagated_count and self.literal_weights[literal]:
                self.cost -= self.literal_weights[literal]
                self.bound_clause.length -= 1
        self.level = level
        self.propagated_count = min(self.propagated_count, self.trail_length)

    cdef inline int32_t visit_watches(self, int32_t false_literal) except -3 nogil:
        """Move each watch of a false literal, or else propagate its clause. Return a conflict clause or NO_CLAUSE."""
        cdef int8_t* values = &self.values[0]
        cdef int32_t* watches = self.watches[false_literal].item
        cdef int32_t* literals
        cdef int32_t clause, blocker, conflict = NO_CLAUSE
        cdef Py_ssize_t kept_length = 0, length, replacement, i
        self.operation_count += OPERATIONS_PER_PROPAGATION + self.watches[false_literal].length
        for i in range(0, self.watches[false_literal].length, 2):
            clause = watches[i]
            blocker = watches[i + 1]
            if values[blocker] <= 0 and conflict == NO_CLAUSE:  # a true blocker saves reading the clause
                literals = self.get_literals(clause)
                blocker = literals[0] ^ literals[1] ^ false_literal  # the other watched literal
                if values[blocker] <= 0:
                    length = self.get_length(clause)
                    replacement = 2
                    while replacement < length and values[literals[replacement]] < 0:
                        replacement += 1
                    self.operation_count += OPERATIONS_PER_CLAUSE_VISIT + replacement // 2
                    literals[0] = blocker
                    if replacement < length:
                        literals[1] = literals[replacement]
                        literals[replacement] = false_literal
                        self.add_watch(literals[1], clause, blocker)
                        continue
                    literals[1] = false_literal
                    if values[blocker] < 0:
                        conflict = clause
                    else:
                        self.assign_literal(blocker, clause)
            watches[kept_length] = clause
            watches[kept_length + 1] = blocker
            kept_length += 2
        self.watches[false_literal].length = kept_length
        return conflict

    cdef int32_t propagate_literals(self) except -3 nogil:
        """Run unit propagation. Return the conflict clause, BOUND_EXCEEDED, or NO_CLAUSE if there is no conflict."""
        cdef int32_t literal, conflict = BOUND_EXCEEDED if self.cost > self.max_cost else NO_CLAUSE
        while self.propagated_count < self.trail_length and conflict == NO_CLAUSE:
            literal = self.trail[self.propagated_count]
            self.propagated_count += 1
            if self.literal_weights[literal]:
                self.cost += self.literal_weights[literal]
                append_item(&self.bound_clause, literal ^ 1)
                if self.cost > self.max_cost:
                    return BOUND_EXCEEDED
            conflict = self.visit_watches(literal ^ 1)
        return conflict

    cdef Py_ssize_t analyze_conflict(self, int32_t conflict) except -1 nogil:
        """Resolve back to the first unique implication point (UIP), and return the LBD of the result.

        The result is `new_clause`, whose first literal is the negated UIP. Its other variables are left marked in
        `is_seen`, and their levels in `level_stamps`.
        """
        cdef const int32_t* literals = self.bound_clause.item
        cdef Py_ssize_t length = self.bound_clause.length
        cdef Py_ssize_t unresolved_count = 0  # the seen variables of the current level
        cdef Py_ssize_t trail_index = self.trail_length, pivot = -1, lbd = 1, variable, i
        if conflict != BOUND_EXCEEDED:
            literals = self.get_literals(conflict)
            length = self.get_length(conflict)
        self.new_clause.length = 0
        append_item(&self.new_clause, 0)
        while True:
            self.operation_count += OPERATIONS_PER_RESOLVED_LITERAL * length
            for i in range(length):
                variable = literals[i] >> 1
                if variable == pivot or self.is_seen[variable] or self.levels[variable] == 0:
                    continue
                self.is_seen[variable] = True
                self.heap.bump_activity(variable)
                if self.levels[variable] == self.level:
                    unresolved_count += 1
                else:
                    append_item(&self.new_clause, literals[i])
                    lbd += self.level_stamps[self.levels[variable]] != self.conflict_count
                    self.level_stamps[self.levels[variable]] = self.conflict_count
            trail_index -= 1
            while not self.is_seen[self.trail[trail_index] >> 1]:
                trail_index -= 1
            pivot = self.trail[trail_index] >> 1
            self.is_seen[pivot] = False
            unresolved_count -= 1
            if unresolved_count == 0:
                break
            literals = self.get_literals(self.reasons[pivot])
            length = self.get_length(self.reasons[pivot])
        self.new_clause.item[0] = self.trail[trail_index] ^ 1
        return lbd

    cdef bint is_redundant(self, int32_t variable, int max_depth) noexcept nogil:
        """Return whether the seen variables imply the assignment of `variable`, through at most `max_depth` reasons."""
        cdef Py_ssize_t reason = self.reasons[variable], antecedent, i
        if reason == NO_CLAUSE or max_depth == 0:
            return False
        for i in range(self.get_length(reason)):
            antecedent = self.get_literals(reason)[i] >> 1
            self.operation_count += 1
            if antecedent == variable or self.is_seen[antecedent] or self.levels[antecedent] == 0:
                continue
            if self.level_stamps[self.levels[antecedent]] != self.conflict_count:
                return False
            if not self.is_redundant(antecedent, max_depth - 1):
                return False
        return True

    cdef inline void minimize_new_clause(self) noexcept nogil:
        """Remove the redundant literals, move one of the highest remaining level to index 1, and clear `is_seen`."""
        cdef int32_t* literals = self.new_clause.item
        cdef Py_ssize_t kept_length = 1, i
        for i in range(1, self.new_clause.length):
            if not self.is_redundant(literals[i] >> 1, MAX_MINIMIZATION_DEPTH):
                literals[kept_length], literals[i] = literals[i], literals[kept_length]
                if self.levels[literals[kept_length] >> 1] > self.levels[literals[1] >> 1]:
                    literals[kept_length], literals[1] = literals[1], literals[kept_length]
                kept_length += 1
        for i in range(self.new_clause.length):
            self.is_seen[literals[i] >> 1] = False
        self.new_clause.length = kept_length

    cdef int learn_clause(self, int32_t conflict) except -1 nogil:
        """Learn a clause from a conflict, backjump to the level at which it is unit, and assign its literal."""
        cdef Py_ssize_t lbd = self.analyze_conflict(conflict)
        self.minimize_new_clause()
        cdef const int32_t* literals = self.new_clause.item
        if self.new_clause.length == 1:
            self.backtrack_to_level(0)
            self.assign_literal(literals[0], NO_CLAUSE)
        else:
            self.backtrack_to_level(self.levels[literals[1] >> 1])
            self.assign_literal(literals[0], self.store_new_clause(lbd))
        self.heap.decay_activities()
        return 0

    cdef void delete_learnt_clauses(self) noexcept nogil:
        """Free two thirds of the learnt clauses' memory: by decreasing LBD, and the oldest first within one LBD."""
        cdef int64_t literal_counts[MAX_LBD + 1]
        cdef Py_ssize_t clause = self.first_learnt_offset, end = self.first_learnt_offset, size
        memset(literal_counts, 0, sizeof(literal_counts))
        while clause < self.database.length:
            literal_counts[self.get_lbd(clause)] += self.get_length(clause)
            clause += HEADER_SIZE + self.get_length(clause)
        cdef Py_ssize_t size_to_delete = 2 * (self.database.length - self.first_learnt_offset) // 3
        cdef Py_ssize_t threshold = MAX_LBD
        while threshold > MIN_DELETED_LBD and size_to_delete > literal_counts[threshold]:
            size_to_delete -= literal_counts[threshold]
            threshold -= 1
        clause = self.first_learnt_offset
        while clause < self.database.length:
            size = HEADER_SIZE + self.get_length(clause)
            if self.get_lbd(clause) == threshold and size_to_delete > 0:
                size_to_delete -= size
            elif self.get_lbd(clause) <= threshold:
                memmove(self.database.item + end, self.database.item + clause, size * sizeof(int32_t))
                end += size
            clause += size
        self.database.length = end

    cdef int reduce_database(self) except -1 nogil:
        """Delete learnt clauses and rebuild the watches. Offsets change, so this needs level 0: it reads no reasons."""
        cdef Py_ssize_t clause = 0, literal
        self.delete_learnt_clauses()
        for literal in range(2 * self.variable_count):
            self.watches[literal].length = 0
        while clause < self.database.length:
            self.watch_clause(clause)
            clause += HEADER_SIZE + self.get_length(clause)
        self.operation_count += self.database.length
        cdef int64_t growth = <int64_t>(REDUCTION_INTERVAL_GROWTH * (<double>self.conflict_count) ** 0.5)
        self.next_reduction = self.conflict_count + REDUCTION_INTERVAL + growth
        return 0

    cdef int restart_search(self) except -1 nogil:
        """Restart, and schedule the next restart by Knuth's recurrence for the sequence of Luby et al. (1993)."""
        self.backtrack_to_level(0)
        if self.luby_index & -self.luby_index == self.luby_term:
            self.luby_index += 1
            self.luby_term = 1
        else:
            self.luby_term *= 2
        self.next_restart = self.conflict_count + RESTART_UNIT * self.luby_term
        if self.conflict_count >= self.next_reduction:
            self.reduce_database()
        return 0

    cdef inline void decide_variable(self) noexcept nogil:
        """Pop the most active variable and, if it is unassigned, give it its cheaper value or else its saved phase."""
        cdef int32_t variable = self.heap.pop_max()
        self.operation_count += OPERATIONS_PER_DECISION
        if self.values[2 * variable]:
            return
        self.level += 1
        self.level_starts[self.level] = self.trail_length
        if self.literal_weights[2 * variable] != self.literal_weights[2 * variable + 1]:
            self.saved_phases[variable] = self.literal_weights[2 * variable] < self.literal_weights[2 * variable + 1]
        self.assign_literal(2 * variable + (not self.saved_phases[variable]), NO_CLAUSE)

    cdef int run_search(self, double nanoseconds) except -1 nogil:
        """Search until a solution is found, none can exist, or the budget is spent. Return whether one was found."""
        cdef int32_t conflict
        while not self.is_exhausted and NANOSECONDS_PER_OPERATION * self.operation_count < nanoseconds:
            conflict = self.propagate_literals()
            if conflict != NO_CLAUSE:
                self.conflict_count += 1
                if self.level == 0:
                    self.is_exhausted = True
                else:
                    self.learn_clause(conflict)
            elif self.trail_length == self.variable_count:
                return True
            elif self.conflict_count >= self.next_restart:
                self.restart_search()
            else:
                self.decide_variable()
        return False

    def set_cost_bound(self, uint64_t cost, row):
        """Accept only solutions that cost less than `cost`, and use `row` as the phases. A looser bound is ignored."""
        if cost > self.max_cost:
            return
        self.backtrack_to_level(0)
        if cost == 0:
            self.is_exhausted = True
        self.max_cost = cost - 1
        self.saved_phases.base[:self.original_variable_count] = row

    def find_solution(self, double nanoseconds):
        """Continue the search for about `nanoseconds`. Return the best new solution, or None.

        Each solution tightens the bound. Once `is_exhausted` is set, no better solution exists.
        """
        cdef bint has_solution
        best_row = None
        self.operation_count = 0
        while True:
            with nogil:
                has_solution = self.run_search(nanoseconds)
            if not has_solution:
                return best_row
            best_row = (self.values.base[:2 * self.original_variable_count:2] > 0).view(np.uint8)
            self.set_cost_bound(self.cost, best_row)

    def __dealloc__(self):
        cdef Py_ssize_t literal
        if self.watches:
            for literal in range(2 * self.variable_count):
                free(self.watches[literal].item)
        free(self.watches)
        free(self.database.item)
        free(self.new_clause.item)
        free(self.bound_clause.item)
