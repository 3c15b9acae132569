"""Arcs keep their direction in constraints, exports and plots."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone

import graphmodels as gm
from tests import reference

FRAME = pd.DataFrame(reference.random_codes(np.random.default_rng(0), 1500, [2, 3, 2, 2, 3, 2]), columns=list("abcdef"))
CONSTRAINED_ESTIMATORS = [
    gm.BayesianNetwork(),
    gm.BayesianNetwork(search="local", metric="k2"),
    gm.BayesianNetwork(search="add", max_parents=2),
    gm.Polytree(),
    gm.Polytree(method="bivariate", max_parents=2),
]
ESTIMATORS = [*CONSTRAINED_ESTIMATORS, gm.BayesianNetwork(local_structure=True), gm.Chain(), gm.MarginalProduct()]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pgmpy_export_has_the_same_arcs_and_distribution(estimator, tmp_path):
    fitted = clone(estimator).fit(FRAME.assign(constant="x"))
    fitted.save(tmp_path / "model.gm")
    for model in (fitted, gm.load(tmp_path / "model.gm")):
        exported = model.to_pgmpy("bayesian")
        assert exported.check_model()
        assert set(exported.edges) == set(fitted.arcs_)
        imported = gm.MarkovNetwork.from_pgmpy(exported)
        assert set(imported.to_pgmpy("bayesian").edges) == set(fitted.arcs_)
        rows = FRAME.assign(constant="x")
        np.testing.assert_allclose(imported.log_product(rows), fitted.score_samples(rows))


def test_normalized_factors_with_a_cycle_are_converted_by_elimination():
    network = gm.MarkovNetwork([((0, 1), [[0.9, 0.1], [0.3, 0.7]]), ((1, 0), [[0.2, 0.8], [0.6, 0.4]])])
    converted = gm.MarkovNetwork.from_pgmpy(network.to_pgmpy("bayesian"))
    np.testing.assert_allclose(converted.joint_marginal([0, 1]), network.joint_marginal([0, 1]))


@pytest.mark.parametrize("estimator", CONSTRAINED_ESTIMATORS, ids=repr)
@pytest.mark.parametrize("seed", range(4))
def test_required_arcs_keep_their_direction(estimator, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(FRAME.columns).tolist()
    required = [(names[0], names[1]), (names[2], names[1]), (names[3], names[4])]
    table = FRAME.mask(rng.random(FRAME.shape) < 0.1) if seed == 0 else FRAME
    model = clone(estimator).set_params(required_edges=nx.DiGraph(required) if seed % 2 else required).fit(table)
    assert set(required) <= set(model.arcs_)
    assert max(dict(nx.DiGraph(model.arcs_).in_degree).values()) <= (model.max_parents or 5)


@pytest.mark.parametrize("estimator_class", [gm.BayesianNetwork, gm.Polytree])
def test_forbidden_pair_has_no_arc_unless_its_reverse_is_required(estimator_class):
    parent, child = estimator_class().fit(FRAME).arcs_[0]
    arcs = estimator_class(forbidden_edges=[(parent, child)]).fit(FRAME).arcs_
    assert not {(parent, child), (child, parent)} & set(arcs)
    model = estimator_class(required_edges=[(child, parent)], forbidden_edges=[(parent, child)]).fit(FRAME)
    assert (child, parent) in model.arcs_


@pytest.mark.parametrize("estimator_class", [gm.BayesianNetwork, gm.Polytree])
@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [
        ({"required_edges": ["ab", "bc", "ca"]}, "directed cycle '.' -> '.' -> '.' -> '.'"),
        ({"required_edges": ["ab", "ba"]}, "directed cycle"),
        ({"required_edges": ["ac", "bc"], "max_parents": 1}, "'c' 2 parents, but max_parents=1"),
        ({"required_edges": ["ab"], "forbidden_edges": [("a", "b")]}, "both required and forbidden"),
    ],
)
def test_infeasible_required_arcs_are_rejected(estimator_class, parameters, expected_message):
    estimator = estimator_class(**parameters | {"required_edges": list(map(tuple, parameters["required_edges"]))})
    with pytest.raises(ValueError, match=expected_message):
        estimator.fit(FRAME)


def test_undirected_graph_of_required_edges_may_have_a_cycle():
    model = gm.BayesianNetwork(required_edges=nx.cycle_graph("cba")).fit(FRAME)
    assert {("a", "b"), ("b", "c"), ("a", "c")} <= set(model.arcs_)


def test_plot_draws_one_arrow_for_each_arc():
    model = gm.BayesianNetwork(required_edges=[("f", "a"), ("e", "a")]).fit(FRAME)
    figure = Figure()
    ax = model.plot(ax=figure.subplots())
    figure.draw_without_rendering()
    names = {text.get_position(): text.get_text() for text in ax.texts if text.get_text()}
    arrows = [(names[text.xyann], names[text.xy]) for text in ax.texts if not text.get_text()]
    assert sorted(arrows) == sorted(model.arcs_)
    assert not ax.lines


@pytest.mark.parametrize("seed", range(10))
def test_polytree_omits_an_edge_that_max_parents_rules_out(seed):
    names = np.random.default_rng(seed).permutation(FRAME.columns).tolist()
    required = [(names[0], names[1]), (names[2], names[3])]
    graph = nx.DiGraph(gm.Polytree(max_parents=1, required_edges=required).fit(FRAME).arcs_)
    assert set(required) <= set(graph.edges)
    assert nx.is_branching(graph)
