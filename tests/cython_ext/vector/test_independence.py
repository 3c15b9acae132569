"""Conditional independence tests and edge pruning, against SciPy and NetworkX."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import graphmodels as gm
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.independence import MAX_DEGREES_OF_FREEDOM, IndependenceTest
from tests import reference
from tests.cython_ext.helpers import CARDS, generate_data, pack_codes


def compute_conditional_statistic(codes, cards, x, y, conditioning_set, weights, pearson):
    """Return the statistic and the degrees of freedom, each summed over the strata."""
    strata = reference.contingency(codes, cards, [*conditioning_set, x, y], weights).reshape(-1, cards[x], cards[y])
    return np.sum([reference.independence_statistic(table, pearson) for table in strata], axis=0)


def compute_critical_values(confidence):
    return np.append(np.inf, stats.chi2.ppf(confidence, np.arange(1, MAX_DEGREES_OF_FREEDOM + 1)))


def shuffle_all_edges(rng, vertex_count):
    return rng.permutation(list(itertools.combinations(range(vertex_count), 2))).astype(np.int32)


@pytest.mark.parametrize("cards", CARDS.values(), ids=CARDS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("pearson", [False, True])
def test_conditional_statistic_matches_scipy(cards, is_weighted, pearson):
    codes, weights = generate_data(333, cards, is_weighted)
    test = IndependenceTest(TableCounter(pack_codes(codes, cards), weights), pearson)
    for x, y, *conditioning_set in [(0, 3), (6, 2, 0), (1, 4, 5), (3, 5, 0, 4)]:
        expected = compute_conditional_statistic(codes, cards, x, y, conditioning_set, weights, pearson)
        assert test(x, y, conditioning_set) == pytest.approx(expected)


@pytest.mark.parametrize("max_order", [1, 2])
def test_prune_edges_matches_sequential_deletion(max_order):
    cards = [2, 3, 2, 2, 3, 2, 2]
    codes, _ = generate_data(300, cards, is_weighted=False)
    edges = shuffle_all_edges(np.random.default_rng(0), len(cards))
    critical_values = compute_critical_values(0.9)
    graph = nx.Graph(edges.tolist())
    for order, (x, y) in itertools.product(range(1, max_order + 1), edges):
        if not graph.has_edge(x, y):
            continue
        common_neighbours = set(nx.common_neighbors(graph, x, y))
        neighbours = {*graph[x], *graph[y]} - {x, y}
        for conditioning_set in filter(common_neighbours.intersection, itertools.combinations(neighbours, order)):
            statistic, degrees = compute_conditional_statistic(codes, cards, x, y, conditioning_set, None, True)
            if statistic <= critical_values[int(degrees)]:
                graph.remove_edge(x, y)
                break
    test = IndependenceTest(TableCounter(pack_codes(codes, cards)), pearson=True)
    is_kept = test.prune_edges(edges, max_order, critical_values)
    assert is_kept.tolist() == [graph.has_edge(*edge) for edge in edges]
    assert 0 < is_kept.sum() < len(edges)


@pytest.mark.parametrize("max_order", [1, 2])
def test_prune_edges_is_independent_of_thread_count(max_order):
    rng = np.random.default_rng(max_order)
    codes = (rng.random((9000, 40)) < 0.1).cumsum(axis=1) % 2  # a Markov chain
    edges = shuffle_all_edges(rng, 40)
    critical_values = compute_critical_values(0.7)
    test = IndependenceTest(TableCounter(pack_codes(codes, [2] * 40)), pearson=False)
    with gm.config_context(threads=1):
        serial_result = test.prune_edges(edges, max_order, critical_values)
    with gm.config_context(threads=3):
        parallel_result = test.prune_edges(edges, max_order, critical_values)
    np.testing.assert_array_equal(parallel_result, serial_result)
    assert 39 <= serial_result.sum() < 300
