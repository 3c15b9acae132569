import math
import pickle

import numpy as np
import pytest

import graphmodels as gm
import optimize
from optimize import Additive, GreyBox
from optimize.problems import Ising
from tests.optimize.algorithms.greybox.random_problems import FAMILIES, create_random_problem


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(12))
def test_values_and_optima_match_enumeration(family, seed):
    problem, rows, values = case = create_random_problem(family, seed)
    np.testing.assert_array_equal(problem(rows), np.where(np.isnan(values), np.inf, values))
    for run, find_optimum in ((optimize.minimize, np.nanmin), (optimize.maximize, np.nanmax)):
        result = run(problem, seed=seed)
        if case.is_feasible:
            assert result.status == "optimal"
            assert result.fun == problem(result.x) == find_optimum(values)
        else:
            assert (result.status, result.feasible) == ("infeasible", False)


def test_planted_ground_state_is_found_on_a_lattice_of_high_treewidth():
    """Each frustrated loop has its minimum energy, -2, in the planted state (Hen and others 2015)."""
    rng = np.random.default_rng(0)
    side = 24
    loop_count = 700
    grid = np.arange(side**2).reshape(side, side)
    spins = rng.choice([-1, 1], side**2)
    bonds = []
    for row, column in rng.integers(side, size=(loop_count, 2)):
        loop = grid[(row + np.array([0, 0, 1, 1])) % side, (column + np.array([0, 1, 1, 0])) % side]
        signs = rng.permutation([1, 1, 1, -1])
        bonds += [(i, j, sign * spins[i] * spins[j]) for i, j, sign in zip(loop, np.roll(loop, 1), signs, strict=True)]
    assert optimize.minimize(Ising(side**2, bonds), target=-2 * loop_count, seed=0).fun == -2 * loop_count


def test_problem_with_long_clauses_is_solved_exactly():
    weights = np.random.default_rng(0).integers(5, 100, 300).tolist()
    terms = [([variable], [0, weight]) for variable, weight in enumerate(weights)]
    problem = Additive(300, terms, clauses=[(range(1, 151), math.inf), (range(151, 301), 1000)])
    result = optimize.minimize(problem, seed=0)
    assert (result.fun, result.status) == (min(weights[:150]) + min(weights[150:]), "optimal")


@pytest.mark.parametrize("seed", range(6))
def test_weights_that_round_to_one_float_are_ranked_exactly(seed):
    offsets = np.random.default_rng(seed).permutation(6).tolist()
    soft_clauses = [([-literal], 2**60 + offset) for literal, offset in enumerate(offsets, 1)]
    problem = Additive(6, clauses=[(range(1, 7), math.inf), *soft_clauses], direction="minimize")
    result = optimize.minimize(problem, seed=seed)
    assert (problem.exact_value(result.x), result.status) == (2**60, "optimal")


def test_seed_reproduces_a_run():
    first, second = (optimize.minimize(Ising.spin_glass(900, 0), max_generations=12, seed=1) for _ in range(2))
    assert (first.nit, first.status) == (12, "feasible")
    assert first.evaluations.equals(second.evaluations)


def test_evaluation_and_time_limits_end_a_run():
    glass = pickle.loads(pickle.dumps(Ising.spin_glass(900, 0)))
    assert optimize.minimize(glass, max_evaluations=45, seed=1).nfev == 45
    assert optimize.minimize(glass, time_limit=0.05).stop_reason == "time_limit"


def test_status_is_not_optimal_if_the_optimum_fails_to_evaluate():
    glass = Ising.spin_glass(36, 0).solved()
    optimizer = optimize.Optimizer(glass, direction="minimize", max_generations=30, seed=0)
    while not optimizer.should_stop():
        rows = optimizer.ask()
        optimizer = pickle.loads(pickle.dumps(optimizer))
        optimizer.tell(rows, np.where(glass(rows) == glass.optimum, np.nan, glass(rows)))
    assert optimizer.result.status != "optimal"
    assert optimizer.result.bound <= glass.optimum


def test_one_huge_term_does_not_degrade_the_search():
    bonds = Ising.spin_glass(400, 0).bonds
    small_energy, huge_energy = (
        optimize.minimize(Ising(402, [*bonds, (400, 401, coupling)]), max_generations=16, seed=0).fun + coupling
        for coupling in (1, 10**9)
    )
    assert small_energy == huge_energy


def test_model_is_fitted_to_local_optima():
    glass = Ising.spin_glass(36, 0).solved()
    algorithm = GreyBox(model=gm.ChowLiuTree(), exact=False, population_size=8)
    result = optimize.minimize(glass, algorithm=algorithm, max_generations=8, seed=0)
    assert isinstance(result.model, gm.ChowLiuTree)
    assert result.fun == glass.optimum


def test_black_box_objective_raises():
    with pytest.raises(TypeError, match="needs the terms"):
        optimize.maximize(sum, 3, algorithm=GreyBox())
