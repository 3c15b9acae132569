"""Ordered clique graphs (Santana 2004, definition 3.1), and junction trees as their special case."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cython_ext.containers.arrays import Indices
from cython_ext.containers.scopes import Layout, Scopes
from cython_ext.graphs.clique_order import order_cliques, order_cliques_as_tree
from graphmodels.structure.elimination import find_elimination
from graphmodels.structure.graph import Graph, GraphLike, NxGraph, encode_graph
from graphmodels.utils.checks import check_choice
from graphmodels.utils.docstrings import inherit_docstring


@dataclass(frozen=True, eq=False, repr=False)
class CliqueOrdering:
    """An ordered clique graph: cliques in an order in which each introduces at least one variable.

    It defines the factorisation p(x) = Π p(clique given its separator), where the separator is the part of a clique
    that earlier cliques contain. The cliques may form cycles. Create one with `from_graph`.

    Parameters
    ----------
    variables : sequence
        The label of each variable index.
    scopes : Scopes
        The variable indices of each clique, with those of its separator first.
    separator_sizes : ndarray of int
        The size of each clique's separator.

    Examples
    --------
    >>> import graphmodels as gm
    >>> ordering = gm.CliqueOrdering.from_graph([("a", "b"), ("b", "c")])
    >>> [sorted(separator) for separator in ordering.separators]
    [[], ['b']]
    """

    variables: Sequence[Hashable]
    scopes: Scopes
    separator_sizes: Indices

    @classmethod
    def from_graph(cls, graph: GraphLike) -> CliqueOrdering:
        """Order the maximal cliques of a graph, each time taking the one that overlaps the earlier ones most.

        This is algorithm 3.2 of Santana (2004). A clique that introduces no variable is omitted.

        Parameters
        ----------
        graph : networkx.Graph or list of pairs
            An undirected graph over the variables.

        Returns
        -------
        CliqueOrdering
            The ordered cliques.
        """
        return build_clique_ordering(*encode_graph(graph))

    @property
    def cliques(self) -> list[frozenset[Hashable]]:
        """The variables of each clique, in order."""
        return [frozenset(self.variables[index] for index in scope) for scope in self.scopes.to_lists()]

    @property
    def separators(self) -> list[frozenset[Hashable]]:
        """The variables that each clique shares with earlier cliques."""
        pairs = zip(self.scopes.to_lists(), self.separator_sizes, strict=True)
        return [frozenset(self.variables[index] for index in scope[:size]) for scope, size in pairs]

    @property
    def width(self) -> int:
        """The size of the largest clique, minus 1. For a junction tree, it bounds the treewidth from above."""
        return int(self.scopes.lengths.max(initial=1)) - 1

    def _list_edges(self) -> list[tuple[int, int]]:
        """Return pairs of clique indices that join each clique to those that introduced its separator."""
        first_clique_by_variable: dict[int, int] = {}
        edges = set()
        for clique, scope in enumerate(self.scopes.to_lists()):
            for variable in scope:
                edges.add((first_clique_by_variable.setdefault(variable, clique), clique))
        return sorted((earlier, later) for earlier, later in edges if earlier != later)

    def to_networkx(self) -> NxGraph:
        """Return the graph whose nodes are the cliques.

        Returns
        -------
        networkx.Graph
            Its nodes are frozensets of variables. An edge joins a clique to an earlier one on which it is conditioned.
        """
        import networkx as nx

        cliques = self.cliques
        graph: NxGraph = nx.empty_graph(cliques)
        graph.add_edges_from((cliques[earlier], cliques[later]) for earlier, later in self._list_edges())
        return graph

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.scopes)} cliques, width {self.width}>"


@inherit_docstring()
@dataclass(frozen=True, eq=False, repr=False)
class CliqueTree(CliqueOrdering):
    """A junction tree or forest: an ordered clique graph in which each separator lies within one earlier clique.

    Parameters
    ----------
    parents : sequence of int
        For each clique, the index of the clique that contains its separator, or -1 for a root.

    Examples
    --------
    >>> import graphmodels as gm
    >>> gm.CliqueTree.from_graph([("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")])
    <CliqueTree of 2 cliques, width 2>
    """

    parents: Sequence[int]

    @classmethod
    def from_graph(cls, graph: GraphLike, chordal: str = "add") -> CliqueTree:
        """Build a junction tree of a graph.

        Parameters
        ----------
        graph : networkx.Graph or list of pairs
            An undirected graph over the variables.
        chordal : {"add", "drop"}, default="add"
            How a graph that is not chordal is made so. "add" triangulates it. "drop" keeps only the edges that a tree
            of its own cliques can represent (Santana 2004, section 3.3.4).

        Returns
        -------
        CliqueTree
            The junction tree.

        Raises
        ------
        MemoryError
            If triangulation gives cliques that are too large for any table.
        """
        return build_clique_tree(*encode_graph(graph), chordal)

    def _list_edges(self) -> list[tuple[int, int]]:
        return [(parent, child) for child, parent in enumerate(self.parents) if parent >= 0]


def build_clique_ordering(variables: Sequence[Hashable], graph: Graph) -> CliqueOrdering:
    """Do the work of `CliqueOrdering.from_graph` for a graph over indices. Overlaps are weighted by edge strength."""
    return CliqueOrdering(variables, *order_cliques(graph.cliques, graph.scopes, graph.strengths))


def build_clique_tree(variables: Sequence[Hashable], graph: Graph, chordal: str) -> CliqueTree:
    """Do the work of `CliqueTree.from_graph` for a graph over indices."""
    adds_edges = check_choice("chordal", chordal, ("add", "drop")) == "add"
    return CliqueTree(variables, *order_cliques_as_tree(_triangulate_graph(graph) if adds_edges else graph.cliques))


def build_clique_families(ordering: CliqueOrdering) -> Layout:
    """Apply the chain rule: the parents of a variable are those that precede it in the clique that introduces it."""
    pairs = zip(ordering.scopes.to_lists(), ordering.separator_sizes.tolist(), strict=True)
    families = [scope[: end + 1] for scope, separator_size in pairs for end in range(separator_size, len(scope))]
    return Layout.from_lists(ordering.scopes.cards, families)


def _triangulate_graph(graph: Graph) -> Scopes:
    """Return the maximal cliques of a triangulation."""
    elimination = find_elimination(graph.scopes)
    if elimination.cliques is None:
        raise MemoryError(
            f"triangulating the graph gives cliques of over {elimination.width} variables; "
            'use a sparser graph, or chordal="drop"'
        )
    cliques = elimination.cliques.to_lists()
    # An elimination clique is not maximal if it is what remains of another after that one's variable is eliminated.
    remainders = {tuple(clique[1:]) for clique in cliques}
    maximal_cliques = [sorted(clique) for clique in reversed(cliques) if tuple(clique) not in remainders]
    return Scopes.from_lists(graph.cards, maximal_cliques)
