"""Structure learning on data from known graphs, and the options of the mixtures."""

import networkx as nx
import numpy as np
import pytest

import graphmodels as gm
from cython_ext.containers.scopes import Layout
from cython_ext.vector.counting import TableCounter
from cython_ext.vector.packed_rows import PackedRows
from graphmodels.distributions.maximum_entropy import MaximumEntropyCounts
from tests import reference

POLYTREE = [(0, 2), (1, 2), (2, 3), (3, 5), (4, 5), (3, 6)]
CODES = reference.random_codes(np.random.default_rng(0), 1000, [2, 3, 2, 1, 4, 2])


def sample_noisy_or_network(arcs, variable_count, row_count=6000, seed=0):
    """Return bits that are each a noisy OR of their parents, which must have lower indices."""
    rng = np.random.default_rng(seed)
    bits = np.zeros((row_count, variable_count), int)
    for v in range(variable_count):
        parents = [a for a, b in arcs if b == v]
        bits[:, v] = bits[:, parents].any(axis=1) ^ (rng.random(row_count) < (0.12 if parents else 0.35))
    return bits


def to_edge_set(pairs):
    return set(map(frozenset, pairs))


@pytest.mark.parametrize("method", ["lpa", "bivariate"])
def test_polytree_is_recovered_with_its_directions(method):
    assert set(gm.Polytree(method=method, confidence=0.999).fit(sample_noisy_or_network(POLYTREE, 7)).arcs_) == set(
        POLYTREE
    )


@pytest.mark.parametrize(
    "settings", [{}, {"search": "add"}, {"metric": "k2", "penalty": "aic"}, {"local_structure": True}]
)
def test_bayesian_network_is_recovered(settings):
    arcs = [*POLYTREE, (2, 7), (6, 7)]
    test = sample_noisy_or_network([*POLYTREE, (2, 7), (6, 7)], 9, seed=1)
    model = gm.BayesianNetwork(**settings).fit(sample_noisy_or_network(arcs, 9))
    assert to_edge_set(arcs) <= to_edge_set(model.arcs_)
    assert len(model.arcs_) <= len(arcs) + 4
    true_model = gm.JunctionTree(nx.moral_graph(nx.DiGraph(arcs))).fit(sample_noisy_or_network(arcs, 9))
    assert model.score(test) > true_model.score(test) - 0.01


@pytest.mark.parametrize("method", ["lpa", "bivariate"])
def test_max_parents_does_not_change_the_polytree_skeleton(method):
    for seed in range(25):
        noise = np.random.default_rng(seed).integers(2, size=(60, 20))
        limited, unlimited = (
            gm.Polytree(method=method, confidence=0.75, max_parents=k).fit(noise).arcs_ for k in (2, 9)
        )
        assert to_edge_set(limited) == to_edge_set(unlimited)
        assert max(dict(nx.DiGraph(limited).in_degree).values()) <= 2


def test_warm_start_removes_obsolete_arcs():
    model = gm.BayesianNetwork(warm_start=True).fit(sample_noisy_or_network([(0, 1), (1, 2)], 4))
    assert to_edge_set(model.fit(sample_noisy_or_network([(0, 1), (2, 3)], 4)).arcs_) == to_edge_set([(0, 1), (2, 3)])
    assert len(model.set_params(search="add").fit(sample_noisy_or_network([], 4)).arcs_) == 2


def test_decision_trees_share_parameters_between_contexts():
    bits = sample_noisy_or_network([(0, 4), (1, 4), (2, 4), (3, 4)], 5)
    model = gm.BayesianNetwork(local_structure=True).fit(bits)
    assert len(np.unique(model.distribution_.factors.log_cells)) < model.distribution_.factors.layout.cell_count


def test_narrow_network_supports_exact_inference():
    bits = reference.random_codes(np.random.default_rng(0), 3000, [2] * 120)
    with gm.config_context(memory_limit=2**25):
        assert len(gm.BayesianNetwork().fit(bits).marginals({0: 1})) == 120
        with pytest.raises(MemoryError):
            gm.BayesianNetwork(narrow=False, penalty=0.1).fit(bits).marginals({0: 1})


def test_chain_is_recovered():
    order = np.random.default_rng(0).permutation(8)
    bits = sample_noisy_or_network([(v, v + 1) for v in range(7)], 8)[:, order]
    assert to_edge_set((order[a], order[b]) for a, b in gm.Chain().fit(bits).arcs_) == to_edge_set(
        (v, v + 1) for v in range(7)
    )


