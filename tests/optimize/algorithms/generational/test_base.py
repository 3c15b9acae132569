"""Tests of the generational loop, most of them for every algorithm that is built on it."""

import numpy as np
import pytest

import optimize
from optimize.problems import Deceptive
from tests.optimize.helpers import GENERATIONAL_CLASSES, RecordingObjective, count_successes

UNIVARIATE_CLASSES = [optimize.UMDA, optimize.CUMDA, optimize.SGA, optimize.PBIL, optimize.CGA]


@pytest.fixture(params=GENERATIONAL_CLASSES, ids=lambda cls: cls.__name__)
def algorithm_class(request):
    return request.param


def test_categorical_optimum_is_found_reproducibly(algorithm_class):
    cards = [3, 1, 5, 2, 4, 12, 2, 3]
    optimum = np.array([2, 0, 3, 0, 1, 7, 1, 1])
    result, same_seed_result, other_seed_result = (
        optimize.minimize(lambda x: abs(x - optimum).sum(), cards, algorithm=algorithm_class(), target=0, seed=seed)
        for seed in (0, 0, 1)
    )
    assert result.x.tolist() == optimum.tolist()
    assert result.evaluations.equals(same_seed_result.evaluations)
    assert not result.evaluations.equals(other_seed_result.evaluations)


def test_budgets_are_met_exactly_and_the_result_is_the_best_evaluation(algorithm_class):
    def compute_residue(x):
        return np.dot(x, np.arange(40)) % 17

    objective = RecordingObjective(compute_residue)
    result = optimize.maximize(
        objective, 40, algorithm=algorithm_class(population_size=40), max_evaluations=137, seed=0
    )
    assert result.nfev == len(objective.calls) == len(set(objective.calls)) == 137
    assert result.fun == max(map(compute_residue, objective.calls)) == compute_residue(result.x)
    assert optimize.maximize(objective, 40, algorithm=algorithm_class(), max_generations=3, seed=0).nit == 3


@pytest.mark.parametrize("space", [1, [1, 1], 12], ids=str)
def test_run_ends_with_one_parent_and_a_constant_objective(algorithm_class, space):
    algorithm = algorithm_class(population_size=6, selection=lambda fitness, rng: np.zeros(5, int))
    result = optimize.maximize(lambda x: 1, space, algorithm=algorithm, seed=0)
    assert result.stop_reason in ("converged", "exhausted", "stalled")


def test_algorithm_accepts_other_operators(algorithm_class):
    algorithm = algorithm_class(
        population_size=40,
        selection=optimize.BoltzmannSDS(),
        replacement=optimize.RestrictedTournament(),
        local_search=optimize.HillClimbing(),
    )
    assert optimize.maximize(sum, [3] * 12, algorithm=algorithm, target=24, max_generations=40, seed=0).fun == 24


def test_only_models_with_dependencies_solve_shuffled_traps(algorithm_class):
    # A chain cannot represent a block of four.
    problem = Deceptive(30, 3) if algorithm_class is optimize.MIMIC else Deceptive(32, 4)
    success_count = count_successes(problem, algorithm_class(population_size=1500), run_count=4)
    if algorithm_class in UNIVARIATE_CLASSES:
        assert success_count == 0
    else:
        assert success_count >= 3


@pytest.mark.parametrize(("elitism", "expected_monotonic"), [(0, False), (5, True)])
def test_best_solutions_survive_only_with_elitism(elitism, expected_monotonic):
    top_fitness_by_generation = []

    def select_all(fitness, rng):
        top_fitness_by_generation.append(np.sort(fitness)[-5:])
        return np.arange(len(fitness))

    algorithm = optimize.UMDA(population_size=20, elitism=elitism, selection=select_all)
    optimize.maximize(sum, 60, algorithm=algorithm, max_generations=15, seed=0)
    assert (np.diff(top_fitness_by_generation, axis=0) >= 0).all() == expected_monotonic


def test_restarts_double_the_population_until_the_optimum_is_found():
    result = optimize.maximize(Deceptive(40, 5).shuffled(0), algorithm="mn-eda", target=40, seed=0)
    sizes = result.history["population_size"].unique().tolist()
    assert result.fun == 40
    assert len(sizes) > 2
    assert sizes == [100 * 2**restart_count for restart_count in range(len(sizes))]


def test_population_does_not_grow_beyond_a_tiny_space():
    problem = optimize.Additive([2, 3], [([0, 1], range(6))])
    result = optimize.maximize(problem, algorithm=optimize.UMDA(local_search=optimize.LocalSearch(problem)), seed=0)
    assert (result.fun, result.history["population_size"].max()) == (5, 100)


@pytest.mark.parametrize(
    ("settings", "expected_error", "expected_message"),
    [
        ({"population_size": 1}, ValueError, "population_size must be"),
        ({"population_size": 5, "elitism": 5}, ValueError, "elitism must be"),
        ({"selection": 0.15}, TypeError, "selection must be"),
        ({"replacement": optimize.KeepBest}, TypeError, "replacement must be"),
        ({"local_search": optimize.HillClimbing}, TypeError, "local_search must be"),
        ({"selection": lambda fitness, rng: [100]}, ValueError, "indices below 100"),
        ({"local_search": lambda rows, rng: rows[1:]}, ValueError, "given 100 rows, and returned 99"),
    ],
)
def test_invalid_setting_raises(settings, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        optimize.maximize(sum, 20, algorithm=optimize.UMDA(**settings))
