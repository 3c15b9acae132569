"""The cliques that an elimination order creates, by symbolic elimination.

The clique of a step is the union of its variable, the scopes first eliminated at that step, and the cliques of its
children without their own variables. A clique's parent is the step of its second member. No fill edge is stored, so
the time is nearly linear in the size of the output.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free, qsort

from cython_ext.containers.int_list cimport IntList, append_item
from cython_ext.containers.scopes cimport Scopes

import numpy as np


cdef int compare_integers(const void* first, const void* second) noexcept nogil:
    return (<const int32_t*>first)[0] - (<const int32_t*>second)[0]


cdef inline int add_member(IntList* members, int32_t member, int32_t step, int32_t* last_added_step) except -1 nogil:
    """Append `member` to the clique of `step`, unless it is already there."""
    if last_added_step[member] != step:
        last_added_step[member] = step
        append_item(members, member)
    return 0


def find_elimination_cliques(Scopes scopes not None, const int32_t[::1] order, double max_cells):
    """Return a clique for each variable of `order`: itself and its remaining neighbours, in elimination order.

    Return None if the cliques have more than `max_cells` cells in total.
    """
    cdef Py_ssize_t step_count = scopes.variable_count, step, scope, child, parent, start, i, j
    if not np.array_equal(np.sort(order), np.arange(step_count)):
        raise ValueError(f"order must be a permutation of range({step_count})")
    cdef Scopes scopes_by_variable = scopes.build_incidence()
    cdef int32_t[::1] step_by_variable = np.argsort(order).astype(np.int32)
    cdef IntList members = IntList(NULL, 0, 0)  # of all cliques, each as the step that eliminates it
    cdef int32_t[::1] starts = np.zeros(step_count + 1, np.int32)
    cdef int32_t[::1] last_added_step = np.full(step_count, -1, np.int32)
    cdef int32_t[::1] first_child = np.full(step_count, -1, np.int32)
    cdef int32_t[::1] next_sibling = np.full(step_count, -1, np.int32)
    cdef uint8_t[::1] is_assigned = np.zeros(scopes.scope_count, np.uint8)
    cdef double total_cells = 0, clique_cells
    try:
        with nogil:
            for step in range(step_count):
                start = members.length
                add_member(&members, step, step, &last_added_step[0])
                for i in range(scopes_by_variable.start[order[step]], scopes_by_variable.start[order[step] + 1]):
                    scope = scopes_by_variable.variable[i]
                    if not is_assigned[scope]:
                        is_assigned[scope] = True
                        for j in range(scopes.start[scope], scopes.start[scope + 1]):
                            add_member(&members, step_by_variable[scopes.variable[j]], step, &last_added_step[0])
                child = first_child[step]
                while child >= 0:
                    for j in range(starts[child] + 1, starts[child + 1]):
                        add_member(&members, members.item[j], step, &last_added_step[0])
                    child = next_sibling[child]
                qsort(members.item + start, members.length - start, sizeof(int32_t), compare_integers)
                starts[step + 1] = members.length

                clique_cells = 1
                for j in range(start, members.length):
                    clique_cells *= scopes.card[order[members.item[j]]]
                total_cells += clique_cells
                if total_cells > max_cells:
                    break
                if members.length > start + 1:
                    parent = members.item[start + 1]
                    next_sibling[step] = first_child[parent]
                    first_child[parent] = step
        if total_cells > max_cells:
            return None
        variables = np.asarray(order)[np.asarray(<int32_t[:members.length]>members.item)] if step_count else ()
        return Scopes(scopes.cards, starts.base, variables)
    finally:
        free(members.item)
