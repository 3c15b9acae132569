"""`AutoDensity`: model selection, and queries on its ensemble against enumeration."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import graphmodels as gm
from graphmodels.distributions import ensemble
from graphmodels.inference.missing import enumeration, importance_sampling
from tests import reference
from tests.graphmodels.inputs import mask_at_random

VARIABLE_COUNT = 12
EFFORT = 0.01
STATES = reference.all_states([2] * VARIABLE_COUNT)


def make_dense_table(row_count, seed):
    """Return bits that each depend on all earlier ones, which no graph of low treewidth can represent."""
    rng = np.random.default_rng(seed)
    weights = np.random.default_rng(0).normal(0, 1, (VARIABLE_COUNT, VARIABLE_COUNT))
    spins = np.zeros((row_count, VARIABLE_COUNT))
    for v in range(VARIABLE_COUNT):
        spins[:, v] = np.where(rng.random(row_count) < expit(spins @ weights[v]), 1, -1)
    return (spins > 0).astype(int)


TRAIN = make_dense_table(2000, 1)
TEST = make_dense_table(4000, 2)


@pytest.fixture(scope="module")
def model():
    return gm.AutoDensity(effort=EFFORT, random_state=0).fit(TRAIN)


@pytest.fixture
def sampling_model(model, monkeypatch):
    """Force the model to sample where it would enumerate."""
    monkeypatch.setattr(ensemble, "MAX_TABULATED_STATES", 1)
    monkeypatch.setattr(enumeration, "MAX_COMPLETIONS", 1)
    monkeypatch.setattr(importance_sampling, "TARGET_PROBABILITY_STDERR", 0.004)
    monkeypatch.setattr(enumeration, "MAX_COMPLETION_CELLS", 1)
    return model


def compute_joint(model, evidence=None):
    p = np.exp(model.score_samples(STATES))
    return (p * np.all([STATES[:, v] == s for v, s in (evidence or {}).items()], axis=0)).reshape([2] * VARIABLE_COUNT)


def test_ensemble_is_normalized_and_outperforms_tractable_models(model):
    assert compute_joint(model).sum() == pytest.approx(1, abs=1e-12)
    assert model.summary_["weight"].sum() == pytest.approx(1)
    assert model.summary_["weight"].idxmax() == "ordered networks"
    for other in (gm.JunctionTree(), gm.MixtureOfTrees(4, max_iter=30, tol=0, random_state=0)):
        assert model.score(TEST) > other.fit(TRAIN).score(TEST) + 0.02
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).score_samples(TEST), model.score_samples(TEST))


def test_model_does_not_depend_on_thread_count_or_row_order(model):
    with gm.config_context(threads=3):
        again = gm.AutoDensity(effort=EFFORT, random_state=0).fit(TRAIN[::-1])
    np.testing.assert_array_equal(again.score_samples(TEST), model.score_samples(TEST))


@pytest.mark.parametrize("evidence", [{}, {3: 1, 11: 0}])
def test_exact_queries_match_enumeration(model, evidence):
    table = compute_joint(model, evidence)
    marginals = model.marginals(evidence)
    assert marginals.diagnostics is None
    np.testing.assert_allclose(
        [marginals[v] for v in range(VARIABLE_COUNT)], [reference.marginal(table, [v]) for v in range(VARIABLE_COUNT)]
    )
    np.testing.assert_allclose(model.joint_marginal([5, 3, 0], evidence), reference.marginal(table, [5, 3, 0]).ravel())
    np.testing.assert_array_equal(model.most_probable(4, evidence), STATES[np.argsort(-table.ravel())[:4]])
    reference.assert_follows(model.sample(50_000, evidence, random_state=0), table)
    np.testing.assert_allclose(model.to_markov_network().log_product(TEST), model.score_samples(TEST), atol=1e-9)


@pytest.mark.parametrize("evidence", [{}, {3: 1, 11: 0}])
def test_sampled_queries_are_within_their_standard_errors(sampling_model, evidence):
    table = compute_joint(sampling_model, evidence)
    marginals = sampling_model.marginals(evidence, random_state=0)
    errors = np.array([abs(marginals[v][1] - reference.marginal(table, [v])[1]) for v in range(VARIABLE_COUNT)])
    assert (errors <= 4 * marginals.diagnostics["stderr"] + 1e-12).all()
    assert 0 < marginals.diagnostics["stderr"].max() < 0.005
    pair = sampling_model.joint_marginal([5, 3, 0], evidence)
    np.testing.assert_allclose(pair, reference.marginal(table, [5, 3, 0]).ravel(), atol=4 * pair.attrs["stderr"])
    np.testing.assert_array_equal(sampling_model.most_probable(4, evidence), STATES[np.argsort(-table.ravel())[:4]])
    reference.assert_follows(sampling_model.sample(10_000, evidence, random_state=0), table)
    for call in (
        sampling_model.to_markov_network,
        sampling_model.to_pgmpy,
        lambda: sampling_model.marginals(method="exact"),
    ):
        with pytest.raises(MemoryError, match="cells"):
            call()


def test_sampled_missing_values_are_within_their_standard_errors(sampling_model):
    rows = mask_at_random(TEST[:60], 0.6, seed=0)
    posteriors = compute_joint(sampling_model).ravel() * ((rows[:, None] == STATES) | np.isnan(rows[:, None])).all(
        axis=2
    )
    scores, stderr = sampling_model.score_samples(rows, return_stderr=True)
    assert 0 < stderr.max() < 0.05
    assert 0.3 < np.sqrt(np.mean((scores - np.log(posteriors.sum(axis=1))) ** 2) / np.mean(stderr**2)) < 1.4
    np.testing.assert_allclose(sampling_model.score_samples(rows[7:9]), scores[7:9])
    assert np.mean((sampling_model.impute(rows) == STATES[posteriors.argmax(axis=1)]).all(axis=1)) >= 0.95
    draws = sampling_model.impute(np.tile(rows[0], (400, 1)), "sample", random_state=0)
    reference.assert_follows(draws, posteriors[0].reshape([2] * VARIABLE_COUNT))


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_anomaly_scores_of_samples_have_mean_zero(model, missing_fraction):
    rows = mask_at_random(model.sample(200, random_state=0), missing_fraction, seed=0)
    assert model.anomaly_score(rows).mean() == pytest.approx(0, abs=0.2)


def test_networks_are_trained_on_incomplete_rows(model):
    incomplete = mask_at_random(TRAIN, 0.15, seed=0)
    fitted = gm.AutoDensity(effort=EFFORT, random_state=0).fit(incomplete)
    assert fitted.summary_["weight"].idxmax() == "ordered networks"
    assert fitted.score(TEST) > model.score(TEST) - 0.1


def test_validation_rows_are_not_used_for_training():
    train = TRAIN * (np.arange(VARIABLE_COUNT) > 0)
    validation = np.where(np.arange(VARIABLE_COUNT) > 0, TEST[:500], 1)
    fitted = gm.AutoDensity(effort=0.005, random_state=0).fit(train, validation=validation)
    assert fitted.marginals()[0][1] < 0.02
    with pytest.raises(ValueError, match="in validation: unknown state 7 of variable 0"):
        fitted.fit(train, validation=7 * validation)


def test_tractable_data_gets_a_tractable_model():
    rng = np.random.default_rng(0)
    noise = rng.random((2000, 30)) < 0.3
    assert not gm.AutoDensity(effort=0.003, random_state=0).fit(noise).to_networkx().edges
    chain = gm.AutoDensity(effort=0.003, random_state=0).fit(np.logical_xor.accumulate(noise, axis=1))
    assert set(chain.to_networkx().edges) == {(v, v + 1) for v in range(29)}
    assert chain.marginals({0: True}).diagnostics is None


def test_state_that_occurs_once_has_positive_probability():
    frame = pd.DataFrame({"a": list("xy" * 20) + list("klmnop"), "b": [0, 1] * 23})
    assert np.isfinite(gm.AutoDensity(effort=0.005, random_state=0).fit(frame).score_samples(frame)).all()
