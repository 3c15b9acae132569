"""The selection and stacking of the tractable models of `AutoDensity`: those on which inference is exact."""

from typing import Any

import numpy as np

from cython_ext.containers.arrays import Floats
from graphmodels.data.domain import Domain
from graphmodels.distributions.mixture import Mixture
from graphmodels.estimators.base import DensityEstimator
from graphmodels.estimators.chow_liu import ChowLiuTree
from graphmodels.estimators.clique_factorisations import JunctionTree
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.estimators.independent import Independent
from graphmodels.estimators.missing_values import refit_with_missing_values
from graphmodels.estimators.mixture.em import estimate_iteration_nanoseconds
from graphmodels.estimators.mixture.trees import MixtureOfTrees
from graphmodels.utils.checks import draw_seed

type SummaryRow = tuple[str, float, float]  # a model's name, its mean validation score, and its weight

MIXTURE_NAME = "mixture of trees"
FOREST_CONFIDENCE = 0.95  # makes the tree a forest, which leaves independent columns unconnected
# Many mixtures are fitted, and validation usually stops them first, so EM is shorter than by default.
MIXTURE_SETTINGS: dict[str, Any] = {"max_iter": 40, "tol": 1e-4}
REFIT_ITERATIONS = 5  # on all rows, starting from the selected mixture
# Selecting a mixture takes at least this many EM iterations of one component. The rows are subsampled so that these
# fit in the budget, but by no more than the given factor; otherwise no mixture is tried.
MIN_COMPONENT_ITERATIONS = 200
MAX_SUBSAMPLING_FACTOR = 4
# EM over missing values runs twice for each of four models, so it gets an eighth of the budget, within bounds.
MISSING_VALUE_BUDGET_FRACTION = 1 / 8
MISSING_VALUE_ITERATION_BOUNDS = (2, 30)
MIN_MODEL_WEIGHT = 0.02  # a model with less would slow every query for a negligible gain
# In nats, over all validation rows. Nearly equal models have a tiny standard error, which chance alone can exceed.
MIN_TOTAL_GAIN = 1.0


def _select_model_weights(scores: Floats, validation: WeightedRows) -> Floats:
    """Return the weights of models whose validation `scores` are indexed by [model, row], simplest model first.

    The simplest model within one standard error of the best is used alone, unless stacking is significantly better.
    """
    margin = MIN_TOTAL_GAIN / validation.total_weight
    best_scores = max(scores, key=validation.average_scores)
    simplest = next(
        index
        for index, model_scores in enumerate(scores)
        if not validation.is_significantly_better(best_scores - margin, model_scores, standard_errors=1)
    )
    weights, stacked_scores = validation.stack_models(scores)
    if not validation.is_significantly_better(stacked_scores - margin, scores[simplest], standard_errors=1):
        weights = np.eye(len(scores))[simplest]
    is_kept = weights >= MIN_MODEL_WEIGHT
    return np.where(is_kept, weights, 0) / weights[is_kept].sum()


