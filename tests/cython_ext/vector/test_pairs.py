"""The statistics of all pairs of variables, against SciPy and direct computation."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import xlogy

from cython_ext.vector.counting import TableCounter
from cython_ext.vector.pairs import compute_pair_statistics
from tests import reference
from tests.cython_ext.helpers import CARDS, ROW_COUNTS, generate_data, pack_codes


def compute_all_statistics(codes, cards, weights, pearson, observed_mask=None):
    """Return the matrix of χ² or G² by their definitions. One matrix product gives the tables of all pairs."""
    one_hot = np.hstack([codes[:, [variable]] == np.arange(card) for variable, card in enumerate(cards)]).astype(float)
    if observed_mask is not None:
        one_hot *= np.repeat(observed_mask, cards, axis=1)
    observed = one_hot.T @ (one_hot if weights is None else one_hot * weights[:, None])
    membership = np.repeat(np.eye(len(cards)), cards, axis=0)  # [state, variable]
    is_same_variable = membership @ membership.T
    totals = is_same_variable @ observed @ is_same_variable
    with np.errstate(divide="ignore", invalid="ignore"):
        expected = (observed @ is_same_variable) * (is_same_variable @ observed) / totals
        terms = (observed - expected) ** 2 / expected if pearson else 2 * xlogy(observed, observed / expected)
    statistics = membership.T @ np.where(expected > 0, terms, 0) @ membership
    np.fill_diagonal(statistics, 0)
    return statistics


@pytest.mark.parametrize("pearson", [False, True])
def test_statistics_match_scipy(pearson):
    cards = CARDS["mixed"]
    codes, weights = generate_data(200, cards, is_weighted=True)
    statistics, _ = compute_pair_statistics(TableCounter(pack_codes(codes, cards), weights), pearson)
    for pair in itertools.combinations(range(len(cards)), 2):
        expected, _ = reference.independence_statistic(reference.contingency(codes, cards, pair, weights), pearson)
        assert statistics[pair] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("row_count", "cards"),
    [*itertools.product(ROW_COUNTS, CARDS.values()), (150, [2] * 70), (150, [1, 1]), (150, [3, 2, 9] * 7)],
)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("pearson", [False, True])
def test_statistics_match_definition(row_count, cards, is_weighted, pearson):
    codes, weights = generate_data(row_count, cards, is_weighted)
    statistics, seen_state_counts = compute_pair_statistics(TableCounter(pack_codes(codes, cards), weights), pearson)
    np.testing.assert_array_equal(statistics, statistics.T)
    np.testing.assert_allclose(statistics, compute_all_statistics(codes, cards, weights, pearson), rtol=0, atol=1e-8)
    counted_codes = codes[weights > 0] if is_weighted else codes
    assert seen_state_counts.tolist() == [len(np.unique(column)) for column in counted_codes.T]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_statistics_of_long_table_with_dense_and_sparse_chunks(is_weighted):
    rng = np.random.default_rng(0)
    cards = [2] * 61 + [5] * 6 + [2] * 10
    codes = rng.integers(cards, size=(14_000, len(cards)))
    codes[:2500] = 1
    codes[9000:][rng.random((5000, len(cards))) >= 0.02] = 0
    weights = rng.random(len(codes)) * (rng.random(len(codes)) < 0.9) if is_weighted else None
    statistics, _ = compute_pair_statistics(TableCounter(pack_codes(codes, cards), weights), pearson=False)
    np.testing.assert_allclose(statistics, compute_all_statistics(codes, cards, weights, pearson=False))


@pytest.mark.parametrize("cards", [[2] * 70, [3, 1, 2, 9, 4] * 4])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("pearson", [False, True])
def test_pair_is_tested_on_rows_where_both_are_observed(cards, is_weighted, pearson):
    rng = np.random.default_rng(0)
    codes = reference.random_codes(rng, 200, cards)
    weights = rng.random(len(codes)) if is_weighted else None
    observed_mask = rng.random(codes.shape) < np.linspace(0, 1.2, len(cards))  # from never to always observed
    counter = TableCounter(pack_codes(codes, cards, observed_mask), weights)
    statistics, seen_state_counts = compute_pair_statistics(counter, pearson)
    expected = compute_all_statistics(codes, cards, weights, pearson, observed_mask)
    np.testing.assert_allclose(statistics, expected, rtol=0, atol=1e-7)
    observed_columns = [column[is_observed] for column, is_observed in zip(codes.T, observed_mask.T, strict=True)]
    assert seen_state_counts.tolist() == [len(np.unique(column)) for column in observed_columns]


def compute_null_mean(table):
    """Return the exact mean of G² over all tables with these margins."""
    total = int(table.sum())
    row_counts = table.sum(axis=1)
    column_counts = table.sum(axis=0)
    row_counts = row_counts[row_counts > 0, None, None]
    column_counts = column_counts[column_counts > 0, None]
    cells = np.arange(min(row_counts.max(), column_counts.max()) + 1)
    probabilities = stats.hypergeom.pmf(cells, total, row_counts, column_counts)
    return 2 * (probabilities * xlogy(cells, cells * total / (row_counts * column_counts))).sum()


@pytest.mark.parametrize("missing_fraction", [0, 0.3])
@pytest.mark.parametrize("pearson", [False, True])
def test_penalty_follows_mean_under_independence(pearson, missing_fraction):
    rng = np.random.default_rng(0)
    cards = [2, 70, 5, 1, 9]
    codes = reference.random_codes(rng, 150, cards)
    observed_mask = rng.random(codes.shape) >= missing_fraction
    counter = TableCounter(pack_codes(codes, cards, observed_mask if missing_fraction else None))
    unpenalized, _ = compute_pair_statistics(counter, pearson)
    centered, _ = compute_pair_statistics(counter, pearson, penalty_deviations=0)
    penalized, _ = compute_pair_statistics(counter, pearson, penalty_deviations=2)
    for pair in [(0, 1), (1, 2), (2, 4), (0, 4)]:
        table = reference.contingency(codes[observed_mask[:, pair].all(axis=1)], cards, pair)
        expected = reference.independence_statistic(table, True)[1] if pearson else compute_null_mean(table)
        null_mean = 1 + unpenalized[pair] - centered[pair]
        assert null_mean == pytest.approx(expected, abs=0.3 * np.sqrt(2 * expected))
        assert centered[pair] - penalized[pair] == pytest.approx(2 * (np.sqrt(2 * null_mean) - np.sqrt(2)))
    assert not penalized[3].round(9).any()
