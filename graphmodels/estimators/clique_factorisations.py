"""Estimators that factorise over ordered cliques (Santana 2004, chapter 3)."""

from cython_ext.vector.counting import TableCounter
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Directed
from graphmodels.estimators.graph_based import GraphEstimator
from graphmodels.structure.clique_graph import CliqueOrdering, CliqueTree, build_clique_ordering, build_clique_tree
from graphmodels.structure.graph import Graph, GraphLike
from graphmodels.utils.checks import Seed
from graphmodels.utils.docstrings import inherit_docstring


@inherit_docstring()
class OrderedCliqueGraph(GraphEstimator):
    """A product of conditionals over the graph's cliques: p(x) = Π p(a clique's new variables | its earlier ones).

    The graph is not triangulated, so the tables stay small and sampling takes one pass, but a dependence that closes a
    cycle is lost. This is the model of MN-FDA.

    Attributes
    ----------
    structure_ : CliqueOrdering
        The cliques, in the order of the factorisation.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]] * 25
    >>> model = gm.OrderedCliqueGraph([(0, 1), (1, 2), (2, 3), (3, 0)]).fit(rows)
    >>> model.structure_
    <CliqueOrdering of 3 cliques, width 1>
    """

    def _fit_graph(self, domain: Domain, counter: TableCounter, graph: Graph) -> Directed:
        return Directed.from_cliques(counter, build_clique_ordering(domain.variables, graph), self.prior, self._backoff)

    @property
    def structure_(self) -> CliqueOrdering:
        """The cliques, in the order of the factorisation."""
        return self._get_model()[1].structure  # type: ignore[no-any-return]


@inherit_docstring()
class JunctionTree(GraphEstimator):
    """A decomposable model: p(x) = Π p(clique) / Π p(separator), on a chordal graph.

    Parameters
    ----------
    chordal : {"add", "drop"}
        How the graph is made chordal, as in `CliqueTree.from_graph`: by adding edges or by dropping them.

    Attributes
    ----------
    structure_ : CliqueTree
        The junction tree.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]] * 25
    >>> model = gm.JunctionTree([(0, 1), (1, 2), (2, 3), (3, 0)]).fit(rows)
    >>> model.structure_
    <CliqueTree of 2 cliques, width 2>
    """

    def __init__(
        self,
        graph: GraphLike | None = None,
        *,
        chordal: str = "add",
        confidence: float = 0.99,
        max_degree: int | None = 16,
        rows_per_context: float = 0.0,
        test: str = "g2",
        order: int = 1,
        narrow: bool = True,
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        regularize: bool = True,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            graph,
            confidence=confidence,
            max_degree=max_degree,
            rows_per_context=rows_per_context,
            test=test,
            order=order,
            narrow=narrow,
            required_edges=required_edges,
            forbidden_edges=forbidden_edges,
            states=states,
            prior=prior,
            regularize=regularize,
            random_state=random_state,
        )
        self.chordal = chordal

    def _fit_graph(self, domain: Domain, counter: TableCounter, graph: Graph) -> Directed:
        structure = build_clique_tree(domain.variables, graph, self.chordal)
        return Directed.from_cliques(counter, structure, self.prior, self._backoff)

    @property
    def structure_(self) -> CliqueTree:
        """The junction tree."""
        return self._get_model()[1].structure  # type: ignore[no-any-return]
