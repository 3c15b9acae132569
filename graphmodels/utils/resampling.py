"""Systematic resampling, known in evolutionary computation as stochastic universal sampling (Baker 1987)."""

import numpy as np

from cython_ext.containers.arrays import Floats, Integers


def resample_systematically(weights: Floats, draw_count: int, offset: float) -> Integers:
    """Return `draw_count` sorted indices into `weights`. Each occurs its expected number of times, rounded up or down.

    The cumulative weights are read at evenly spaced points. `offset`, a uniform variate in [0, 1), is the position of
    the first point as a fraction of the spacing. The weights must be non-negative, with a finite and positive sum.
    """
    cumulative_weights = np.cumsum(weights)
    points = (np.arange(draw_count) + offset) * (cumulative_weights[-1] / max(1, draw_count))
    return np.searchsorted(cumulative_weights[:-1], points, "right")


def draw_weighted_indices(weights: Floats, draw_count: int, rng: np.random.Generator) -> Integers:
    """Return a systematic resample of the indices of `weights`, in random order."""
    return rng.permutation(resample_systematically(weights, draw_count, rng.random()))