def test_independent_groups_are_recovered():
    model = gm.MarginalProduct().fit(sample_noisy_or_network([(0, 3), (3, 5), (1, 4), (4, 6), (1, 7)], 8))
    assert set(model.structure_.cliques) == to_edge_set([(0, 3, 5), (1, 4, 6, 7), (2,)])


def test_markov_network_is_recovered_by_score_and_by_tests():
    grid = list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3)).edges)
    rows = gm.MarkovNetwork([(edge, [[2, 1], [1, 2]]) for edge in grid]).sample(20_000, random_state=0)
    by_score = gm.KikuchiApproximation(narrow=False, test="bic").fit(rows)
    assert to_edge_set(by_score.to_networkx().edges) == to_edge_set(grid)
    assert not by_score.is_chordal_
    by_tests = gm.KikuchiApproximation(narrow=False, confidence=0.999, order=2).fit(rows)
    assert to_edge_set(grid) <= to_edge_set(by_tests.to_networkx().edges)
    assert len(by_tests.to_networkx().edges) <= len(grid) + 4  # some separators have three variables


@pytest.mark.parametrize("seed", range(10))
def test_is_chordal_matches_networkx(seed):
    graph = nx.gnp_random_graph(6, 0.55, seed)
    assert gm.KikuchiApproximation(graph).fit(CODES).is_chordal_ == nx.is_chordal(graph)


def test_maximum_entropy_table_has_the_pairwise_margins_and_no_three_way_interaction():
    cards = np.array([2, 3, 2, 1, 4, 2], np.int32)
    counts = MaximumEntropyCounts(TableCounter(PackedRows.from_codes(CODES, cards)))
    table = counts.count_tables(Layout.from_lists(cards, [[0, 2, 5]])).reshape(2, 2, 2)
    for axis, pair in enumerate([(2, 5), (0, 5), (0, 2)]):
        np.testing.assert_allclose(table.sum(axis=axis), reference.contingency(CODES, cards, pair), rtol=1e-4)
    assert np.diff(np.diff(np.diff(np.log(table), axis=0), axis=1), axis=2).item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("mixture", [gm.MixtureOfTrees, gm.MixtureOfKikuchi])
def test_choice_variable_gives_one_component_for_each_state(mixture):
    model = mixture(choice_variable=1, prior=0).fit(CODES)
    np.testing.assert_allclose(model.weights_, np.bincount(CODES[:, 1]) / 1000)
    np.testing.assert_array_equal(model.predict(CODES), CODES[:, 1])


@pytest.mark.parametrize("mixture", [gm.MixtureOfTrees, gm.MixtureOfKikuchi])
def test_shared_structure_gives_all_components_one_graph(mixture):
    bits = np.vstack(
        [sample_noisy_or_network([(0, 1), (1, 2)], 5, 500), 1 - sample_noisy_or_network([(0, 1), (3, 4)], 5, 500)]
    )
    model = mixture(3, shared_structure=True, max_iter=10, tol=0, random_state=0).fit(bits)
    first, *others = (component.scopes.to_lists() for component in model.distribution_.components)
    assert all(other == first for other in others)
    assert to_edge_set([(0, 1), (1, 2), (3, 4)]) <= to_edge_set(model.to_networkx().edges)


def test_overfitting_controls_lower_the_training_probability():
    rows = sample_noisy_or_network(POLYTREE, 12, 40)
    common = {"n_components": 4, "prior": 0, "random_state": 0}

    def measure_overfit(**settings):
        return np.exp(gm.MixtureOfTrees(**common | settings).fit(rows).score_samples(np.unique(rows, axis=0))).sum()

    assert 0.2 <= measure_overfit(max_overfit=0.2) < measure_overfit()
    assert measure_overfit(adaptive_prior=True) < measure_overfit()
    assert measure_overfit(smoothing=0.5) < measure_overfit()
    tree = gm.ChowLiuTree(prior=0).fit(rows).score(rows)
    assert gm.MixtureOfTrees(smoothing=1, **common).fit(rows).score(rows) == pytest.approx(tree)
    for start in ("random", "trees", "chow-liu"):
        assert gm.MixtureOfTrees(start_from=start, **common).fit(rows).score(rows) > tree


def test_large_bayesian_network_does_not_depend_on_thread_count():
    X = (np.random.default_rng(0).random((12_000, 50)) < 0.15).cumsum(axis=1) % 3
    arcs_by_run = []
    for threads in (1, 3):
        with gm.config_context(threads=threads):
            arcs_by_run.append(gm.BayesianNetwork(penalty=0.1, max_parents=3).fit(X).arcs_)
    assert arcs_by_run[0] == arcs_by_run[1]
    assert {(v, v + 1) for v in range(49)} <= set(map(tuple, map(sorted, arcs_by_run[0])))
