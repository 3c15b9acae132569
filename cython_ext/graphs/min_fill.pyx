"""Greedy elimination orders by the weighted min-fill heuristic.

Eliminating a vertex connects all of its neighbours. Its fill is the total weight of the edges that this would add,
where an edge weighs the product of its endpoints' weights. The fills are updated incrementally whenever an edge is
added or a vertex is removed, and a tournament tree gives the vertex of minimum priority.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from cython_ext.containers.int_list cimport IntList, append_item
from cython_ext.containers.scopes cimport Scopes, get_scope, get_scope_length
from cython_ext.containers.splitmix cimport GOLDEN_GAMMA
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np

cdef enum:
    INITIAL_SLOT_COUNT = 4096  # 32 KiB, which a small graph never outgrows
    SLOTS_PER_EDGE = 4  # a low load factor, because most lookups are of absent edges; also the growth factor


cdef inline uint64_t encode_edge(uint64_t u, uint64_t v) noexcept nogil:
    """Return the key of an undirected edge. It is not 0, because u != v."""
    return min(u, v) << 32 | max(u, v)


@cython.final
cdef class EdgeSet:
    """A hash set with linear probing. Unlike an adjacency matrix, its memory is linear in the number of edges."""

    cdef uint64_t[::1] slots  # a key, or 0 if empty; the length is a power of two
    cdef Py_ssize_t edge_count

    def __init__(self):
        self.slots = np.zeros(INITIAL_SLOT_COUNT, np.uint64)

    cdef inline uint64_t* find_slot(self, uint64_t key) noexcept nogil:
        """Return the slot that holds `key`, or else the empty slot where it belongs."""
        cdef uint64_t slot_mask = self.slots.shape[0] - 1
        cdef uint64_t slot = (key * GOLDEN_GAMMA) >> 32 & slot_mask
        while self.slots[slot] and self.slots[slot] != key:
            slot = (slot + 1) & slot_mask
        return &self.slots[slot]

    cdef inline bint has_edge(self, uint64_t u, uint64_t v) noexcept nogil:
        return self.find_slot(encode_edge(u, v))[0] != 0

    cdef int add_edge(self, uint64_t u, uint64_t v) except -1 nogil:
        cdef uint64_t key = encode_edge(u, v)
        self.find_slot(key)[0] = key
        self.edge_count += 1
        if SLOTS_PER_EDGE * self.edge_count > self.slots.shape[0]:
            with gil:
                self.grow_table()
        return 0

    cdef grow_table(self):
        cdef uint64_t[::1] old_slots = self.slots
        cdef Py_ssize_t slot
        self.slots = np.zeros(SLOTS_PER_EDGE * len(old_slots), np.uint64)
        for slot in range(len(old_slots)):
            self.find_slot(old_slots[slot])[0] = old_slots[slot]


@cython.final
cdef class EliminationGraph:
    """The graph in which each scope is a clique. The priority of vertex v is fill[v] × scales[v] + offsets[v]."""

    cdef Py_ssize_t vertex_count
    cdef EdgeSet edges
    cdef IntList* adjacency  # can list removed vertices, until `get_neighbours` compacts it
    cdef const int64_t[::1] weights
    cdef const double[::1] scales, offsets
    cdef int64_t[::1] fill
    cdef int64_t[::1] neighbour_weights  # the total weight of each vertex's remaining neighbours
    cdef uint8_t[::1] is_removed
    # The stack of vertices whose priority is out of date.
    cdef int32_t[::1] dirty_vertices
    cdef uint8_t[::1] is_dirty
    cdef Py_ssize_t dirty_count
    cdef double[::1] priorities
    # Node i holds the better vertex of nodes 2 i and 2 i + 1. Node vertex_count + v is the leaf of vertex v.
    cdef int32_t[::1] tournament

    def __init__(self, Scopes scopes, weights, scales, offsets):
        cdef Py_ssize_t scope
        self.vertex_count = scopes.variable_count
        self.weights = weights
        self.scales = scales
        self.offsets = offsets
        self.edges = EdgeSet()
        self.fill = np.zeros(self.vertex_count, np.int64)
        self.neighbour_weights = np.zeros(self.vertex_count, np.int64)
        self.is_removed = np.zeros(self.vertex_count, np.uint8)
        self.dirty_vertices = np.arange(self.vertex_count, dtype=np.int32)
        self.is_dirty = np.ones(self.vertex_count, np.uint8)
        self.dirty_count = self.vertex_count
        self.priorities = np.full(self.vertex_count, INFINITY)
        self.tournament = np.tile(self.dirty_vertices, 2)
        self.adjacency = <IntList*>calloc(self.vertex_count + 1, sizeof(IntList))
        if not self.adjacency:
            raise MemoryError
        with nogil:
            for scope in range(scopes.scope_count):
                self.add_clique(get_scope(scopes, scope), get_scope_length(scopes, scope))

    cdef inline void add_fill(self, int vertex, int64_t change) noexcept nogil:
        self.fill[vertex] += change
        if not self.is_dirty[vertex]:
            self.is_dirty[vertex] = True
            self.dirty_vertices[self.dirty_count] = vertex
            self.dirty_count += 1

    cdef inline IntList* get_neighbours(self, int vertex) noexcept nogil:
        """Return the adjacency list of `vertex`, after deleting the removed vertices from it."""
        cdef IntList* neighbours = self.adjacency + vertex
        cdef Py_ssize_t i, length = 0
        for i in range(neighbours.length):
            neighbours.item[length] = neighbours.item[i]
            length += not self.is_removed[neighbours.item[i]]
        neighbours.length = length
        return neighbours

    cdef int add_edge(self, int u, int v) except -1 nogil:
        """Add a new edge. It reduces the fill of common neighbours, and each endpoint gains the other's non-edges."""
        if self.adjacency[u].length > self.adjacency[v].length:
            u, v = v, u
        cdef IntList* neighbours = self.get_neighbours(u)
        cdef int64_t common_weight = 0
        cdef Py_ssize_t i
        for i in range(neighbours.length):
            if self.edges.has_edge(neighbours.item[i], v):
                common_weight += self.weights[neighbours.item[i]]
                self.add_fill(neighbours.item[i], -self.weights[u] * self.weights[v])
        self.add_fill(u, self.weights[v] * (self.neighbour_weights[u] - common_weight))
        self.add_fill(v, self.weights[u] * (self.neighbour_weights[v] - common_weight))
        self.neighbour_weights[u] += self.weights[v]
        self.neighbour_weights[v] += self.weights[u]
        append_item(self.adjacency + u, v)
        append_item(self.adjacency + v, u)
        return self.edges.add_edge(u, v)

    cdef int add_clique(self, const int32_t* vertices, Py_ssize_t length) except -1 nogil:
        cdef Py_ssize_t i, j
        for i in range(1, length):
            check_interrupt()
            for j in range(i):
                if vertices[i] != vertices[j] and not self.edges.has_edge(vertices[i], vertices[j]):
                    self.add_edge(vertices[i], vertices[j])
        return 0

    cdef int select_vertex(self) noexcept nogil:
        """Update the priorities of the dirty vertices, and return the remaining vertex of minimum priority."""
        cdef int vertex, left, right
        cdef Py_ssize_t node
        while self.dirty_count:
            self.dirty_count -= 1
            vertex = self.dirty_vertices[self.dirty_count]
            self.is_dirty[vertex] = False
            if self.is_removed[vertex]:
                self.priorities[vertex] = INFINITY
            else:
                self.priorities[vertex] = self.fill[vertex] * self.scales[vertex] + self.offsets[vertex]
            node = (self.vertex_count + vertex) >> 1
            while node:
                left = self.tournament[2 * node]
                right = self.tournament[2 * node + 1]
                self.tournament[node] = left if self.priorities[left] <= self.priorities[right] else right
                node >>= 1
        return self.tournament[1]

    cdef inline void detach_neighbour(self, int vertex, int neighbour, int64_t common_weight) noexcept nogil:
        """Update `neighbour` for the removal of `vertex`, given the total weight of their common neighbours."""
        self.neighbour_weights[neighbour] -= self.weights[vertex]
        self.add_fill(neighbour, -self.weights[vertex] * (self.neighbour_weights[neighbour] - common_weight))

    cdef inline void mark_removed(self, int vertex) noexcept nogil:
        self.is_removed[vertex] = True
        self.add_fill(vertex, 0)  # marks it dirty, so that its priority becomes infinite

    cdef int eliminate_vertex(self, int vertex) except -1 nogil:
        """Connect the neighbours of `vertex`, and remove it."""
        cdef IntList* neighbours = self.get_neighbours(vertex)
        cdef Py_ssize_t i
        cdef int neighbour
        if self.fill[vertex]:
            self.add_clique(neighbours.item, neighbours.length)
        self.mark_removed(vertex)
        for i in range(neighbours.length):
            neighbour = neighbours.item[i]
            self.detach_neighbour(vertex, neighbour, self.neighbour_weights[vertex] - self.weights[neighbour])
        return 0

    cdef void delete_vertex(self, int vertex) noexcept nogil:
        """Remove `vertex` without connecting its neighbours, which is the effect of conditioning on it."""
        cdef IntList* neighbours = self.get_neighbours(vertex)
        cdef IntList* shorter_list
        cdef int64_t common_weight
        cdef Py_ssize_t i, j
        cdef int neighbour, other_endpoint
        for i in range(neighbours.length):
            neighbour = neighbours.item[i]
            if neighbours.length < self.adjacency[neighbour].length:
                shorter_list = neighbours
                other_endpoint = neighbour
            else:
                shorter_list = self.get_neighbours(neighbour)
                other_endpoint = vertex
            common_weight = 0
            for j in range(shorter_list.length):
                if self.edges.has_edge(shorter_list.item[j], other_endpoint):
                    common_weight += self.weights[shorter_list.item[j]]
            self.detach_neighbour(vertex, neighbour, common_weight)
        self.mark_removed(vertex)

    def __dealloc__(self):
        cdef Py_ssize_t vertex
        if self.adjacency:
            for vertex in range(self.vertex_count):
                free(self.adjacency[vertex].item)
        free(self.adjacency)


