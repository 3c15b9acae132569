"""Construction of the region graph that the parameter `regions` of `Kikuchi` selects."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, combinations, compress, islice, pairwise
from typing import Any

import numpy as np

from cython_ext.containers.scopes import Scopes
from cython_ext.graphs.cliques import find_maximal_cliques
from graphmodels.structure.graph import Graph
from graphmodels.structure.region_graph import MAX_REGIONS, RegionGraph, build_region_graph, find_maximal_scopes

# The limits of regions="auto" keep the cost of a sweep proportional to the size of the model. The outer regions may
# have a number of cells that is always cheap, or a multiple of the factors' cells.
AUTO_CELLS = 2**17
AUTO_CELL_GROWTH = 16
AUTO_CLIQUES_PER_VARIABLE = 4
AUTO_REGION_GROWTH = 32  # regions for each variable and maximal factor
MAX_CYCLES_PER_EDGE = 4  # a graph with this many four-cycles is far from a surface, which has one for two edges


def select_regions(factor_scopes: Scopes, regions: str | RegionGraph | Iterable[Iterable[Any]]) -> RegionGraph:
    """Return a region graph over all variables. Explicit `regions` must have variable indices as their labels."""
    variables = range(factor_scopes.variable_count)
    if isinstance(regions, RegionGraph):
        return _add_uncovered_variables(factor_scopes, regions)
    if not isinstance(regions, str):
        return build_region_graph(variables, _find_outer_regions(factor_scopes, regions))
    if regions == "bethe":
        return _build_bethe_regions(factor_scopes)
    graph = Graph.from_scopes(factor_scopes)
    if regions == "auto":
        return _select_regions_within_budget(factor_scopes, graph)
    cycles = list(islice(_generate_four_cycles(graph.edges.tolist()), MAX_REGIONS + 1)) if regions == "loops" else []
    return build_region_graph(variables, _find_outer_regions(graph.cliques, cycles))


def _add_uncovered_variables(factor_scopes: Scopes, regions: RegionGraph) -> RegionGraph:
    """Re-index the user's region graph by the model's variables, and give each that it omits a region of its own."""
    variables = range(factor_scopes.variable_count)
    scopes: list[list[Any]] = [[regions.variables[index] for index in scope] for scope in regions.scopes.to_lists()]
    singletons = [[variable] for variable in sorted(set(variables) - set(regions.variables))]
    coefficients = np.append(regions.coefficients, np.ones(len(singletons), int))
    return RegionGraph(variables, Scopes.from_lists(factor_scopes.cards, scopes + singletons), coefficients)


def _select_regions_within_budget(factor_scopes: Scopes, graph: Graph) -> RegionGraph:
    """Return the first within the limits of: cliques and plaquettes, cliques, the factors' scopes, Bethe's regions.

    On a dense graph the first three are slow and, because of their large counting numbers, also inaccurate.
    """
    variable_count = factor_scopes.variable_count
    factor_regions = _find_outer_regions(factor_scopes)
    max_cells = max(AUTO_CELLS, AUTO_CELL_GROWTH * factor_regions.table_sizes.sum())
    max_regions = AUTO_REGION_GROWTH * (variable_count + len(factor_regions))
    candidates = [factor_regions]
    with suppress(MemoryError):
        cliques = find_maximal_cliques(graph.scopes, graph.strengths, AUTO_CLIQUES_PER_VARIABLE * variable_count)
        candidates = [_find_outer_regions(cliques, _find_plaquettes(cliques)), cliques, factor_regions]
    for candidate in candidates:
        if candidate.table_sizes.sum() <= max_cells:
            with suppress(MemoryError):
                return build_region_graph(range(variable_count), _find_outer_regions(candidate), max_regions)
    return _build_bethe_regions(factor_scopes)


def _find_plaquettes(cliques: Scopes) -> list[list[int]]:
    """Return the four-cycles, of edges that are in no triangle, that tile a surface: at most two share an edge."""
    edges = [clique for clique in cliques.to_lists() if len(clique) == 2]
    max_cycle_count = MAX_CYCLES_PER_EDGE * len(edges)
    cycles = list(islice(_generate_four_cycles(edges), max_cycle_count))
    if len(cycles) == max_cycle_count:
        return []
    edges_by_cycle = [list(map(frozenset, pairwise([*cycle, cycle[0]]))) for cycle in cycles]
    cycle_counts = Counter(chain.from_iterable(edges_by_cycle))
    is_plaquette = (all(cycle_counts[edge] <= 2 for edge in cycle_edges) for cycle_edges in edges_by_cycle)
    return list(compress(cycles, is_plaquette))


def _find_outer_regions(scopes: Scopes, extra_regions: Iterable[Iterable[Any]] = ()) -> Scopes:
    """Return the maximal sets among `scopes`, `extra_regions` and the single variables.

    A variable with one state, such as an observed one, is only in a region of its own.
    """
    is_free = scopes.cards > 1
    regions = {(variable,) for variable in range(len(is_free))}
    for scope in chain(scopes.to_lists(), extra_regions):
        regions.add(tuple(sorted({variable for variable in scope if is_free[variable]})))
    sorted_regions = sorted(regions - {()})
    is_maximal = find_maximal_scopes(Scopes.from_lists(scopes.cards, sorted_regions))
    return Scopes.from_lists(scopes.cards, list(compress(sorted_regions, is_maximal)))


def _build_bethe_regions(factor_scopes: Scopes) -> RegionGraph:
    """Return the maximal factors, and each variable that several of them share with counting number 1 - degree."""
    outer = _find_outer_regions(factor_scopes)
    degrees = np.bincount(outer.variables)
    shared_variables = np.flatnonzero(degrees > 1)
    scopes = Scopes.concatenate([outer, Scopes.from_rows(factor_scopes.cards, shared_variables[:, None])])
    return RegionGraph(range(len(degrees)), scopes, np.append(np.ones(len(outer), int), 1 - degrees[shared_variables]))


def _generate_four_cycles(edges: list[list[int]]) -> Iterator[list[int]]:
    """Yield each chordless four-cycle once, from its vertex of highest degree, so that a hub costs only its edges."""
    neighbors = defaultdict(set)
    for first, second in edges:
        neighbors[first].add(second)
        neighbors[second].add(first)
    for start in sorted(neighbors, key=lambda vertex: (-len(neighbors[vertex]), vertex)):
        adjacent = neighbors.pop(start)
        midpoints_by_opposite = defaultdict(list)
        for midpoint in sorted(adjacent):
            neighbors[midpoint].remove(start)
            for opposite in sorted(neighbors[midpoint] - adjacent):
                midpoints_by_opposite[opposite].append(midpoint)
        for opposite, midpoints in midpoints_by_opposite.items():
            for left, right in combinations(midpoints, 2):
                if right not in neighbors[left]:
                    yield [start, left, opposite, right]
