"""Properties that all_rows estimator must have, and the equations of Santana (2004), against enumeration."""

import itertools
import multiprocessing
import pickle
import tracemalloc
import warnings

import networkx as nx
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV

import graphmodels as gm
from tests import reference

WHEEL = list(nx.wheel_graph(6).edges)
ESTIMATORS = [
    gm.Independent(),
    gm.ChowLiuTree(),
    gm.ChowLiuTree(confidence=0.999),
    gm.MixtureOfTrees(3, max_iter=5, tol=0),
    gm.JunctionTree(),
    gm.JunctionTree(WHEEL),
    gm.JunctionTree(WHEEL, chordal="drop"),
    gm.OrderedCliqueGraph(confidence=0.5, narrow=False),
    gm.OrderedCliqueGraph(WHEEL),
    gm.KikuchiApproximation(),
    gm.KikuchiApproximation(WHEEL),
    gm.MixtureOfKikuchi(2, max_iter=3, tol=0),
    gm.MixtureOfKikuchi(2, max_iter=3, tol=0, confidence=0.6, narrow=False, normalize=False, start_from="confidence"),
]
SPACES = {"binary": [2] * 6, "categorical": [3, 2, 4, 1, 2, 3]}


@pytest.fixture(params=ESTIMATORS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param).set_params(random_state=0)


@pytest.fixture(params=SPACES.values(), ids=SPACES)
def cards(request):
    return request.param


@pytest.fixture
def X(cards):
    return reference.random_codes(np.random.default_rng(0), 600, cards)


def compute_probabilities(model, cards):
    return np.exp(model.score_samples(reference.all_states(cards))).reshape(cards)


@pytest.mark.parametrize("prior", [0, 1])
def test_probabilities_sum_to_one_and_samples_match_them(model, X, cards, prior):
    table = compute_probabilities(model.set_params(prior=prior).fit(X[:80]), cards)
    assert table.sum() == pytest.approx(1, abs=1e-12)
    if prior:
        assert table.all()
    assert model.log_partition_error_ == 0
    assert model.score(X[:80]) == pytest.approx(np.log(table[tuple(X[:80].T)]).mean())
    reference.assert_follows(model.sample(30_000, random_state=1), table)


@pytest.mark.parametrize("evidence", [{}, {0: 1, 4: 0}])
def test_queries_match_enumeration(model, X, cards, evidence):
    table = reference.joint([(range(6), compute_probabilities(model.fit(X), cards))], cards, evidence)
    for v, marginal in model.marginals(evidence).items():
        np.testing.assert_allclose(marginal, reference.marginal(table, [v]), atol=1e-12)
    np.testing.assert_allclose(model.joint_marginal([5, 0, 2], evidence), reference.marginal(table, [5, 0, 2]).ravel())
    best = model.most_probable(7, evidence)
    assert len(np.unique(best, axis=0)) == 7
    np.testing.assert_allclose(table[tuple(best.T)], np.sort(table.ravel())[:-8:-1])
    reference.assert_follows(model.sample(20_000, evidence, random_state=0), table)
    reference.assert_follows(model.sample(20_000, evidence, "gibbs", sweeps=60, random_state=0), table)


def test_pgmpy_export_has_the_same_joint_distribution(model, X, cards):
    exported = model.fit(X).to_pgmpy()
    from pgmpy.inference import VariableElimination

    assert exported.check_model()
    assert len(exported) == (7 if hasattr(model, "weights_") else 6)
    joint = VariableElimination(exported).query(list(range(6)), show_progress=False)
    np.testing.assert_allclose(joint.values, compute_probabilities(model, cards), atol=1e-12)
    assert gm.compare_with_pgmpy(model, {1: 1}).max_difference < 1e-12


def test_integer_weights_equal_repeated_rows(model, X, cards):
    copies = np.random.default_rng(0).integers(1, 4, len(X))
    weighted = clone(model).fit(X, sample_weight=copies)
    repeated = model.fit(X.repeat(copies, axis=0))
    np.testing.assert_allclose(
        compute_probabilities(weighted, cards), compute_probabilities(repeated, cards), atol=1e-10
    )
    assert weighted.score(X, sample_weight=copies) == pytest.approx(weighted.score(X.repeat(copies, axis=0)))


