"""The autoregressive network against its formula in NumPy."""

import numpy as np
import pytest

from cython_ext.vector.autoregressive_training import ProximalAdaGrad
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.autoregressive import DENSE_WEIGHT_NAMES, AutoregressiveNetwork
from tests import reference

SHAPES = [([2] * 5, 0), ([2, 3, 1, 4, 2], 16), ([2, 19, 3], 32), ([2] * 37 + [5] * 9, 48)]


def make_random_network(rng, cards, hidden_count):
    units = [(v, state) for v in rng.permutation(len(cards)) for state in rng.permutation(cards[v])[1:]]
    network = AutoregressiveNetwork(np.array(cards, np.int32), *np.array(units, np.int32).T.copy(), hidden_count, True)
    for name in DENSE_WEIGHT_NAMES:
        network.kernel.set_weights(name, rng.normal(0, 0.4, network.kernel.get_weights(name).shape))
    network.kernel.set_weights("direct", np.triu(rng.normal(0, 0.5, (len(units), len(units))), 1))
    return network


def get_weights(network):
    return {name: network.kernel.get_weights(name).astype(float) for name in (*DENSE_WEIGHT_NAMES, "direct")}


def compute_unit_log_probs(network, weights, codes):
    """Return the log probability of each unit's value, by [row, unit]."""
    is_on = (codes[:, network.unit_variables] == network.unit_states).astype(float)
    before = np.triu(np.ones((is_on.shape[1], is_on.shape[1])), 1)
    hidden = np.maximum(
        0, weights["start"] + np.einsum("rj,ji,jh->rih", is_on, before, weights["inward"], optimize=True)
    )
    logits = weights["bias"] + is_on @ (weights["direct"] * before) + (hidden * weights["outward"]).sum(axis=2)
    is_evaluated = is_on @ (before * (network.unit_variables[:, None] == network.unit_variables)) == 0
    return -np.logaddexp(0, (1 - 2 * is_on) * logits) * is_evaluated


@pytest.mark.parametrize(("cards", "hidden_count"), SHAPES)
def test_scores_match_the_formula(cards, hidden_count):
    rng = np.random.default_rng(0)
    network = make_random_network(rng, cards, hidden_count)
    codes = reference.random_codes(rng, 150, cards)
    observed = rng.random(codes.shape) < 0.5
    terms = compute_unit_log_probs(network, get_weights(network), codes)
    rows = PackedRows.from_codes(codes, network.cards)
    observed_mask = PackedRows.from_codes(observed, np.full_like(network.cards, 2))
    expected = terms.sum(axis=1), (terms * ~observed[:, network.unit_variables]).sum(axis=1)
    np.testing.assert_allclose(
        network.compute_log_prob_and_proposal(rows, observed_mask), expected, rtol=1e-5, atol=1e-5
    )
    np.testing.assert_array_equal(
        AutoregressiveNetwork.from_arrays(network.to_arrays()).compute_log_prob(rows), network.compute_log_prob(rows)
    )


@pytest.mark.parametrize(("cards", "hidden_count"), SHAPES[:3])
def test_probabilities_sum_to_one_and_samples_match_them(cards, hidden_count):
    rng = np.random.default_rng(1)
    network = make_random_network(rng, cards, hidden_count)
    states = reference.all_states(cards)
    p = np.exp(network.compute_log_prob(PackedRows.from_codes(states, network.cards)))
    assert p.sum() == pytest.approx(1, abs=1e-12)
    seeds = rng.integers(2**64, size=50_001, dtype=np.uint64)
    reference.assert_follows(network.sample_rows(seeds).to_codes(), p.reshape(cards))
    for state in range(3 if cards[1] > 2 else 2):
        row = PackedRows.from_evidence(network.cards, np.where(np.arange(len(cards)) == 1, state, -1))
        proposal = np.exp(
            (compute_unit_log_probs(network, get_weights(network), states) * (network.unit_variables != 1)).sum(axis=1)
        )
        codes = network.propose_completions(row.take_rows(np.zeros(len(seeds), int)), seeds).to_codes()
        reference.assert_follows(codes, (proposal * (states[:, 1] == state)).reshape(cards))


@pytest.mark.parametrize(("cards", "hidden_count"), SHAPES)
def test_training_step_matches_the_numerical_gradient(cards, hidden_count):
    rng = np.random.default_rng(2)
    network = make_random_network(rng, cards, hidden_count)
    codes = reference.random_codes(rng, 64, cards)
    before = get_weights(network)
    baseline = compute_unit_log_probs(network, before, codes)
    # A large epsilon makes each step the same multiple of its gradient, within the 4% error of the inverse root.
    settings = {"learning_rate": 1e4, "lasso": 0, "ridge": 0, "epsilon": 1e12, "decay": 1}
    ProximalAdaGrad(network.kernel).run_epoch(PackedRows.from_codes(codes, network.cards), settings, settings, 0, 0)
    for name, after in get_weights(network).items():
        for _ in range(min(3, after.size)):
            index = tuple(rng.integers(after.shape))
            perturbed = before[name].copy()
            perturbed[index] += 1e-6
            gradient = (compute_unit_log_probs(network, before | {name: perturbed}, codes) - baseline).sum() / 1e-6
            assert (after - before[name])[index] * 100 == pytest.approx(gradient, rel=0.05, abs=1e-3)
