"""A cost function made of tables and weighted clauses, in the indexed form that the solvers share."""

from libc.stdint cimport int64_t

from cython_ext.containers.scopes cimport get_scope, get_scope_length

import numpy as np

# Quantiles of the exponential distribution, in random order. The Metropolis criterion accepts a cost increase below
# temperature × variate, so the annealers draw an index instead of computing a logarithm. The first 16 values are
# repeated at the end, so that a vector of 16 can be loaded from any index.
VARIATES = np.random.default_rng(0).permutation(-np.log((np.arange(VARIATE_COUNT) + 0.5) / VARIATE_COUNT))
VARIATES = np.resize(VARIATES.astype(np.float32), VARIATE_COUNT + 16)


cdef struct SpinTerm:
    # What one table or clause contributes to one of its spins. `neighbour` is that spin itself in a unary term.
    Py_ssize_t neighbour
    double field, coupling


cdef class CostTerms:
    """The sum of one cell from each table and the weight of each unsatisfied clause. A cost of +inf is forbidden.

    `clauses` are scopes over literals: literal 2 v is variable v, and 2 v + 1 is its negation. A clause contains a
    variable at most once.
    """

    def __init__(self, Layout tables not None, cells, Scopes clauses not None, weights):
        tables.check_cells(cells)
        if clauses.variable_count != 2 * tables.variable_count:
            raise ValueError(f"clauses must be over {2 * tables.variable_count} literals, not {clauses.variable_count}")
        if len(weights) != clauses.scope_count:
            raise ValueError(f"expected {clauses.scope_count} weights, got {len(weights)}")
        if (tables.cards[clauses.variables >> 1] != 2).any():
            raise ValueError("the variables of a clause must have two states")
        self.tables = tables
        self.cells = cells
        self.clauses = clauses
        self.weights = weights
        self.variable_count = tables.variable_count
        self.tables_by_variable = tables.build_incidence()
        self.clauses_by_literal = clauses.build_incidence()
        self.stride = compute_strides(tables, self.tables_by_variable)

    def to_spin_form(self):
        """Return the cost as Σ h_i s_i + Σ J_ij s_i s_j, up to a constant, where state 1 is the spin +1.

        Every term must be finite, and over at most two binary variables. The result is the fields h, the neighbours
        of each spin as `Scopes`, and a coupling J for each entry of those.
        """
        max_length = max(self.tables.lengths.max(initial=0), self.clauses.lengths.max(initial=0))
        if (self.tables.cards != 2).any() or max_length > 2:
            raise ValueError("the spin form needs binary variables, and at most two of them in each term")
        cdef Py_ssize_t capacity = len(self.tables.variables) + len(self.clauses.variables)
        cdef double[::1] fields = np.zeros(self.variable_count)
        cdef double[::1] couplings = np.zeros(capacity)
        cdef int32_t[::1] starts = np.zeros(self.variable_count + 1, np.int32)
        cdef int32_t[::1] neighbours = np.empty(capacity, np.int32)
        # The latest entry of each spin in `neighbours`. It belongs to the current spin if it is at least its start.
        cdef int32_t[::1] latest_entry = np.full(self.variable_count, -1, np.int32)
        cdef Py_ssize_t entry_count = 0, spin, table_count, clause_count, first_clause_entry, i
        cdef SpinTerm term
        for spin in range(self.variable_count):
            table_count = get_scope_length(self.tables_by_variable, spin)
            first_clause_entry = self.clauses_by_literal.start[2 * spin]
            clause_count = self.clauses_by_literal.start[2 * spin + 2] - first_clause_entry
            for i in range(table_count + clause_count):
                if i < table_count:
                    term = convert_table(self, spin, self.tables_by_variable.start[spin] + i)
                else:
                    term = convert_clause(self, spin, first_clause_entry + i - table_count)
                fields[spin] += term.field
                if term.neighbour == spin:
                    continue
                if latest_entry[term.neighbour] < starts[spin]:
                    latest_entry[term.neighbour] = entry_count
                    neighbours[entry_count] = term.neighbour
                    entry_count += 1
                couplings[latest_entry[term.neighbour]] += term.coupling
            starts[spin + 1] = entry_count
        adjacency = Scopes(self.tables.cards, starts.base, neighbours.base[:entry_count])
        return fields.base, adjacency, couplings.base[:entry_count]


cdef int32_t[::1] compute_strides(Layout tables, Scopes tables_by_variable):
    """Return the array `CostTerms.stride`."""
    cdef int32_t[::1] strides = np.zeros(len(tables.variables), np.int32)
    cdef Py_ssize_t variable, entry, table, i
    cdef int64_t stride
    for variable in range(tables.variable_count):
        for entry in range(tables_by_variable.start[variable], tables_by_variable.start[variable + 1]):
            table = tables_by_variable.variable[entry]
            if entry > tables_by_variable.start[variable] and tables_by_variable.variable[entry - 1] == table:
                continue
            stride = 1
            for i in range(tables.start[table + 1] - 1, tables.start[table] - 1, -1):
                if tables.variable[i] == variable:
                    strides[entry] += stride
                stride *= tables.card[tables.variable[i]]
    return strides


cdef inline Py_ssize_t get_other_member(Scopes scopes, Py_ssize_t index, Py_ssize_t member) noexcept:
    """Return the other member of a scope of length 2, or `member` itself for a scope of length 1."""
    cdef const int32_t* scope = get_scope(scopes, index)
    return scope[0] + scope[get_scope_length(scopes, index) - 1] - member


cdef inline SpinTerm convert_table(CostTerms terms, Py_ssize_t spin, Py_ssize_t entry) noexcept:
    """Return the Walsh coefficients that involve `spin`, for one of its entries in `tables_by_variable`."""
    cdef Py_ssize_t table = terms.tables_by_variable.variable[entry]
    cdef Py_ssize_t stride = terms.stride[entry]
    cdef Py_ssize_t neighbour = get_other_member(terms.tables, table, spin)
    cdef const double* cells = &terms.cells[terms.tables.offset[table]]
    if neighbour == spin:
        return SpinTerm(spin, (cells[stride] - cells[0]) / 2, 0)
    cdef double field = (cells[stride] + cells[3] - cells[0] - cells[3 - stride]) / 4
    return SpinTerm(neighbour, field, (cells[0] + cells[3] - cells[1] - cells[2]) / 4)


cdef inline SpinTerm convert_clause(CostTerms terms, Py_ssize_t spin, Py_ssize_t entry) noexcept:
    """Return the Walsh coefficients that involve `spin`, for one of its entries in `clauses_by_literal`.

    A clause costs its weight times the product, over its literals, of (1 - s) / 2, or (1 + s) / 2 if negated.
    """
    cdef Py_ssize_t clause = terms.clauses_by_literal.variable[entry]
    cdef bint is_negated = entry >= terms.clauses_by_literal.start[2 * spin + 1]
    cdef Py_ssize_t other_literal = get_other_member(terms.clauses, clause, 2 * spin + is_negated)
    cdef double field = terms.weights[clause] * (0.25 if is_negated else -0.25)
    if other_literal >> 1 == spin:
        return SpinTerm(spin, 2 * field, 0)
    return SpinTerm(other_literal >> 1, field, field if other_literal & 1 else -field)
