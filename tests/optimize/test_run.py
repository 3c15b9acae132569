"""Tests of `maximize` and `minimize`: how they call the objective, their limits, and initial solutions."""

import time

import numpy as np
import pytest

import graphmodels as gm
import optimize
from optimize.problems import Deceptive
from tests.optimize.helpers import REPRESENTATIVE_ALGORITHMS, RecordingObjective, get_evaluated_rows

SMALL_UMDA = optimize.UMDA(population_size=30)


@pytest.mark.parametrize(("vectorized", "expected_ndim"), [(False, 1), (True, 2)])
def test_objective_gets_an_int64_copy(vectorized, expected_ndim):
    def evaluate_and_overwrite(x):
        assert (x.dtype, x.ndim) == (np.int64, expected_ndim)
        value = (2 * x - 1).sum(axis=-1)
        x[...] = 7
        return value

    result = optimize.maximize(evaluate_and_overwrite, 20, vectorized=vectorized, target=20, seed=0)
    assert (result.x.tolist(), result.stop_reason) == ([1] * 20, "target")


@pytest.mark.parametrize("budget", [1, 29, 30, 31, 200, 1e2])
def test_evaluation_budget_is_met_exactly(budget):
    objective = RecordingObjective()
    result = optimize.maximize(objective, 40, algorithm=SMALL_UMDA, max_evaluations=budget, seed=0)
    assert (len(objective.calls), result.nfev, result.stop_reason) == (budget, budget, "max_evaluations")
    assert result.history["nfev"].iloc[-1] == budget
    assert budget <= result.nproposed < budget + 10


def test_target_truncates_the_run_at_the_first_value_that_reaches_it():
    full_run = optimize.maximize(sum, 30, seed=1).evaluations
    truncated_run = optimize.maximize(sum, 30, target=27, seed=1).evaluations
    assert truncated_run.equals(full_run[: (full_run["value"] >= 27).argmax() + 1])


def test_time_limit_is_checked_between_evaluations():
    result = optimize.maximize(lambda x: time.sleep(0.02) or 0, 30, time_limit=0.05)
    assert result.stop_reason == "time_limit"
    assert 1 <= result.nfev <= 3


def test_callback_gets_a_snapshot_of_each_generation_and_can_stop_the_run():
    snapshots = []

    def stop_at_third_generation(result):
        snapshots.append(result)
        return result.nit == 3

    assert (
        optimize.maximize(sum, 50, algorithm="mn-eda", callback=stop_at_third_generation, seed=0).stop_reason
        == "callback"
    )
    assert [len(snapshot.history) for snapshot in snapshots] == [snapshot.nit for snapshot in snapshots] == [1, 2, 3]
    assert [len(snapshot.evaluations) for snapshot in snapshots] == [snapshot.nfev for snapshot in snapshots]
    assert snapshots[1].model is not snapshots[2].model


@pytest.mark.parametrize(
    ("space", "settings", "expected_reason"),
    [
        ([3, 1, 4], {"max_evaluations": 10**6}, "exhausted"),
        ([1], {}, "exhausted"),
        (25, {}, "converged"),
        (25, {"target": 99}, "converged"),
        (25, {"algorithm": SMALL_UMDA}, "converged"),
        (25, {"algorithm": optimize.UMDA(population_size=30, prior=0), "max_generations": 10**6}, "converged"),
        (12, {"algorithm": optimize.UMDA(population_size=300, prior=0.3), "max_evaluations": 10**6}, "stalled"),
    ],
)
def test_run_ends_without_reaching_a_limit(space, settings, expected_reason):
    assert optimize.maximize(sum, space, seed=0, **settings).stop_reason == expected_reason


def test_converged_population_stalls_although_it_still_finds_a_few_new_solutions():
    result = optimize.maximize(sum, 30, algorithm=optimize.UMDA(population_size=500), max_evaluations=10**6, seed=0)
    assert (result.fun, result.stop_reason) == (30, "stalled")
    assert result.nit < 1000


def test_memory_limit_ends_the_run_with_a_valid_result():
    with gm.config_context(memory_limit=2**20):
        result = optimize.maximize(Deceptive(100), algorithm="umda", max_evaluations=10**9, seed=0)
        with pytest.raises(MemoryError, match="evaluations"):
            _ = result.evaluations
    assert result.stop_reason == "memory_limit"
    assert result.fun == result.evaluations["value"].max()


@pytest.mark.parametrize(
    "selection", [optimize.Truncation(), optimize.Tournament(), optimize.Proportional(), optimize.Boltzmann()]
)
def test_nan_is_never_the_best_value(selection):
    algorithm = optimize.UMDA(selection=selection)
    result = optimize.minimize(lambda x: np.nan if x[0] else -x.sum(), 12, algorithm=algorithm, target=-11, seed=0)
    assert result.fun == -11
    assert result.nfailed == result.evaluations[0].sum() > 0


@pytest.mark.parametrize("algorithm", REPRESENTATIVE_ALGORITHMS)
def test_x0_is_evaluated_first(algorithm):
    x0 = np.ones((2, 200), int)
    x0[0, :2] = 0
    x0[1, 5:9] = 0
    result = optimize.maximize(sum, 200, algorithm=algorithm, x0=x0, max_evaluations=210, seed=0)
    assert np.array_equal(get_evaluated_rows(result)[:2], x0)
    assert result.fun >= (200 if algorithm == "auto" else 198)  # the default climbs from the best of them


@pytest.mark.parametrize("algorithm", ["auto", "umda", "mn-eda"])
def test_solutions_with_y0_are_not_evaluated_again(algorithm):
    space = {"a": range(5), "b": ["x", "y"]}
    earlier = optimize.maximize(lambda x: x["a"], space, max_evaluations=6, seed=0).evaluations
    result = optimize.maximize(lambda x: -1, space, algorithm=algorithm, x0=earlier, y0=earlier["value"])
    assert (result.nfev, result.fun, result.stop_reason) == (4, earlier["value"].max(), "exhausted")
    assert result.evaluations.merge(earlier, on=["a", "b"]).empty


@pytest.mark.parametrize(
    ("space", "settings", "expected_error", "expected_message"),
    [
        (10**6, {"algorithm": "mn-eda"}, MemoryError, "all pairs"),
        (5, {"algorithm": "bao"}, ValueError, "'mn-eda'"),
        (5, {"algorithm": optimize.UMDA}, TypeError, "instance"),
        (5, {"algorithm": optimize.MNEDA(confidence=2)}, ValueError, "confidence"),
        (5, {"algorithm": optimize.MKEDA(visit="spiral")}, ValueError, "visit"),
        (5, {"algorithm": optimize.FDA(graph=[(0, 5)])}, ValueError, "unknown variable 5"),
        (5, {"algorithm": optimize.UMDA(population_size=10**12)}, MemoryError, "population"),
        (5, {"max_evaluations": 0}, ValueError, "max_evaluations"),
        (5, {"time_limit": -1}, ValueError, "time_limit"),
        (5, {"target": np.nan}, ValueError, "target"),
        (5, {"seed": -1}, ValueError, "seed"),
        (3, {"y0": [1]}, ValueError, "no x0"),
        (3, {"x0": [[0, 1, 1]], "y0": [1, 2]}, ValueError, "y0 must have shape"),
        (3, {"x0": [0, 1]}, ValueError, "x0 must be rows of 3"),
        (3, {"x0": [0, 1, 1], "ones": 1}, ValueError, r"x0\[0\] is not feasible"),
    ],
)
def test_invalid_setting_raises_before_any_evaluation(space, settings, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        optimize.maximize(pytest.fail, space, **settings)
