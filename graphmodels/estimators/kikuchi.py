"""The Kikuchi approximation as an estimator (Santana 2004, algorithm 4.2)."""

from cython_ext.vector.counting import TableCounter
from graphmodels.data.domain import Domain
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.estimators.graph_based import GraphEstimator
from graphmodels.structure.elimination import find_elimination
from graphmodels.structure.graph import Graph
from graphmodels.structure.region_graph import RegionGraph
from graphmodels.utils.checks import create_generator, draw_seed
from graphmodels.utils.docstrings import inherit_docstring


@inherit_docstring()
class KikuchiApproximation(GraphEstimator):
    """A Markov network p(x) ∝ Π p(x_R)^c_R, over the graph's maximal cliques and their intersections R.

    Every edge is used, including those that close cycles. Z is computed on first use: exactly if the junction tree fits
    in memory, and otherwise by annealed importance sampling, seeded by `fit`. This is the model of MN-EDA.

    Attributes
    ----------
    structure_ : RegionGraph
        The regions R and their counting numbers c_R.
    is_chordal_ : bool
        Whether the graph is chordal, in which case the approximation is a junction tree's exact factorisation.
    log_partition_ : float
        Log Z, which is 0 on a chordal graph.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1]] * 25
    >>> model = gm.KikuchiApproximation([(0, 1), (1, 2), (2, 3), (3, 0)]).fit(rows)
    >>> model.structure_, model.is_chordal_
    (<RegionGraph of 8 regions over 4 variables>, False)
    """

    def _fit_graph(self, domain: Domain, counter: TableCounter, graph: Graph) -> KikuchiField:
        seed = draw_seed(create_generator("random_state", self.random_state))
        return KikuchiField.from_graph(counter, domain.variables, graph, self.prior, seed, self._backoff)

    @property
    def structure_(self) -> RegionGraph:
        """The regions and their counting numbers."""
        return self._get_model()[1].regions  # type: ignore[no-any-return]

    @property
    def is_chordal_(self) -> bool:
        """Whether the graph is chordal."""
        graph = Graph.from_scopes(self.structure_.scopes)
        # Min-fill adds no edge to a chordal graph, so each elimination clique is then within a region.
        max_cells = 2 * len(graph.cards) * self.structure_.scopes.table_sizes.max()
        cliques = find_elimination(graph.scopes, max_cells).cliques
        return cliques is not None and len(cliques.variables) - len(cliques) == len(graph.edges)

    @property
    def log_partition_(self) -> float:
        """The logarithm of the normalising constant Z."""
        return float(self._get_model()[1].normaliser)
