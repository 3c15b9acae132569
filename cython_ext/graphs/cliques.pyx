"""Degree limits and maximal cliques of a graph (thesis, sections 3.3.2 and 3.3.3).

A graph is given as `Scopes` of length 2, one for each edge.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t

from cython_ext.containers.scopes cimport Scopes, get_scope
from cython_ext.containers.union_find cimport find_root
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np

cdef enum:
    MAX_CLIQUE_SIZE = 1000  # bounds the recursion depth; a table over far fewer variables exceeds any memory
    MIN_DEGREE_LIMIT = 2  # `max_contexts` always allows this many neighbours, so that a chain remains possible


def limit_degree(Scopes edges not None, int max_degree, double max_contexts, Py_ssize_t significant_count):
    """Select edges greedily, in the given order, so that no degree exceeds `max_degree`. Return a mask of the edges.

    An edge is also rejected if it gives a vertex more than two neighbours with more than `max_contexts` joint states,
    unless it is among the first `significant_count` edges and joins two connected components.
    """
    cdef int32_t[::1] degrees = np.zeros(edges.variable_count, np.int32)
    cdef int32_t[::1] components = np.arange(edges.variable_count, dtype=np.int32)  # a union-find forest
    cdef double[::1] context_counts = np.ones(edges.variable_count)
    cdef uint8_t[::1] is_selected = np.zeros(edges.scope_count, np.uint8)
    cdef Py_ssize_t edge, u, v, u_root, v_root
    cdef bint exceeds_contexts
    for edge in range(edges.scope_count):
        u = get_scope(edges, edge)[0]
        v = get_scope(edges, edge)[1]
        if max(degrees[u], degrees[v]) >= max_degree:
            continue
        exceeds_contexts = (
            (degrees[u] >= MIN_DEGREE_LIMIT and context_counts[u] * edges.card[v] > max_contexts)
            or (degrees[v] >= MIN_DEGREE_LIMIT and context_counts[v] * edges.card[u] > max_contexts)
        )
        if exceeds_contexts and edge >= significant_count:
            continue
        u_root = find_root(&components[0], u)
        v_root = find_root(&components[0], v)
        if exceeds_contexts and u_root == v_root:
            continue
        is_selected[edge] = True
        components[u_root] = v_root
        degrees[u] += 1
        degrees[v] += 1
        context_counts[u] *= edges.card[v]
        context_counts[v] *= edges.card[u]
    return is_selected.base.view(bool)


@cython.final
cdef class CliqueSearch:
    """Bron and Kerbosch's algorithm (1973), with the pivot rule of Tomita, Tanaka and Takahashi (2006)."""

    cdef list adjacency  # for each vertex, a dict from its neighbours to the strengths of those edges
    cdef list cliques, weights  # the maximal cliques so far, and the total strength of each one's edges
    cdef Py_ssize_t max_cliques

    def __init__(self, Scopes edges, const double[::1] strengths, Py_ssize_t max_cliques):
        cdef Py_ssize_t edge
        self.adjacency = [{} for _ in range(edges.variable_count)]
        self.cliques = []
        self.weights = []
        self.max_cliques = max_cliques
        for edge in range(edges.scope_count):
            check_interrupt()
            u = get_scope(edges, edge)[0]
            v = get_scope(edges, edge)[1]
            self.adjacency[u][v] = self.adjacency[v][u] = strengths[edge]

    cdef dict select_pivot(self, set candidates, set excluded):
        """Return the neighbours of a vertex that is adjacent to the most candidates, or to all but one."""
        cdef Py_ssize_t max_count = -1, count
        cdef dict pivot_neighbours = None
        for vertex in sorted(candidates | excluded):
            count = len(intersect_neighbours(candidates, self.adjacency[vertex]))
            if count > max_count:
                max_count = count
                pivot_neighbours = self.adjacency[vertex]
            if count >= len(candidates) - 1:
                break
        return pivot_neighbours

    cdef int extend_clique(self, list clique, double weight, set candidates, set excluded) except -1:
        """Record each maximal clique that consists of `clique` and some `candidates`.

        `candidates` and `excluded` partition the common neighbours of `clique`. The cliques with an excluded vertex
        have already been recorded.
        """
        cdef dict neighbours, pivot_neighbours
        cdef double added_weight
        if not candidates:
            if not excluded:
                self.cliques.append(clique)
                self.weights.append(weight)
            return 0
        check_interrupt()
        if len(self.cliques) > self.max_cliques or len(clique) > MAX_CLIQUE_SIZE:
            raise MemoryError(
                f"the graph has over {self.max_cliques:,} maximal cliques, or one of over {MAX_CLIQUE_SIZE:,} "
                "variables; use a sparser graph"
            )
        pivot_neighbours = self.select_pivot(candidates, excluded)
        for vertex in sorted(candidates):
            if vertex in pivot_neighbours:
                continue
            neighbours = self.adjacency[vertex]
            added_weight = 0
            for member in clique:
                added_weight += <double>neighbours[member]
            self.extend_clique(
                clique + [vertex], weight + added_weight, intersect_neighbours(candidates, neighbours),
                intersect_neighbours(excluded, neighbours),
            )
            candidates.remove(vertex)
            excluded.add(vertex)
        return 0


cdef inline set intersect_neighbours(set vertices, dict neighbours):
    """Return the vertices that are keys of `neighbours`, iterating over the smaller collection."""
    if len(vertices) <= len(neighbours):
        return {vertex for vertex in vertices if vertex in neighbours}
    return {vertex for vertex in neighbours if vertex in vertices}


def find_maximal_cliques(Scopes edges not None, const double[::1] strengths, Py_ssize_t max_cliques):
    """Return the maximal cliques, isolated vertices included, by decreasing total strength of their edges."""
    cdef CliqueSearch search = CliqueSearch(edges, strengths, max_cliques)
    for vertex, neighbours in enumerate(search.adjacency):
        later_neighbours = {neighbour for neighbour in neighbours if neighbour > vertex}
        earlier_neighbours = {neighbour for neighbour in neighbours if neighbour < vertex}
        search.extend_clique([vertex], 0, later_neighbours, earlier_neighbours)
    order = np.argsort(np.negative(search.weights), kind="stable").tolist()
    return Scopes.from_lists(edges.cards, [sorted(search.cliques[index]) for index in order])
