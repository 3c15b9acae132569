import numpy as np
import pytest

import optimize
from optimize.operators.replacement import Population
from optimize.problems import HIFF


def create_population(fitness):
    """Return rows of one variable, which equals their fitness."""
    return Population(np.array(fitness, np.uint8)[:, None], np.array(fitness, float))


@pytest.mark.parametrize(
    ("replacement", "expected"), [(optimize.KeepBest(), [3, 5, 6, 7]), (optimize.ReplaceWorst(), [2, 5, 6, 7])]
)
def test_replacement_keeps_the_expected_rows(replacement, expected):
    population = create_population([5, 1, 7, 3])
    merged = replacement.merge_offspring(population, create_population([2, 6]), np.random.default_rng(0))
    assert sorted(merged.fitness) == expected
    assert merged.rows[:, 0].tolist() == merged.fitness.tolist()


def test_restricted_tournament_makes_a_tree_solve_hiff_reliably():
    algorithms = [
        optimize.TreeFDA(population_size=400, selection=optimize.Tournament(2), replacement=replacement)
        for replacement in (optimize.RestrictedTournament(), None)
    ]
    table = optimize.experiment(algorithms, HIFF(32), 6, max_generations=60, workers=1)
    with_niching, without_niching = table["successes"]
    assert with_niching == 6
    assert without_niching < 6
