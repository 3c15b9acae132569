"""The base class of the mixture estimators."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cython_ext.containers.arrays import Floats, Integers
from cython_ext.runtime.resources import require_memory
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.domain import Domain
from graphmodels.data.tables import TableLike
from graphmodels.distributions.directed import Backoff, Directed
from graphmodels.distributions.field import Field
from graphmodels.distributions.mixture import Mixture
from graphmodels.estimators.base import ESTIMATOR_PARAMETERS, DensityEstimator
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.estimators.missing_values import approximate_log_prob
from graphmodels.estimators.mixture.em import Component, EMSettings, ExpectationMaximization
from graphmodels.estimators.mixture.model_selection import select_component_count
from graphmodels.inference.results import require_possible_rows
from graphmodels.structure.constraints import EdgeConstraints
from graphmodels.structure.tree import draw_random_tree
from graphmodels.utils.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_positive,
    create_generator,
    draw_seed,
)
from graphmodels.utils.docstrings import inherit_docstring

MAX_COMPONENTS = 10_000  # far above any useful mixture, so a larger value is a mistake
# The initial weights are random, as in Santana (2004), but concentrated so that no component starts nearly empty.
INITIAL_WEIGHT_CONCENTRATION = 10.0

MIXTURE_PARAMETERS = """
Parameters
----------
n_components : int or "auto"
    The number of components. "auto" fits increasingly many on four fifths of the rows, while the score of the other
    fifth clearly improves.
max_iter : int
    The maximum number of EM iterations. Reaching it issues scikit-learn's ``ConvergenceWarning``, unless `tol` is 0.
    The iterate of highest likelihood is kept.
tol : float
    EM has converged when an iteration changes the mean log-likelihood by less than this. With 0, it runs `max_iter`
    iterations.
max_overfit : float
    If below 1, EM also stops once the distinct training rows have this total probability (Santana 2004, equation 2.14).
shared_structure : bool
    Whether all components have the same graph.
smoothing : float
    The fraction, from 0 to 1, of a component's counts that comes from all rows regardless of their responsibilities.
rescale : bool
    Whether each component's counts are scaled up to the total of all rows, so that the prior and the independence
    tests treat a small component like a large one (Santana 2004, equation 2.10).
adaptive_prior : bool
    Whether to replace `prior`, for a component of weight λ, by P × rows / (λ × variables), where P is the total
    probability of the distinct training rows (Santana 2004, equation 2.17).
choice_variable : hashable or None
    A column whose value is the row's component. There is then one component for each of its states, and
    `n_components` is ignored.
