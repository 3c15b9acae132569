import numpy as np
import pytest

import optimize
from tests.optimize.algorithms.greybox.random_problems import create_random_problem


@pytest.mark.parametrize("family", ["spins", "soft formula"])
def test_rows_become_local_optima_that_are_no_worse(family):
    problem, all_rows, _ = create_random_problem(family, 0)
    rows = all_rows[::100]
    improved_rows = optimize.LocalSearch(problem)(rows, np.random.default_rng(0))
    assert (problem(improved_rows) <= problem(rows)).all()
    for row in improved_rows:
        neighbors = row ^ np.eye(problem.n, dtype=np.uint8)
        assert problem(neighbors).min() >= problem(row)
