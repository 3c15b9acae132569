"""The parameters `required_edges` and `forbidden_edges`, and their enforcement during structure learning."""

from collections import Counter
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices, Integers
from cython_ext.containers.scopes import Scopes
from graphmodels.data.domain import Domain
from graphmodels.structure.graph import Graph, GraphLike, encode_pairs


def _is_undirected_graph(graph: Any) -> bool:
    return hasattr(graph, "is_directed") and not graph.is_directed()


def _require_acyclic(arcs: set[tuple[int, int]], domain: Domain) -> None:
    sorter = TopologicalSorter[int]()
    for parent, child in sorted(arcs):
        sorter.add(child, parent)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(repr(domain.variables[index]) for index in error.args[1])
        raise ValueError(f"required_edges are (parent, child) pairs, and form the directed cycle {cycle}") from None


def _compute_edge_keys(graph: Graph) -> Integers:
    """Return an integer for each edge that does not depend on the order of its endpoints."""
    return graph.edges.min(axis=1).astype(np.int64) * len(graph.cards) + graph.edges.max(axis=1)


def _find_common_edges(graph: Graph, other: Graph) -> NDArray[np.bool_]:
    """Return the mask of the edges of `graph` that `other` also has."""
    return np.isin(_compute_edge_keys(graph), _compute_edge_keys(other))


def _fill_edge_entries(matrix: NDArray[Any], graph: Graph, value: float) -> None:
    """Set both entries of a symmetric matrix for each edge of `graph`."""
    first, second = graph.edges.T
    matrix[first, second] = value
    matrix[second, first] = value


@dataclass(frozen=True, eq=False)
class EdgeConstraints:
    """The required and forbidden edges. For a directed model, `required_arcs` has the (parent, child) pairs."""

    domain: Domain
    required: Graph
    forbidden: Graph
    required_arcs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def from_parameters(
        cls, domain: Domain, required: GraphLike | None, forbidden: GraphLike | None, *, is_directed: bool = False
    ) -> EdgeConstraints | None:
        """Validate and encode an estimator's parameters. Return None if they list no edges.

        With `is_directed` a required pair is (parent, child), unless it comes from an undirected networkx graph. A
        forbidden pair is joined in neither direction, unless its reverse is a required arc.
        """
        if required is None and forbidden is None:
            return None
        required_pairs = encode_pairs(() if required is None else required, domain, "required_edges")
        forbidden_pairs = encode_pairs(() if forbidden is None else forbidden, domain, "forbidden_edges")
        arcs: set[tuple[int, int]] = set()
        if is_directed and not _is_undirected_graph(required):
            arcs = set(required_pairs)
            _require_acyclic(arcs, domain)
            if not _is_undirected_graph(forbidden):
                forbidden_pairs = [pair for pair in forbidden_pairs if pair[::-1] not in arcs]
        required_graph = Graph.from_pairs(domain.cards, required_pairs)
        forbidden_graph = Graph.from_pairs(domain.cards, forbidden_pairs)
        constraints = cls(domain, required_graph, forbidden_graph, tuple(sorted(arcs)))
        conflicts = required_graph.edges[_find_common_edges(required_graph, forbidden_graph)]
        if len(conflicts):
            raise ValueError(f"the edge {constraints._format_edge(conflicts[0])} is both required and forbidden")
        return constraints if len(required_graph.edges) or len(forbidden_graph.edges) else None

    def _format_edge(self, edge: Indices) -> str:
        return repr(tuple(self.domain.variables[index] for index in edge))

    def check_max_parents(self, max_parents: int) -> None:
        """Raise ValueError if a variable has more than `max_parents` required parents."""
        for child, parent_count in Counter(child for _, child in self.required_arcs).items():
            if parent_count > max_parents:
                raise ValueError(
                    f"required_edges gives {self.domain.variables[child]!r} {parent_count} parents, "
                    f"but max_parents={max_parents}"
                )

    def to_matrix(self) -> NDArray[np.int8]:
        """Return the symmetric matrix that has 1 for a required pair, -1 for a forbidden pair, and 0 elsewhere."""
        variable_count = len(self.domain.cards)
        matrix = np.zeros((variable_count, variable_count), np.int8)
        _fill_edge_entries(matrix, self.required, 1)
        _fill_edge_entries(matrix, self.forbidden, -1)
        return matrix

    def zero_forbidden_gains(self, gains: Floats) -> None:
        """Set the entries of the forbidden pairs in a symmetric matrix to 0."""
        _fill_edge_entries(gains, self.forbidden, 0)

    def constrain_tree_gains(self, gains: Floats) -> None:
        """Change a symmetric matrix in place so that its maximum spanning forest satisfies the constraints."""
        cycle_edges = self.required.edges[~self.required.find_spanning_forest()]
        if len(cycle_edges):
            edge = self._format_edge(cycle_edges[0])
            raise ValueError(f"the required edge {edge} closes a cycle, which a tree cannot have")
        _fill_edge_entries(gains, self.forbidden, -np.inf)
        _fill_edge_entries(gains, self.required, np.finfo(float).max)

    def constrain_graph(self, graph: Graph) -> Graph:
        """Return the required edges, followed by the other edges of `graph` that are not forbidden.

        Each required edge is stronger than all the others together.
        """
        is_constrained = _find_common_edges(graph, self.required) | _find_common_edges(graph, self.forbidden)
        optional = graph.select_edges(~is_constrained)
        required_strengths = np.full(len(self.required.edges), 1 + 2 * optional.strengths.sum())
        edges = np.vstack([self.required.edges, optional.edges])
        return Graph(graph.cards, edges, np.append(required_strengths, optional.strengths))

    def find_violation(self, scopes: Scopes) -> str | None:
        """Return an error message if a model with these scopes violates a constraint."""
        graph = Graph.from_scopes(scopes)
        omitted_edges = self.required.edges[~_find_common_edges(self.required, graph)]
        if len(omitted_edges):
            edge = self._format_edge(omitted_edges[0])
            return f"this estimator cannot represent the required edge {edge} together with the other edges"
        added_edges = self.forbidden.edges[_find_common_edges(self.forbidden, graph)]
        if len(added_edges):
            return f"triangulating the graph adds the forbidden edge {self._format_edge(added_edges[0])}"
        return None