"""


class MixtureEstimator(DensityEstimator):
    """The base class of mixtures that are fitted by EM. A subclass implements `_learn_component`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        The probability of each component.
    n_components_ : int
        The number of components.
    n_iter_ : int
        The number of EM iterations that were run.
    converged_ : bool
        Whether EM met a stopping criterion within `max_iter` iterations.
    log_likelihoods_ : ndarray of shape (n_iter,)
        The mean log-likelihood of the training rows after each iteration.
    """

    n_components: int | str
    max_iter: int
    tol: float
    max_overfit: float
    shared_structure: bool
    smoothing: float
    rescale: bool
    adaptive_prior: bool
    choice_variable: Hashable | None

    @abstractmethod
    def _learn_component(
        self,
        domain: Domain,
        constraints: EdgeConstraints | None,
        counters: Sequence[TableCounter],
        seed: int,
        backoff: Backoff | None,
    ) -> Component:
        """Fit a component to the first counter, with a structure that is learnt from all of them."""

    def _score_component(self, component: Field, rows: PackedRows) -> Floats:
        """Return the log probabilities that the E step uses."""
        return approximate_log_prob(component, rows)

    def _initialize_components(
        self, component_count: int, domain: Domain, counter: TableCounter, rng: np.random.Generator
    ) -> list[Field]:
        """Return random trees with tables estimated from all rows (Santana 2004, section 2.7.1)."""
        trees = [draw_random_tree(domain.cards, rng) for _ in range(component_count)]
        return [Directed.from_families(counter, tree, self.prior, self._backoff) for tree in trees]

    def _initialize_mixture(
        self, domain: Domain, training: WeightedRows, rng: np.random.Generator, component_count: int
    ) -> Mixture:
        require_memory(8 * component_count * training.rows.row_count, f"A mixture of {component_count:,} components")
        counter = TableCounter(training.rows, training.weights)
        components = self._initialize_components(component_count, domain, counter, rng)
        return Mixture(rng.dirichlet(np.full(component_count, INITIAL_WEIGHT_CONCENTRATION)), components)

    def _create_em(self, domain: Domain, training: WeightedRows) -> ExpectationMaximization:
        settings = EMSettings(
            max_iter=check_integer("max_iter", self.max_iter, 1),
            tol=check_number("tol", self.tol, 0),
            max_overfit=check_positive("max_overfit", self.max_overfit, 1),
            shared_structure=check_flag("shared_structure", self.shared_structure),
            smoothing=check_number("smoothing", self.smoothing, 0, 1),
            rescale=check_flag("rescale", self.rescale),
            adaptive_prior=check_flag("adaptive_prior", self.adaptive_prior),
            choice_variable=None if self.choice_variable is None else domain.get_variable_index(self.choice_variable),
            prior=self.prior,
            regularize=self._is_regularized,
        )
        learn_component = partial(self._learn_component, domain, self._encode_constraints(domain))
        return ExpectationMaximization(training, settings, learn_component, self._score_component)

    def _select_mixture(
        self,
        domain: Domain,
        training: WeightedRows,
        validation: WeightedRows,
        rng: np.random.Generator,
        max_nanoseconds: float = np.inf,
    ) -> Mixture:
        """Return the mixture on `training` whose number of components `validation` selects."""
        em = self._create_em(domain, training)
        initialize_mixture = partial(self._initialize_mixture, domain, training, rng)
        return select_component_count(em, initialize_mixture, training, validation, rng, max_nanoseconds)

    def _resolve_component_count(self, domain: Domain) -> int | None:
        """Return the number of components, or None for "auto"."""
        if self.choice_variable is not None:
            state_count = int(domain.cards[domain.get_variable_index(self.choice_variable)])
            return check_integer("the number of states of choice_variable", state_count, 1, MAX_COMPONENTS)
        if isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, ["auto"])
            return None
        return check_integer("n_components", self.n_components, 1, MAX_COMPONENTS)

    def _fit(self, domain: Domain, rows: PackedRows, weights: Floats | None) -> Mixture:
        rng = create_generator("random_state", self.random_state)
        component_count = self._resolve_component_count(domain)
        if component_count is None:
            data = WeightedRows.from_rows(rows, weights)
            split = data.split_off_validation(rng)
        else:
            data = WeightedRows(*rows.merge_duplicates(weights))
            split = None
        em = self._create_em(domain, data)
        if split:
            start = self._select_mixture(domain, *split, rng)
        else:
            start = self._initialize_mixture(domain, data, rng, component_count or 1)
        result = em.fit_mixture(start, draw_seed(rng))
        self.converged_ = result.has_converged
        self.log_likelihoods_ = np.array(result.log_likelihoods)
        self.n_iter_ = len(result.log_likelihoods)
        return result.mixture

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def predict_proba(self, X: TableLike) -> Floats:
        """Compute the posterior probability of each component, given the observed values of each row.

        Returns
        -------
        ndarray of shape (n_rows, n_components_)
            The responsibilities.

        Raises
        ------
        ZeroProbabilityError
            If a row is impossible, which requires ``prior=0``.
        """
        schema, mixture = self._get_model()
        results = [mixture.run_e_step(chunk) for _, chunk in schema.encode(X).iter_chunks()]
        require_possible_rows(np.concatenate([log_probs for _, log_probs in results]))
        return np.vstack([responsibilities.T for responsibilities, _ in results])

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def predict(self, X: TableLike) -> Integers:
        """Assign each row to its most probable component.

        Returns
        -------
        ndarray of shape (n_rows,)
            Component indices.
        """
        return self.predict_proba(X).argmax(axis=1)

    @inherit_docstring(ESTIMATOR_PARAMETERS)
    def fit_predict(self, X: TableLike, y: None = None, sample_weight: ArrayLike | None = None) -> Integers:
        """Fit the mixture, and assign each training row to its most probable component.

        Returns
        -------
        ndarray of shape (n_rows,)
            Component indices.
        """
        return self.fit(X, y, sample_weight).predict(X)

    @property
    def weights_(self) -> Floats:
        """The probability of each component."""
        return self._get_model()[1].weights  # type: ignore[no-any-return]

    @property
    def n_components_(self) -> int:
        """The number of components."""
        return len(self.weights_)
