"""Contingency tables and their sums, against NumPy."""

import numpy as np
import pytest
from scipy import sparse

from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics
from cython_ext.vector.scoring import sum_tables
from cython_ext.vector.sparse_rows import SparseRows
from tests import reference
from tests.cython_ext.helpers import CARDS, ROW_COUNTS, flatten_factors, generate_data, pack_codes

SCOPES = [[], [1], [0], [3, 0], [6, 2, 4], [0, 1, 2, 3], [6, 5, 4, 3, 2, 1, 0]]


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("cards", CARDS.values(), ids=CARDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_counts_match_reference(row_count, cards, is_weighted):
    codes, weights = generate_data(row_count, cards, is_weighted)
    expected = np.concatenate([reference.contingency(codes, cards, scope, weights).ravel() for scope in SCOPES])
    actual = TableCounter(pack_codes(codes, cards), weights).count_tables(Layout.from_lists(cards, SCOPES))
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_counts_exclude_rows_with_missing_value_in_scope(is_weighted):
    cards = CARDS["mixed"]
    codes, weights = generate_data(700, cards, is_weighted)
    observed_mask = np.random.default_rng(1).random(codes.shape) < 0.8
    counter = TableCounter(pack_codes(codes, cards, observed_mask), weights)
    is_known = observed_mask | (np.array(cards) == 1)
    for scope in SCOPES:
        scope_weights = np.where(is_known[:, scope].all(axis=1), weights if is_weighted else 1, 0)
        expected = reference.contingency(codes, cards, scope, scope_weights).ravel()
        np.testing.assert_allclose(counter.count_tables(Layout.from_lists(cards, [scope])), expected)


@pytest.mark.parametrize("cards", [[2] * 70, [3, 1, 2, 9, 4] * 4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_rows_match_dense_rows_without_being_densified(cards, is_weighted, monkeypatch):
    monkeypatch.setattr("cython_ext.vector.sparse_rows.MAX_CHUNK_BYTES", 1)
    cards = np.array(cards, np.int32)
    codes, weights = generate_data(1300, cards, is_weighted)
    codes[np.random.default_rng(0).random(len(codes)) < 0.8] = 0
    sparse_counter = TableCounter(SparseRows(cards, sparse.csr_array(codes.astype(np.uint8))), weights)
    dense_counter = TableCounter(pack_codes(codes, cards), weights)
    layout = Layout.from_lists(cards, [[0, 3], [4], [2, 1, 0]])
    np.testing.assert_allclose(sparse_counter.count_tables(layout), dense_counter.count_tables(layout))
    statistics, seen_state_counts = compute_pair_statistics(sparse_counter, pearson=False)
    expected_statistics, expected_state_counts = compute_pair_statistics(dense_counter, pearson=False)
    np.testing.assert_allclose(statistics, expected_statistics, atol=1e-8)
    np.testing.assert_array_equal(seen_state_counts, expected_state_counts)
    assert "blocks" not in vars(sparse_counter.rows)
    np.testing.assert_array_equal(sparse_counter.rows.to_codes(), codes)


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("cards", CARDS.values(), ids=CARDS)
def test_sum_tables_matches_log_of_factor_product(row_count, cards):
    rng = np.random.default_rng(row_count)
    scopes = [rng.permutation(len(cards))[:length].tolist() for length in (0, 1, 1, 2, 2, 3, 4, 5, 7)]
    factors = [(scope, rng.random([cards[variable] for variable in scope])) for scope in scopes]
    factors[-1][1][..., 0] = 0
    codes = reference.random_codes(rng, row_count, cards)
    log_products = sum_tables(*flatten_factors(factors, cards), pack_codes(codes, cards))
    np.testing.assert_allclose(np.exp(log_products), reference.joint(factors, cards)[tuple(codes.T)])
