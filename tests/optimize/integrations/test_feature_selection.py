import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from optimize import FeatureSelector


@pytest.fixture
def regression_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 12))).add_prefix("x")
    return X, X["x1"] - X["x4"] + X["x9"] + 0.1 * rng.normal(size=80)


def test_informative_features_are_selected_in_a_pipeline(regression_data):
    X, y = regression_data
    selector = FeatureSelector(LinearRegression(), penalty=0.01, cv=2, max_evaluations=60, random_state=0)
    assert make_pipeline(selector, LinearRegression()).fit(X, y).score(X, y) > 0.99
    assert selector.get_feature_names_out().tolist() == ["x1", "x4", "x9"]
    expected_score = cross_val_score(LinearRegression(), selector.transform(X), y, cv=2).mean()
    assert selector.best_score_ == pytest.approx(expected_score)


def test_n_features_to_select_fixes_the_number_of_columns(regression_data):
    X, y = regression_data
    selector = FeatureSelector(LinearRegression(), n_features_to_select=2, cv=2, max_evaluations=5)
    assert selector.fit_transform(X.to_numpy(), y).shape == (80, 2)


@pytest.mark.filterwarnings("ignore")
def test_selector_passes_the_scikit_learn_checks():
    check_estimator(FeatureSelector(LinearRegression(), cv=2, max_evaluations=2, scoring="neg_mean_squared_error"))
