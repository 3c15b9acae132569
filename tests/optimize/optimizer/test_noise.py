import math
import sys
import time

import numpy as np
import pytest

import optimize
from tests.optimize.helpers import get_evaluated_rows


def add_noise(objective, standard_deviation, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: objective(x) + standard_deviation * rng.normal()


@pytest.mark.parametrize("algorithm", ["auto", optimize.UMDA(population_size=20)], ids=["auto", "umda"])
def test_fun_is_unbiased_and_fun_stderr_is_calibrated(algorithm):
    settings = {"algorithm": algorithm, "noisy": True, "max_evaluations": 100, "batch_size": 25}
    results = [optimize.maximize(add_noise(lambda x: 0, 1, seed), 12, seed=seed, **settings) for seed in range(30)]
    estimates = np.array([result.fun for result in results])
    assert {result.nfev for result in results} == {100}
    assert abs(estimates.mean()) < 3 * estimates.std() / math.sqrt(len(estimates))
    assert 0.6 < np.mean([result.fun_stderr for result in results]) / estimates.std() < 1.5


def test_optimum_is_found_and_the_model_has_no_spurious_edges():
    result = optimize.maximize(add_noise(sum, 2), 30, noisy=True, max_evaluations=600, seed=0)
    assert result.x.sum() == 30
    assert abs(result.fun - 30) < 3 * result.fun_stderr
    assert result.model.to_networkx().number_of_edges() == 0


def test_model_has_the_true_interaction():
    objective = add_noise(lambda x: x.sum() / 4 + 4 * (x[2] != x[7]), 1)
    result = optimize.minimize(objective, 16, noisy=True, max_evaluations=400, seed=0)
    assert list(result.model.to_networkx().edges) == [(2, 7)]


def test_outlier_does_not_reach_the_target():
    result = optimize.maximize(add_noise(lambda x: 0, 1), 20, target=2, noisy=True, max_evaluations=300, seed=0)
    assert result.evaluations["value"].max() > 2
    assert result.stop_reason == "max_evaluations"


def test_solution_whose_mean_reaches_the_target_stops_the_run():
    result = optimize.maximize(add_noise(sum, 1), 20, target=17, noisy=True, max_evaluations=500, seed=0)
    assert result.stop_reason == "target"
    assert result.x.sum() >= 17


@pytest.mark.parametrize("budget", [1, 2, 5, 9, 60])
def test_budget_is_met_exactly_in_a_small_space(budget):
    assert optimize.maximize(add_noise(sum, 0.3), 3, noisy=True, max_evaluations=budget, seed=0).nfev == budget


# Without a budget, each of the 8 solutions is evaluated once, and 20 more evaluations for each go to the race.
@pytest.mark.parametrize(("budget", "expected_count"), [(60, 60), (None, 8 * 21)])
def test_exhausted_space_is_reevaluated_to_find_the_optimum(budget, expected_count):
    result = optimize.maximize(add_noise(sum, 0.3), 3, noisy=True, max_evaluations=budget, seed=0)
    assert (result.x.tolist(), result.nfev, result.stop_reason) == ([1, 1, 1], expected_count, "exhausted")


@pytest.mark.parametrize(
    ("settings", "call_seconds"),
    [
        ({"ones": 2, "max_evaluations": 200}, 0),
        ({"time_limit": 0.1, "batch_size": 8}, 0.01),
        ({"time_limit": 0.1, "algorithm": "umda"}, 0.01),
    ],
    ids=str,
)
def test_result_is_reevaluated_for_any_stop_reason(settings, call_seconds):
    objective = add_noise(lambda x: time.sleep(call_seconds) or sum(x), 1)
    result = optimize.maximize(objective, 6, noisy=True, seed=0, **settings)
    assert result.fun_stderr > 0
    assert (get_evaluated_rows(result)[-2:] == result.x).all()


# A standard error needs one evaluation for the search and two new ones.
@pytest.mark.parametrize(("budget", "has_stderr"), [(1, False), (2, False), (3, True), (7, True), (12, True)])
def test_confirming_a_target_leaves_the_budget_for_the_final_estimate(budget, has_stderr):
    result = optimize.maximize(add_noise(lambda x: 1, 1), 20, noisy=True, target=0.5, max_evaluations=budget, seed=0)
    assert result.nfev == budget
    assert math.isfinite(result.fun_stderr) == has_stderr


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("penalty", [1e20, 1e300, sys.float_info.max])
def test_huge_penalty_does_not_hide_the_other_values(penalty, noisy):
    result = optimize.minimize(
        lambda x: penalty if x[0] else 12 - x.sum(), 12, noisy=noisy, max_evaluations=150, seed=0
    )
    assert result.fun == 1
    assert np.isfinite(result.model.log_product([result.x])).all()
