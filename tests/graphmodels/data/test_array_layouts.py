"""Results do not depend on the memory layout or the dtypes of the input."""

import numpy as np
import pandas as pd
import pytest

import graphmodels as gm
from tests.graphmodels.inputs import make_chain_table, make_grid_factors
from tests.helpers import LAYOUTS

ESTIMATOR_CLASSES = [
    *(gm.Independent, gm.ChowLiuTree, gm.JunctionTree, gm.OrderedCliqueGraph, gm.KikuchiApproximation),
    *(gm.BayesianNetwork, gm.Polytree, gm.Chain, gm.MarginalProduct, gm.MixtureOfTrees, gm.MixtureOfKikuchi),
]


def create_estimator(estimator_class):
    settings = {"n_components": 2, "max_iter": 2, "tol": 0} if "Mixture" in estimator_class.__name__ else {}
    return estimator_class(random_state=0, **settings)


@LAYOUTS
@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_estimator_accepts_any_memory_layout(estimator_class, layout):
    X = make_chain_table(1100)
    weights = np.linspace(1, 2, 1100)
    incomplete = np.where(np.eye(20, 6), np.nan, X[:20])
    expected, actual = (
        create_estimator(estimator_class).fit(convert(X), sample_weight=convert(weights))
        for convert in (np.array, layout)
    )
    assert np.array_equal(actual.score_samples(layout(X)), expected.score_samples(X))
    assert np.array_equal(actual.impute(layout(incomplete)), expected.impute(incomplete))
    assert np.array_equal(actual.anomaly_score(layout(incomplete[:2])), expected.anomaly_score(incomplete[:2]))


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_empty_table_gives_empty_results_and_cannot_be_fitted(estimator_class):
    model = create_estimator(estimator_class).fit(make_chain_table(50))
    empty = make_chain_table(0)
    assert model.score_samples(empty).shape == model.anomaly_score(empty).shape == (0,)
    assert model.impute(empty).shape == model.sample(0).shape == (0, 6)
    with pytest.raises(ValueError, match="no rows"):
        estimator_class().fit(empty)


@LAYOUTS
def test_network_accepts_any_memory_layout(layout):
    expected, actual = (
        gm.MarkovNetwork([(scope, convert(cells)) for scope, cells in make_grid_factors(3)])
        for convert in (np.array, layout)
    )
    X = make_chain_table(30, 9, 2)
    assert np.array_equal(actual.log_product(layout(X)), expected.log_product(X))
    assert actual.log_partition() == expected.log_partition()


@pytest.mark.parametrize("state_count", [2, 5])
def test_long_frames_of_any_dtypes_give_the_same_model_as_an_array(state_count):
    X = make_chain_table(9000, 20, state_count)
    X[-1, 0] = state_count - 1  # a state that the first rows lack
    scores = gm.ChowLiuTree().fit(X.astype(float)).score_samples(X)
    types = dict(enumerate(["u1", "i8", "i2", "u4"] * 5))
    labeled = pd.DataFrame(np.array(list("abcde"))[X])
    for frame in (
        pd.DataFrame(X),
        pd.DataFrame(X, copy=False),
        pd.DataFrame(X).astype(types),
        labeled,
        labeled.astype("category"),
    ):
        model = gm.ChowLiuTree().fit(frame)
        assert model.score_samples(frame) == pytest.approx(scores)
        samples = model.sample(2000, random_state=0)
        assert samples.dtypes.equals(frame.dtypes)
        assert model.score(samples) == pytest.approx(scores.mean(), abs=0.4)
