"""Integer weights are counts, and any others are relative."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import graphmodels as gm
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.data.weights import normalize_weights
from graphmodels.estimators.holdout import WeightedRows
from tests import reference

CODES = reference.random_codes(np.random.default_rng(0), 300, [2, 3, 2, 5, 2])
WEIGHTS = np.random.default_rng(1).lognormal(size=300)
ESTIMATORS = [
    gm.Independent(),
    gm.ChowLiuTree(confidence=0.9),
    gm.Chain(),
    gm.Polytree(),
    gm.MarginalProduct(),
    gm.BayesianNetwork(),
    gm.JunctionTree(),
    gm.OrderedCliqueGraph(),
    gm.KikuchiApproximation(random_state=0),
    gm.MixtureOfTrees(2, max_iter=3, tol=0, random_state=0),
    gm.MixtureOfTrees("auto", max_iter=3, tol=0, random_state=0),
    gm.MixtureOfKikuchi(2, max_iter=2, tol=0, random_state=0),
    gm.AutoDensity(effort=0.001, random_state=0),
]
TABLES = {
    "dense": CODES,
    "missing": np.where(np.random.default_rng(2).random(CODES.shape) < 0.1, np.nan, CODES),
    "sparse": sparse.csr_array(np.repeat(np.random.default_rng(3).random((300, 3)) < 0.012, 2, axis=1)),
}


def fit_and_score(estimator, table, weights, **options):
    return clone(estimator).fit(table, sample_weight=weights, **options).score_samples(table)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scaling_relative_weights_changes_nothing(estimator, table):
    expected = fit_and_score(estimator, table, WEIGHTS / WEIGHTS.sum())
    np.testing.assert_allclose(fit_and_score(estimator, table, 731.7 * WEIGHTS), expected, rtol=1e-5)


def test_scaling_changes_nothing_with_validation_rows():
    small, large = (
        fit_and_score(ESTIMATORS[-1], CODES, scale * WEIGHTS, validation=CODES[:50]) for scale in (1e-9, 1e9)
    )
    np.testing.assert_allclose(small, large, rtol=1e-5)


@pytest.mark.parametrize("weight", [5e-324, 1e-3, 1 / 300, 0.5, 2.5, 1e20, 1e308])
def test_equal_relative_weights_equal_no_weights(weight):
    weights = np.full(300, weight)
    model = gm.ChowLiuTree().fit(CODES, sample_weight=weights)
    assert model.score(CODES, sample_weight=weights) == gm.ChowLiuTree().fit(CODES).score(CODES)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1, 2], 3 / 5),
        ([1.0, 2.0], 3 / 5),
        ([0.07 * 100, 3], 4 / 12),  # 7.000000000000001 is a count
        ([10**17, 3 * 10**17], 3 / 4),
        ([0.5, 1.0], 2.2 / 3.8),  # the effective sample size is 1.8
        ([1e-200, 2e-200], 2.2 / 3.8),
        ([1e200, 2e200], 2.2 / 3.8),
        ([0, 0.3], 2 / 3),
    ],
)
def test_prior_is_added_to_counts_or_to_effective_sample_size(weights, expected):
    assert gm.Independent().fit([[0], [1]], sample_weight=weights).marginals()[0][1] == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_independence_tests_use_effective_sample_size(scale):
    rng = np.random.default_rng(0)
    table = rng.integers(2, size=(2000, 5))
    table[:, 1] = table[:, 0] ^ (rng.random(2000) < 0.2)
    graph = gm.independence_graph(table, confidence=0.999, sample_weight=scale * rng.lognormal(size=2000))
    assert list(graph.edges) == [(0, 1)]


def test_em_responsibilities_are_not_renormalized():
    """A component of weight w has 8 w of the 8 rows against the 2 rows of the prior."""
    model = gm.MixtureOfTrees(2, max_iter=1, tol=0, random_state=0).fit(np.ones((8, 1), int))
    weights = model.weights_
    assert model.marginals()[0][1] == pytest.approx(weights @ ((8 * weights + 1) / (8 * weights + 2)))


def test_heavy_row_is_not_divided_between_training_and_validation():
    rows = PackedRows.from_codes(np.arange(300)[:, None], np.array([300], np.int32))
    sample = WeightedRows.from_rows(rows, normalize_weights(WEIGHTS, 300))
    training, validation = sample.split_off_validation(np.random.default_rng(0))
    assert sample.weights.max() > 3
    assert not set(training.rows.get_column(0)) & set(validation.rows.get_column(0))
    assert training.total_weight + validation.total_weight == pytest.approx(sample.total_weight)


@pytest.mark.parametrize("scale", [1, 0.1])
def test_subsample_keeps_weighted_proportions(scale):
    rows = PackedRows.from_codes(np.arange(20_000)[:, None], np.array([20_000], np.int32))
    weights = normalize_weights(scale * np.tile([1, 4], 10_000), 20_000)
    subsample = WeightedRows.from_rows(rows, weights).draw_subsample(3000, np.random.default_rng(0))
    assert np.average(subsample.rows.get_column(0) % 2, weights=subsample.weights) == pytest.approx(0.8, abs=0.025)
