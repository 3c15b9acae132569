"""Tests of each engine alone, outside a portfolio."""

import math

import networkx as nx
import numpy as np
import pytest

from optimize import Additive
from optimize.algorithms.greybox.annealing import AnnealingEngine
from optimize.algorithms.greybox.clause_search import ClauseLearningEngine, ClauseWeightingEngine, ProbSatEngine
from optimize.algorithms.greybox.cost import Cost
from optimize.algorithms.greybox.engine import Proof, SolutionPool
from optimize.algorithms.greybox.junction_tree import JunctionTreeEngine
from optimize.algorithms.greybox.subnetworks import RecombinationEngine, SubnetworkEngine
from tests.optimize.algorithms.greybox.random_problems import FAMILIES, FORMULA_FAMILIES, create_random_problem


def create_pool(problem):
    """Return an empty pool for minimising, with enough elapsed work that no engine limits its size."""
    pool = SolutionPool(Cost(problem.known_terms, -1), capacity=2)
    pool.elapsed_work = 1e9
    return pool


def compute_best_value(problem, pool, cost_rows):
    """Evaluate rows that are over the active variables only."""
    rows = np.zeros((len(cost_rows), problem.n), int)
    rows[:, pool.cost.active_variables] = cost_rows
    return problem(rows).min()


@pytest.mark.parametrize(
    ("engine_class", "family"),
    [
        *((cls, family) for cls in (AnnealingEngine, JunctionTreeEngine) for family in FAMILIES),
        *((cls, family) for cls in (ClauseWeightingEngine, ProbSatEngine) for family in FORMULA_FAMILIES),
    ],
)
def test_engine_finds_the_enumerated_optimum(engine_class, family):
    cases = [case for seed in range(5) if (case := create_random_problem(family, seed)).is_feasible]
    assert cases
    for seed, (problem, _, values) in enumerate(cases):
        pool = create_pool(problem)
        engine = engine_class(pool, np.random.default_rng(seed))
        rows = [row for _ in range(7) for row in engine.run_slice(1e6, math.inf).rows]
        assert compute_best_value(problem, pool, rows) == np.nanmin(values)


@pytest.mark.parametrize("family", FAMILIES)
def test_recombination_is_no_worse_than_exchanging_any_one_component(family):
    for seed in range(10):
        problem, rows, _ = create_random_problem(family, seed)
        rng = np.random.default_rng(seed)
        first, second = rows[rng.integers(len(rows), size=2)]
        components = nx.connected_components(problem.to_networkx().subgraph(np.flatnonzero(first != second)))
        children = [np.where(np.isin(range(problem.n), list(component)), second, first) for component in components]
        pool = create_pool(problem)
        pool.local_optima.extend([second[pool.cost.active_variables], first[pool.cost.active_variables]])
        engine = RecombinationEngine(pool, rng)
        assert engine.prepare_slice()
        assert (
            compute_best_value(problem, pool, engine.run_slice(0, math.inf).rows) <= problem([first, *children]).min()
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_subnetwork_step_never_worsens_the_incumbent(family):
    improvement_count = 0
    for seed in range(10):
        problem, rows, _ = create_random_problem(family, seed)
        rng = np.random.default_rng(seed)
        incumbent = rng.choice(rows)
        pool = create_pool(problem)
        pool.best_row = incumbent[pool.cost.active_variables]
        value = compute_best_value(problem, pool, SubnetworkEngine(pool, rng).run_slice(0, math.inf).rows)
        assert value <= problem(incumbent)
        improvement_count += value < problem(incumbent)
    assert improvement_count > 0


@pytest.mark.parametrize("family", FORMULA_FAMILIES)
def test_clause_learning_proves_the_enumerated_optimum(family):
    for seed in range(15):
        case = create_random_problem(family, seed)
        pool = create_pool(case.problem)
        engine = ClauseLearningEngine(pool, np.random.default_rng(seed))
        result = engine.run_slice(1e10, math.inf)
        if result.proof is Proof.UNSATISFIABLE:
            result = engine.run_slice(1e10, math.inf)
        assert result.proof is Proof.OPTIMAL
        assert bool(result.rows) == case.is_feasible
        if case.is_feasible:
            assert compute_best_value(case.problem, pool, result.rows) == np.nanmin(case.values)


@pytest.mark.parametrize(("pigeon_count", "expected_solution_count"), [(8, 1), (9, 0)])
def test_clause_learning_decides_a_pigeonhole_formula(pigeon_count, expected_solution_count):
    """The unsatisfiable formula takes many restarts and reductions of the learnt clauses."""
    literals = np.arange(1, 8 * pigeon_count + 1).reshape(pigeon_count, 8)
    exclusions = [
        [-first, -second] for hole in literals.T.tolist() for first in hole for second in hole if first < second
    ]
    problem = Additive(literals.size, clauses=[(clause, math.inf) for clause in literals.tolist() + exclusions])
    result = ClauseLearningEngine(create_pool(problem), np.random.default_rng(0)).run_slice(1e11, math.inf)
    assert (len(result.rows), result.proof) == (expected_solution_count, Proof.OPTIMAL)
