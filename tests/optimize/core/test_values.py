import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import optimize


@pytest.mark.parametrize("convert", [int, np.int64, np.uint64, Fraction, Decimal])
@pytest.mark.parametrize("run", [optimize.maximize, optimize.minimize])
def test_integers_that_round_to_one_float_are_rejected(convert, run):
    with pytest.raises(ValueError, match="same 64-bit float"):
        run(lambda x: convert(2**60 + int(x.sum())), 4, seed=1)


@pytest.mark.parametrize("values", [[2**60, 2**60 + 1], np.array([2**60, 2**60 + 1]), [2.0**60, 2**60 + 1]])
def test_reported_integers_that_round_to_one_float_are_rejected(values):
    optimizer = optimize.Optimizer(1)
    with pytest.raises(ValueError, match="same 64-bit float"):
        optimizer.tell([[0], [1]], values)
    assert optimizer.result.nfev == 0


def test_large_integer_is_exact_in_the_result_the_target_and_the_checkpoint(tmp_path):
    for objective in (lambda x: x["a"], optimize.Command(["echo", "{a}"]), lambda x: x["a"]):
        result = optimize.maximize(objective, {"a": [1, 2**60 - 1]}, target=2**60, checkpoint=tmp_path / "run")
        assert (result.fun, result.stop_reason) == (2**60 - 1, "exhausted")


def test_target_that_a_float_would_round_is_exact():
    assert optimize.maximize(lambda x: 2.0**60, 2, target=2**60 + 1).stop_reason == "exhausted"
    formula = optimize.Additive(1, clauses=[([1], 2**60 + 1), ([-1], 2**60 + 2)])
    result = optimize.minimize(formula, target=2**60)
    assert result.fun == 2**60 + 1
    assert result.stop_reason != "target"


def test_large_integer_penalty_is_accepted():
    assert optimize.minimize(lambda x: sys.maxsize if x[0] else 4 - x.sum(), 4, seed=0).fun == 1


def test_large_integer_reaches_an_equal_target():
    assert optimize.maximize(lambda x: 2**60 + 1, 30, target=2**60 + 1).stop_reason == "target"


def test_masked_values_are_failures():
    assert optimize.maximize(lambda rows: np.ma.masked_greater(rows.sum(axis=1), 3), 6, vectorized=True).fun == 3


@pytest.mark.parametrize(
    ("objective", "vectorized", "expected_error", "expected_message"),
    [
        (lambda x: x, False, ValueError, r"one number for a solution.*shape \(9,\)"),
        (lambda x: 10**400, False, ValueError, "must be finite"),
        (lambda x: None, False, TypeError, "real number, not None"),
        (lambda x: "3", False, TypeError, "real number"),
        (lambda x: 1j, False, TypeError, "real number"),
        (lambda x: np.nan, False, ValueError, "NaN for all"),
        (lambda rows: rows.sum(), True, ValueError, r"shape is \(\)"),
        (lambda rows: rows[:, :1], True, ValueError, r"shape is \(\d+, 1\)"),
        (lambda rows: [None] * len(rows), True, TypeError, "real numbers"),
        (3, False, TypeError, "must be a function"),
    ],
)
def test_invalid_objective_raises(objective, vectorized, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        optimize.maximize(objective, 9, vectorized=vectorized)
