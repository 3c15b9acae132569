"""Gibbs sampling, against enumeration of the joint distribution."""

import numpy as np
import pytest

from cython_ext.containers.scopes import Layout
from cython_ext.vector.gibbs import SCAN_ORDERS, GibbsSampler
from cython_ext.vector.packed_rows import PackedRows
from tests import reference
from tests.cython_ext.helpers import flatten_factors


@pytest.mark.parametrize("scan_order", SCAN_ORDERS)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sites", [[[0], [1], [2], [3], [4]], [[0, 3], [4, 1, 2], [3, 2]]], ids=["single", "blocked"])
def test_chains_converge_to_joint_distribution(scan_order, seed, sites):
    factors, cards = reference.random_factors(np.random.default_rng(seed), 5, max_card=2 + seed)
    rows = PackedRows.zeros(np.array(cards, np.int32), 20_001)
    sampler = GibbsSampler(*flatten_factors(factors, cards), Layout.from_lists(cards, sites))
    sampler.run_sweeps(rows, 60, scan_order, seed)
    reference.assert_follows(rows.to_codes(), reference.joint(factors, cards))


@pytest.mark.parametrize("card", [2, 3])
def test_one_fixed_sweep_follows_tempered_conditionals_and_updates_state_counts(card):
    rng = np.random.default_rng(card)
    cards = [card] * 3
    exponents = np.array([1, 0.5, 2, 1.0])
    factors = [(scope, rng.random([card] * len(scope)) + 0.1) for scope in ([0, 1], [2, 1], [0], [0, 1, 2])]
    factors[1][1][1, 1] = 0
    tempered = [(scope, table**exponent) for (scope, table), exponent in zip(factors, exponents, strict=True)]
    joint = reference.joint(tempered, cards)
    # Each variable is drawn given the new states of the earlier ones, and state 0 of the later ones.
    slices = [([0], joint[:, 0, 0]), ([0, 1], joint[:, :, 0]), ([0, 1, 2], joint)]
    conditionals = [(scope, table / table.sum(axis=-1, keepdims=True)) for scope, table in slices]

    rows = PackedRows.zeros(np.array(cards, np.int32), 64_000)
    state_counts = np.zeros((1000, 3 * card, 64), np.uint32)
    sampler = GibbsSampler(*flatten_factors(factors, cards), Layout.from_singletons(rows.cards))
    sampler.run_sweeps(rows, 1, "fixed", 0, exponents, state_counts)
    reference.assert_follows(rows.to_codes(), reference.joint(conditionals, cards))
    one_hot = np.eye(card)[rows.to_codes()].reshape(1000, 64, -1)
    np.testing.assert_array_equal(state_counts, one_hot.swapaxes(1, 2))


@pytest.mark.parametrize(("scan_order", "expected_fraction"), [("fixed", 0), ("permutation", 0), ("random", 0.95**20)])
def test_only_random_scan_leaves_variables_unvisited(scan_order, expected_fraction):
    rows = PackedRows.zeros(np.full(20, 2, np.int32), 64_000)
    factors = [([variable], [0, 1]) for variable in range(20)]  # a visit sets a variable to 1
    sampler = GibbsSampler(*flatten_factors(factors, rows.cards), Layout.from_singletons(rows.cards))
    sampler.run_sweeps(rows, 1, scan_order, 0)
    assert 1 - rows.to_codes().mean() == pytest.approx(expected_fraction, abs=0.01)
