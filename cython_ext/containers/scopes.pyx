"""Lists of scopes in compressed sparse row (CSR) form, and the layout of their tables in one flat array of cells.

A scope is an ordered list of variables, and a variable's cardinality ("card") is its number of states. `Scopes` also
serves as a general list of integer lists: clauses over literals, edges over vertices, or factors by variable.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from cython_ext.containers.bits cimport count_code_bits

from itertools import chain

import numpy as np

from cython_ext.runtime.resources import require_memory

# The kernels index the cells of one table with 32-bit integers.
cdef const int64_t MAX_TABLE_SIZE = 2147483647
MAX_TABLE_CELLS = MAX_TABLE_SIZE


cdef const int32_t* get_address(const int32_t[::1] array) noexcept:
    return &array[0]


cdef class Scopes:
    """Scope s is variables[starts[s]:starts[s + 1]], and variable v has cards[v] states.

    The kernels read these arrays without bounds checks. The constructor validates them, so they must not be modified
    afterwards.
    """

    def __init__(self, cards, starts, variables):
        cdef Py_ssize_t i
        self.cards = np.ascontiguousarray(cards, np.int32)
        self.starts = np.ascontiguousarray(starts, np.int32)
        self.variables = np.ascontiguousarray(variables, np.int32)
        self.card = get_address(self.cards)
        self.start = get_address(self.starts)
        self.variable = get_address(self.variables)
        self.variable_count = len(self.cards)
        self.scope_count = len(self.starts) - 1
        if self.scope_count < 0 or self.start[0] != 0 or self.start[self.scope_count] != len(self.variables):
            raise ValueError(f"starts must begin with 0 and end with len(variables)={len(self.variables)}")
        for i in range(self.scope_count):
            if self.start[i] > self.start[i + 1]:
                raise ValueError(f"starts must be non-decreasing, but starts[{i}] > starts[{i + 1}]")
        for i in range(self.variable_count):
            if self.card[i] < 1:
                raise ValueError(f"cards[{i}] must be at least 1, not {self.card[i]}")
        for i in range(self.start[self.scope_count]):
            if not 0 <= self.variable[i] < self.variable_count:
                raise ValueError(f"variable {self.variable[i]} is out of range for {self.variable_count} variables")

    @classmethod
    def from_lists(cls, cards, scopes):
        """Build the scopes from a sequence of sequences of variables."""
        starts = np.cumsum([0, *map(len, scopes)])
        return cls(cards, starts, np.fromiter(chain.from_iterable(scopes), np.int32, starts[len(scopes)]))

    @classmethod
    def from_rows(cls, cards, rows):
        """Build scopes of equal length from the rows of a matrix."""
        return cls(cards, np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())

    @classmethod
    def from_singletons(cls, cards):
        """Build the scope [v] for each variable v."""
        return cls(cards, np.arange(len(cards) + 1), np.arange(len(cards)))

    @classmethod
    def concatenate(cls, parts):
        """Join several `Scopes` over the same variables."""
        lengths = np.concatenate([[0], *[part.lengths for part in parts]])
        return cls(parts[0].cards, lengths.cumsum(), np.concatenate([part.variables for part in parts]))

    @property
    def lengths(self):
        """A new array of the number of variables in each scope."""
        return self.starts[1:] - self.starts[:self.scope_count]

    @property
    def table_sizes(self):
        """The number of cells in each scope's table, as floats to avoid overflow."""
        cdef double[::1] sizes = np.ones(self.scope_count)
        cdef Py_ssize_t scope, i
        for scope in range(self.scope_count):
            for i in range(self.start[scope], self.start[scope + 1]):
                sizes[scope] *= self.card[self.variable[i]]
        return sizes.base

    def build_incidence(self):
        """Return the transpose: for each variable, the indices of the scopes that contain it, in increasing order."""
        cdef int32_t[::1] starts = np.zeros(self.variable_count + 2, np.int32)
        cdef int32_t[::1] scope_indices = np.empty(self.start[self.scope_count], np.int32)
        cdef Py_ssize_t scope, i
        # A counting sort. starts[v + 1] is the write cursor of variable v, and so ends as the start of v + 1.
        for i in range(len(scope_indices)):
            starts[self.variable[i] + 2] += 1
        for i in range(self.variable_count):
            starts[i + 2] += starts[i + 1]
        for scope in range(self.scope_count):
            for i in range(self.start[scope], self.start[scope + 1]):
                scope_indices[starts[self.variable[i] + 1]] = scope
                starts[self.variable[i] + 1] += 1
        return Scopes(np.ones(self.scope_count, np.int32), starts.base[:self.variable_count + 1], scope_indices.base)

    def to_lists(self):
        """Return the scopes as lists of variables."""
        cdef list variables = self.variables.tolist()
        return [variables[self.start[scope]:self.start[scope + 1]] for scope in range(self.scope_count)]

    def __len__(self):
        return self.scope_count

    def __reduce__(self):
        return type(self), (self.cards, self.starts, self.variables)


