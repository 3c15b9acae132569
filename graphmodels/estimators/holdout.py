"""Weighted rows, their split into training and validation rows, and model comparison on the latter."""

from dataclasses import dataclass

import numpy as np

from cython_ext.containers.arrays import Floats
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.weights import MAX_FLOAT_COUNT
from graphmodels.distributions.mixture import compute_mean_score, normalize_log_columns
from graphmodels.inference.factors import compute_log

VALIDATION_FRACTION = 0.2
MAX_VALIDATION_ROWS = 20_000  # more would slow every comparison, and change few
# With prior=0 a row can be impossible. It then gets this score, so that the other rows still rank the models.
MIN_LOG_PROB = -1e4
OBSERVATION_DECIMALS = 6  # far above the rounding error of a ratio of weights
MIN_GAIN = 1e-9  # in nats; a smaller difference is rounding error
# Stacking is a concave problem in a few weights, and more precision does not change the score.
MAX_STACKING_ITERATIONS = 500
STACKING_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Distinct rows, with positive weights.

    `unit_weights` is the weight of one observation of each row: 1 for counts. Under relative weights a heavy row can
    be a single observation, which must not be divided between the training and the validation rows.
    """

    rows: PackedRows
    weights: Floats
    unit_weights: Floats | float = 1.0

    @classmethod
    def from_rows(cls, rows: PackedRows, weights: Floats | None) -> WeightedRows:
        """Merge duplicates and sort the rows, so that random splits do not depend on the order of the input."""
        distinct_rows, totals = rows.merge_duplicates(weights)
        unit_weights = np.ones(len(totals))
        if weights is not None and (weights % 1).any():
            squares = rows.merge_duplicates(np.square(weights))[1]
            unit_weights = np.divide(squares, totals, out=totals.copy(), where=squares > 0)
        order = np.lexsort(distinct_rows.compute_row_keys().T)
        return cls(distinct_rows.take_rows(order), totals[order], unit_weights[order])._replace_weights(totals[order])

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def _replace_weights(self, weights: Floats) -> WeightedRows:
        """Return the rows with new weights, without those whose weight is 0."""
        indices = np.flatnonzero(weights > 0)
        rows = self.rows if len(indices) == len(weights) else self.rows.take_rows(indices)
        return WeightedRows(rows, weights[indices], np.broadcast_to(self.unit_weights, len(weights))[indices])

    def _thin_weights(self, fraction: float, rng: np.random.Generator) -> Floats:
        """Return the weights that remain when each observation is kept with probability `fraction`."""
        # Rounded, so that the draws do not depend on the rounding error of scaled weights.
        observation_counts = np.maximum(np.round(self.weights / self.unit_weights, OBSERVATION_DECIMALS), 1)
        integer_parts = np.floor(np.minimum(observation_counts, MAX_FLOAT_COUNT))
        remainders = observation_counts - integer_parts
        kept_counts = rng.binomial(integer_parts.astype(np.int64), fraction).astype(float)
        kept_counts += remainders * np.where(remainders < 1, rng.random(len(remainders)) < fraction, fraction)
        return np.where(kept_counts == observation_counts, self.weights, kept_counts * self.unit_weights)

    def draw_subsample(self, row_count: float, rng: np.random.Generator) -> WeightedRows:
        """Return an unbiased subsample of at most about `row_count` rows, drawn in proportion to their weights."""
        if self.rows.row_count <= row_count:
            return self
        threshold = self.total_weight / row_count  # a row of at least this weight is always kept
        is_kept = rng.random(self.rows.row_count) < self.weights / threshold
        # Inverse-probability weights, scaled down so that a row kept by chance counts as at most one observation.
        scale = max(1.0, threshold)
        weights = np.maximum(self.weights, threshold) / scale
        unit_weights = np.maximum(self.unit_weights, threshold) / scale
        return WeightedRows(self.rows, weights, unit_weights)._replace_weights(np.where(is_kept, weights, 0))

    def split_off_validation(self, rng: np.random.Generator) -> tuple[WeightedRows, WeightedRows] | None:
        """Return training and validation rows, or None if either would be empty."""
        validation_weights = self._thin_weights(
            min(VALIDATION_FRACTION, MAX_VALIDATION_ROWS / self.rows.row_count), rng
        )
        training = self._replace_weights(self.weights - validation_weights)
        validation = self._replace_weights(validation_weights)
        return (training, validation) if len(training.weights) and len(validation.weights) else None

    def average_scores(self, scores: Floats) -> float:
        """Return the weighted mean of the rows' log probabilities."""
        return compute_mean_score(np.maximum(scores, MIN_LOG_PROB), self.weights)

    def is_significantly_better(self, scores: Floats, baseline_scores: Floats, standard_errors: float) -> bool:
        """Return whether the mean score exceeds the baseline's by that many standard errors of the difference."""
        gains = np.maximum(scores, MIN_LOG_PROB) - np.maximum(baseline_scores, MIN_LOG_PROB)
        mean_gain = compute_mean_score(gains, self.weights)
        variance = compute_mean_score((gains - mean_gain) ** 2 * self.unit_weights, self.weights) / self.total_weight
        return bool(mean_gain > standard_errors * variance**0.5 + MIN_GAIN)

    def stack_models(self, scores: Floats) -> tuple[Floats, Floats]:
        """Return the weights and the scores of the best mixture of models, given their scores by [model, row].

        This is stacking (Smyth and Wolpert 1999): a fixed-point iteration on the weights alone.
        """
        likelihoods = np.maximum(scores, MIN_LOG_PROB)
        log_scales = normalize_log_columns(likelihoods)
        model_weights = np.full(len(scores), 1 / len(scores))
        for _ in range(MAX_STACKING_ITERATIONS):
            previous_weights = model_weights
            gradient = likelihoods @ (self.weights / (model_weights @ likelihoods))
            model_weights = model_weights * gradient / self.total_weight
            if np.abs(model_weights - previous_weights).max() < STACKING_TOLERANCE:
                break
        return model_weights, log_scales + compute_log(model_weights @ likelihoods)