@pytest.mark.parametrize("prior", [0, 1])
@pytest.mark.parametrize(
    "table", [np.zeros((1, 6), int), np.ones((50, 6), bool), np.full((3, 6), "a"), np.eye(6), np.eye(2)[:, [0] * 6]]
)
def test_degenerate_tables_have_finite_scores(model, table, prior):
    assert np.isfinite(model.set_params(prior=prior).fit(table).score(table))
    assert np.isfinite(model.score(model.sample(9, random_state=0)))
    assert np.isfinite(model.score(model.sample(9, method="gibbs", sweeps=1, random_state=0)))
    assert model.sample(0).shape == (0, 6)


def test_single_column_gets_its_frequencies(model):
    if hasattr(model, "graph"):
        model.set_params(graph=None)
    model.set_params(prior=0).fit([[0], [1], [1], [1]])
    np.testing.assert_allclose(np.exp(model.score_samples([[0], [1]])), [0.25, 0.75])


def test_estimator_supports_pickle_clone_and_grid_search(model, X):
    with pytest.raises(NotFittedError):
        model.sample()
    before = model.get_params()
    restored = pickle.loads(pickle.dumps(model.fit(X)))
    assert model.get_params() == before
    np.testing.assert_array_equal(restored.score_samples(X), clone(model).fit(X).score_samples(X))
    np.testing.assert_array_equal(restored.sample(70, random_state=3), model.sample(70, random_state=3))
    assert GridSearchCV(model, {"prior": [1, 1e5]}, cv=2).fit(X).best_params_ == {"prior": 1}


def test_chow_liu_tree_maximizes_mutual_information(X, cards):
    information = np.array([[mutual_info_score(a, b) for a in X.T] for b in X.T])
    best = nx.maximum_spanning_tree(nx.from_numpy_array(information)).size("weight")
    assert gm.ChowLiuTree(prior=0).fit(X).score(X) == pytest.approx(best - information.trace())


def test_forest_does_not_join_independent_columns():
    X = np.random.default_rng(0).integers(2, size=(500, 4))[:, [0, 0, 1, 2, 2, 3]]
    assert set(gm.ChowLiuTree(confidence=0.999).fit(X).to_networkx().edges) == {(0, 1), (3, 4)}


def test_prior_is_laplace_smoothing_for_one_bit():
    assert np.exp(gm.Independent(prior=2).fit([[1]] * 6).score([[1]])) == pytest.approx(8 / 10)


@pytest.mark.parametrize("seed", range(6))
def test_kikuchi_matches_its_definition_and_has_the_local_markov_property(seed, X, cards):
    graph = nx.gnp_random_graph(6, 0.55, seed=seed)
    table = compute_probabilities(gm.KikuchiApproximation(graph, prior=0.7, regularize=False).fit(X), cards)
    np.testing.assert_allclose(table, reference.kikuchi_product(X, cards, graph, 0.7))
    for v in graph:
        local = table.sum(axis=tuple(nx.non_neighbors(graph, v)), keepdims=True)
        given_all, given_neighbours = (t / t.sum(axis=v, keepdims=True) for t in (table, local))
        np.testing.assert_allclose(given_all, np.broadcast_to(given_neighbours, cards))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("prior", [0, 1])
def test_clique_models_are_equal_on_a_chordal_graph(seed, prior, X, cards):
    graph, _ = nx.complete_to_chordal_graph(nx.gnp_random_graph(6, 0.5, seed=seed))
    kikuchi, *others = (
        estimator_class(graph, prior=prior, regularize=False).fit(X)
        for estimator_class in (gm.KikuchiApproximation, gm.JunctionTree, gm.OrderedCliqueGraph)
    )
    assert kikuchi.log_partition_ == pytest.approx(0, abs=1e-12)
    table = compute_probabilities(kikuchi, cards)
    for other in others:
        np.testing.assert_allclose(compute_probabilities(other, cards), table, atol=1e-14)
    for clique in nx.find_cliques(graph):
        counts = reference.contingency(X, cards, clique)
        np.testing.assert_allclose(
            reference.marginal(table, clique), (counts + 2 * prior / counts.size) / (600 + 2 * prior)
        )


def test_ordered_clique_graph_is_the_product_of_its_conditionals(X, cards):
    model = gm.OrderedCliqueGraph(WHEEL, regularize=False).fit(X)
    factors = []
    for clique, separator in zip(model.structure_.cliques, model.structure_.separators, strict=True):
        counts = reference.contingency(X, cards, tuple(clique))
        counts += 2 / counts.size
        new = tuple(axis for axis, v in enumerate(clique) if v not in separator)
        factors.append((tuple(clique), counts / counts.sum(axis=new, keepdims=True)))
    np.testing.assert_allclose(compute_probabilities(model, cards), reference.joint(factors, cards))


