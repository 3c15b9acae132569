import numpy as np
import pytest

from optimize import SATLocalSearch
from optimize.problems import SAT
from tests.optimize.helpers import draw_clauses, is_satisfied


@pytest.mark.parametrize("row_count", [1, 64, 131])
def test_value_is_the_number_of_satisfied_clauses(row_count):
    rng = np.random.default_rng(row_count)
    clauses = draw_clauses(rng, 9, rng.integers(0, 6, 50))
    rows = rng.integers(2, size=(row_count, 9))
    formula = SAT(9, clauses)
    assert formula(rows).tolist() == [sum(is_satisfied(clause, row) for clause in clauses) for row in rows]
    assert formula.clauses == clauses


def test_uint8_literals_do_not_overflow():
    assert SAT(200, np.array([[150, 160]], np.uint8))(np.eye(200)[149]) == 1


def test_literal_out_of_range_raises():
    with pytest.raises(ValueError, match="a literal must be an integer from 1 to 2"):
        SAT(2, [[3]])


def test_local_search_never_worsens_and_flips_only_variables_of_unsatisfied_clauses():
    rng = np.random.default_rng(0)
    clauses = draw_clauses(rng, 30, rng.integers(0, 6, 100))
    formula = SAT(30, clauses)
    rows = rng.integers(2, size=(100, 30))
    improved_rows = SATLocalSearch(formula)(rows, rng)
    gains = formula(improved_rows) - formula(rows)
    assert gains.min() >= 0
    assert gains.mean() > 3
    for row, improved_row in zip(rows, improved_rows, strict=True):
        candidates = {abs(literal) - 1 for clause in clauses if not is_satisfied(clause, row) for literal in clause}
        assert set(np.flatnonzero(row != improved_row)) <= candidates


def test_local_search_accepts_ties_and_selects_variables_uniformly():
    # Flipping the first, second and third variable gains 1, 0 and -1 clauses.
    local_search = SATLocalSearch(SAT(3, [[1, 2, 3], [-2], [-3], [-3]]))
    improved_rows = local_search(np.zeros((9000, 3), int), np.random.default_rng(0))
    np.testing.assert_allclose(improved_rows.mean(axis=0), [1 / 3, 1 / 3, 0], atol=0.02)
