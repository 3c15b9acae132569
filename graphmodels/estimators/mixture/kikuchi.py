"""Mixtures of Kikuchi approximations (Santana 2004, section 4.8)."""

from collections.abc import Hashable, Sequence

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Backoff
from graphmodels.distributions.field import Field
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.estimators.graph_based import GraphEstimator, fit_learned_graph
from graphmodels.estimators.mixture.base import MIXTURE_PARAMETERS, MixtureEstimator
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.graph import Graph, GraphLike
from graphmodels.structure.independence import GraphLearner
from graphmodels.utils.checks import Seed, check_choice, check_flag, check_number, draw_seed
from graphmodels.utils.docstrings import inherit_docstring

CONFIDENCE_STEP = 0.05  # the value in section 4.8.2


@inherit_docstring(MIXTURE_PARAMETERS, GraphEstimator)
class MixtureOfKikuchi(MixtureEstimator):
    """A mixture of Kikuchi approximations, p(x) = Σ λⱼ kⱼ(x) / Zⱼ, in which each component learns its own graph.

    Parameters
    ----------
    start_from : {"trees", "confidence"}
        The initial components: random trees, or Kikuchi approximations of all rows whose `confidence` decreases by
        0.05 from each to the next.
    normalize : bool
        Whether the E step divides each component by its Zⱼ, which is estimated if the treewidth is high. Santana (2004)
        does not. Scores are normalised in either case.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0, 0]] * 30 + [[1, 1, 1, 1]] * 70
    >>> model = gm.MixtureOfKikuchi(2, random_state=0).fit(rows)
    >>> model.weights_.shape
    (2,)
    """

    def __init__(
        self,
        n_components: int | str = 4,
        *,
        max_iter: int = 30,
        tol: float = 1e-3,
        confidence: float = 0.99,
        max_degree: int | None = 16,
        rows_per_context: float = 0.0,
        test: str = "g2",
        order: int = 1,
        narrow: bool = True,
        start_from: str = "trees",
        normalize: bool = True,
        max_overfit: float = 1.0,
        shared_structure: bool = False,
        smoothing: float = 0.0,
        rescale: bool = False,
        adaptive_prior: bool = False,
        choice_variable: Hashable | None = None,
        required_edges: GraphLike | None = None,
        forbidden_edges: GraphLike | None = None,
        states: DeclaredStates = None,
        prior: float = 1.0,
        regularize: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.confidence = confidence
        self.max_degree = max_degree
        self.rows_per_context = rows_per_context
        self.test = test
        self.order = order
        self.narrow = narrow
        self.start_from = start_from
        self.normalize = normalize
        self.max_overfit = max_overfit
        self.shared_structure = shared_structure
        self.smoothing = smoothing
        self.rescale = rescale
        self.adaptive_prior = adaptive_prior
        self.choice_variable = choice_variable
        self.required_edges = required_edges
        self.forbidden_edges = forbidden_edges
        self.states = states
        self.prior = prior
        self.regularize = regularize
        self.random_state = random_state

    def _initialize_components(
        self, component_count: int, domain: Domain, counter: TableCounter, rng: np.random.Generator
    ) -> list[Field]:
        if check_choice("start_from", self.start_from, ("trees", "confidence")) == "trees":
            return super()._initialize_components(component_count, domain, counter, rng)
        seed = draw_seed(rng)
        constraints = self._encode_constraints(domain)
        return [
            self._learn_component(domain, constraints, [counter], seed ^ index, self._backoff, CONFIDENCE_STEP * index)
            for index in range(component_count)
        ]

    def _learn_component(
        self,
        domain: Domain,
        constraints: EdgeConstraints | None,
        counters: Sequence[TableCounter],
        seed: int,
        backoff: Backoff | None,
        confidence_reduction: float = 0,
    ) -> KikuchiField:
        counter, *other_counters = counters
        confidence = max(0, check_number("confidence", self.confidence, 0, 1) - confidence_reduction)
        learner = GraphLearner(
            confidence, self.max_degree, self.test, self.order, self.rows_per_context, self._is_regularized
        )
        narrow = check_flag("narrow", self.narrow)

        def fit_graph(graph: Graph) -> KikuchiField:
            return KikuchiField.from_graph(counter, domain.variables, graph, self.prior, seed, backoff)

        graph = learner.learn_graph(counter, constraints, other_counters)
        return fit_learned_graph(counter, graph, fit_graph, constraints, narrow=narrow)

    def _score_component(self, component: Field, rows: PackedRows) -> Floats:
        if check_flag("normalize", self.normalize):
            return super()._score_component(component, rows)
        return component.compute_log_mass(rows)
