"""Mixtures of trees (Santana 2004, chapter 2)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from graphmodels.data.domain import Domain
from graphmodels.data.schema import DeclaredStates
from graphmodels.distributions.directed import Backoff, Directed
from graphmodels.distributions.field import Field
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS
from graphmodels.estimators.mixture.base import MIXTURE_PARAMETERS, MixtureEstimator
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.graph import GraphLike
from graphmodels.structure.tree import draw_random_tree, learn_chow_liu_tree, perturb_tree
from graphmodels.utils.checks import Seed, check_choice, check_number
from graphmodels.utils.docstrings import inherit_docstring

PERTURBATION_PROBABILITY = 0.3  # for start_from="chow-liu": makes the components differ, but keeps most of the tree


@dataclass(frozen=True)
class _RandomCounts:
    """Implements `Counts` with exponential variates, which normalise to uniformly random distributions."""

    rng: np.random.Generator
    total_weight: float = 1.0

    def count_tables(self, layout: Layout) -> Floats:
        return self.rng.exponential(size=layout.cell_count)


@inherit_docstring(MIXTURE_PARAMETERS, ESTIMATOR_PARAMETERS)
class MixtureOfTrees(MixtureEstimator):
    """A mixture of Chow-Liu trees, p(x) = Σ λⱼ Tⱼ(x), fitted by EM (Meilă and Jordan 2000).

    Parameters
    ----------
    confidence : float
        If positive, the components are forests, as in `ChowLiuTree`.
    start_from : {"trees", "random", "chow-liu"}
        The initial components: random trees with tables estimated from the data, random trees with random tables, or
        random perturbations of the Chow-Liu tree.

    Examples
    --------
    >>> import graphmodels as gm
    >>> rows = [[0, 0, 0, 0]] * 30 + [[1, 1, 1, 1]] * 70
    >>> model = gm.MixtureOfTrees(2, random_state=0).fit(rows)
    >>> model.predict_proba(rows).shape, model.converged_
    ((100, 2), True)
    """

    def __init__(
        self,
        n_components: int | str = 4,
        *,
        max_iter: int = 100,
        tol: float = 1e-5,
        confidence: float = 0.0,
        start_from: str = "trees",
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
        self.start_from = start_from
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

    def _learn_component(
        self,
        domain: Domain,
        constraints: EdgeConstraints | None,
        counters: Sequence[TableCounter],
        seed: int,
        backoff: Backoff | None,
    ) -> Directed:
        confidence = check_number("confidence", self.confidence, 0, 1)
        families = learn_chow_liu_tree(
            counters[0], confidence, constraints, other_counters=counters[1:], regularize=self._is_regularized
        )
        return Directed.from_families(counters[0], families, self.prior, backoff)

    def _initialize_components(
        self, component_count: int, domain: Domain, counter: TableCounter, rng: np.random.Generator
    ) -> list[Field]:
        start = check_choice("start_from", self.start_from, ("random", "trees", "chow-liu"))
        if start == "trees":
            return super()._initialize_components(component_count, domain, counter, rng)
        if start == "random":
            return [
                Directed.from_families(_RandomCounts(rng), draw_random_tree(domain.cards, rng), 0)
                for _ in range(component_count)
            ]
        tree = learn_chow_liu_tree(counter, 0, regularize=self._is_regularized)
        return [
            Directed.from_families(
                counter, perturb_tree(tree, PERTURBATION_PROBABILITY, rng), self.prior, self._backoff
            )
            for _ in range(component_count)
        ]
