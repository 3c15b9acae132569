"""Expectation-maximisation for a mixture whose M step also learns structures (Santana 2004, algorithms 2.1 and 4.4)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.runtime.threads import parallel_map
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.directed import Backoff, Directed
from graphmodels.distributions.field import Field
from graphmodels.distributions.kikuchi import KikuchiField
from graphmodels.distributions.mixture import Mixture, compute_mean_score
from graphmodels.estimators.holdout import WeightedRows
from graphmodels.utils.progress import track_progress

MIN_RESPONSIBILITY = 1e-12  # a smaller one is set to 0, which lets the counting kernel skip the row
VALIDATION_STALL_LIMIT = 5  # iterations without a gain on the validation rows; their score is not monotonic
# Lower bounds that keep an empty component's rescaled counts and adaptive prior finite, and that prior positive.
MIN_RESCALING_WEIGHT = 1e-100
MIN_ADAPTIVE_WEIGHT = 1e-9
MIN_OVERFIT = 1e-12

type Component = Directed | KikuchiField
# Fits a component to the first counter, with a structure learnt from all of them. It also gets a seed.
type ComponentLearner = Callable[[Sequence[TableCounter], int, Backoff | None], Component]


def estimate_iteration_nanoseconds(component_count: int, rows: PackedRows) -> float:
    """Return the cost of one EM iteration for a mixture of trees. It is not measured, so results are reproducible."""
    indicator_count = float((rows.cards - 1).sum())
    # For each row: a fixed cost, scoring, counting the pairs of indicators, and eliminating missing values.
    row_nanoseconds = 40 + len(rows.cards) + 0.004 * indicator_count**2 + 150 * rows.missing_counts.mean()
    # For each pair of indicators: its statistic, whose margins differ between pairs if values are missing.
    pair_nanoseconds = 10 if rows.observed_mask is None else 50
    return float(component_count * (rows.row_count * row_nanoseconds + pair_nanoseconds * indicator_count**2))


@dataclass(frozen=True, kw_only=True)
class EMSettings:
    """The validated parameters of `MixtureEstimator`, which describes them. `choice_variable` is an index here."""

    max_iter: int
    tol: float
    max_overfit: float
    shared_structure: bool
    smoothing: float
    rescale: bool
    adaptive_prior: bool
    choice_variable: int | None
    prior: float
    regularize: bool


@dataclass(frozen=True)
class EMResult:
    """The best iterate, and the mean training log-likelihood after each iteration."""

    mixture: Mixture
    log_likelihoods: list[float]
    has_converged: bool


class ExpectationMaximization:
    """EM on `training`. `learn_component` is the M step of one component, and `score_rows` its part of the E step."""

    def __init__(
        self,
        training: WeightedRows,
        settings: EMSettings,
        learn_component: ComponentLearner,
        score_rows: Callable[[Field, PackedRows], Floats],
    ) -> None:
        self._training = training
        self._settings = settings
        self._learn_component = learn_component
        self._score_rows = score_rows
        self._backoff = None
        if settings.regularize:
            self._backoff = Backoff.from_pooled_rows(TableCounter(training.rows, training.weights))
        self._observed_choices = None  # each row's component, or -1 where the choice variable is missing
        if settings.choice_variable is not None:
            self._observed_choices = training.rows.get_column(settings.choice_variable)
        self._step_nanoseconds = estimate_iteration_nanoseconds(1, training.rows) / 2  # of one component

    def fit_mixture(self, start: Mixture, seed: int, validation: WeightedRows | None = None) -> EMResult:
        """Iterate from `start`. If there are `validation` rows, they select the best iterate and can stop EM early."""
        responsibilities = np.empty((len(start.weights), self._training.rows.row_count))
        overfit = self._measure_overfit(self._run_e_step(start, responsibilities))
        best_mixture = start
        log_likelihoods: list[float] = []
        selection_scores = log_likelihoods if validation is None else []
        for _ in track_progress(range(self._settings.max_iter), f"EM, {len(start.weights)} components"):
            mixture = self._run_m_step(responsibilities, overfit, seed)
            log_probs = self._run_e_step(mixture, responsibilities)
            overfit = self._measure_overfit(log_probs)
            log_likelihoods.append(compute_mean_score(log_probs, self._training.weights))
            if validation is not None:
                selection_scores.append(validation.average_scores(mixture.compute_log_prob(validation.rows)))
            if selection_scores[-1] >= max(selection_scores):
                best_mixture = mixture
            if self._has_converged(log_likelihoods, overfit):
                return EMResult(best_mixture, log_likelihoods, has_converged=True)
            if validation is not None and len(selection_scores) - np.argmax(selection_scores) > VALIDATION_STALL_LIMIT:
                break
        return EMResult(best_mixture, log_likelihoods, has_converged=False)

    def _run_e_step(self, mixture: Mixture, responsibilities: Floats) -> Floats:
        """Write the responsibilities times the row weights, by [component, row], and return the rows' log p."""
        nanoseconds = len(mixture.weights) * self._step_nanoseconds
        _, log_probs = mixture.run_e_step(
            self._training.rows, self._score_rows, out=responsibilities, nanoseconds=nanoseconds
        )
        responsibilities[:, np.isneginf(log_probs)] = mixture.weights[:, None]  # an impossible row has no posterior
        if self._observed_choices is not None:
            is_observed = self._observed_choices >= 0
            component_indices = np.arange(len(mixture.weights))[:, None]
            responsibilities[:, is_observed] = component_indices == self._observed_choices[is_observed]
        responsibilities[responsibilities < MIN_RESPONSIBILITY] = 0
        responsibilities *= self._training.weights
        return log_probs

    def _run_m_step(self, responsibilities: Floats, overfit: float, seed: int) -> Mixture:
        weights = responsibilities.sum(axis=1) / responsibilities.sum()
        shared_component = None
        if self._settings.shared_structure:
            heaviest_first = np.argsort(-weights, kind="stable")
            counters = [self._create_counter(responsibilities[index], weights[index]) for index in heaviest_first]
            shared_component = self._learn_component(counters, seed, self._backoff)

        def update_component(index: int) -> Component:
            counter = self._create_counter(responsibilities[index], weights[index])
            component = shared_component or self._learn_component([counter], seed ^ index, self._backoff)
            if self._settings.adaptive_prior:
                return component.refit_tables(counter, self._compute_adaptive_prior(weights[index], overfit))
            return component.refit_tables(counter, self._settings.prior) if shared_component else component

        return Mixture(
            weights, parallel_map(update_component, range(len(weights)), len(weights) * self._step_nanoseconds)
        )

    def _create_counter(self, row_weights: Floats, component_weight: float) -> TableCounter:
        """Return the counts of one component, after `smoothing` and `rescale`."""
        if smoothing := self._settings.smoothing:
            row_weights = row_weights + smoothing * (component_weight * self._training.weights - row_weights)
        if self._settings.rescale:
            row_weights = row_weights / max(component_weight, MIN_RESCALING_WEIGHT)
        return TableCounter(self._training.rows, row_weights)

    def _compute_adaptive_prior(self, component_weight: float, overfit: float) -> float:
        """Apply equation 2.17 of Santana (2004)."""
        variable_count = len(self._training.rows.cards)
        return overfit * self._training.total_weight / (max(component_weight, MIN_ADAPTIVE_WEIGHT) * variable_count)

    def _measure_overfit(self, log_probs: Floats) -> float:
        """Return the total probability of the distinct training rows (definition 2.5), or 0 if no setting uses it."""
        if not self._settings.adaptive_prior and self._settings.max_overfit == 1:
            return 0.0
        return float(np.clip(np.exp(np.minimum(log_probs, 0)).sum(), MIN_OVERFIT, 1))

    def _has_converged(self, log_likelihoods: list[float], overfit: float) -> bool:
        settings = self._settings
        if len(log_likelihoods) > 1 and abs(log_likelihoods[-1] - log_likelihoods[-2]) < settings.tol:
            return True
        if settings.max_overfit < 1 and overfit >= settings.max_overfit:
            return True
        # If every row's component is observed, the responsibilities are constant and one M step is enough.
        is_supervised = self._observed_choices is not None and bool(self._observed_choices.min() >= 0)
        return is_supervised and not settings.adaptive_prior
