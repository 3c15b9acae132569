from itertools import combinations

import numpy as np
import pytest

from optimize.problems import IsoPeak, OneMax


def test_graph_of_a_shuffled_problem_has_the_interacting_pairs():
    problem = IsoPeak(7).shuffled(1)
    unit_rows = np.eye(7, dtype=int)
    main_effects = problem(unit_rows) - problem(np.zeros(7))
    expected = [
        (first, second)
        for first, second in combinations(range(7), 2)
        if problem(unit_rows[first] + unit_rows[second]) - problem(unit_rows[first]) != main_effects[second]
    ]
    assert problem.graph == expected


@pytest.mark.parametrize(("solution", "expected_message"), [([0, 1], "rows of 3"), ([0, 1, 2], "takes 0 to 1")])
def test_solution_outside_the_space_raises(solution, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        OneMax(3)(solution)
