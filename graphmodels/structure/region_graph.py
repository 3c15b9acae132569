"""Regions and their counting numbers (Yedidia, Freeman and Weiss 2005; Santana 2004, section 4.3)."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Integers
from cython_ext.containers.scopes import Scopes
from cython_ext.graphs.regions import close_regions, find_supersets
from graphmodels.data.domain import sort_labels
from graphmodels.structure.graph import GraphLike, encode_graph
from graphmodels.utils.checks import check_integer, check_labels

MAX_REGIONS = 1_000_000  # closure under intersection can give exponentially many; more raise MemoryError


@dataclass(frozen=True, eq=False, repr=False)
class RegionGraph:
    """Sets of variables, called regions, with counting numbers that sum to 1 over the regions of each variable.

    Create one with `from_graph`, `from_regions` or `from_counting_numbers`.

    Parameters
    ----------
    variables : sequence
        The label of each variable index.
    scopes : Scopes
        The variable indices of each region, largest region first.
    coefficients : ndarray of int
        The counting number of each region.

    Examples
    --------
    >>> import graphmodels as gm
    >>> regions = gm.RegionGraph.from_graph([("a", "b"), ("b", "c")])
    >>> regions.counting_numbers[frozenset("b")]
    -1
    """

    variables: Sequence[Hashable]
    scopes: Scopes
    coefficients: Integers

    @classmethod
    def from_graph(cls, graph: GraphLike) -> Self:
        """Take the maximal cliques of a graph and their intersections as the regions.

        Parameters
        ----------
        graph : networkx.Graph or list of pairs
            An undirected graph over the variables.

        Returns
        -------
        RegionGraph
            The regions of algorithm 4.1 in Santana (2004).

        Raises
        ------
        MemoryError
            If there are over a million cliques or regions.
        """
        variables, indexed_graph = encode_graph(graph)
        return cls(variables, *close_regions(indexed_graph.cliques, MAX_REGIONS))

    @classmethod
    def from_regions(cls, regions: Iterable[Iterable[Hashable]]) -> Self:
        """Close any regions under intersection, as in the cluster variation method.

        Parameters
        ----------
        regions : iterable of iterables
            The variables of each outer region.

        Returns
        -------
        RegionGraph
            The given regions and their intersections.
        """
        variables, scopes = _encode_regions(regions)
        return cls(variables, *close_regions(scopes, MAX_REGIONS))

    @classmethod
    def from_counting_numbers(cls, numbers: Mapping[Any, int]) -> Self:
        """Take regions and counting numbers as they are given.

        Parameters
        ----------
        numbers : dict
            The counting number of each region, which is a tuple or a frozenset of variables.

        Returns
        -------
        RegionGraph
            Exactly those regions.

        Raises
        ------
        ValueError
            If the numbers of a variable's regions do not sum to 1, or that of a maximal region is not 1.
        """
        regions = sorted(numbers, key=len, reverse=True)
        variables, scopes = _encode_regions(regions)
        minimum = np.iinfo(np.int32).min
        coefficients = np.array(
            [check_integer("a counting number", numbers[key], minimum) for key in regions], np.int64
        )
        totals = np.bincount(scopes.variables, np.repeat(coefficients, scopes.lengths))
        for variable, total in zip(variables, totals, strict=True):
            if total != 1:
                raise ValueError(f"the counting numbers of variable {variable!r} add up to {total:.0f}, not 1")
        if len(set(map(frozenset, regions))) < len(regions) or (coefficients[find_maximal_scopes(scopes)] != 1).any():
            raise ValueError("each region must be listed once, and one that lies in no other must have the number 1")
        return cls(variables, scopes, coefficients)

    @property
    def counting_numbers(self) -> dict[frozenset[Hashable], int]:
        """The counting number of each region. An intersection whose number would be 0 is omitted."""
        regions = (frozenset(self.variables[index] for index in scope) for scope in self.scopes.to_lists())
        return dict(zip(regions, self.coefficients.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"<RegionGraph of {len(self.scopes)} regions over {len(self.variables)} variables>"


def build_region_graph(variables: Sequence[Hashable], outer: Scopes, max_regions: int = MAX_REGIONS) -> RegionGraph:
    """Close the `outer` regions under intersection. More than `max_regions` raise MemoryError."""
    return RegionGraph(variables, *close_regions(outer, max_regions))


def find_maximal_scopes(scopes: Scopes) -> NDArray[np.bool_]:
    """Return the mask of the scopes that no other contains. The scopes must be distinct."""
    return find_supersets(scopes, scopes).lengths == 1


def _encode_regions(regions: Iterable[Iterable[Hashable]]) -> tuple[list[Hashable], Scopes]:
    """Return the sorted variables of the regions, and the regions over their indices, as if they were binary."""
    label_sets = [set(check_labels("a region", region)) for region in regions]
    if not label_sets or not all(label_sets):
        raise ValueError("there must be at least one region, and each must be a list of one or more variables")
    variables = sort_labels(set().union(*label_sets))
    indices = {variable: index for index, variable in enumerate(variables)}
    scopes = [sorted(indices[variable] for variable in labels) for labels in label_sets]
    return variables, Scopes.from_lists(np.full(len(variables), 2), scopes)