class TractableModelSelector:
    """Fits the candidates that the edge constraints of `parent` allow. `max_nanoseconds` is an estimated time."""

    def __init__(
        self, parent: DensityEstimator, domain: Domain, max_nanoseconds: float, rng: np.random.Generator
    ) -> None:
        self._domain = domain
        self._max_nanoseconds = max_nanoseconds
        self._rng = rng
        self._prior = parent.prior
        constraints = parent._encode_constraints(domain)
        common: dict[str, Any] = {"prior": parent.prior, "random_state": draw_seed(rng)}
        constrained: dict[str, Any] = common | {
            "required_edges": parent.required_edges,
            "forbidden_edges": parent.forbidden_edges,
        }
        self._estimators: dict[str, DensityEstimator] = {}  # simplest first
        self._mixture_estimator = None
        if not constraints or not len(constraints.required.edges):
            self._estimators["independent"] = Independent(**common)
        if not constraints or constraints.required.find_spanning_forest().all():
            self._estimators["tree"] = ChowLiuTree(confidence=FOREST_CONFIDENCE, **constrained)
            self._mixture_estimator = MixtureOfTrees(**MIXTURE_SETTINGS, **constrained)
        self._estimators["junction tree"] = JunctionTree(**constrained)
        self._models: dict[str, Mixture] = {}
        self._weights: dict[str, float] = {}  # of the selected models only

    def _refit_if_incomplete(self, mixture: Mixture, data: WeightedRows) -> Mixture:
        if data.rows.observed_mask is None:
            return mixture
        iteration_nanoseconds = estimate_iteration_nanoseconds(len(mixture.weights), data.rows)
        iteration_count = self._max_nanoseconds * MISSING_VALUE_BUDGET_FRACTION / iteration_nanoseconds
        max_iter = int(np.clip(iteration_count, *MISSING_VALUE_ITERATION_BOUNDS))
        return refit_with_missing_values(mixture, data.rows, data.weights, self._prior, max_iter)[0]

    def _fit_model(self, name: str, data: WeightedRows) -> Mixture:
        field: Any = self._estimators[name]._fit(self._domain, data.rows, data.weights)
        return self._refit_if_incomplete(Mixture(np.ones(1), [field]), data)

    def fit_simplest_model(self, data: WeightedRows) -> Mixture:
        """Fit without selection, for a table that is too small to split."""
        return self._fit_model(next(iter(self._estimators)), data)

    def _fit_candidates(self, training: WeightedRows, validation: WeightedRows) -> None:
        for name in self._estimators:
            try:
                self._models[name] = self._fit_model(name, training)
            except MemoryError, ValueError:  # too many pairs of columns, or triangulation adds a forbidden edge
                if not self._models:
                    raise
        if self._mixture_estimator is None or "tree" not in self._models:
            return
        min_nanoseconds = MIN_COMPONENT_ITERATIONS * estimate_iteration_nanoseconds(1, training.rows)
        if min_nanoseconds < MAX_SUBSAMPLING_FACTOR * self._max_nanoseconds:
            subsample = training.draw_subsample(
                training.rows.row_count * self._max_nanoseconds / min_nanoseconds, self._rng
            )
            mixture = self._mixture_estimator._select_mixture(
                self._domain, subsample, validation, self._rng, self._max_nanoseconds
            )
            self._models[MIXTURE_NAME] = self._refit_if_incomplete(mixture, subsample)

    def select_models(self, training: WeightedRows, validation: WeightedRows) -> tuple[Mixture, list[SummaryRow]]:
        """Return the mixture of the selected models, and a summary of all candidates."""
        self._fit_candidates(training, validation)
        scores = np.array([model.compute_log_prob(validation.rows) for model in self._models.values()])
        weights = _select_model_weights(scores, validation).tolist()
        self._weights = {name: weight for name, weight in zip(self._models, weights, strict=True) if weight}
        summary = list(zip(self._models, map(validation.average_scores, scores), weights, strict=True))
        return self._combine_models(self._models), summary

    def refit_selected_models(self, data: WeightedRows) -> Mixture:
        """Fit the models that `select_models` chose to `data`, keeping their weights."""
        models = {name: self._fit_model(name, data) for name in self._weights if name != MIXTURE_NAME}
        if self._mixture_estimator is not None and MIXTURE_NAME in self._weights:
            em = self._mixture_estimator.set_params(max_iter=REFIT_ITERATIONS)._create_em(self._domain, data)
            mixture = em.fit_mixture(self._models[MIXTURE_NAME], draw_seed(self._rng)).mixture
            models[MIXTURE_NAME] = self._refit_if_incomplete(mixture, data)
        return self._combine_models(models)

    def _combine_models(self, models: dict[str, Mixture]) -> Mixture:
        weights = np.concatenate([weight * models[name].weights for name, weight in self._weights.items()])
        return Mixture(weights, [component for name in self._weights for component in models[name].components])
