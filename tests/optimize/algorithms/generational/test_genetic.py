import numpy as np
import pytest

import optimize
from optimize.algorithms.generational.genetic import CrossoverBreeder
from optimize.core.space import make_space
from optimize.operators.replacement import Population


def breed_from_constant_parents(**settings):
    """Return 1,000 children of the row of 30 zeros and the row of 30 ones."""
    parents = Population(np.repeat([[0], [1]], 30, axis=1).astype(np.uint8), np.zeros(2))
    breeder = CrossoverBreeder(optimize.SGA(**settings), make_space(30))
    return breeder.breed_offspring(parents, np.arange(1000) % 2, 1000, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("crossover", "expected_range"),
    [("one-point", range(1, 2)), ("two-point", range(2, 3)), ("uniform", range(15, 30))],
)
def test_crossover_bounds_the_number_of_switches_between_parents(crossover, expected_range):
    children = breed_from_constant_parents(crossover=crossover, mutation_rate=0)
    assert np.count_nonzero(np.diff(children), axis=1).max() in expected_range


def test_default_mutation_changes_one_variable_per_child():
    one_counts = breed_from_constant_parents(crossover_rate=0).sum(axis=1)
    assert np.minimum(one_counts, 30 - one_counts).mean() == pytest.approx(1, abs=0.1)
