import numpy as np
import pytest

from graphmodels.utils.resampling import draw_weighted_indices, resample_systematically

WEIGHTS = np.array([0, 0.3, 2.5, 0, 1.2, 4, 0])


@pytest.mark.parametrize("draw_count", [0, 1, 7, 100])
def test_counts_are_rounded_expectations_and_unbiased(draw_count):
    expected = draw_count * WEIGHTS / WEIGHTS.sum()
    offsets = np.arange(1000) / 1000
    counts = np.array(
        [np.bincount(resample_systematically(WEIGHTS, draw_count, offset), minlength=7) for offset in offsets]
    )
    assert (np.abs(counts - expected) < 1).all()
    np.testing.assert_allclose(counts.mean(axis=0), expected, atol=0.002)


def test_drawn_indices_are_shuffled():
    indices = draw_weighted_indices(np.ones(50), 50, np.random.default_rng(0)).tolist()
    assert indices != sorted(indices) == list(range(50))
