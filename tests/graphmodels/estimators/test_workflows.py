"""Degenerate tables, edge constraints, clustering, plots, and compatibility with scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, mutual_info_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import graphmodels as gm
from tests import reference

BITS = reference.random_codes(np.random.default_rng(0), 600, [2] * 8)
CONSTRAINED_ESTIMATORS = [
    gm.ChowLiuTree(),
    gm.JunctionTree(),
    gm.JunctionTree(narrow=False),
    gm.OrderedCliqueGraph(),
    gm.KikuchiApproximation(),
    gm.BayesianNetwork(),
    gm.Polytree(),
    gm.MixtureOfTrees(2, max_iter=5, tol=0, random_state=0),
    gm.MixtureOfKikuchi(2, max_iter=2, tol=0, random_state=0),
    gm.AutoDensity(effort=0.001, random_state=0),
]
ESTIMATORS = [
    gm.Independent(),
    gm.Chain(),
    gm.MarginalProduct(),
    *CONSTRAINED_ESTIMATORS,
    gm.MixtureOfTrees("auto", max_iter=2, tol=0, random_state=0),
]
ALL_ESTIMATORS = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def get_expected_failures(estimator):
    if not hasattr(estimator, "predict"):
        return {}
    weights = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    containers = [f"check_estimator_sparse_{kind}" for kind in ("array", "matrix")]
    return dict.fromkeys(weights, "the check predicts on values that are not states") | dict.fromkeys(
        containers, "the check assumes that an estimator with predict_proba is a classifier"
    )


ONE_OF_EACH_CLASS = list({type(estimator): estimator for estimator in reversed(ESTIMATORS[:-1])}.values())


@parametrize_with_checks(ONE_OF_EACH_CLASS, expected_failed_checks=get_expected_failures)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@ALL_ESTIMATORS
def test_estimator_works_in_pipelines_and_grid_search(estimator):
    pipeline = make_pipeline(Binarizer(threshold=1.5), clone(estimator))
    assert cross_val_score(pipeline, 3.0 * BITS, cv=2).mean() > -8 * np.log(2)
    assert GridSearchCV(clone(estimator), {"prior": [0.5, 2]}, cv=2).fit(BITS).score(BITS) > -8 * np.log(2)


@ALL_ESTIMATORS
@pytest.mark.parametrize(
    "table",
    [
        BITS[:1],
        BITS[:, :1],
        BITS[:1, :1],
        BITS[:2],
        np.full((50, 3), "x"),
        BITS[:, [0, 0, 0, 1, 1]],
        BITS * [1, 0, 0, 1, 0, 2, 0, 0],
    ],
    ids=["row", "column", "cell", "two rows", "constant", "copies", "some constant"],
)
def test_degenerate_table_gives_a_reproducible_model(estimator, table):
    first, second = (clone(estimator).fit(table) for _ in range(2))
    assert np.isfinite([first.score_samples(table), first.anomaly_score(table)]).all()
    assert list(first.to_networkx().edges) == list(second.to_networkx().edges)
    np.testing.assert_array_equal(first.most_probable(2), second.most_probable(2))
    np.testing.assert_array_equal(first.impute(table), table)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(600),
        np.random.default_rng(0).normal(size=600).round(1),
        [f"p{k % 400}" for k in range(600)],
        np.arange(60),
        np.arange(10) / 7,
    ],
)
def test_measurement_or_identifier_column_is_rejected_by_name(column):
    frame = pd.DataFrame({"a": BITS[: len(column), 0], "odd": column})
    with pytest.raises(ValueError, match=r"column 'odd' has \d+ distinct values. Bin it"):
        gm.Independent().fit(frame)
    assert np.isfinite(gm.Independent(states={"odd": set(column)}).fit(frame).score(frame))


def test_ratings_and_frequency_tables_are_categorical():
    assert len(gm.Independent().fit(np.arange(600)[:, None] % 10 / 2).states_[0]) == 10
    assert len(gm.Independent().fit(np.arange(50)[:, None], sample_weight=np.full(50, 9)).states_[0]) == 50


@ALL_ESTIMATORS
def test_sparse_input_gives_the_dense_result(estimator):
    table = np.repeat(np.random.default_rng(0).random((700, 6)) < 0.012, 2, axis=1)
    matrix = sparse.csr_array(table)
    np.testing.assert_allclose(
        clone(estimator).fit(matrix).score_samples(matrix), clone(estimator).fit(table).score_samples(table)
    )


def test_sparse_input_is_not_densified():
    table = sparse.eye_array(2_000_000, 500, dtype=bool, format="csr")
    with gm.config_context(memory_limit=2**25):  # a quarter of what its bits would take
        assert np.isfinite(gm.ChowLiuTree().fit(table).score(table))


def test_large_frame_is_read_in_slices(monkeypatch):
    monkeypatch.setattr("graphmodels.data.tables.MAX_COPIED_FRAME_ROWS", 0)
    table = np.tile(BITS * [1, 2, 1, 1, 1, -1, 1, 1], (60, 1)).astype(float)
    table[-1, 0] = np.nan
    frame = pd.DataFrame(table).astype({1: "i2", 2: "u1"})
    np.testing.assert_allclose(
        gm.ChowLiuTree().fit(frame).score_samples(frame), gm.ChowLiuTree().fit(table).score_samples(table)
    )


@pytest.mark.parametrize("estimator", CONSTRAINED_ESTIMATORS, ids=repr)
def test_edge_constraints_are_satisfied(estimator):
    frame = pd.DataFrame(BITS, columns=list("abcdefgh")).assign(z=np.arange(600) % 2)
    strongest = gm.ChowLiuTree().fit(frame).dependencies().iloc[:2, :2].to_numpy().tolist()
    model = clone(estimator).set_params(required_edges=[("z", "a"), ("z", "h")], forbidden_edges=strongest)
    graph = model.fit(frame).to_networkx()
    assert {"a", "h"} <= set(graph["z"])
    assert not any(graph.has_edge(*edge) for edge in strongest)
    assert model.score(frame) > gm.Independent().fit(frame).score(frame) + 0.1


@pytest.mark.parametrize(
    ("estimator", "expected_message"),
    [
        (gm.ChowLiuTree(required_edges=[(0, 1), (1, 2), (2, 0)]), "closes a cycle"),
        (gm.ChowLiuTree(required_edges=[(0, 1)], forbidden_edges=[(1, 0)]), "both required and forbidden"),
        (gm.AutoDensity(forbidden_edges=[(0, "q")]), "forbidden_edges has an unknown variable 'q'"),
        (
            gm.JunctionTree([(0, 1), (1, 2), (2, 3), (3, 0)], forbidden_edges=[(0, 2), (1, 3)]),
            "adds the forbidden edge",
        ),
        (
            gm.OrderedCliqueGraph(required_edges=[(0, 1), (1, 2), (2, 3), (3, 0)], max_degree=0),
            "cannot represent the required",
        ),
    ],
)
def test_infeasible_constraints_are_rejected(estimator, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        estimator.fit(BITS)


@pytest.mark.parametrize("cluster_count", [1, 3])
def test_mixture_recovers_the_clusters(cluster_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(cluster_count, size=1500)
    table = (rng.random((cluster_count, 24)) < 0.5)[labels] ^ (rng.random((1500, 24)) < 0.2)
    model = gm.MixtureOfTrees("auto", random_state=0).fit(table)
    assert model.n_components_ == cluster_count
    assert adjusted_rand_score(labels, model.predict(table)) > 0.85
    np.testing.assert_allclose(model.predict_proba(table).mean(axis=0), model.weights_, atol=0.01)
    np.testing.assert_allclose(model.predict_proba(np.full((1, 24), np.nan))[0], model.weights_)


def test_dependencies_are_the_mutual_information_of_the_edges():
    table = gm.ChowLiuTree(prior=0).fit(BITS).dependencies()
    expected = [mutual_info_score(BITS[:, a], BITS[:, b]) for a, b in zip(table["first"], table["second"], strict=True)]
    np.testing.assert_allclose(table["mutual_information"], expected, atol=0.005)
    assert table["mutual_information"].is_monotonic_decreasing
    assert len(table) == 7


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        *((gm.Independent(), kind) for kind in ("graph", "cliques", "regions")),
        *((gm.JunctionTree(), kind) for kind in ("graph", "cliques", "regions")),
        (gm.OrderedCliqueGraph(), "cliques"),
        (gm.KikuchiApproximation(), "regions"),
        (gm.MixtureOfTrees(2, max_iter=2, tol=0, random_state=0), "cliques"),
    ],
    ids=repr,
)
def test_plot_labels_every_column_as_plain_text(estimator, kind):
    frame = pd.DataFrame(BITS[:, :5], columns=["$\\bad{$", "<b>", "x", "y", "z"])
    figure = Figure()
    ax = clone(estimator).fit(frame).plot(kind, ax=figure.subplots())
    figure.draw_without_rendering()
    assert all(any(name in text.get_text() for text in ax.texts) for name in frame)