def test_gibbs_starts_from_the_ordered_clique_graph_or_at_random(X, cards):
    model = gm.KikuchiApproximation(WHEEL).fit(X)
    starts = {"ordered": compute_probabilities(gm.OrderedCliqueGraph(WHEEL).fit(X), cards), "random": np.ones(cards)}
    for init, table in starts.items():
        reference.assert_follows(model.sample(20_000, method=gm.Gibbs(0, init=init), random_state=0), table)


def test_kikuchi_model_above_the_memory_limit_falls_back_to_sampling():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(16, 16))
    X = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 16, 0.4)).sample(3000, random_state=0)
    exact, wide = (gm.KikuchiApproximation(graph, random_state=0).fit(X) for _ in range(2))
    marginals = exact.marginals()
    score = exact.score(X[:100])
    with gm.config_context(memory_limit=2**19):
        assert 0 < wide.log_partition_error_ < 0.03
        assert wide.score(X[:100]) == pytest.approx(score, abs=4 * wide.log_partition_error_)
    with gm.config_context(memory_limit=2**23):
        with pytest.raises(MemoryError):
            wide.sample(method="exact")
        rows = wide.sample(4000, random_state=0)
    np.testing.assert_allclose(rows.mean(axis=0), [marginal[1] for marginal in marginals.values()], atol=0.04)


def test_learned_graph_has_low_treewidth_by_default():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 12)) @ rng.normal(size=(12, 90)) + rng.normal(size=(4000, 90)) > 0
    for estimator_class in (gm.JunctionTree, gm.OrderedCliqueGraph, gm.KikuchiApproximation):
        model = estimator_class().fit(X[:3000])
        assert gm.CliqueTree.from_graph(model.to_networkx()).width < 18
        assert model.score(X[3000:]) > gm.ChowLiuTree().fit(X[:3000]).score(X[3000:]) + 0.5


def test_cliques_with_large_tables_are_split():
    rng = np.random.default_rng(0)
    X = (rng.integers(30, size=(3000, 1)) + rng.integers(3, size=(3000, 10))) % 30
    assert gm.OrderedCliqueGraph(order=0, narrow=False).fit(X).structure_.width == 2


@pytest.mark.parametrize("estimator_class", [gm.JunctionTree, gm.KikuchiApproximation])
def test_fit_is_rejected_before_it_exceeds_the_memory_limit(estimator_class):
    model = estimator_class(nx.complete_graph(18))
    tracemalloc.start()
    model.fit(np.eye(18))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with gm.config_context(memory_limit=peak), pytest.raises(MemoryError, match="sparser graph"):
        model.fit(np.eye(18))


def sample_two_chain_mixture():
    rng = np.random.default_rng(0)
    chains = [rng.permutation(12).tolist() for _ in range(2)]
    networks = [gm.MarkovNetwork([(e, 1 + 9 * np.eye(2)) for e in itertools.pairwise(chain)]) for chain in chains]
    X = np.concatenate([net.sample(n, random_state=0) for net, n in zip(networks, (3000, 7000), strict=True)])
    probabilities = sum(
        w * np.exp(net.log_product(X) - net.log_partition()) for w, net in zip((0.3, 0.7), networks, strict=True)
    )
    return X, np.log(probabilities).mean()


@pytest.mark.parametrize("estimator_class", [gm.MixtureOfTrees, gm.MixtureOfKikuchi])
def test_em_recovers_a_planted_mixture(estimator_class):
    X, true_score = sample_two_chain_mixture()
    model = estimator_class(2, tol=1e-5, random_state=0).fit(X)
    assert model.score(X) == pytest.approx(true_score, abs=0.05)
    assert gm.ChowLiuTree().fit(X).score(X) < true_score - 0.3
    assert model.score(X) == pytest.approx(model.log_likelihoods_.max())
    if estimator_class is gm.MixtureOfTrees:  # richer components can divide the rows in other ways
        np.testing.assert_allclose(np.sort(model.weights_), [0.3, 0.7], atol=0.03)


def test_em_for_trees_is_monotonic_and_counts_its_iterations(X):
    model = gm.MixtureOfTrees(3, max_iter=25, tol=0, prior=0, random_state=0).fit(X)
    assert (model.n_iter_, model.converged_) == (25, False)
    assert np.diff(model.log_likelihoods_).min() > -1e-10
    assert model.set_params(tol=0.01).fit(X).n_iter_ < 25


