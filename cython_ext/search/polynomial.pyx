"""A sparse multilinear polynomial over categorical variables.

A literal is the indicator that a variable is in one of its states other than 0, and a term is a coefficient times a
product of literals. A point is given as the collection of its true literals, so evaluation near the all-zero point
visits few terms.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from cython_ext.containers.int_list cimport IntList, append_item
from cython_ext.containers.scopes cimport Layout, get_scope, get_scope_length, get_table_size

import numpy as np

cdef enum:
    INITIAL_TERM_CAPACITY = 64  # it doubles when full


@cython.final
cdef class SparsePolynomial:
    """Literal l is true if variables[l] is in states[l]. A variable with no true literal is in state 0."""

    cdef object cards
    cdef const int32_t[::1] variables, states
    cdef Py_ssize_t literal_count
    cdef IntList term_literals, term_starts  # the terms, in CSR form
    cdef IntList* terms_by_max_literal  # each term is listed once, under its highest literal
    cdef readonly double[::1] coefficients  # by term, followed by unused capacity
    cdef uint8_t[::1] is_true  # by literal; all 0 between calls

    def __init__(self, cards, variables, states):
        if len(variables) != len(states) or (states < 1).any() or (states >= cards[variables]).any():
            raise ValueError("variables and states must have the same length, with 1 <= states < cards[variables]")
        self.cards = cards
        self.variables = variables
        self.states = states
        self.literal_count = len(states)
        self.coefficients = np.zeros(INITIAL_TERM_CAPACITY)
        self.is_true = np.zeros(self.literal_count, np.uint8)
        self.terms_by_max_literal = <IntList*>calloc(self.literal_count + 1, sizeof(IntList))
        if not self.terms_by_max_literal:
            raise MemoryError
        append_item(&self.term_starts, 0)

    cdef inline Py_ssize_t validate_literal(self, Py_ssize_t literal) except -1:
        if not 0 <= literal < self.literal_count:
            raise ValueError(f"literal {literal} is out of range for {self.literal_count} literals")
        return literal

    def add_term(self, literals):
        """Add the product of `literals` with coefficient 0, and return its index."""
        cdef Py_ssize_t term = self.term_starts.length - 1
        cdef list valid_literals = [self.validate_literal(literal) for literal in literals]
        append_item(self.terms_by_max_literal + <Py_ssize_t>max(valid_literals), term)
        for literal in valid_literals:
            append_item(&self.term_literals, literal)
        append_item(&self.term_starts, self.term_literals.length)
        if term == len(self.coefficients):
            self.coefficients = np.pad(self.coefficients, (0, term))
        return term

    def increase_coefficient(self, Py_ssize_t term, double amount):
        """Add `amount` to the coefficient of a term, and return the new coefficient."""
        self.coefficients.base[term] += amount  # the NumPy array checks the index
        return self.coefficients[term]

    cdef inline bint is_term_true(self, Py_ssize_t term) noexcept:
        cdef Py_ssize_t i
        for i in range(self.term_starts.item[term], self.term_starts.item[term + 1]):
            if not self.is_true[self.term_literals.item[i]]:
                return False
        return True

    def evaluate_literals(self, literals):
        """Return the polynomial's value where exactly `literals` are true, and the number of true terms."""
        cdef double total = 0
        cdef Py_ssize_t true_term_count = 0, literal, term, i
        for literal in literals:
            self.is_true[self.validate_literal(literal)] = True
        for literal in literals:
            for i in range(self.terms_by_max_literal[literal].length):
                term = self.terms_by_max_literal[literal].item[i]
                if self.is_term_true(term):
                    total += self.coefficients[term]
                    true_term_count += 1
        for literal in literals:
            self.is_true[literal] = False
        return total, true_term_count

    def assign_literals(self, literals, bytes literal_codes not None, bytes base_row not None):
        """Return a copy of `base_row` in which the variable of each of `literals` has its entry of `literal_codes`.

        Both buffers hold integers of the same type.
        """
        cdef Py_ssize_t itemsize = len(base_row) // len(self.cards), literal, variable
        if len(literal_codes) != itemsize * self.literal_count:
            raise ValueError(f"literal_codes must have {itemsize * self.literal_count} bytes, not {len(literal_codes)}")
        cdef bytearray row = bytearray(base_row)
        cdef const char* codes = literal_codes
        for literal in literals:
            variable = self.variables[self.validate_literal(literal)]
            memcpy(<char*>row + itemsize * variable, codes + itemsize * literal, itemsize)
        return row

    def to_tables(self, double min_coefficient, base_row):
        """Return the terms with |coefficient| > `min_coefficient` as the layout and cells of a sum of tables.

        There is one table for each maximal scope. In the tables, state s of variable v has the code
        (base_row[v] + s) mod cards[v].
        """
        cdef const int32_t[::1] base_codes = (base_row % self.cards).astype(np.int32)
        cdef int32_t[::1] table_by_term = np.full(self.term_starts.length - 1, -1, np.int32)
        cdef Layout layout = Layout.from_lists(self.cards, self.assign_tables(min_coefficient, table_by_term))
        cdef double[::1] cells = np.zeros(layout.cell_count)
        cdef int32_t[::1] term_states = np.zeros(len(self.cards), np.int32)  # all 0 between terms
        cdef Py_ssize_t term, table, literal, variable, card, cell, i
        for term in range(len(table_by_term)):
            table = table_by_term[term]
            if table < 0:
                continue
            for i in range(self.term_starts.item[term], self.term_starts.item[term + 1]):
                literal = self.term_literals.item[i]
                term_states[self.variables[literal]] = self.states[literal]
            cell = 0
            for i in range(layout.start[table], layout.start[table + 1]):
                variable = layout.variable[i]
                card = layout.card[variable]
                cell = cell * card + (base_codes[variable] + term_states[variable]) % card
                term_states[variable] = 0
            cells[layout.offset[table] + cell] += self.coefficients[term]
        for table in range(layout.scope_count):
            apply_zeta_transform(layout, table, &base_codes[0], &cells[layout.offset[table]])
        return layout, cells.base

    cdef list assign_tables(self, double min_coefficient, int32_t[::1] table_by_term):
        """Assign each large enough term, longest first, to a table that covers it. Return the tables' scopes."""
        cdef list scopes = [], term_variables
        cdef list tables_by_variable = [[] for _ in self.cards]
        cdef Py_ssize_t term, table, i
        lengths = np.diff(<int32_t[:self.term_starts.length]>self.term_starts.item)
        # No two terms of a binary quadratic polynomial are over the same pair, so a pair needs no search.
        cdef bint is_binary_quadratic = lengths.max(initial=0) <= 2 and self.cards.max() <= 2
        for term in np.argsort(-lengths, kind="stable").tolist():
            if abs(self.coefficients[term]) <= min_coefficient:
                continue
            term_variables = [
                self.variables[self.term_literals.item[i]]
                for i in range(self.term_starts.item[term], self.term_starts.item[term + 1])
            ]
            if not (is_binary_quadratic and len(term_variables) == 2):
                for table in tables_by_variable[term_variables[0]]:
                    if (<set>scopes[table]).issuperset(term_variables):
                        table_by_term[term] = table
                        break
            if table_by_term[term] < 0:
                table_by_term[term] = len(scopes)
                for variable in term_variables:
                    tables_by_variable[variable].append(len(scopes))
                scopes.append(set(term_variables))
        return [sorted(scope) for scope in scopes]

    def __dealloc__(self):
        cdef Py_ssize_t literal
        if self.terms_by_max_literal:
            for literal in range(self.literal_count):
                free(self.terms_by_max_literal[literal].item)
        free(self.terms_by_max_literal)
        free(self.term_literals.item)
        free(self.term_starts.item)


cdef void apply_zeta_transform(Layout layout, Py_ssize_t table, const int32_t* base_codes, double* cells) noexcept:
    """Convert a table of coefficients to values: along each axis, add the base code's slice to the other slices."""
    cdef int64_t stride = get_table_size(layout, table), distance_to_base
    cdef Py_ssize_t axis, variable, cell
    for axis in range(get_scope_length(layout, table)):
        variable = get_scope(layout, table)[axis]
        stride //= layout.card[variable]
        for cell in range(get_table_size(layout, table)):
            distance_to_base = base_codes[variable] - cell // stride % layout.card[variable]
            if distance_to_base:
                cells[cell] += cells[cell + distance_to_base * stride]
