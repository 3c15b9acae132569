"""Subproblems for large neighbourhood search and recombination.

A block is a set of variables that change together, and acts as one variable of the subproblem. All other variables
stay fixed at a base solution. `grow_region` and `label_blocks` choose the blocks, and `Restriction` builds the tables
of the cost as a function of them.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp

from cython_ext.containers.cost_terms cimport CostTerms
from cython_ext.containers.int_list cimport IntList, append_item
from cython_ext.containers.scopes cimport Layout, Scopes, get_scope, get_scope_length, get_table_size
from cython_ext.containers.splitmix cimport draw_index, mix_bits
from cython_ext.containers.union_find cimport find_root

import numpy as np

cdef enum:
    # A variable is compared with this many predecessors in a scope, so that a long clause takes linear time.
    MAX_SCOPE_DISTANCE = 8


def grow_region(Scopes scopes not None, Scopes scopes_by_variable not None, const int32_t[::1] roots, double size):
    """Return a mask of the variables that breadth-first search reaches from each of `roots` in turn.

    The search stops once the selected variables have `size` occurrences in `scopes`.
    """
    if scopes_by_variable.scope_count != scopes.variable_count:
        raise ValueError("scopes_by_variable must be scopes.build_incidence()")
    if not 0 <= np.min(roots) <= np.max(roots) < scopes.variable_count:
        raise ValueError(f"roots must be between 0 and {scopes.variable_count - 1}")
    cdef uint8_t[::1] is_selected = np.zeros(scopes.variable_count, np.uint8)
    cdef uint8_t[::1] is_queued = np.zeros(scopes.variable_count, np.uint8)
    cdef uint8_t[::1] is_expanded = np.zeros(scopes.scope_count, np.uint8)
    cdef int32_t[::1] queue = np.empty(scopes.variable_count, np.int32)
    cdef Py_ssize_t head = 0, tail = 0, root_index, variable, scope, i, j
    with nogil:
        for root_index in range(len(roots)):
            tail = enqueue_once(roots[root_index], &queue[0], tail, &is_queued[0])
            while head < tail and size > 0:
                variable = queue[head]
                head += 1
                is_selected[variable] = True
                size -= get_scope_length(scopes_by_variable, variable)
                for i in range(scopes_by_variable.start[variable], scopes_by_variable.start[variable + 1]):
                    scope = scopes_by_variable.variable[i]
                    if not is_expanded[scope]:
                        is_expanded[scope] = True
                        for j in range(scopes.start[scope], scopes.start[scope + 1]):
                            tail = enqueue_once(scopes.variable[j], &queue[0], tail, &is_queued[0])
    return is_selected.base.view(bool)


cdef inline Py_ssize_t enqueue_once(
    int32_t variable, int32_t* queue, Py_ssize_t tail, uint8_t* is_queued
) noexcept nogil:
    """Append `variable` unless it has been queued before, and return the new tail."""
    if is_queued[variable]:
        return tail
    is_queued[variable] = True
    queue[tail] = variable
    return tail + 1


def label_blocks(Scopes scopes not None, const int64_t[::1] patterns):
    """Return each variable's block: its connected component among the variables with an equal entry in `patterns`.

    Blocks are numbered by their lowest variable. A variable with a negative pattern gets -1.
    """
    if len(patterns) != scopes.variable_count:
        raise ValueError(f"expected {scopes.variable_count} patterns, got {len(patterns)}")
    cdef int32_t[::1] parents = np.arange(len(patterns), dtype=np.int32)  # a root is the lowest variable of its set
    cdef int32_t[::1] blocks = np.full(len(patterns), -1, np.int32)
    cdef Py_ssize_t scope, variable, block_count = 0, i, j
    cdef int32_t root, other_root
    with nogil:
        for scope in range(scopes.scope_count):
            for i in range(scopes.start[scope] + 1, scopes.start[scope + 1]):
                for j in range(max(scopes.start[scope], i - MAX_SCOPE_DISTANCE), i):
                    if patterns[scopes.variable[i]] == patterns[scopes.variable[j]] >= 0:
                        root = find_root(&parents[0], scopes.variable[i])
                        other_root = find_root(&parents[0], scopes.variable[j])
                        parents[max(root, other_root)] = min(root, other_root)
        for variable in range(len(patterns)):
            if patterns[variable] < 0:
                continue
            root = find_root(&parents[0], variable)
            if root == variable:
                blocks[variable] = block_count
                block_count += 1
            else:
                blocks[variable] = blocks[root]
    return blocks.base


@cython.final
cdef class Restriction:
    """The cost of `terms` as a function of blocks, where block b has block_cards[b] states.

    In state s of its block, blocks[v], variable v has the value (base_row[v] + s × shifts[v]) mod its cardinality. So
    state 0 of every block gives `base_row`. A variable of block -1 is fixed.

    A clause's table is exponential in its number of free variables. Where that number exceeds `max_clause_length`,
    some blocks are fixed too, by reducing them to one state.
    """

    cdef CostTerms terms
    cdef const int32_t[::1] base_row, blocks, shifts
    cdef int32_t[::1] block_cards
    cdef int32_t[::1] block_states  # a mixed-radix counter; all 0 between uses
    cdef int32_t[::1] scope  # the output of `compute_term_scope`
    cdef Py_ssize_t scope_length

    def __init__(
        self, CostTerms terms not None, base_row, blocks, shifts, block_cards, Py_ssize_t max_clause_length,
        uint64_t seed,
    ):
        if not len(base_row) == len(blocks) == len(shifts) == terms.variable_count:
            raise ValueError(f"base_row, blocks and shifts must each have length {terms.variable_count}")
        if blocks.max() >= len(block_cards):
            raise ValueError(f"block {blocks.max()} is out of range for {len(block_cards)} blocks")
        max_shifts = np.where(blocks >= 0, shifts * (np.append(block_cards, [1])[blocks] - 1), 0)
        if min(base_row.min(), max_shifts.min()) < 0 or (np.maximum(base_row, max_shifts) >= terms.tables.cards).any():
            raise ValueError("base_row and shifts × (block_cards - 1) must be valid states of their variables")
        self.terms = terms
        self.base_row = base_row
        self.blocks = blocks
        self.shifts = shifts
        self.block_cards = np.array(block_cards, np.int32)
        self.block_states = np.zeros(len(block_cards), np.int32)
        self.scope = np.empty(max(max_clause_length, terms.tables.lengths.max(initial=0)) + 1, np.int32)
        cdef Py_ssize_t clause
        cdef uint64_t rng_state = seed
        with nogil:
            for clause in range(terms.clauses.scope_count):
                if get_scope_length(terms.clauses, clause) > max_clause_length:
                    self.limit_clause_length(clause, max_clause_length, &rng_state)

    cdef inline bint is_free(self, Py_ssize_t variable) noexcept nogil:
        return self.blocks[variable] >= 0 and self.block_cards[self.blocks[variable]] > 1 and self.shifts[variable] != 0

    cdef inline bint is_true_at_base(self, Py_ssize_t literal) noexcept nogil:
        return self.base_row[literal >> 1] != literal & 1

    cdef void limit_clause_length(self, Py_ssize_t clause, Py_ssize_t max_length, uint64_t* rng_state) noexcept nogil:
        """Fix blocks until the clause is always satisfied, or has at most `max_length` free variables."""
        cdef const int32_t* literals = get_scope(self.terms.clauses, clause)
        cdef Py_ssize_t length = get_scope_length(self.terms.clauses, clause)
        cdef Py_ssize_t random_start = draw_index(rng_state, length)
        cdef Py_ssize_t free_count = 0, satisfying_variable = -1, variable, i
        for i in range(length):
            variable = literals[i] >> 1
            free_count += self.is_free(variable)
            if self.is_true_at_base(literals[i]):
                if not self.is_free(variable):
                    return
                satisfying_variable = variable
        if free_count > max_length and satisfying_variable >= 0:
            self.block_cards[self.blocks[satisfying_variable]] = 1
            return
        for i in range(length):
            variable = literals[(random_start + i) % length] >> 1
            if free_count > max_length and self.is_free(variable):
                self.block_cards[self.blocks[variable]] = 1
                free_count -= 1

    cdef void insert_block(self, int32_t block) noexcept nogil:
        """Insert `block` into `scope`, which stays sorted and without duplicates."""
        cdef Py_ssize_t position = 0, i
        while position < self.scope_length and self.scope[position] < block:
            position += 1
        if position == self.scope_length or self.scope[position] != block:
            for i in range(self.scope_length, position, -1):
                self.scope[i] = self.scope[i - 1]
            self.scope[position] = block
            self.scope_length += 1

    cdef void compute_term_scope(self, Py_ssize_t term) noexcept nogil:
        """Set `scope` to the blocks on which a term depends. Terms are the tables, followed by the clauses."""
        cdef Py_ssize_t clause = term - self.terms.tables.scope_count, variable, literal, i
        self.scope_length = 0
        if clause < 0:
            for i in range(self.terms.tables.start[term], self.terms.tables.start[term + 1]):
                variable = self.terms.tables.variable[i]
                if self.is_free(variable):
                    self.insert_block(self.blocks[variable])
            return
        for i in range(self.terms.clauses.start[clause], self.terms.clauses.start[clause + 1]):
            literal = self.terms.clauses.variable[i]
            if not self.is_free(literal >> 1) and self.is_true_at_base(literal):
                return
        for i in range(self.terms.clauses.start[clause], self.terms.clauses.start[clause + 1]):
            variable = self.terms.clauses.variable[i] >> 1
            if self.is_free(variable):
                self.insert_block(self.blocks[variable])

    cdef inline int32_t* find_slot(
        self, int32_t* slots, uint64_t slot_mask, const int32_t* starts, const int32_t* members
    ) noexcept nogil:
        """Return the slot of `scope` in a linear-probing hash table of scope indices, where -1 is an empty slot."""
        cdef uint64_t slot = 0
        cdef Py_ssize_t index, i
        for i in range(self.scope_length):
            slot = mix_bits(slot + self.scope[i] + 1)
        while True:
            index = slots[slot & slot_mask]
            if index < 0 or (
                starts[index + 1] - starts[index] == self.scope_length
                and memcmp(members + starts[index], &self.scope[0], self.scope_length * sizeof(int32_t)) == 0
            ):
                return slots + (slot & slot_mask)
            slot += 1

    cdef Layout build_layout(self, int32_t[::1] output_by_term):
        """Return the layout of the terms' distinct non-empty scopes, and record each term's index in it."""
        cdef Py_ssize_t term_count = len(output_by_term), scope_count = 0, term, i
        cdef int32_t[::1] starts = np.zeros(term_count + 1, np.int32)
        cdef int32_t[::1] slots = np.full(2 << int(term_count).bit_length(), -1, np.int32)
        cdef IntList members = IntList(NULL, 0, 0)
        cdef int32_t* slot
        try:
            with nogil:
                for term in range(term_count):
                    self.compute_term_scope(term)
                    if self.scope_length == 0:
                        continue
                    slot = self.find_slot(&slots[0], slots.shape[0] - 1, &starts[0], members.item)
                    if slot[0] < 0:
                        for i in range(self.scope_length):
                            append_item(&members, self.scope[i])
                        slot[0] = scope_count
                        scope_count += 1
                        starts[scope_count] = members.length
                    output_by_term[term] = slot[0]
            variables = np.array(<int32_t[:members.length]>members.item) if scope_count else ()
        finally:
            free(members.item)
        return Layout(self.block_cards.base, starts.base[:scope_count + 1], variables)

    cdef void add_table(
        self, Py_ssize_t table, Layout layout, Py_ssize_t output, double* cells, double penalty
    ) noexcept nogil:
        """Add one of the original tables to `cells`, the table of scope `output` in `layout`."""
        cdef const int32_t* scope = get_scope(layout, output)
        cdef Py_ssize_t cell, source_cell, variable, card, value, i
        for cell in range(get_table_size(layout, output)):
            source_cell = 0
            for i in range(self.terms.tables.start[table], self.terms.tables.start[table + 1]):
                variable = self.terms.tables.variable[i]
                card = self.terms.tables.card[variable]
                value = self.base_row[variable]
                if self.blocks[variable] >= 0:
                    value += self.block_states[self.blocks[variable]] * self.shifts[variable]
                source_cell = source_cell * card + (value - card if value >= card else value)
            cells[cell] += min(self.terms.cells[self.terms.tables.offset[table] + source_cell], penalty)
            for i in range(get_scope_length(layout, output) - 1, -1, -1):  # advances `block_states` to the next cell
                self.block_states[scope[i]] += 1
                if self.block_states[scope[i]] < self.block_cards[scope[i]]:
                    break
                self.block_states[scope[i]] = 0

    cdef void add_clause(
        self, Py_ssize_t clause, Layout layout, Py_ssize_t output, double* cells, double penalty
    ) noexcept nogil:
        """Add a clause's weight to the one cell, if any, that falsifies it. Its blocks all have two states."""
        cdef Py_ssize_t length = get_scope_length(layout, output), literal, axis, i
        # The blocks that must be in state 0 and in state 1 to falsify the clause, as bits of the cell index.
        cdef int64_t required_bits[2]
        required_bits[0] = required_bits[1] = 0
        for i in range(self.terms.clauses.start[clause], self.terms.clauses.start[clause + 1]):
            literal = self.terms.clauses.variable[i]
            if not self.is_free(literal >> 1):
                continue
            for axis in range(length):
                if get_scope(layout, output)[axis] == self.blocks[literal >> 1]:
                    required_bits[self.is_true_at_base(literal)] |= 1 << (length - 1 - axis)
        if not required_bits[0] & required_bits[1]:
            cells[required_bits[1]] += min(self.terms.weights[clause], penalty)

    def build_tables(self, double penalty):
        """Return the layout and cells of the cost over the blocks, up to a constant, with one table for each scope.

        A forbidden cell or clause costs `penalty`.
        """
        cdef Py_ssize_t table_count = self.terms.tables.scope_count, term, output
        cdef int32_t[::1] output_by_term = np.full(table_count + self.terms.clauses.scope_count, -1, np.int32)
        cdef Layout layout = self.build_layout(output_by_term)
        cdef double[::1] cells = np.zeros(layout.cell_count)
        with nogil:
            for term in range(output_by_term.shape[0]):
                output = output_by_term[term]
                if output < 0:
                    continue
                if term < table_count:
                    self.add_table(term, layout, output, &cells[layout.offset[output]], penalty)
                else:
                    self.add_clause(term - table_count, layout, output, &cells[layout.offset[output]], penalty)
        return layout, cells.base
