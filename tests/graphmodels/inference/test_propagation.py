"""Bethe and Kikuchi inference, against exact inference and textbook belief propagation."""

import itertools

import networkx as nx
import numpy as np
import pytest

import graphmodels as gm
from tests import reference


def measure_error(network, method, evidence=None):
    actual = network.marginals(evidence, method)
    exact = network.marginals(evidence)
    return np.mean([np.abs(actual[v] - exact[v]).max() for v in exact])


def make_clique_factors(graph, rng, zero_fraction=0.0):
    """Return a random table for each maximal clique. The state of all zeros stays possible."""
    cards = rng.integers(1, 4, len(graph))
    factors = []
    for clique in nx.find_cliques(graph):
        table = np.exp(rng.normal(size=cards[clique]))
        is_zero = rng.random(table.shape) <= zero_fraction
        is_zero.flat[0] = False
        factors.append((clique, np.where(is_zero, 0, table)))
    return factors


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("method", ["bethe", "kikuchi", gm.Kikuchi("cliques"), gm.Kikuchi("loops", splits=3)])
def test_result_is_exact_when_the_regions_form_a_tree(seed, method):
    graph = nx.random_labeled_tree(12, seed=seed)
    if method != "bethe":
        graph, _ = nx.complete_to_chordal_graph(nx.gnp_random_graph(12, 0.3, seed=seed))
    network = gm.MarkovNetwork(make_clique_factors(graph, np.random.default_rng(seed), zero_fraction=0.2))
    for evidence in ({}, {0: 0, 5: 0}):
        assert measure_error(network, method, evidence) < 1e-9
        assert network.log_partition(evidence, method) == pytest.approx(network.log_partition(evidence), abs=1e-8)


def run_loopy_belief_propagation(factors, variable_count):
    """Run damped sum-product on a binary pairwise network, and return the beliefs and Bethe's log Z."""
    unary = {scope[0]: table for scope, table in factors if len(scope) == 1}
    pairs = {scope: table for scope, table in factors if len(scope) == 2}
    tables = pairs | {scope[::-1]: table.T for scope, table in pairs.items()}
    messages = dict.fromkeys(tables, np.ones(2))

    def multiply_incoming(v, excluded=None):
        return unary[v] * np.prod([m for (a, b), m in messages.items() if b == v and a != excluded], axis=0)

    for _, (a, b) in itertools.product(range(150), tables):
        message = multiply_incoming(a, b) @ tables[a, b]
        messages[a, b] = (messages[a, b] + message / message.sum()) / 2
    log_z = sum(np.log(multiply_incoming(a, b) @ table @ multiply_incoming(b, a)) for (a, b), table in pairs.items())
    log_z -= sum((sum(v in s for s in pairs) - 1) * np.log(multiply_incoming(v).sum()) for v in range(variable_count))
    return [multiply_incoming(v) / multiply_incoming(v).sum() for v in range(variable_count)], log_z


@pytest.mark.parametrize("double_loop", [False, True])
def test_bethe_is_the_fixed_point_of_belief_propagation(double_loop, monkeypatch):
    if double_loop:
        monkeypatch.setattr(
            "graphmodels.inference.approximate.free_energy.FreeEnergy._run_single_loop", lambda *_: (np.inf, 0)
        )
    factors = reference.grid_factors(np.random.default_rng(0), 3, 0.8)
    beliefs, log_z = run_loopy_belief_propagation(factors, 9)
    actual = gm.MarkovNetwork(factors).marginals(method=gm.Kikuchi("bethe", tol=1e-10))
    np.testing.assert_allclose(list(actual.values()), beliefs, atol=1e-8)
    assert actual.log_partition == pytest.approx(log_z, abs=1e-8)


@pytest.mark.parametrize("coupling", [1, 4, 12])
@pytest.mark.parametrize("torus", [False, True])
def test_kikuchi_halves_the_bethe_error_on_frustrated_grids(coupling, torus):
    network = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(coupling), 6, coupling, torus=torus))
    assert measure_error(network, "kikuchi") < measure_error(network, "bethe") / 2


@pytest.mark.parametrize("seed", range(55, 100))
def test_beliefs_that_diverge_to_certainty_are_not_accepted(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(8, 0.6, seed)
    network = gm.MarkovNetwork([(edge, 0.5 * rng.normal(size=(2, 2))) for edge in graph.edges], log=True)
    assert measure_error(network, "kikuchi") < 0.01


def test_unary_factor_propagates_along_a_long_strongly_coupled_chain():
    order = np.random.default_rng(0).permutation(2000).tolist()
    bonds = [(pair, 10 * np.eye(2)) for pair in itertools.pairwise(order)]
    assert (
        measure_error(gm.MarkovNetwork([*bonds, (order[:1], [0, 2])], log=True), gm.Kikuchi("bethe", max_iter=10))
        < 1e-10
    )


def test_regions_from_a_generator_are_reusable():
    graph = nx.complete_graph(4)
    network = gm.MarkovNetwork([(edge, 2 * np.eye(2)) for edge in graph.edges], log=True)
    method = gm.Kikuchi(nx.find_cliques(graph))
    assert [network.log_partition(method=method) for _ in range(2)] == pytest.approx([network.log_partition()] * 2)


def test_explicit_regions_are_used_and_validated():
    ladder = nx.relabel_nodes(nx.ladder_graph(3), dict(enumerate("abcdef")))
    network = gm.MarkovNetwork([(edge, np.random.default_rng(i).random((2, 2))) for i, edge in enumerate(ladder.edges)])
    squares = [list("abde"), list("bcef")]
    numbered = gm.RegionGraph.from_counting_numbers({tuple("abde"): 1, tuple("bcef"): 1, tuple("be"): -1})
    assert measure_error(network, "bethe") > 1e-5
    for regions in ("loops", squares, gm.RegionGraph.from_regions(squares), numbered):
        assert measure_error(network, gm.Kikuchi(regions)) < 1e-10
        assert measure_error(network, gm.Kikuchi(regions), {"b": 1}) < 1e-10
    with pytest.raises(ValueError, match="within none of the regions"):
        network.marginals(method=gm.Kikuchi(gm.RegionGraph.from_regions(squares[:1])))
    with pytest.raises(ValueError, match="unknown variable 'z'"):
        network.marginals(method=gm.Kikuchi([["a", "z"]]))


def test_one_split_makes_a_single_cycle_exact():
    network = gm.MarkovNetwork([(edge, [[9, 1], [1, 8]]) for edge in nx.cycle_graph(7).edges])
    assert measure_error(network, gm.Kikuchi("bethe", splits=1)) < 1e-10 < 0.01 < measure_error(network, "bethe")


def test_dense_graph_falls_back_to_small_regions():
    rng = np.random.default_rng(0)
    network = gm.MarkovNetwork([(e, np.exp(0.05 * rng.normal(size=(2, 2)))) for e in nx.complete_graph(20).edges])
    assert measure_error(network, "kikuchi") < 1e-3


@pytest.mark.parametrize("query", ["marginals", "log_partition"])
def test_unconverged_run_raises(query):
    network = gm.MarkovNetwork(reference.grid_factors(np.random.default_rng(0), 6, 5))
    with pytest.raises(gm.ConvergenceError, match="not converged after 120 sweeps"):
        getattr(network, query)(method=gm.Kikuchi(max_iter=120))
