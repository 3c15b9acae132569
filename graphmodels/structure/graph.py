"""Undirected graphs over variable indices, and their conversion from and to labelled graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cython_ext.containers.arrays import Floats, Indices
from cython_ext.containers.scopes import Scopes
from cython_ext.graphs.cliques import find_maximal_cliques
from graphmodels.data.domain import BINARY_STATES, Domain, sort_labels

if TYPE_CHECKING:
    import networkx as nx


type NxGraph = nx.Graph[Any]
type GraphLike = NxGraph | Iterable[Sequence[Any]]

MAX_CLIQUES = 1_000_000  # a graph can have exponentially many; more raise MemoryError


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph over variables with the cardinalities `cards`.

    `edges` has a row of two variable indices for each edge, and `strengths` measures how dependent the two are.
    """

    cards: Indices
    edges: Indices
    strengths: Floats

    @classmethod
    def from_pairs(cls, cards: Indices, pairs: Iterable[Sequence[int]]) -> Graph:
        """Return the distinct pairs as sorted edges of strength 1, without self-loops."""
        edges = np.array(sorted({(min(a, b), max(a, b)) for a, b in pairs if a != b}), np.int32)
        return cls(cards, edges.reshape(-1, 2), np.ones(len(edges)))

    @classmethod
    def from_scopes(cls, scopes: Scopes) -> Graph:
        """Return the graph that joins the variables which share a scope."""
        return cls.from_pairs(scopes.cards, (pair for scope in scopes.to_lists() for pair in combinations(scope, 2)))

    @classmethod
    def from_labels(cls, graph: GraphLike, domain: Domain) -> Graph:
        """Encode the parameter `graph`, whose nodes are variables of `domain`."""
        return cls.from_pairs(domain.cards, encode_pairs(graph, domain, "graph"))

    @classmethod
    def from_union(cls, graphs: Sequence[Graph]) -> Graph:
        """Return the edges of all graphs, strongest first. The strengths of a repeated edge are added."""
        all_edges = np.sort(np.vstack([graph.edges for graph in graphs]))
        all_strengths = np.concatenate([graph.strengths for graph in graphs])
        edges, edge_indices = np.unique(all_edges, axis=0, return_inverse=True)
        strengths = np.bincount(edge_indices.ravel(), all_strengths).astype(float)
        return cls(graphs[0].cards, edges, strengths).sort_edges()

    @cached_property
    def scopes(self) -> Scopes:
        """The edges, as scopes of two variables."""
        return Scopes.from_rows(self.cards, self.edges)

    @cached_property
    def cliques(self) -> Scopes:
        """The maximal cliques, strongest first."""
        return find_maximal_cliques(self.scopes, self.strengths, MAX_CLIQUES)

    def select_edges(self, selection: Any) -> Graph:
        """Return the subgraph of the edges that a mask, a slice or an array of indices selects."""
        return Graph(self.cards, self.edges[selection], self.strengths[selection])

    def sort_edges(self) -> Graph:
        """Return the graph with its strongest edges first. Ties keep their order."""
        return self.select_edges(np.argsort(-self.strengths, kind="stable"))

    def find_spanning_forest(self) -> NDArray[np.bool_]:
        """Return the edge mask of the spanning forest that prefers earlier edges."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import minimum_spanning_tree

        ranks = np.arange(1, len(self.edges) + 1)
        adjacency = csr_array((ranks, tuple(self.edges.T)), shape=(len(self.cards), len(self.cards)))
        return np.isin(ranks, minimum_spanning_tree(adjacency).data)

    def to_networkx(self, variables: Sequence[Hashable], weighted: bool = False) -> NxGraph:
        """Label the nodes with `variables`. With `weighted`, each edge has its strength as the attribute "weight"."""
        import networkx as nx

        graph: NxGraph = nx.Graph()
        graph.add_nodes_from(variables)
        for (first, second), strength in zip(self.edges.tolist(), self.strengths.tolist(), strict=True):
            attributes = {"weight": strength} if weighted else {}
            graph.add_edge(variables[first], variables[second], **attributes)
        return graph


def _list_nodes_and_edges(graph: Any, name: str) -> tuple[list[Hashable], list[tuple[Hashable, Hashable]]]:
    """Validate the parameter `name`, a networkx graph or an iterable of pairs."""
    if hasattr(graph, "edges") and hasattr(graph, "nodes"):
        return list(graph.nodes), list(graph.edges())
    try:
        # A string of two characters is wrapped, so that it is not unpacked as a pair.
        pairs = ([edge] if isinstance(edge, str) else edge for edge in graph)
        edges = [(first, second) for first, second in pairs]
        return list(dict.fromkeys(node for edge in edges for node in edge)), edges
    except TypeError, ValueError:
        raise TypeError(f"{name} must be a networkx graph or a list of pairs of variables") from None


def encode_pairs(graph: GraphLike, domain: Domain, name: str) -> list[tuple[int, int]]:
    """Return the edges of the parameter `name` as variable indices, in their given direction and without self-loops."""
    nodes, edges = _list_nodes_and_edges(graph, name)
    try:
        indices = {node: domain.get_variable_index(node) for node in nodes}
    except ValueError as error:
        raise ValueError(f"{name} has an {error}") from None
    return [(indices[first], indices[second]) for first, second in edges if indices[first] != indices[second]]


def encode_graph(graph: GraphLike) -> tuple[Sequence[Hashable], Graph]:
    """Return the sorted nodes of a graph that belongs to no model, and the graph over their indices, as if binary."""
    nodes, edges = _list_nodes_and_edges(graph, "graph")
    domain = Domain(sort_labels(nodes), [BINARY_STATES] * len(nodes))
    return domain.variables, Graph.from_labels(edges, domain)


def encode_edges(graph: GraphLike, variables: Sequence[Hashable]) -> list[list[int]]:
    """Return the edges of a graph, with each node replaced by its index in `variables`."""
    domain = Domain(variables, [BINARY_STATES] * len(variables))
    return Graph.from_labels(graph, domain).edges.tolist()  # type: ignore[no-any-return]
