"""Tests of marginal independence for all pairs of variables, and the edge gains that tree learners derive from them.

The statistic is Pearson's χ² if `pearson` is true, and otherwise G², which is 2 N times the mutual information.
"""

from typing import Any

import numpy as np
from scipy.special import chdtri

from cython_ext.containers.arrays import Floats
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics

TEST_NAMES = ("chi2", "g2")
# An edge's gain is penalised by this many standard deviations of its statistic under independence. At 3, a noise
# column of many states outranks an independent binary column in under 1% of its pairs.
PENALTY_DEVIATIONS = 3.0
MIN_SPANNING_GAIN = -1e300  # below every gain but a forbidden edge's, so that a spanning forest is a tree


def compute_critical_values(confidence: float, degrees_of_freedom: Any) -> Floats:
    """Return the `confidence` quantiles of χ². With 0 degrees of freedom, the value is infinite."""
    quantiles = chdtri(np.maximum(degrees_of_freedom, 1), 1 - confidence)
    return np.where(degrees_of_freedom > 0, quantiles, np.inf)  # type: ignore[no-any-return]


def find_dependent_pairs(
    counter: TableCounter, confidence: float, *, pearson: bool, regularize: bool
) -> tuple[Floats, Floats]:
    """Return the matrix of statistics, with 0 where independence is not rejected, and their degrees of freedom.

    In a sparse table the mean of G² under independence is not its degrees of freedom. With `regularize`, the
    statistic is shifted by the difference.
    """
    penalty_deviations = 0.0 if regularize and counter.rows.cards.max() > 2 else None
    statistics, state_counts = compute_pair_statistics(counter, pearson, False, penalty_deviations)
    # Critical values are computed once for each distinct pair of state counts, and `to_pairs` expands them.
    distinct_degrees, degree_indices = np.unique(state_counts - 1, return_inverse=True)
    degrees = np.outer(distinct_degrees, distinct_degrees)
    to_pairs = (0, 0) if len(distinct_degrees) == 1 else np.ix_(degree_indices, degree_indices)
    # A penalised statistic has the mean of one degree of freedom.
    shifts = np.zeros_like(degrees) if penalty_deviations is None else np.maximum(degrees - 1, 0)
    is_dependent = statistics > (compute_critical_values(confidence, degrees) - shifts)[to_pairs]
    if counter.rows.observed_mask is not None:  # rescale, so that missing values do not lower a pair's rank
        statistics = compute_pair_statistics(counter, pearson, True, penalty_deviations)[0]
    if shifts.any():
        statistics += shifts[to_pairs]
    statistics *= is_dependent
    np.fill_diagonal(statistics, 0)
    return statistics, np.maximum(degrees, 1.0)[to_pairs]


def compute_edge_gains(counter: TableCounter, confidence: float, *, pearson: bool, regularize: bool) -> Floats:
    """Return the symmetric matrix by which a spanning tree ranks the pairs, with 0 where independence is not rejected.

    A `confidence` of 0 makes no test. With `regularize` a gain is penalised for the table's size, and can be negative.
    """
    if confidence and not (regularize and counter.rows.cards.max() > 2):
        return find_dependent_pairs(counter, confidence, pearson=pearson, regularize=False)[0]
    gains = compute_pair_statistics(counter, pearson, True, PENALTY_DEVIATIONS if regularize else None)[0]
    if confidence:
        np.maximum(gains, 0, out=gains)
        gains *= find_dependent_pairs(counter, confidence, pearson=pearson, regularize=True)[0] > 0
    return gains
