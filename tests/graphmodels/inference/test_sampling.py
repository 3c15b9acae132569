"""Gibbs sampling and annealed importance sampling, against enumeration."""

import itertools

import networkx as nx
import numpy as np
import pytest

import graphmodels as gm
from tests import reference


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("blocks", [1, 3, [[0, 2], [2, 4, 5]]])
def test_gibbs_marginals_are_within_their_standard_errors(seed, blocks):
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, 7)
    evidence = reference.possible_evidence(rng, reference.joint(factors, cards))
    table = reference.joint(factors, cards, evidence)
    actual = gm.MarkovNetwork(factors).marginals(evidence, gm.Gibbs(blocks=blocks), random_state=seed)
    assert actual.diagnostics["r_hat"].max() <= 1.05
    assert actual.diagnostics["stderr"].max() <= 0.002
    for v, stderr in actual.diagnostics["stderr"].items():
        np.testing.assert_allclose(actual[v], reference.marginal(table, [v]), atol=4.5 * stderr + 1e-4)


def test_effective_sample_size_matches_a_known_autocorrelation():
    """In a fixed scan order, a spin of this pair has autocorrelation 0.8² a sweep."""
    network = gm.MarkovNetwork([((0, 1), [[9, 1], [1, 9]])])
    actual = network.marginals(method=gm.Gibbs(2000, "fixed", chains=2000), random_state=0)
    np.testing.assert_allclose(actual.diagnostics["ess"], 2000 * 1000 * (1 - 0.64) / (1 + 0.64), rtol=0.12)


def test_chains_that_cannot_mix_raise_unless_blocked():
    network = gm.MarkovNetwork([((0, 1), np.diag([1, 3]))])
    for query in (network.marginals, network.sample):
        with pytest.raises(gm.ConvergenceError, match="R-hat"):
            query(method=gm.Gibbs(chains=64), random_state=0)
    stuck = network.marginals(method=gm.Gibbs(100, max_r_hat=None), random_state=0)
    assert stuck.diagnostics["r_hat"].min() > 10
    assert network.marginals(method=gm.Gibbs(blocks=2), random_state=0)[0][1] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("sweeps", [0, 3])
def test_chains_stay_in_the_support(sweeps):
    """Colourings of a graph: about one state in 10^14 is possible."""
    graph = nx.random_regular_graph(4, 40, seed=0)
    network = gm.MarkovNetwork([(edge, 1 - np.eye(3)) for edge in graph.edges])
    rows = network.sample(100, {0: 2}, "gibbs", sweeps=sweeps, random_state=0)
    assert (rows[:, 0] == 2).all()
    assert all((rows[:, a] != rows[:, b]).all() for a, b in graph.edges)
    assert len(np.unique(rows, axis=0)) > 90


@pytest.mark.parametrize("seed", range(60))
def test_initial_state_search_is_complete(seed):
    rng = np.random.default_rng(seed)
    factors = [(scope, rng.random((3, 3)) < 0.62) for scope in itertools.combinations(range(6), 2)]
    network = gm.MarkovNetwork(factors)
    table = reference.joint(factors, [3] * 6)
    if table.any():
        assert table[tuple(network.sample(20, method="gibbs", sweeps=0, random_state=0).T)].all()
    else:
        with pytest.raises(gm.ZeroProbabilityError):
            network.sample(20, method="gibbs", sweeps=0)


@pytest.mark.parametrize("seed", range(12))
def test_ais_estimate_is_within_its_standard_error(seed):
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, 7, zeros=0.2 if seed % 2 else 0)
    evidence = reference.possible_evidence(rng, reference.joint(factors, cards))
    estimate = gm.MarkovNetwork(factors).log_partition(evidence, "ais", random_state=seed)
    assert estimate.stderr <= 0.02
    assert estimate == pytest.approx(
        np.log(reference.joint(factors, cards, evidence).sum()), abs=4 * estimate.stderr + 1e-6
    )


def test_ais_standard_error_is_calibrated():
    network = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 6, 1))
    estimates = [network.log_partition(method=gm.AIS(steps=100), random_state=seed) for seed in range(60)]
    expected = network.log_partition()
    scores = np.array([(estimate - expected) / estimate.stderr for estimate in estimates])
    assert abs(scores.mean()) < 0.5
    assert 0.7 < scores.std() < 1.4


def test_ais_finds_a_mode_that_the_proposal_misses():
    """The data are nearly all zeros, but the approximation overcounts each edge, and has its mode at all ones."""
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 12)) < np.where(rng.random((20_000, 1)) < 0.002, 0.9, 0.001)
    field = gm.KikuchiApproximation(nx.complete_bipartite_graph(6, 6)).fit(X).distribution_
    assert field.normaliser > 20
    for seed in range(3):
        estimate = field.compute_log_partition(None, gm.AIS(steps=300), np.random.default_rng(seed))
        assert estimate == pytest.approx(field.normaliser, abs=4 * estimate.stderr)


@pytest.mark.parametrize("probability", [1e-12, 1e-100])
def test_ais_handles_evidence_that_forces_a_rare_state(probability):
    network = gm.MarkovNetwork([(("a", "b"), np.eye(2)), (("a",), [1, probability])])
    assert network.log_partition({"b": 1}, "ais", random_state=0) == pytest.approx(np.log(probability), abs=0.08)


def test_ais_with_too_few_steps_raises():
    network = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 12, 3))
    with pytest.raises(gm.ConvergenceError, match="effective chains"):
        network.log_partition(method=gm.AIS(steps=3), random_state=0)


@pytest.mark.parametrize("method", ["kikuchi", "gibbs"])
def test_approximate_marginals_of_a_mixture_match_exact_ones(method):
    model = gm.MixtureOfTrees(2, random_state=0).fit(
        reference.random_codes(np.random.default_rng(0), 500, [2, 3, 2, 3, 2])
    )
    actual = model.marginals({1: 2}, method, random_state=0)
    exact = model.marginals({1: 2})
    np.testing.assert_allclose(np.concatenate(list(actual.values())), np.concatenate(list(exact.values())), atol=0.01)
