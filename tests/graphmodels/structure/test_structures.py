"""Region graphs, clique graphs and independence graphs. Examples and theorems are those of Santana (2004)."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from tests import reference

OCTAHEDRON = [{1, 2, 5}, {1, 3, 6}, {1, 2, 3}, {2, 3, 4}, {2, 4, 5}, {3, 4, 6}, {4, 5, 6}, {1, 5, 6}]


def collect_edges(cliques):
    return {frozenset(pair) for clique in cliques for pair in itertools.combinations(clique, 2)}


def make_random_graph(seed):
    rng = np.random.default_rng(seed)
    return nx.gnp_random_graph(int(rng.integers(1, 14)), rng.uniform(0.1, 0.8), seed=seed)


def test_octahedron_has_the_counting_numbers_of_example_4_2():
    edges = collect_edges(OCTAHEDRON)
    expected = dict.fromkeys(map(frozenset, OCTAHEDRON), 1) | dict.fromkeys(edges, -1)
    expected |= {frozenset([v]): 1 for v in range(1, 7)}
    assert gm.RegionGraph.from_graph(list(map(tuple, edges))).counting_numbers == expected


@pytest.mark.parametrize("seed", range(40))
def test_counting_numbers_match_the_reference(seed):
    graph = make_random_graph(seed)
    numbers = gm.RegionGraph.from_graph(graph).counting_numbers
    assert numbers == reference.counting_numbers(nx.find_cliques(graph))
    assert all(sum(c for region, c in numbers.items() if v in region) == 1 for v in graph)
    assert gm.RegionGraph.from_counting_numbers(numbers).counting_numbers == numbers


@pytest.mark.parametrize("seed", range(20))
def test_regions_are_closed_under_intersection(seed):
    rng = np.random.default_rng(seed)
    regions = [rng.permutation(list("abcdefg"))[: rng.integers(1, 6)].tolist() for _ in range(6)]
    assert gm.RegionGraph.from_regions(regions).counting_numbers == reference.counting_numbers(regions)


@pytest.mark.parametrize(
    ("numbers", "expected_message"),
    [({(0, 1): 1, (1, 2): 1}, "variable 1 add up to 2"), ({(0, 1): 2, (0,): -1, (1,): -1}, "no other")],
)
def test_invalid_counting_numbers_are_rejected(numbers, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        gm.RegionGraph.from_counting_numbers(numbers)


def assert_junction_tree(tree, nodes):
    tree_graph = tree.to_networkx()
    assert nx.is_forest(tree_graph)
    assert all(nx.is_connected(tree_graph.subgraph(c for c in tree.cliques if v in c)) for v in nodes)


@pytest.mark.parametrize("seed", range(40))
def test_chordal_graph_gives_equivalent_clique_and_region_structures(seed):
    graph, _ = nx.complete_to_chordal_graph(make_random_graph(seed))
    cliques = set(map(frozenset, nx.find_cliques(graph)))
    ordering = gm.CliqueOrdering.from_graph(graph)
    assert set(ordering.cliques) == cliques
    assert all(any(s <= c for c in ordering.cliques[:i]) for i, s in enumerate(ordering.separators) if s)
    for chordal in ("add", "drop"):
        tree = gm.CliqueTree.from_graph(graph, chordal)
        assert set(tree.cliques) == cliques
        assert_junction_tree(tree, graph)
    separators = {s: -tree.separators.count(s) for s in tree.separators if s}
    assert gm.RegionGraph.from_graph(graph).counting_numbers == dict.fromkeys(cliques, 1) | separators


@pytest.mark.parametrize("seed", range(40))
def test_junction_tree_adds_or_drops_edges(seed):
    graph = make_random_graph(seed)
    added = gm.CliqueTree.from_graph(graph)
    dropped = gm.CliqueTree.from_graph(graph, "drop")
    assert collect_edges(dropped.cliques) <= collect_edges(graph.edges) <= collect_edges(added.cliques)
    assert_junction_tree(added, graph)
    assert_junction_tree(dropped, graph)


@pytest.mark.parametrize("seed", range(40))
def test_clique_ordering_maximizes_the_overlap(seed):
    graph = make_random_graph(seed)
    covered = set()
    maximal = set(map(frozenset, nx.find_cliques(graph)))
    ordering = gm.CliqueOrdering.from_graph(graph)
    for clique, separator in zip(ordering.cliques, ordering.separators, strict=True):
        assert clique in maximal
        assert separator == clique & covered != clique
        assert len(separator) == max(len(c & covered) for c in maximal if c - covered)
        covered |= clique
    assert covered == set(graph)


def test_lattice_is_triangulated_at_its_treewidth():
    assert gm.CliqueTree.from_graph(nx.grid_2d_graph(18, 18)).width == 18


def test_graph_with_too_many_cliques_is_rejected(monkeypatch):
    monkeypatch.setattr("graphmodels.structure.graph.MAX_CLIQUES", 3**6 - 1)
    with pytest.raises(MemoryError, match="sparser graph"):
        gm.RegionGraph.from_graph(nx.complete_multipartite_graph(*[3] * 6))


def sample_potts_model(graph, card, row_count):
    network = gm.MarkovNetwork([(edge, 1 + 3 * np.eye(card)) for edge in graph.edges])
    return network.sample(row_count, random_state=0)


@pytest.mark.parametrize("test", ["chi2", "g2"])
@pytest.mark.parametrize("card", [2, 3])
@pytest.mark.parametrize(("graph", "order"), [(nx.path_graph("abcdef"), 1), (nx.cycle_graph("abcde"), 2)])
def test_true_graph_is_recovered_at_a_sufficient_test_order(test, card, graph, order):
    X = sample_potts_model(graph, card, 20_000)
    learnt, too_low = (gm.independence_graph(X, confidence=0.999, test=test, order=k) for k in (order, order - 1))
    assert collect_edges(learnt.edges) == collect_edges(graph.edges) < collect_edges(too_low.edges)


def test_false_positive_rate_matches_the_confidence():
    X = np.random.default_rng(0).integers(3, size=(500, 80))
    assert nx.density(gm.independence_graph(X, confidence=0.75, order=0)) == pytest.approx(0.25, abs=0.03)


def test_identical_columns_stay_connected():
    X = np.repeat(np.random.default_rng(0).integers(2, size=(200, 1)), 6, axis=1)
    assert nx.is_tree(gm.independence_graph(X))


def test_max_degree_keeps_the_strongest_edges():
    rng = np.random.default_rng(0)
    hub = rng.integers(2, size=5000)
    X = pd.DataFrame({"hub": hub} | {noise: hub ^ (rng.random(5000) < noise) for noise in (0.3, 0.1, 0.4, 0.2)})
    assert set(gm.independence_graph(X, confidence=0.9999, max_degree=2)["hub"]) == {0.1, 0.2}


def test_rows_per_context_limits_the_degree():
    X = np.random.default_rng(0).integers(2, size=(128, 40))
    models = (gm.KikuchiApproximation(confidence=0.5, order=0, narrow=False, rows_per_context=r) for r in (0, 8))
    assert [max(dict(model.fit(X).to_networkx().degree).values()) > 4 for model in models] == [True, False]
