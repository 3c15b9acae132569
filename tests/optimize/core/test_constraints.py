import itertools

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

import optimize
from optimize.core import constraints
from tests.optimize.helpers import REPRESENTATIVE_ALGORITHMS, get_evaluated_rows


@pytest.mark.parametrize(("algorithm", "seed"), [("auto", 0), ("auto", 1), ("umda", 0), ("umda", 1), ("umda", 2)])
def test_knapsack_optimum_on_the_boundary_is_found(algorithm, seed):
    weights, values = np.random.default_rng(seed).integers(10, 100, (2, 40))
    capacity = weights.sum() // 5  # under 1% of random solutions fit
    solution = milp(-values, constraints=LinearConstraint(weights, ub=capacity), integrality=1, bounds=(0, 1))
    optimum = round(-solution.fun)
    result = optimize.maximize(
        values.__matmul__,
        40,
        algorithm=algorithm,
        feasible=lambda x: weights @ x <= capacity,
        target=optimum,
        max_evaluations=10_000,
        seed=seed,
    )
    assert result.fun == optimum
    assert (get_evaluated_rows(result) @ weights).max() <= capacity


@pytest.mark.parametrize("algorithm", REPRESENTATIVE_ALGORITHMS)
@pytest.mark.parametrize(
    "constraint",
    [{"feasible": lambda x: x.sum() <= 4}, {"repair": lambda x: x * (x.cumsum() <= 4)}, {"ones": (2, 4)}],
    ids=["feasible", "repair", "ones"],
)
def test_only_distinct_feasible_solutions_are_evaluated(algorithm, constraint):
    result = optimize.maximize(
        np.arange(20).__matmul__, 20, algorithm=algorithm, max_evaluations=400, seed=0, **constraint
    )
    rows = get_evaluated_rows(result)
    assert rows.sum(axis=1).max() == 4
    assert len(np.unique(rows, axis=0)) == len(rows)
    assert result.fun >= 50


def test_quadratic_optimum_is_found_with_a_fixed_number_of_ones():
    Q = np.random.default_rng(0).normal(size=(20, 20))
    optimum = max(Q[np.ix_(subset, subset)].sum() for subset in itertools.combinations(range(20), 4))
    result = optimize.maximize(lambda x: x @ Q @ x, 20, ones=4, target=optimum - 1e-9, max_evaluations=1500, seed=0)
    assert result.stop_reason == "target"
    assert set(get_evaluated_rows(result).sum(axis=1)) == {4}


@pytest.mark.parametrize("algorithm", ["auto", "umda"])
@pytest.mark.parametrize("bit_count", [8, 24])
def test_run_ends_when_every_feasible_solution_is_evaluated(algorithm, bit_count):
    objective = np.arange(bit_count).__matmul__
    result = optimize.maximize(objective, bit_count, algorithm=algorithm, ones=1, max_evaluations=10**6, seed=0)
    assert (result.nfev, result.fun) == (bit_count, bit_count - 1)


def test_feasible_gets_named_solutions():
    result = optimize.maximize(
        lambda x: x["level"] + 5 * (x["codec"] == "lz4"),
        {"codec": ["lz4", "zstd"], "level": range(1, 20)},
        feasible=lambda x: x["codec"] == "zstd" or x["level"] < 10,
    )
    assert (result.x, result.nfev, result.stop_reason) == ({"codec": "zstd", "level": 19}, 28, "exhausted")


def test_batch_is_truncated_to_the_feasible_set():
    assert optimize.maximize(sum, 5, ones=1, batch_size=8, seed=0).nfev == 5
    assert len(optimize.Optimizer(3, ones=(0, 2), seed=0).ask(8)) == 7


@pytest.mark.parametrize(
    ("constraint", "expected_message"),
    [({"ones": 4}, "ones must be between"), ({"feasible": lambda x: False}, "was feasible")],
)
def test_unsatisfiable_constraint_raises_before_any_evaluation(monkeypatch, constraint, expected_message):
    monkeypatch.setattr(constraints, "MAX_FEASIBILITY_TRIALS", 1000)
    with pytest.raises(ValueError, match=expected_message):
        optimize.maximize(pytest.fail, 3, **constraint)
