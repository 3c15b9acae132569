import numpy as np
import pytest

import graphmodels as gm
import optimize


def test_named_choices_are_returned_unchanged_by_minimize_and_by_ask():
    space = {"codec": ["lz4", "zstd"], "level": range(1, 10), "flag": [0, False, None], "value": [(1, 2), [3]]}
    settings = {"algorithm": optimize.MNEDA(graph=[("codec", "level")]), "seed": 0}

    def compute_cost(x):
        return (x["codec"] != "zstd") + abs(x["level"] - 7) + (x["flag"] is not False) + len(x["value"])

    result = optimize.minimize(compute_cost, space, **settings)
    assert result.x == {"codec": "zstd", "level": 7, "flag": False, "value": [3]}
    assert list(result.evaluations) == [*space, "value_"]
    assert result.evaluations.sort_values("value_").iloc[0, :4].tolist() == list(result.x.values())
    optimizer = optimize.Optimizer(space, direction="minimize", **settings)
    while not optimizer.should_stop():
        solutions = optimizer.ask(7)
        optimizer.tell(solutions, list(map(compute_cost, solutions)))
    assert optimizer.result.evaluations.equals(result.evaluations)


def test_mutable_and_nan_choices_are_protected_and_round_trip():
    def mutate_and_sum(x):
        x["layers"].append(0)
        return sum(x["layers"])

    space = {"layers": [[1], [2]], "fill": [0.0, np.nan]}
    result = optimize.maximize(mutate_and_sum, space)
    assert space["layers"] == [[1], [2]]
    assert result.x["layers"] is space["layers"][1]
    assert optimize.maximize(pytest.fail, space, x0=result.evaluations, y0=result.evaluations["value"]).fun == 2


def test_memory_does_not_grow_with_choices_that_are_never_evaluated():
    with gm.config_context(memory_limit=2**26):
        result = optimize.maximize(lambda x: x[0] - x[1] + x[2], [65536, 5000, 2], max_evaluations=500, seed=0)
    assert result.fun > 62_000


@pytest.mark.parametrize(
    ("space", "expected_error", "expected_message"),
    [
        (0, ValueError, "number of bits"),
        (2.5, TypeError, "space must be"),
        (10**12, ValueError, "number of bits"),
        ([2, 0], ValueError, "cardinality"),
        ({"a": []}, ValueError, "'a' must have"),
        ({"a": "xy"}, TypeError, "choices of 'a'"),
        ({"a": [1, 1]}, ValueError, "repeat"),
    ],
)
def test_invalid_space_raises(space, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        optimize.maximize(pytest.fail, space)


@pytest.mark.parametrize(
    "choices", [(1e-5, 0.1), (1, 100), (0.0, 1.0), (1e-5, 0.1, "log-uniform"), {"fixed": [1, 2]}, {"min": 1, "max": 9}]
)
def test_ambiguous_choices_are_rejected(choices):
    with pytest.raises(ValueError, match=r"space\['rate'\].*ambiguous\. Write"):
        optimize.minimize(pytest.fail, {"rate": choices})


@pytest.mark.parametrize("choices", [(0, 1), (True, False), ("a", "b"), (1, 2, 4), (1, 2, "auto"), [1e-5, 0.1]])
def test_unambiguous_choices_are_accepted(choices):
    assert set(optimize.minimize(lambda x: 0, {"rate": choices}).evaluations["rate"]) == set(choices)
