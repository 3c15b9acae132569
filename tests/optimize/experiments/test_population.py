import pytest

import optimize
from optimize.problems import Deceptive, OneMax

OPTIONS = {"max_generations": 8, "workers": 1}


@pytest.mark.parametrize("method", ["steps", "bisection"])
def test_runs_succeed_at_the_critical_size_and_not_at_half_of_it(method):
    problems = [OneMax(12), OneMax(20)]
    table = optimize.critical_population("umda", problems, 10, method=method, start=10, step=20, **OPTIONS)
    for problem, size in zip(problems, table["population_size"], strict=True):
        algorithms = [optimize.UMDA(population_size=size), optimize.UMDA(population_size=size // 2)]
        critical_rate, half_size_rate = optimize.experiment(algorithms, problem, 10, **OPTIONS)["success_rate"]
        assert half_size_rate < 0.9 <= critical_rate


def test_size_is_nan_if_the_largest_fails():
    table = optimize.critical_population("umda", Deceptive(40), 10, start=10, largest=50, **OPTIONS)
    assert table["population_size"].isna().all()


def test_carry_starts_above_the_previous_size_and_skips_problems_after_a_failure():
    problems = {"first": OneMax(2), "second": OneMax(2), "unsolved": Deceptive(40), "skipped": OneMax(2)}
    table = optimize.critical_population("umda", problems, 4, method="steps", start=40, carry=7, largest=60, **OPTIONS)
    assert table["population_size"].fillna(0).tolist() == [40, 47, 0, 0]


def test_algorithm_without_a_population_raises():
    with pytest.raises(TypeError, match="auto has no population_size"):
        optimize.critical_population("auto", OneMax(5))


def test_problem_without_a_target_raises():
    with pytest.raises(ValueError, match="an optimum or a target"):
        optimize.critical_population("umda", optimize.Task(sum, 5))