cdef class Layout(Scopes):
    """Scopes with tables: the table of scope s is cells[offsets[s]:offsets[s + 1]], in C order.

    The cells are a separate array, so that counts, probabilities and logarithms can share one layout.

    `PackedRows` stores each bit of a variable's code in its own bit plane. A row's cell index in a table is linear in
    those bits, so the layout lists one `IndexTerm` for each plane of each variable of each scope.
    """

    def __init__(self, cards, starts, variables):
        Scopes.__init__(self, cards, starts, variables)
        compute_offsets(self)
        require_memory(sizeof(double) * self.cell_count, "Storing the model's tables")
        build_index_terms(self)

    @classmethod
    def from_scopes(cls, Scopes scopes not None):
        """Build the layout of the tables over `scopes`."""
        return cls(scopes.cards, scopes.starts, scopes.variables)

    def check_cells(self, cells):
        """Raise ValueError unless `cells` has the length of this layout."""
        if len(cells) != self.cell_count:
            raise ValueError(f"expected {self.cell_count} table cells, got {len(cells)}")

    def check_cards(self, cards):
        """Raise ValueError unless `cards` equals the cardinalities of this layout."""
        if cards is not self.cards and not np.array_equal(cards, self.cards):
            raise ValueError(f"expected the cardinalities {self.cards}, got {cards}")

    def __dealloc__(self):
        PyMem_Free(self.first_plane)
        PyMem_Free(self.first_term)
        PyMem_Free(self.term)


cdef int compute_offsets(Layout layout) except -1:
    """Fill in `first_plane`, `first_term` and `offsets`, and their totals."""
    cdef Py_ssize_t scope, variable, i
    cdef int64_t table_size
    layout.offsets = np.zeros(layout.scope_count + 1, np.int64)
    cdef int64_t[::1] offsets = layout.offsets
    layout.offset = &offsets[0]
    layout.first_plane = <int32_t*>PyMem_Malloc((layout.variable_count + 1) * sizeof(int32_t))
    layout.first_term = <int64_t*>PyMem_Malloc((layout.scope_count + 1) * sizeof(int64_t))
    if not layout.first_plane or not layout.first_term:
        raise MemoryError
    layout.first_plane[0] = 0
    layout.first_term[0] = 0
    for variable in range(layout.variable_count):
        layout.first_plane[variable + 1] = layout.first_plane[variable] + count_code_bits(layout.card[variable])
    for scope in range(layout.scope_count):
        table_size = 1
        for i in range(layout.start[scope], layout.start[scope + 1]):
            variable = layout.variable[i]
            layout.term_count += get_plane_count(layout, variable)
            table_size *= layout.card[variable]
            if table_size > MAX_TABLE_SIZE:
                raise MemoryError(
                    f"a table over {get_scope_length(layout, scope)} variables would have "
                    f"{layout.table_sizes[scope]:.3g} cells, and the limit is {MAX_TABLE_CELLS:,}"
                )
        layout.first_term[scope + 1] = layout.term_count
        layout.offset[scope + 1] = layout.offset[scope] + table_size
    layout.cell_count = layout.offset[layout.scope_count]
    return 0


cdef int build_index_terms(Layout layout) except -1:
    """Fill in `term`. A scope's terms follow the order of its variables, and each variable's start at bit 0."""
    cdef Py_ssize_t scope, variable, bit, i
    cdef int64_t stride
    layout.term = <IndexTerm*>PyMem_Malloc((layout.term_count + 1) * sizeof(IndexTerm))
    if not layout.term:
        raise MemoryError
    cdef IndexTerm* term = layout.term
    for scope in range(layout.scope_count):
        stride = get_table_size(layout, scope)
        for i in range(layout.start[scope], layout.start[scope + 1]):
            variable = layout.variable[i]
            stride //= layout.card[variable]
            for bit in range(get_plane_count(layout, variable)):
                term.plane = layout.first_plane[variable] + bit
                term.stride = stride << bit
                term += 1
    return 0
