import numpy as np
import pytest

from optimize.algorithms.adaptive.gaussian_process import DECAY_RATES, GaussianProcess


def test_posterior_matches_the_closed_form():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(50, 12)).astype(np.uint8)
    values = rng.normal(size=40)
    train = slice(0, 40)
    test = slice(40, 50)
    process = GaussianProcess(np.full(12, 2), noisy=True)
    linear_variance, *exponential_variances, noise_variance = process.variances
    distances = 2 * (rows[:, None] != rows).mean(axis=2)
    kernel = 1 + linear_variance * (1 - distances) / 2
    for variance, rate in zip(exponential_variances, DECAY_RATES, strict=True):
        kernel += variance * np.exp(-rate * distances)
    gain = kernel[test, train] @ np.linalg.inv(kernel[train, train] + noise_variance * np.eye(len(values)))

    process.fit(rows[train], values)
    means, variances, _ = process.predict(rows[test])
    assert means == pytest.approx(gain @ values, abs=1e-3)
    assert variances == pytest.approx((kernel[test, test] - gain @ kernel[train, test]).diagonal(), abs=1e-3)
