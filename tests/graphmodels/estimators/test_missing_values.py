"""Fitting, scoring and imputation with missing values."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import graphmodels as gm
from tests import reference
from tests.graphmodels.inputs import mask_at_random

CARDS = [2, 3, 2, 4, 2, 3]
CODES = reference.random_codes(np.random.default_rng(0), 2000, CARDS)
STATES = reference.all_states(CARDS)
ESTIMATORS = [
    gm.Independent(),
    gm.ChowLiuTree(),
    gm.JunctionTree(),
    gm.OrderedCliqueGraph(nx.cycle_graph(6)),
    gm.KikuchiApproximation(narrow=False),
    gm.MixtureOfTrees(3, max_iter=10, tol=0, random_state=0),
    gm.MixtureOfKikuchi(2, max_iter=3, tol=0, random_state=0),
    gm.BayesianNetwork(local_structure=True),
    gm.Polytree(method="bivariate"),
    gm.AutoDensity(effort=0.002, random_state=0),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_missing_values_are_marginalized_and_imputed_jointly(estimator):
    model = clone(estimator).fit(mask_at_random(CODES, 0.2))
    p = np.exp(model.score_samples(STATES))
    rows = mask_at_random(CODES[:80], np.linspace(0, 1, 80)[:, None])
    posteriors = p * ((rows[:, None] == STATES) | np.isnan(rows[:, None])).all(axis=2)
    scores, stderr = model.score_samples(rows, return_stderr=True)
    np.testing.assert_allclose(scores, np.log(posteriors.sum(axis=1)), atol=1e-9)
    assert scores[-1] == pytest.approx(0, abs=1e-9)
    assert not stderr.any()
    np.testing.assert_allclose(
        posteriors[np.arange(80), np.ravel_multi_index(model.impute(rows).astype(int).T, CARDS)], posteriors.max(axis=1)
    )
    draws = model.impute(np.tile(rows[50], (10_000, 1)), "sample", random_state=0)
    reference.assert_follows(draws, posteriors[50].reshape(CARDS))
    assert model.score(CODES) > clone(estimator).fit(CODES).score(CODES) - 0.1


@pytest.mark.parametrize(
    "estimator", [gm.ChowLiuTree(), gm.JunctionTree(), gm.KikuchiApproximation(), gm.MixtureOfTrees(2)]
)
@pytest.mark.parametrize("prior", [0, 1e-6])
def test_fit_is_unbiased_when_values_are_missing_at_random(estimator, prior):
    # b is mostly missing where a is 1. The maximum-likelihood answer is p(a) from all rows times p(b | a).
    rows = [[0, 0], [0, 1], [1, 0], [1, 1], [1, np.nan]]
    model = clone(estimator).set_params(prior=prior, random_state=0).fit(rows, sample_weight=[400, 100, 20, 80, 400])
    np.testing.assert_allclose(np.exp(model.score_samples(rows[:4])), [0.4, 0.1, 0.1, 0.4], atol=0.003)


def test_frequently_missing_hub_keeps_its_edges():
    rng = np.random.default_rng(0)
    hub = rng.random((20_000, 1)) < 0.5
    table = np.hstack([mask_at_random(hub, 0.8), hub ^ (rng.random((20_000, 5)) < 0.1)])
    for estimator in (gm.ChowLiuTree(), gm.ChowLiuTree(confidence=0.99)):
        assert estimator.fit(table).to_networkx().degree[0] == 5


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
@pytest.mark.parametrize("prior", [0, 1])
def test_table_without_a_complete_row_is_fitted(estimator, prior):
    table = CODES[:300].astype(float)
    table[np.arange(300), np.arange(300) % 6] = table[:150, 0] = table[150:, 1] = np.nan
    assert np.isfinite(clone(estimator).set_params(prior=prior).fit(table).score_samples(table)).all()


def test_mixture_imputation_of_many_values_is_a_local_maximum():
    codes = reference.random_codes(np.random.default_rng(0), 1000, [3] * 30)
    model = gm.MixtureOfTrees(3, random_state=0).fit(codes)
    rows = mask_at_random(codes[:20], 0.5)
    imputed = model.impute(rows)
    exact = [model.most_probable(1, pd.Series(row).dropna().astype(int))[0] for row in rows]
    assert np.mean(np.isclose(model.score_samples(imputed), model.score_samples(exact))) >= 0.9
    for v in range(30):
        changed = imputed.copy()
        changed[:, v] = (changed[:, v] + np.isnan(rows[:, v])) % 3
        assert (model.score_samples(changed) <= model.score_samples(imputed) + 1e-9).all()


def test_fallback_for_high_treewidth_rows_gives_the_same_results():
    codes = reference.random_codes(np.random.default_rng(0), 500, [2] * 22)
    model = gm.KikuchiApproximation(nx.complete_bipartite_graph(2, 20)).fit(codes)
    rows = mask_at_random(codes[:3], 0.9)
    scores = model.score_samples(rows)
    imputed = model.impute(rows)
    model.distribution_._elimination_order = np.arange(22, dtype=np.int32), 16
    np.testing.assert_allclose(model.score_samples(rows), scores, atol=1e-12)
    np.testing.assert_array_equal(model.impute(rows), imputed)
    assert not np.isnan(model.impute(rows, "sample")).any()


def test_every_representation_of_a_missing_value_gives_the_same_model():
    table = mask_at_random(CODES, 0.1)
    missing_mask = np.isnan(table)
    frame = pd.DataFrame(table)
    expected = gm.ChowLiuTree().fit(table).score_samples(table)
    for other in (
        np.ma.masked_array(CODES, missing_mask),
        np.where(missing_mask, None, CODES.astype(str)),
        table * 1000,
        table - 1,
        sparse.csr_array(table),
        frame.astype("Int8"),
        frame.astype("category"),
        frame.astype({0: "boolean", 1: "string", 2: "f4"}),
    ):
        np.testing.assert_allclose(gm.ChowLiuTree().fit(other).score_samples(other), expected)


def test_impute_preserves_the_container_and_observed_values():
    frame = pd.DataFrame(
        {
            "a": ["x", "x", "y", "y", None],
            "b": pd.array([1, 1, 5, None, 5], "Int16"),
            "c": [True, True, False, False, False],
        },
        index=list("pqrsp"),
    )
    model = gm.ChowLiuTree().fit(frame)
    before = frame.copy()
    pd.testing.assert_frame_equal(model.impute(frame.iloc[:, ::-1]), frame.fillna({"a": "y", "b": 5}).iloc[:, ::-1])
    pd.testing.assert_frame_equal(frame, before)
    assert model.impute(frame.assign(a=np.nan))["a"].tolist() == list("xxyyy")
    table = mask_at_random(CODES, 0.1)
    model = gm.ChowLiuTree().fit(table)
    imputed = model.impute(sparse.csc_matrix(table))
    assert isinstance(imputed, sparse.csc_matrix)
    np.testing.assert_array_equal(imputed.toarray(), model.impute(table))
    np.testing.assert_array_equal(model.impute(np.ma.masked_array(CODES, np.isnan(table))), model.impute(table))


def test_imputing_an_impossible_row_raises():
    with pytest.raises(gm.ZeroProbabilityError, match="row 1"):
        gm.ChowLiuTree(prior=0).fit([[0, 0, 0], [1, 1, 1]]).impute([[0, 0, np.nan], [0, 1, np.nan]])


@pytest.mark.parametrize("estimator", [gm.ChowLiuTree(), gm.MixtureOfTrees(2, random_state=0)])
def test_anomaly_scores_do_not_depend_on_the_missing_fraction(estimator):
    rng = np.random.default_rng(0)
    table = np.logical_xor.accumulate(rng.random((3000, 60)) < 0.08, axis=1)
    model = estimator.fit(table)
    outliers = rng.random((50, 60)) < 0.5
    for missing_fraction in (0, 0.5, 0.8):
        scores = model.anomaly_score(mask_at_random(table[:250], missing_fraction))
        assert scores.mean() == pytest.approx(0, abs=0.2)
        assert scores.std() == pytest.approx(1, abs=0.2)
    assert np.quantile(model.anomaly_score(mask_at_random(outliers, 0.5)), 0.05) > np.quantile(
        model.anomaly_score(table), 0.99
    )
    rows = mask_at_random(table[:9], 0.3)
    np.testing.assert_allclose(model.anomaly_score(rows[4:5]), model.anomaly_score(rows)[4:5])
    assert model.anomaly_score(np.full((1, 60), np.nan)) == pytest.approx(0)
