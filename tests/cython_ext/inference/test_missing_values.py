"""Elimination of missing values, against enumeration of the joint distribution."""

import numpy as np
import pytest

from cython_ext.inference.missing_values import MissingValueEliminator
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from cython_ext.vector.scoring import sum_tables
from tests import reference
from tests.cython_ext.helpers import flatten_factors, pack_codes

ROW_COUNT = 70
SAMPLE_COUNT = 20_000


@pytest.mark.parametrize("seed", range(30))
def test_sums_modes_expected_counts_and_samples_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    factors, cards = reference.random_factors(rng, zeros=0.2 if seed % 2 else 0)
    layout, log_cells = flatten_factors(factors, cards)
    joint = reference.joint(factors, cards).ravel()
    states = reference.all_states(cards)
    codes = states[rng.choice(len(states), ROW_COUNT, p=joint / joint.sum())]
    observed_mask = rng.random(codes.shape) < rng.random((ROW_COUNT, 1))
    weights = rng.random(ROW_COUNT)
    rows = pack_codes(codes, cards, observed_mask)
    eliminator = MissingValueEliminator(layout, log_cells, rng.permutation(len(cards)).astype(np.int32), np.inf)
    is_consistent = ((states == codes[:, None]) | ~observed_mask[:, None]).all(axis=2)
    posteriors = joint * is_consistent  # [row, joint state], unnormalised

    log_sums = sum_tables(layout, log_cells, rows) + eliminator.compute_log_sums(rows)
    np.testing.assert_allclose(log_sums, np.log(posteriors.sum(axis=1)), atol=1e-12)

    mode_words, _ = eliminator.complete_rows(rows, np.arange(ROW_COUNT), None)
    mode_indices = np.ravel_multi_index(PackedRows.from_words(mode_words, rows.cards).to_codes().T, cards)
    np.testing.assert_allclose(posteriors[np.arange(ROW_COUNT), mode_indices], posteriors.max(axis=1))

    state_weights = weights @ (posteriors / posteriors.sum(axis=1, keepdims=True))
    expected_counts = [reference.contingency(states, cards, scope, state_weights).ravel() for scope, _ in factors]
    counts = eliminator.compute_expected_counts(rows, weights) + TableCounter(rows, weights).count_tables(layout)
    np.testing.assert_allclose(counts, np.concatenate(expected_counts), atol=1e-10)

    least_observed_row = observed_mask.sum(axis=1).argmin()
    seeds = rng.integers(2**64, size=SAMPLE_COUNT, dtype=np.uint64)
    sample_words, _ = eliminator.complete_rows(rows, np.full(SAMPLE_COUNT, least_observed_row), seeds)
    samples = PackedRows.from_words(sample_words, rows.cards).to_codes()
    reference.assert_follows(samples, posteriors[least_observed_row].reshape(cards))