@pytest.mark.parametrize(("rescale", "expected"), [(False, [3 / 4, 7 / 8]), (True, [9 / 10, 9 / 10])])
def test_rescale_smooths_every_component_as_if_it_had_all_rows(rescale, expected):
    """The components have 2 and 6 rows, in all of which variable 1 is 1. Rescaled, each has 8."""
    rows = [[0, 1]] * 2 + [[1, 1]] * 6
    model = gm.MixtureOfTrees(choice_variable=0, rescale=rescale, forbidden_edges=[(0, 1)], confidence=0.5).fit(rows)
    network = model.to_markov_network()
    assert [network.marginals({2: component})[1][1] for component in (0, 1)] == pytest.approx(expected)


def test_approximate_normaliser_is_close_at_high_treewidth():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(17, 17))
    X = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 17, 0.2)).sample(3000, random_state=0)
    field = gm.KikuchiApproximation(graph, random_state=0).fit(X).distribution_
    assert 1e-6 < abs(field.approximate_normaliser() - field.normaliser) < 0.3


@pytest.mark.parametrize("k", [1, 6])
def test_mixture_branch_and_bound_matches_enumeration(k):
    rng = np.random.default_rng(k)
    X = rng.random((900, 20)) < rng.uniform(0.15, 0.85, (3, 20)).repeat(300, axis=0)
    model = gm.MixtureOfTrees(3, random_state=0).fit(X)
    all_rows = np.unpackbits(np.arange(2**20, dtype="<u4").view(np.uint8).reshape(-1, 4), 1, 20, "little")
    np.testing.assert_allclose(
        model.score_samples(model.most_probable(k)), np.sort(model.score_samples(all_rows))[: -k - 1 : -1]
    )


def compute_seeded_results(threads):
    X = reference.random_codes(np.random.default_rng(0), 10_000, [2] * 90 + [3] * 10)
    with gm.config_context(threads=threads):
        mixture = gm.MixtureOfTrees(max_iter=2, tol=0, random_state=0).fit(X)
        kikuchi = gm.KikuchiApproximation().fit(X)
        grid = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 17, 1)).marginals()
        return [
            mixture.score_samples(X),
            mixture.sample(50_000, random_state=1),
            kikuchi.sample(5000, method="gibbs", sweeps=5, random_state=1),
            np.array(list(grid.values())),
        ]


def test_seeded_results_do_not_depend_on_thread_count_or_forking():
    expected = compute_seeded_results(1)
    threaded = compute_seeded_results(5)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads
        with multiprocessing.get_context("fork").Pool(1) as pool:
            forked = pool.apply_async(compute_seeded_results, (5,)).get(60)
    for serial, *others in zip(expected, threaded, forked, strict=True):
        for other in others:
            np.testing.assert_array_equal(serial, other)


@pytest.mark.parametrize(
    ("estimator", "error_type", "expected_message"),
    [
        (gm.Independent(prior=-1), ValueError, "prior"),
        (gm.Independent(prior=np.nan), ValueError, "prior"),
        (gm.Independent(random_state="a"), TypeError, "random_state"),
        (gm.ChowLiuTree(confidence=75), ValueError, "confidence"),
        (gm.MixtureOfTrees(0), ValueError, "n_components"),
        (gm.MixtureOfTrees(2.5), TypeError, "n_components"),
        (gm.MixtureOfTrees(max_iter=0), ValueError, "max_iter"),
        (gm.MixtureOfKikuchi(tol=-1), ValueError, "tol"),
        (gm.MixtureOfKikuchi(test="t"), ValueError, "test must be one of"),
        (gm.JunctionTree(chordal="both"), ValueError, "chordal"),
        (gm.JunctionTree([(0, 99)]), ValueError, "unknown variable 99"),
        (gm.JunctionTree([(0, 1, 2)]), TypeError, "list of pairs"),
        (gm.OrderedCliqueGraph(order=3), ValueError, "order"),
        (gm.KikuchiApproximation(max_degree=-1), ValueError, "max_degree"),
        (gm.KikuchiApproximation(nx.complete_graph(70)), MemoryError, "table over 70 variables"),
        (gm.OrderedCliqueGraph(nx.complete_graph(30)), MemoryError, "memory limit"),
        (gm.JunctionTree(nx.complete_graph(70)), MemoryError, "sparser graph"),
    ],
)
def test_invalid_parameters_are_rejected(estimator, error_type, expected_message):
    with pytest.raises(error_type, match=expected_message):
        estimator.fit(np.eye(70))
