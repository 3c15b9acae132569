"""Hierarchical smoothing, against a direct recursion that uses SciPy's optimiser."""

import numpy as np
import pytest
from scipy import optimize
from scipy.special import xlogy

from cython_ext.containers.scopes import Layout
from cython_ext.inference.backoff import estimate_with_backoff
from tests import reference


def smooth_table(counts, prior, pooled_counts):
    """Return the probabilities and their leave-one-out versions, for a table whose first parent is dropped first."""
    lower = lower_held_out = 0
    if counts.ndim > 1:
        lower, lower_held_out = smooth_table(counts.sum(axis=0), prior, pooled_counts)
    elif pooled_counts is not None:
        lower, lower_held_out = smooth_table(pooled_counts, prior, None)
    cells = counts + 2 * prior / counts.size
    totals = cells.sum(axis=-1, keepdims=True)
    removed = np.minimum(counts, 1)

    def compute_held_out(alpha):
        return (cells - removed + alpha * lower_held_out) / (totals - removed + alpha)

    alpha = 0
    if counts.size > 4 and np.ndim(lower):
        bounds = np.log([1e-3, 1e3 * counts.sum()])
        result = optimize.minimize_scalar(lambda x: -xlogy(counts, compute_held_out(np.exp(x))).sum(), bounds=bounds)
        alpha = np.exp(result.x)
    return (cells + alpha * lower) / (totals + alpha), compute_held_out(alpha)


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("weight", [1, 0.7])
@pytest.mark.parametrize("family", [[0, 1, 2, 3], [2, 1, 0, 3], [2, 3], [3]])
def test_backoff_matches_direct_recursion(family, weight, is_pooled):
    rng = np.random.default_rng(0)
    cards = np.array([3, 1, 4, 5], np.int32)
    codes = rng.integers(cards, size=(200, 4))
    source = rng.choice([2, 0, 3], 200, p=[0.5, 0.2, 0.3])  # variable 2 is the more informative parent
    codes[:, 3] = codes[np.arange(200), source]
    counts = weight * reference.contingency(codes, cards, family)
    pooled_counts = rng.integers(100, 300, cards.sum()).astype(float) if is_pooled else None
    actual = estimate_with_backoff(Layout.from_lists(cards, [family]), counts.ravel(), 0.5, pooled_counts)
    ordered = [variable for variable in (0, 2, 3) if variable in family]
    ordered_counts = np.einsum(counts, family, ordered)
    expected = smooth_table(ordered_counts, 0.5, pooled_counts[-5:] if is_pooled else None)[0]
    np.testing.assert_allclose(np.einsum(actual.reshape(counts.shape), family, ordered), expected, rtol=2e-3)