cdef inline double count_clique_cells(const int32_t* cards, int vertex, const IntList* neighbours) noexcept nogil:
    cdef double cell_count = cards[vertex]
    cdef Py_ssize_t i
    for i in range(neighbours.length):
        cell_count *= cards[neighbours.item[i]]
    return cell_count


def find_min_fill_order(Scopes scopes not None, weights, scales, offsets, double max_cells):
    """Eliminate the variable of minimum fill × scales[v] + offsets[v] until none remains.

    Return the order, its induced width, and the total number of cells in its cliques. The search stops once that
    total exceeds `max_cells`, and the order is then None.
    """
    if not len(weights) == len(scales) == len(offsets) == scopes.variable_count:
        raise ValueError(f"weights, scales and offsets must each have length {scopes.variable_count}")
    cdef EliminationGraph graph = EliminationGraph(scopes, weights, scales, offsets)
    cdef int32_t[::1] order = np.empty(scopes.variable_count, np.int32)
    cdef Py_ssize_t step, width = 0
    cdef double total_cells = 0
    cdef IntList* neighbours
    with nogil:
        for step in range(scopes.variable_count):
            check_interrupt()
            order[step] = graph.select_vertex()
            neighbours = graph.get_neighbours(order[step])
            total_cells += count_clique_cells(scopes.card, order[step], neighbours)
            width = max(width, neighbours.length)
            if total_cells > max_cells:
                break
            graph.eliminate_vertex(order[step])
    if total_cells > max_cells:
        return None, width, total_cells
    return order.base, width, total_cells


