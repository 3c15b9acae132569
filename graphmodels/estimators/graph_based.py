"""The base class of the estimators on an undirected graph, and the selection of a subgraph of low treewidth."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Directed
from graphmodels.distributions.field import Field
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.distributions.mixture import compute_mean_score
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.elimination import find_elimination
from graphmodels.structure.graph import Graph, GraphLike
from graphmodels.structure.independence import GRAPH_LEARNING_PARAMETERS, GraphLearner, limit_clique_sizes
from graphmodels.utils.checks import Seed, check_flag
from graphmodels.utils.docstrings import inherit_docstring

# With narrow=True, the junction tree may have a number of cells that is always cheap, or a multiple of a forest's.
NARROW_CELLS = 2**18
NARROW_GROWTH = 64
CANDIDATE_COUNT = 12  # subgraphs, whose numbers of edges are spaced geometrically; each costs one fit


def fit_learned_graph[Model: (Directed, KikuchiField)](
    counter: TableCounter,
    graph: Graph,
    fit_graph: Callable[[Graph], Model],
    constraints: EdgeConstraints | None,
    *,
    narrow: bool,
) -> Model:
    """Apply `fit_graph` to a learnt graph, or to its best subgraph with `narrow` or if it violates a constraint."""
    if not narrow:
        graph = limit_clique_sizes(graph)
        model = fit_graph(graph)
        if not (constraints and constraints.find_violation(model.scopes)):
            return model
    return _fit_best_subgraph(counter, graph, fit_graph, constraints)


def _generate_subgraphs(graph: Graph, required_count: int) -> Iterator[Graph]:
    """Yield a spanning forest and the first `required_count` edges, with increasingly many of the strongest others."""
    is_mandatory = graph.find_spanning_forest()
    is_mandatory[:required_count] = True
    ranks = np.where(is_mandatory, 0, np.cumsum(~is_mandatory))
    for extra_count in np.unique(np.geomspace(1, ranks.max(initial=0) + 1, CANDIDATE_COUNT).round() - 1):
        yield graph.select_edges(ranks <= extra_count)


def _fit_best_subgraph[Model: (Directed, KikuchiField)](
    counter: TableCounter, graph: Graph, fit_graph: Callable[[Graph], Model], constraints: EdgeConstraints | None
) -> Model:
    """Return the best model by AIC among the subgraphs on which exact inference is cheap.

    More edges are not always better: on a graph with cycles, a Kikuchi approximation can count a dependence twice.
    """
    best_model = None
    best_score = -np.inf
    max_cells = np.inf
    violation = None
    for subgraph in _generate_subgraphs(graph, len(constraints.required.edges) if constraints else 0):
        elimination = find_elimination(subgraph.scopes, max_cells)
        if elimination.cliques is None:
            break
        max_cells = min(max_cells, max(NARROW_CELLS, NARROW_GROWTH * elimination.cell_count))
        model = fit_graph(subgraph)
        if constraints and (violation := constraints.find_violation(model.scopes)):
            continue
        score = _compute_log_likelihood(counter, model) - model.parameter_count
        if best_model is None or score > best_score:
            best_model = model
            best_score = score
    if best_model is None:
        raise ValueError(violation or "required_edges has too high a treewidth for exact inference; set narrow=False")
    return best_model


def _compute_log_likelihood(counter: TableCounter, field: Field) -> float:
    """Return the weighted sum of the rows' scores. Without missing values, the counts are sufficient for that."""
    if counter.rows.observed_mask is None:
        counts = counter.count_tables(field.factors.layout)
        log_mass = (counts * np.where(counts > 0, field.factors.log_cells, 0)).sum()
        return float(log_mass - counter.total_weight * field.normaliser)
    if not counter.total_weight:  # an empty component of a mixture
        return 0.0
    return counter.total_weight * compute_mean_score(field.compute_log_prob(counter.rows), counter.weights)


@inherit_docstring(GRAPH_LEARNING_PARAMETERS, ESTIMATOR_PARAMETERS)
class GraphEstimator(DensityEstimator):
    """The base class of the estimators on an undirected graph. A subclass implements `_fit_graph`.

    Parameters
    ----------
    graph : networkx.Graph, list of pairs or None
        The graph over the columns. By default it is learnt by conditional independence tests, with the settings from
        `confidence` to `narrow`.
    narrow : bool
        Whether to keep only as many of the strongest edges as improve the AIC and leave the treewidth low enough for
        cheap exact inference.
    """

    def __init__(
        self,
        graph: GraphLike | None = None,
        *,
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
        self.graph = graph
        self.confidence = confidence
        self.max_degree = max_degree
        self.rows_per_context = rows_per_context
        self.test = test
        self.order = order
        self.narrow = narrow
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.regularize = regularize
        self.random_state = random_state

    @abstractmethod
    def _fit_graph(self, domain: Domain, counter: TableCounter, graph: Graph) -> Any:
        """Estimate the distribution on `graph`."""

    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Any:
        counter = TableCounter(rows, weights)
        learner = GraphLearner(
            self.confidence, self.max_degree, self.test, self.order, self.rows_per_context, self._is_regularized
        )
        narrow = check_flag("narrow", self.narrow)
        constraints = self._encode_constraints(domain)
        fit_graph = partial(self._fit_graph, domain, counter)
        if self.graph is None:
            graph = learner.learn_graph(counter, constraints)
            return fit_learned_graph(counter, graph, fit_graph, constraints, narrow=narrow)
        graph = Graph.from_labels(self.graph, domain)
        model = fit_graph(constraints.constrain_graph(graph) if constraints else graph)
        if constraints and (violation := constraints.find_violation(model.scopes)):
            raise ValueError(violation)
        return model
