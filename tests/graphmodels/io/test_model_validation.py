"""A model file whose parts contradict each other is rejected."""

import copy

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from cython_ext.containers.scopes import Layout
from graphmodels.distributions.directed import Directed
from tests import reference

FRAME = pd.DataFrame(reference.random_codes(np.random.default_rng(0), 200, [2] * 4), columns=list("abcd"))
MODELS = {
    "mixture": gm.MixtureOfTrees(2, max_iter=2, tol=0, random_state=0).fit(FRAME),
    "junction": gm.JunctionTree(nx.path_graph("abcd")).fit(FRAME),
    "kikuchi": gm.KikuchiApproximation(nx.cycle_graph("abcd")).fit(FRAME),
    "ties": gm.BayesianNetwork(local_structure=True).fit(FRAME),
}


def make_uniform_conditionals(families, card=2):
    layout = Layout.from_lists([card] * 4, families)
    return gm.Factors(layout, np.full(layout.cell_count, -np.log(card)))


def replace_attribute(target, path, value):
    *parent_names, name = path.split(".")
    for parent_name in parent_names:
        target = getattr(target, parent_name)
    object.__setattr__(target, name, value(getattr(target, name)) if callable(value) else value)


@pytest.mark.parametrize(
    ("name", "path", "value", "expected_message"),
    [
        ("mixture", "distribution_.weights", np.array([0.7, 0.7]), "sum to 1"),
        ("mixture", "distribution_.weights", np.array([1.5, -0.5]), "non-negative"),
        ("mixture", "distribution_.weights", np.array([np.nan, 1]), "sum to 1"),
        ("mixture", "distribution_.weights", np.array([1.0]), "one for each component"),
        ("mixture", "distribution_.weights", np.array([[0.5, 0.5]]), "one for each component"),
        (
            "mixture",
            "distribution_.components",
            lambda components: [components[0], Directed(make_uniform_conditionals([[0], [1], [2], [3]], 3))],
            "other variables",
        ),
        ("mixture", "distribution_", lambda mixture: mixture.components[0], "cannot hold a Directed"),
        ("mixture", "n_iter_", 1000, "n_iter_"),
        ("mixture", "missing_markers_", "NA", "markers"),
        ("junction", "distribution_.factors.log_cells", lambda cells: cells + 0.1, "does not sum to 1"),
        ("junction", "distribution_.factors.log_cells", lambda cells: cells - np.inf, "does not sum to 1"),
        ("junction", "distribution_.factors", make_uniform_conditionals([[0], [1], [2]]), "exactly one"),
        ("junction", "distribution_.factors", make_uniform_conditionals([[1, 0], [0, 1], [2], [3]]), "precedes"),
        ("junction", "distribution_.factors", make_uniform_conditionals([[0, 0], [1], [2], [3]]), "repeats"),
        ("junction", "distribution_.factors", make_uniform_conditionals([[0], [1], [2], [3]]), "cliques do not match"),
        ("junction", "distribution_.structure.parents", [-1, 2, 1], "junction tree"),
        ("junction", "schema_.domain.variables", list("aacd"), "distinct"),
        ("junction", "schema_.domain.states", [(0, 0)] * 4, "distinct values"),
        ("junction", "schema_.domain.states", [range(3)] * 4, "other variables"),
        ("junction", "schema_.columns", pd.Index(list("bacd")), "column labels"),
        ("junction", "schema_.dtypes", lambda dtypes: dtypes[1:], "dtypes differ"),
        ("ties", "distribution_.ties", lambda ties: ties[1:], "tied cells"),
        ("kikuchi", "distribution_.normaliser", gm.Estimate(5), "normaliser does not match"),
        ("kikuchi", "distribution_.normaliser", gm.Estimate(np.nan, 0.1), "normaliser"),
        ("kikuchi", "distribution_.regions.coefficients", lambda numbers: 2 * numbers, "counting numbers"),
        ("kikuchi", "distribution_.factors.log_cells", lambda cells: cells + 1, "marginal does not sum"),
        ("kikuchi", "distribution_.proposal.log_cells", lambda cells: cells + 1, "does not sum to 1"),
        ("kikuchi", "distribution_.seed", -1, "seed"),
    ],
)
def test_inconsistent_model_is_rejected(tmp_path, name, path, value, expected_message):
    model = copy.deepcopy(MODELS[name])
    replace_attribute(model, path, value)
    model.save(tmp_path / "model.gm")
    with pytest.raises(ValueError, match=rf"model\.gm is damaged.*{expected_message}"):
        gm.load(tmp_path / "model.gm")


@pytest.mark.parametrize("path", ["distribution_.weights", "distribution_.tractable_model.weights"])
def test_inconsistent_ensemble_weights_are_rejected(tmp_path, request, path):
    model = gm.load(request.path.parent / "samples" / "v1-auto.gm")
    replace_attribute(model, path, lambda weights: 2 * weights)
    model.save(tmp_path / "model.gm")
    with pytest.raises(ValueError, match="weights must be non-negative and sum to 1"):
        gm.load(tmp_path / "model.gm")