cdef inline int select_cutset_vertex(EliminationGraph graph, const IntList* vertices) noexcept nogil:
    """Return the first of `vertices`, which must not be empty, that maximises its degree times its scale."""
    cdef int selected = vertices.item[0], vertex
    cdef Py_ssize_t i
    for i in range(1, vertices.length):
        vertex = vertices.item[i]
        if (
            graph.neighbour_weights[vertex] * graph.scales[vertex]
            > graph.neighbour_weights[selected] * graph.scales[selected]
        ):
            selected = vertex
    return selected


def find_bounded_order(Scopes scopes not None, const double[::1] random_scales, double max_clique_cells):
    """Return a min-fill order, and a mask of the variables to condition on so that no clique exceeds the limit.

    When the next clique would have more than `max_clique_cells` cells, the neighbour of highest degree is conditioned
    on instead. `random_scales` multiplies both fills and degrees, to randomise the result.
    """
    if len(random_scales) != scopes.variable_count:
        raise ValueError(f"expected {scopes.variable_count} random_scales, got {len(random_scales)}")
    unit_weights = np.ones(scopes.variable_count, np.int64)
    cdef EliminationGraph graph = EliminationGraph(scopes, unit_weights, random_scales, random_scales)
    cdef int32_t[::1] order = np.empty(scopes.variable_count, np.int32)
    cdef uint8_t[::1] is_in_cutset = np.zeros(scopes.variable_count, np.uint8)
    cdef Py_ssize_t step
    cdef int vertex
    cdef IntList* neighbours
    with nogil:
        for step in range(scopes.variable_count):
            check_interrupt()
            vertex = graph.select_vertex()
            neighbours = graph.get_neighbours(vertex)
            if neighbours.length and count_clique_cells(scopes.card, vertex, neighbours) > max_clique_cells:
                vertex = select_cutset_vertex(graph, neighbours)
                is_in_cutset[vertex] = True
                graph.delete_vertex(vertex)
            else:
                graph.eliminate_vertex(vertex)
            order[step] = vertex
    return order.base, is_in_cutset.base.view(bool)
