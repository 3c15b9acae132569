"""Held-out likelihood where tables have many cells for their rows."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import graphmodels as gm
from tests import reference

ESTIMATORS = [
    gm.ChowLiuTree(),
    gm.ChowLiuTree(confidence=0.95),
    gm.ChowLiuTree(test="chi2"),
    gm.Chain(),
    gm.Polytree(),
    gm.Polytree(method="bivariate"),
    gm.BayesianNetwork(),
    gm.JunctionTree(),
    gm.OrderedCliqueGraph(),
    gm.KikuchiApproximation(),
    gm.MixtureOfTrees(max_iter=20, tol=0, random_state=0),
    gm.MixtureOfTrees(2, max_iter=10, tol=0, shared_structure=True, random_state=0),
    gm.MixtureOfKikuchi(2, max_iter=3, tol=0, random_state=0),
]
TRAINING_ROW_COUNT = 500


def make_noisy_table(state_counts, flip_probability=0.3):
    """Return 8 dependent bits and an independent column for each number of states, as training and test rows."""
    rng = np.random.default_rng(0)
    bits = (rng.random((2500, 1)) < 0.5) ^ (rng.random((2500, 8)) < flip_probability)
    frame = pd.DataFrame(bits.astype(float)).add_prefix("bit")
    for index, state_count in enumerate(state_counts):
        frame[f"noise{index}"] = pd.Categorical(rng.integers(state_count, size=2500), range(state_count))
    return frame[:TRAINING_ROW_COUNT], frame[TRAINING_ROW_COUNT:]


@pytest.mark.parametrize("variant", ["one column", "sparse tables", "missing", "weighted"])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_noise_columns_do_not_lower_held_out_score(estimator, variant):
    rng = np.random.default_rng(1)
    training, test = make_noisy_table([250, 100, 12] if variant == "sparse tables" else [60])
    if variant == "missing":
        training = training.mask(rng.random(training.shape) < 0.2)
    weights = rng.uniform(0.1, 1, TRAINING_ROW_COUNT) if variant == "weighted" else None
    baseline = gm.Independent().fit(training, sample_weight=weights).score(test)
    assert clone(estimator).fit(training, sample_weight=weights).score(test) > baseline - 0.05


@pytest.mark.parametrize("state_count", [12, 60, 250, 1000])
@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_noise_column_is_a_leaf(state_count, missing_fraction):
    training, _ = make_noisy_table([state_count])
    training = training.mask(np.random.default_rng(1).random(training.shape) < missing_fraction)
    graph = gm.ChowLiuTree().fit(training).to_networkx()
    assert nx.is_tree(graph)
    assert graph.degree["noise0"] == 1
    assert gm.independence_graph(training, test="g2", order=0, confidence=0.999).degree["noise0"] == 0


def test_sparse_input_gives_the_dense_tree():
    rng = np.random.default_rng(0)
    table = np.repeat(rng.random((3000, 30)) < 0.01, 2, axis=1) * rng.integers(1, 3, size=(3000, 60))
    table[:, 0] = rng.integers(40, size=3000) * (rng.random(3000) < 0.3)
    states = [range(40), *[range(3)] * 59]
    dense, compressed = (gm.ChowLiuTree(states=states).fit(X) for X in (table, sparse.csr_array(table)))
    assert compressed.score(table) == pytest.approx(dense.score(table))
    assert compressed.to_networkx().degree[0] == 1


@pytest.mark.parametrize("confidence", [0, 0.99])
def test_dependence_is_kept_in_a_table_with_more_cells_than_rows(confidence):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=2000)
    frame = pd.DataFrame({"zip": codes, "city": rng.permutation(100)[codes], "region": codes % 5}).astype("category")
    model = gm.ChowLiuTree(confidence=confidence).fit(frame[:700])
    assert model.to_networkx().has_edge("zip", "city")
    assert model.score(frame[700:]) > -np.log(100) - 0.2


@pytest.mark.parametrize(("row_count", "missing_fraction"), [(500, 0), (5000, 0), (1000, 0.1)])
def test_junction_tree_on_a_grid_beats_a_tree(row_count, missing_fraction):
    rng = np.random.default_rng(0)
    network = gm.MarkovNetwork(reference.grid_factors(rng, 10, 0.8))
    rows = network.sample(row_count + 2000, random_state=0)
    training = np.where(rng.random((row_count, 100)) < missing_fraction, np.nan, rows[:row_count])
    score = gm.JunctionTree(network.to_networkx()).fit(training).score(rows[row_count:])
    assert score > gm.ChowLiuTree().fit(training).score(rows[row_count:]) + 0.3


def test_parity_survives_smoothing():
    bits = np.random.default_rng(0).integers(2, size=(400, 4))
    table = np.column_stack([bits, bits.sum(axis=1) % 2])
    assert gm.JunctionTree(nx.complete_graph(5)).fit(table).score(table) > -4 * np.log(2) - 0.02


def test_kikuchi_on_a_given_chordal_graph_is_smoothed_and_normalized():
    training, test = make_noisy_table([60])
    model = gm.KikuchiApproximation([("noise0", f"bit{index}") for index in range(8)]).fit(training)
    assert model.log_partition_ == pytest.approx(0, abs=1e-9)
    assert model.score(test) > gm.Independent().fit(training).score(test) - 0.05


def test_small_tables_get_only_the_prior():
    table = reference.random_codes(np.random.default_rng(0), 40, [3, 3])
    expected = (reference.contingency(table, [3, 3], (0, 1)) + 2 / 9) / 42
    np.testing.assert_allclose(gm.ChowLiuTree().fit(table).joint_marginal([0, 1]), expected.ravel())


def test_prior_zero_is_maximum_likelihood():
    training, _ = make_noisy_table([60])
    model = gm.ChowLiuTree(prior=0).fit(training)
    assert model.to_networkx().degree["noise0"] == 8
    assert model.score(training) == gm.ChowLiuTree(prior=0, regularize=False).fit(training).score(training)
