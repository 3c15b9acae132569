import math

import dimod
import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import graphmodels as gm
import optimize
from optimize import Additive
from optimize.problems import Ising
from tests import reference
from tests.helpers import LAYOUTS


@pytest.mark.parametrize(
    "convert", [np.asarray, np.ndarray.tolist, sparse.csr_array, sparse.dok_array, lambda Q: dict(np.ndenumerate(Q))]
)
def test_qubo_has_the_same_values_from_every_container(convert):
    Q = np.random.default_rng(0).integers(-5, 6, (6, 6))
    rows = reference.all_states([2] * 6)
    np.testing.assert_array_equal(Additive.from_qubo(convert(Q))(rows), np.einsum("ri,ij,rj->r", rows, Q, rows))


@LAYOUTS
def test_qubo_accepts_any_array_layout(layout):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(30, 9))
    Q = rng.normal(size=(9, 9))
    assert Additive.from_qubo(layout(Q))(layout(rows)) == pytest.approx(((rows @ Q) * rows).sum(axis=1))


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_ground_state_of_a_bqm_matches_dimod(vartype):
    bqm = dimod.generators.gnp_random_bqm(list("qwertyuiop"), 0.5, vartype, random_state=0)
    problem = Additive.from_bqm(bqm)
    result = optimize.minimize(problem, seed=0)
    assert result.fun == pytest.approx(dimod.ExactSolver().sample(bqm).first.energy)
    assert result.fun == pytest.approx(bqm.energy(problem.assignment(result.x)))


def test_maximum_cut_matches_networkx():
    graph = nx.relabel_nodes(nx.petersen_graph(), "n{}".format)
    problem = Additive.from_networkx(graph)
    result = optimize.maximize(problem, seed=0)
    assert result.fun == nx.cut_size(graph, [node for node, bit in problem.assignment(result.x).items() if bit]) == 12


def test_optimum_of_a_markov_network_is_its_most_probable_state():
    rng = np.random.default_rng(0)
    factors = [(scope, rng.random((3, 3))) for scope in [("a", "b"), ("b", "c"), ("c", "a")]]
    network = gm.MarkovNetwork(factors, {"a": ["x", "y", "z"]})
    mode = network.most_probable(evidence={"a": "y"})
    problem = Additive.from_markov_network(network, {"a": "y"})
    result = optimize.maximize(problem, seed=0)
    assert problem.assignment(result.x) == mode.iloc[0].to_dict()
    assert result.fun == pytest.approx(network.log_product(mode)[0])


def test_violation_counts_guide_an_eda_to_feasibility():
    hard_clauses = [([literal], math.inf) for literal in range(1, 36)]
    soft_clauses = [([-literal], 1) for literal in range(1, 41)]
    problem = Additive(40, clauses=hard_clauses + soft_clauses)
    result = optimize.minimize(problem, algorithm="umda", target=35, max_evaluations=5000, seed=0)
    assert (result.fun, result.status) == (35, "feasible")
    assert optimize.minimize(problem, algorithm="umda", max_evaluations=5, seed=0).status == "unknown"


@pytest.mark.parametrize(
    ("create_problem", "expected_error", "expected_message"),
    [
        (lambda: Additive(2, [([0, 2], [1, 2, 3, 4])]), ValueError, "a term's variable must be between 0 and 1"),
        (lambda: Additive([2, 3], [([0, 1], np.ones((3, 2)))]), ValueError, r"in shape \(2, 3\)"),
        (lambda: Additive(1, [([0], [1, math.nan])]), ValueError, "NaN"),
        (lambda: Additive([3], clauses=[([1], 1)]), ValueError, "two states"),
        (lambda: Additive.from_qubo(np.ones((2, 3))), ValueError, "square"),
        (lambda: Additive.from_qubo([[math.inf]]), ValueError, "finite"),
        (lambda: Additive.from_networkx(nx.DiGraph([(0, 1)])), TypeError, "undirected"),
    ],
)
def test_invalid_terms_raise(create_problem, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        create_problem()


@pytest.mark.parametrize(
    "create_problem",
    [
        lambda: Additive(1, [([0], [2**60, 2**60 + 1])]),
        lambda: Additive(2, [([0, 1], [2**60, 2**60 + 1, 0, math.inf])]),
        lambda: Additive(1, [([0], [0, 1])], constant=2**60),
        lambda: Additive(1, [([0], [0, 1])], clauses=[([1], 2**60)]),
        lambda: Additive.from_qubo([[2**60, 1], [0, 1]]),
        lambda: Additive.from_qubo(sparse.csr_array([[2**60, 1], [0, 1]])),
        lambda: Additive.from_qubo({(0, 0): 2**60, (1, 1): 1}),
        lambda: Additive.from_networkx(nx.Graph([(0, 1, {"weight": 2**60}), (1, 2)])),
        lambda: Ising(3, [(0, 1, 2**60), (1, 2, 1)]),
    ],
)
def test_integer_terms_whose_sum_would_round_are_rejected(create_problem):
    with pytest.raises(ValueError, match=r"2\*\*53"):
        create_problem()
