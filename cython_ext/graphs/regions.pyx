"""The regions and counting numbers of the cluster variation method (thesis, algorithm 4.1)."""

from cython_ext.containers.scopes cimport Scopes
from cython_ext.runtime.interrupts cimport check_interrupt

import numpy as np


def close_regions(Scopes outer not None, Py_ssize_t max_regions):
    """Return the outer regions and all of their intersections, largest first, and the counting number of each.

    The counting number of R is c_R = 1 - Σ c_S over the regions S ⊃ R. Regions with c_R = 0 are omitted.
    """
    cdef list regions = [], counting_numbers = []
    # For each variable, the (region, counting number) pairs so far whose region contains it.
    cdef list counted_by_variable = [[] for _ in range(outer.variable_count)]
    cdef frozenset region, superset
    cdef Py_ssize_t counting_number
    cdef set closure = intersect_regions(outer, max_regions)
    for _, members, region in sorted([(-len(region), sorted(region), region) for region in closure]):
        check_interrupt()
        counting_number = 1
        for superset, superset_number in min([counted_by_variable[variable] for variable in members], key=len):
            if region <= superset:
                counting_number -= <Py_ssize_t>superset_number
        if counting_number:
            regions.append(members)
            counting_numbers.append(counting_number)
            for variable in members:
                counted_by_variable[variable].append((region, counting_number))
    return Scopes.from_lists(outer.cards, regions), np.array(counting_numbers, np.int64)


cdef set intersect_regions(Scopes outer, Py_ssize_t max_regions):
    """Return the closure of the outer regions under non-empty intersection, as a set of frozensets."""
    cdef list outer_sets = [frozenset(scope) for scope in outer.to_lists()]
    cdef list outer_by_variable = outer.build_incidence().to_lists()
    cdef set regions = {outer_set for outer_set in outer_sets if outer_set}
    cdef list pending = list(regions)
    cdef frozenset region, intersection
    cdef object variable
    for variable, indices in enumerate(outer_by_variable):
        if len(indices) > 1 and frozenset.intersection(*[outer_sets[index] for index in indices]) == {variable}:
            regions.add(frozenset([variable]))
    while pending:
        check_interrupt()
        region = pending.pop()
        # Singletons were added above, and a larger intersection has a second variable. Skipping the variable that is
        # in the most regions therefore loses nothing, and avoids quadratic time on a star.
        hub = max([(len(outer_by_variable[variable]), variable) for variable in region])[1]
        for index in {index for variable in region if variable != hub for index in outer_by_variable[variable]}:
            intersection = region & <frozenset>outer_sets[index]
            if intersection not in regions:
                regions.add(intersection)
                pending.append(intersection)
        if len(regions) > max_regions:
            raise MemoryError(f"the regions have over {max_regions:,} intersections; use a sparser graph")
    return regions


def find_supersets(Scopes subsets not None, Scopes supersets not None):
    """For each scope of `subsets`, list the scopes of `supersets` that contain it. An empty one gets only the first."""
    cdef list member_sets = [frozenset(scope) for scope in supersets.to_lists()]
    cdef list supersets_by_variable = supersets.build_incidence().to_lists()
    cdef list result = [], scope
    for scope in subsets.to_lists():
        check_interrupt()
        if scope:
            candidates = min([supersets_by_variable[variable] for variable in scope], key=len)
        else:
            candidates = [0] if member_sets else []
        result.append([index for index in candidates if (<frozenset>member_sets[index]).issuperset(scope)])
    return Scopes.from_lists(np.ones(len(member_sets), np.int32), result)
