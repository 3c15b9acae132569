"""A Gaussian process over rows of codes: main effects, plus two radial kernels, plus noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from optimize.core.arrays import Codes, Values

type Float32s = NDArray[np.float32]

# Limits on the features of one variable, which keep the cost independent of the cardinality.
MAX_INDICATORS = 32
MAX_RAMPS = 12
# For each radial kernel, minus the log correlation of two random rows: one smooth, and one local.
DECAY_RATES = (0.5, 2.5)
# The initial variances of the main effects and the radial kernels, and of the noise with and without `noisy`.
INITIAL_VARIANCES = (2.0, 0.3, 0.1)
INITIAL_NOISE_VARIANCES = {True: 0.3, False: 0.01}
VARIANCE_RANGE = (1e-4, 1e3)
# Pseudo-observations that pull a variable's relevance towards the mean.
RELEVANCE_SHRINKAGE = 0.5
# Added to the diagonal, relative to it, to exceed the rounding error of single precision.
RELATIVE_JITTER = 1e-5


class Embedding:
    """Maps codes to an indicator for each value, and to rising ramps in case the values are ordered.

    A variable's indicators and its ramps are two groups with a relevance each, so the data decide between them. Two
    random rows have a squared distance of 1 in each group.
    """

    def __init__(self, cards: Codes) -> None:
        indicator_counts = np.where((cards > 2) & (cards <= MAX_INDICATORS), cards, 0)
        counts = np.concatenate([indicator_counts, np.minimum(cards - 1, MAX_RAMPS)])
        blocks = np.repeat(np.arange(len(counts)), counts)
        offsets = np.arange(len(blocks)) - np.repeat(np.cumsum(counts) - counts, counts)
        self._variables = blocks % len(cards)
        self._indicator_count = int(indicator_counts.sum())
        self.groups = np.unique(blocks, return_inverse=True)[1]
        cardinalities = cards[self._variables]
        is_ramp = np.arange(len(blocks)) >= self._indicator_count
        self._slopes = np.float32(np.where(is_ramp, counts[blocks] / (cardinalities - 1), 1))
        self._offsets = np.float32(offsets)
        ramp_means = 1 - (offsets + 0.5) / counts[blocks] * (cardinalities - 1) / cardinalities - 0.5 / cardinalities
        means = np.where(is_ramp, ramp_means, 1 / cardinalities)
        self._means = np.float32(means)
        self.scales = np.bincount(self.groups, 2 * means * (1 - means))[self.groups] ** -0.5

    def compute_features(self, rows: Codes) -> Float32s:
        """Return the centred features, which `scales` normalises."""
        features: Float32s = rows.take(self._variables, axis=1) * self._slopes - self._offsets
        features[:, : self._indicator_count] = features[:, : self._indicator_count] == 0
        features.clip(0, 1, out=features)
        features -= self._means
        return features


class GaussianProcess:
    """Each fit makes one fixed-point step (MacKay 1992) on the kernels' variances and each group's relevance.

    Attributes
    ----------
    variances : ndarray
        Of the main effects, each radial kernel and the noise.
    fitted_values : ndarray
        The posterior means of the training rows.
    """

    def __init__(self, cards: Codes, noisy: bool) -> None:
        self._embedding = Embedding(cards)
        self._relevance = np.ones(self._embedding.groups.max() + 1)
        self.variances = np.array([*INITIAL_VARIANCES, INITIAL_NOISE_VARIANCES[noisy]])
        self._next_variances = self.variances

    def _compute_features(self, rows: Codes) -> Float32s:
        return self._embedding.compute_features(rows) * self._feature_weights

    def _compute_kernels(self, first: Float32s, second: Float32s) -> list[Float32s]:
        products = first @ second.T
        distances = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second) - 2 * products
        return [products, *(np.exp(distances * -rate) for rate in DECAY_RATES)]

    def _sum_kernels(self, kernels: list[Any]) -> Any:
        return sum((variance * kernel for variance, kernel in zip(self.variances.tolist(), kernels, strict=False)), 1.0)

    def fit(self, rows: Codes, values: Values) -> None:
        """Condition on values with mean 0 and variance 1."""
        self.variances = self._next_variances
        relevance = self._relevance / self._relevance.sum()
        self._feature_weights = np.float32(self._embedding.scales * np.sqrt(relevance)[self._embedding.groups])
        self._features = self._compute_features(rows)
        kernels = self._compute_kernels(self._features, self._features)
        covariance = self._sum_kernels(kernels).astype(float)
        jitter = RELATIVE_JITTER * covariance.diagonal().mean()
        while True:
            cholesky, error_code = lapack.dpotrf(
                covariance + (self.variances[-1] + jitter) * np.eye(len(rows)), lower=1
            )
            if not error_code:
                break
            jitter *= 10
        self._inverse_cholesky = lapack.dtrtri(cholesky, lower=1)[0].astype(np.float32)
        self._alpha = lapack.dpotrs(cholesky, values, lower=1)[0].astype(np.float32)
        self.fitted_values = values - (self.variances[-1] + jitter) * self._alpha
        self._update_hyperparameters(kernels, relevance)

    def _update_hyperparameters(self, kernels: list[Float32s], relevance: Values) -> None:
        alpha = self._alpha
        precision = self._inverse_cholesky.T @ self._inverse_cholesky
        observed = np.array([*(alpha @ kernel @ alpha for kernel in kernels), alpha @ alpha])
        expected = np.array([*(np.vdot(precision, kernel) for kernel in kernels), precision.trace()])
        ratios = (observed.clip(0) + 1) / (expected.clip(0) + 1)
        self._next_variances = (self.variances * ratios).clip(*VARIANCE_RANGE)
        groups = self._embedding.groups
        linear_variance = self.variances[0]
        squares = np.bincount(groups, (linear_variance * (alpha @ self._features)) ** 2) * relevance / linear_variance
        freedom = np.bincount(groups, linear_variance * ((self._inverse_cholesky @ self._features) ** 2).sum(axis=0))
        self._relevance = (squares + RELEVANCE_SHRINKAGE / len(relevance)) / (freedom + RELEVANCE_SHRINKAGE)

    def predict(self, rows: Codes) -> tuple[Float32s, Float32s, Float32s]:
        """Return the posterior means and variances, and the whitened covariance with the training rows."""
        features = self._compute_features(rows)
        cross_covariance = self._sum_kernels(self._compute_kernels(features, self._features))
        whitened = cross_covariance @ self._inverse_cholesky.T
        prior_variances = self._sum_kernels([(features**2).sum(axis=1), *[1.0] * len(DECAY_RATES)])
        return cross_covariance @ self._alpha, (prior_variances - (whitened**2).sum(axis=1)).clip(1e-9), whitened

    def predict_covariance(self, rows: Codes, whitened: Float32s) -> Float32s:
        """Return the posterior covariance of the rows. `whitened` is from `predict`."""
        features = self._compute_features(rows)
        covariance: Float32s = self._sum_kernels(self._compute_kernels(features, features)) - whitened @ whitened.T
        return covariance
