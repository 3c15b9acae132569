"""Conditional independence tests, and the removal of edges by them, as in the PC algorithm (thesis, section 3.3.1).

The graph is an adjacency matrix of bits: bit y % 64 of adjacency[x, y // 64] is set for an edge between x and y.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from cython_ext.containers.bits cimport list_set_bits
from cython_ext.containers.scopes cimport IndexTerm, Layout, get_plane_count
from cython_ext.runtime.interrupts cimport check_interrupt
from cython_ext.vector.counting cimport TableCounter

import numpy as np

from cython_ext.runtime.resources import LIMITS
from cython_ext.runtime.threads import parallel_for

cdef enum:
    MAX_TEST_CELLS = 4096  # a larger table is too sparse for the χ² approximation, and is not tested
    MAX_TEST_VARIABLES = 4  # the tested pair, and at most two that are conditioned on
    MAX_TEST_PLANES = 32  # an upper bound on the planes of those variables
    MIN_PARALLEL_BLOCKS = 128  # of rows; with fewer, threads cost more than they save
    BATCH_SIZE = 256  # edges tested speculatively in parallel; a larger batch is more often out of date
    INTERRUPT_CHECK_INTERVAL = 8  # tests of order 1

MAX_DEGREES_OF_FREEDOM = MAX_TEST_CELLS

cdef const double NANOSECONDS_PER_EDGE_BLOCK = 100  # an estimate, which decides how many threads are used


@cython.final
cdef class IndependenceTest:
    """Pearson's χ², or else G², of two variables, summed over the strata: the joint states of up to two others.

    An instance has scratch memory, and must not be shared between threads.
    """

    cdef TableCounter counter
    cdef Layout singletons
    cdef bint pearson
    # The result of the last test.
    cdef double statistic
    cdef int degrees_of_freedom
    cdef int32_t[::1] neighbours
    cdef double cells[MAX_TEST_CELLS]
    cdef double row_sums[MAX_TEST_CELLS]
    cdef double column_sums[MAX_TEST_CELLS]

    def __init__(self, TableCounter counter not None, bint pearson):
        self.counter = counter.to_dense()
        self.singletons = Layout.from_singletons(counter.rows.cards)
        self.pearson = pearson
        self.neighbours = np.empty(len(counter.rows.cards) + 1, np.int32)

    def __call__(self, int x, int y, conditioning_set=()):
        """Return the statistic and its degrees of freedom, or None if the table is too large."""
        cdef int32_t[::1] variables = np.array([y, x, *conditioning_set], np.int32)
        if len(variables) > MAX_TEST_VARIABLES:
            raise ValueError(f"conditioning_set must have at most 2 variables, not {len(variables) - 2}")
        if not all(0 <= variable < self.singletons.variable_count for variable in variables):
            raise ValueError(f"variables must be between 0 and {self.singletons.variable_count - 1}")
        if not self.compute_statistic(&variables[0], len(variables)):
            return None
        return self.statistic, self.degrees_of_freedom

    cdef bint compute_statistic(self, const int32_t* variables, int variable_count) noexcept nogil:
        """Test the first two variables given the others. Return False if the table is too large.

        In this table the first variable varies fastest, so that each stratum is contiguous.
        """
        cdef IndexTerm terms[MAX_TEST_PLANES]
        cdef int term_count = 0, variable, bit, stratum, i
        cdef Py_ssize_t cell_count = 1
        for i in range(variable_count):
            variable = variables[i]
            if cell_count * self.singletons.card[variable] > MAX_TEST_CELLS:
                return False
            for bit in range(get_plane_count(self.singletons, variable)):
                terms[term_count] = IndexTerm(self.singletons.first_plane[variable] + bit, cell_count << bit)
                term_count += 1
            cell_count *= self.singletons.card[variable]
        memset(self.cells, 0, cell_count * sizeof(double))
        self.counter.add_counts(terms, term_count, variables, variable_count, self.cells)
        cdef int width = self.singletons.card[variables[0]], height = self.singletons.card[variables[1]]
        self.statistic = 0
        self.degrees_of_freedom = 0
        for stratum in range(cell_count // (width * height)):
            self.add_stratum(&self.cells[stratum * width * height], height, width)
        return True

    cdef inline void add_stratum(self, const double* cells, int height, int width) noexcept nogil:
        """Add the statistic and degrees of freedom of a two-way table, ignoring its empty rows and columns."""
        cdef int row, column, nonempty_rows = 0, nonempty_columns = 0
        cdef double total = 0, observed, expected
        for column in range(width):
            self.column_sums[column] = 0
        for row in range(height):
            self.row_sums[row] = 0
            for column in range(width):
                self.row_sums[row] += cells[row * width + column]
                self.column_sums[column] += cells[row * width + column]
            total += self.row_sums[row]
            nonempty_rows += self.row_sums[row] > 0
        for column in range(width):
            nonempty_columns += self.column_sums[column] > 0
        if nonempty_rows < 2 or nonempty_columns < 2:
            return
        self.degrees_of_freedom += (nonempty_rows - 1) * (nonempty_columns - 1)
        for row in range(height):
            for column in range(width):
                observed = cells[row * width + column]
                expected = self.row_sums[row] / total * self.column_sums[column]
                if self.pearson and expected > 0:
                    self.statistic += (observed - expected) * (observed - expected) / expected
                elif observed > 0 and expected > 0:
                    self.statistic += 2 * observed * log(observed / expected)

    cdef inline bint accepts_independence(
        self, const int32_t* variables, int variable_count, const double* critical_values
    ) noexcept nogil:
        if not self.compute_statistic(variables, variable_count):
            return False
        return self.statistic <= critical_values[self.degrees_of_freedom]

    cdef int find_separator(
        self, const uint64_t[:, ::1] adjacency, int x, int y, int order, const double* critical_values
    ) except -2 nogil:
        """Return a common neighbour given which x and y are accepted as independent, or -1.

        At order 2 the conditioning set has a second variable, which is any other neighbour of x or y.
        """
        cdef int32_t variables[MAX_TEST_VARIABLES]
        cdef int32_t* neighbours = &self.neighbours[0]  # the common ones first
        cdef int common_count = 0, word, i, j
        for word in range(adjacency.shape[1]):
            common_count += list_set_bits(adjacency[x, word] & adjacency[y, word], 64 * word, neighbours + common_count)
        cdef int neighbour_count = common_count
        if order == 2:
            for word in range(adjacency.shape[1]):
                neighbour_count += list_set_bits(
                    adjacency[x, word] ^ adjacency[y, word], 64 * word, neighbours + neighbour_count
                )
        variables[0] = y
        variables[1] = x
        for i in range(common_count):
            if order == 2 or i % INTERRUPT_CHECK_INTERVAL == 0:
                check_interrupt()
            variables[2] = neighbours[i]
            if order == 1 and self.accepts_independence(variables, 3, critical_values):
                return neighbours[i]
            if order == 2:
                for j in range(i + 1, neighbour_count):
                    if neighbours[j] == x or neighbours[j] == y:
                        continue
                    variables[3] = neighbours[j]
                    if self.accepts_independence(variables, 4, critical_values):
                        return neighbours[i]
        return -1

    def _find_separators(
        self, const uint64_t[:, ::1] adjacency, const int32_t[:, ::1] edges, int order,
        const double[::1] critical_values,
    ):
        """Return `find_separator` of each edge on the unchanged graph, computed in parallel."""
        cdef int32_t[::1] separators = np.empty(len(edges), np.int32)

        def test_edges(Py_ssize_t start, Py_ssize_t stop):
            cdef IndependenceTest test = IndependenceTest(self.counter, self.pearson)
            cdef Py_ssize_t edge
            with nogil:
                for edge in range(start, stop):
                    separators[edge] = test.find_separator(
                        adjacency, edges[edge, 0], edges[edge, 1], order, &critical_values[0]
                    )

        parallel_for(test_edges, len(edges), NANOSECONDS_PER_EDGE_BLOCK * len(edges) * len(self.counter.counted_mask))
        return separators

    cdef prune_batch(
        self, uint64_t[:, ::1] adjacency, const int32_t[:, ::1] edges, int order, const double[::1] critical_values,
        bint is_parallel,
    ):
        """Test `edges` in order, deleting each separated one from `adjacency`. Return a mask of the remaining ones.

        The speculative parallel results give the same outcome as a serial run. A deletion never creates a separator,
        and a separator of order 1 stays valid while it is still a common neighbour. Other edges are tested again.
        """
        cdef int32_t[::1] separators = None
        cdef uint8_t[::1] is_kept = np.ones(len(edges), np.uint8)
        cdef Py_ssize_t edge
        cdef int x, y
        cdef bint is_still_valid
        if is_parallel:
            separators = self._find_separators(adjacency, edges, order, critical_values)
        with nogil:
            for edge in range(edges.shape[0]):
                x = edges[edge, 0]
                y = edges[edge, 1]
                if is_parallel and separators[edge] < 0:
                    continue
                is_still_valid = is_parallel and order == 1 and is_common_neighbour(adjacency, x, y, separators[edge])
                if is_still_valid or self.find_separator(adjacency, x, y, order, &critical_values[0]) >= 0:
                    is_kept[edge] = False
                    toggle_edge(adjacency, x, y)
        return is_kept.base

    def prune_edges(self, const int32_t[:, ::1] edges, int max_order, const double[::1] critical_values):
        """Return a mask of the edges that remain after the tests of orders 1 to `max_order`, which is at most 2.

        critical_values[d] is the threshold at d degrees of freedom. Edges are tested in the given order, and deleted
        at once. A deletion needs a remaining common neighbour, so a perfectly correlated group stays connected.
        """
        cdef Py_ssize_t variable_count = self.singletons.variable_count, edge
        if len(critical_values) <= MAX_TEST_CELLS:
            raise ValueError(f"expected {MAX_TEST_CELLS + 1} critical_values, got {len(critical_values)}")
        if not 0 <= np.min(edges, initial=0) <= np.max(edges, initial=0) < variable_count:
            raise ValueError(f"the vertices of edges must be between 0 and {variable_count - 1}")
        cdef uint64_t[:, ::1] adjacency = np.zeros((variable_count, (variable_count + 63) // 64), np.uint64)
        for edge in range(edges.shape[0]):
            toggle_edge(adjacency, edges[edge, 0], edges[edge, 1])
        is_parallel = LIMITS.threads > 1 and len(self.counter.counted_mask) >= MIN_PARALLEL_BLOCKS
        is_kept = np.ones(len(edges), bool)
        for order in range(1, max_order + 1):
            remaining = np.flatnonzero(is_kept)
            batch_count = 1 + len(remaining) // BATCH_SIZE if is_parallel else 1
            for batch in np.array_split(remaining, batch_count):
                is_kept[batch] = self.prune_batch(
                    adjacency, np.asarray(edges)[batch], order, critical_values, is_parallel
                )
        return is_kept


cdef inline bint is_common_neighbour(const uint64_t[:, ::1] adjacency, int x, int y, int vertex) noexcept nogil:
    return (adjacency[x, vertex >> 6] & adjacency[y, vertex >> 6]) >> (vertex & 63) & 1


cdef inline void toggle_edge(uint64_t[:, ::1] adjacency, int x, int y) noexcept nogil:
    adjacency[x, y >> 6] ^= 1ULL << (y & 63)
    adjacency[y, x >> 6] ^= 1ULL << (x & 63)
