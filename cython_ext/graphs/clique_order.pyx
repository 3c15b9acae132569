"""Greedy orders of cliques in which each clique adds a new variable (thesis, sections 3.3.3 and 3.3.4).

Such an order is a factorisation that can be sampled: each clique's new variables are drawn given its old variables,
which are those that earlier cliques have already covered.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from cython_ext.containers.scopes cimport Scopes, get_scope
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np


cdef inline Py_ssize_t select_clique(const int32_t[::1] new_counts, const double[::1] overlaps) except -2:
    """Return the first clique of maximum overlap among those with a new variable, or -1 if there is none."""
    cdef Py_ssize_t clique, selected = -1
    cdef double max_overlap = -INFINITY
    check_interrupt()
    for clique in range(new_counts.shape[0]):
        if overlaps[clique] > max_overlap and new_counts[clique]:
            selected = clique
            max_overlap = overlaps[clique]
    return selected


def order_cliques(Scopes cliques not None, Scopes edges not None, const double[::1] strengths):
    """Order the cliques by algorithm 3.2: the next one has a new variable, and the largest overlap with the old ones.

    A clique's overlap is the total strength of the edges between its old and new variables, divided by the number of
    new ones. With unit strengths that is the number of old variables.

    Return the selected cliques, each with its old variables first, and the number of old variables in each.
    """
    cdef Scopes cliques_by_variable = cliques.build_incidence()
    cdef Scopes edges_by_variable = edges.build_incidence()
    cdef int32_t[::1] new_counts = cliques.lengths
    cdef double[::1] cut_strengths = np.zeros(len(cliques))  # of the edges between a clique's old and new variables
    cdef double[::1] overlaps = np.zeros(len(cliques))
    # The strength of the edge from the current variable. Only the entries of that variable's cliques are up to date.
    cdef double[::1] strength_to = np.zeros(cliques.variable_count)
    cdef uint8_t[::1] is_old = np.zeros(cliques.variable_count, np.uint8)
    cdef list ordered_cliques = [], old_counts = [], old_variables, new_variables
    cdef Py_ssize_t selected, clique, variable, member, i, j
    cdef const int32_t* endpoints
    while (selected := select_clique(new_counts, overlaps)) >= 0:
        old_variables = []
        new_variables = []
        for i in range(cliques.start[selected], cliques.start[selected + 1]):
            if is_old[cliques.variable[i]]:
                old_variables.append(cliques.variable[i])
            else:
                new_variables.append(cliques.variable[i])
        old_counts.append(len(old_variables))
        ordered_cliques.append(old_variables + new_variables)
        for variable in new_variables:
            is_old[variable] = True
            strength_to[variable] = 0
            for i in range(edges_by_variable.start[variable], edges_by_variable.start[variable + 1]):
                endpoints = get_scope(edges, edges_by_variable.variable[i])
                strength_to[endpoints[0] + endpoints[1] - variable] = strengths[edges_by_variable.variable[i]]
            for i in range(cliques_by_variable.start[variable], cliques_by_variable.start[variable + 1]):
                clique = cliques_by_variable.variable[i]
                for j in range(cliques.start[clique], cliques.start[clique + 1]):
                    member = cliques.variable[j]
                    cut_strengths[clique] += -strength_to[member] if is_old[member] else strength_to[member]
                new_counts[clique] -= 1
                overlaps[clique] = cut_strengths[clique] / max(new_counts[clique], 1)
    return Scopes.from_lists(cliques.cards, ordered_cliques), np.array(old_counts, np.int32)


def order_cliques_as_tree(Scopes cliques not None):
    """Build the junction tree of section 3.3.4, where a clique's overlap is with a single earlier clique, its parent.

    A clique loses the old variables that its parent lacks. Return the results of `order_cliques`, and the index in
    that order of each clique's parent, or -1.
    """
    cdef Scopes cliques_by_variable = cliques.build_incidence()
    cdef int32_t[::1] new_counts = cliques.lengths
    cdef int32_t[::1] best_parents = np.full(len(cliques), -1, np.int32)
    cdef double[::1] overlaps = np.zeros(len(cliques))  # the number of variables shared with the best parent
    cdef list members = cliques.to_lists()
    cdef list ordered_cliques = [], old_counts = [], parents = [], old_variables, new_variables
    cdef set covered = set()
    cdef dict shared_counts
    cdef Py_ssize_t selected, parent, clique, variable, shared_count, i
    while (selected := select_clique(new_counts, overlaps)) >= 0:
        parent = best_parents[selected]
        new_variables = [member for member in members[selected] if member not in covered]
        old_variables = [
            member for member in members[selected] if member in covered and member in ordered_cliques[parent]
        ]
        parents.append(parent)
        old_counts.append(len(old_variables))
        ordered_cliques.append(old_variables + new_variables)
        shared_counts = {}
        for variable in old_variables + new_variables:
            for i in range(cliques_by_variable.start[variable], cliques_by_variable.start[variable + 1]):
                clique = cliques_by_variable.variable[i]
                if variable not in covered:
                    new_counts[clique] -= 1
                shared_count = shared_counts.get(clique, 0) + 1
                shared_counts[clique] = shared_count
                if shared_count > overlaps[clique]:
                    overlaps[clique] = shared_count
                    best_parents[clique] = len(ordered_cliques) - 1
        covered.update(new_variables)
    return Scopes.from_lists(cliques.cards, ordered_cliques), np.array(old_counts, np.int32), parents
