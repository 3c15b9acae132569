"""Tests of the adapter from `propose` and `observe` to ask and tell. A solution is one integer below 1,000."""

import itertools
import math

import numpy as np
import pytest

import optimize
from optimize.core.generations import STALL_LIMIT, get_generation_weight, rank_by_fitness


class ScriptedAlgorithm(optimize.Algorithm):
    """Proposes fixed generations, and records what it observes. It is its own search."""

    model = "the model"
    population_size = 4
    settled = False

    def __init__(self, generations):
        self.generations = iter(generations)
        self.observations = []

    def start(self, space, rng):
        self.dtype = space.dtype
        return self

    def propose(self):
        solutions = next(self.generations, None)
        return None if solutions is None else np.array(solutions, self.dtype)[:, None]

    def observe(self, rows, fitness):
        self.observations.append((rows[:, 0].tolist(), fitness.tolist()))


def start_optimizer(*generations, **settings):
    """Return the optimizer, and the list of what its search observes."""
    algorithm = ScriptedAlgorithm(generations)
    return optimize.Optimizer([1000], algorithm=algorithm, **settings), algorithm.observations


def ask_solutions(optimizer, count=None):
    return optimizer.ask(count)[:, 0].tolist()


def tell_solutions(optimizer, solutions):
    """Report ten times each solution as its value."""
    optimizer.tell([[solution] for solution in solutions], [10 * solution for solution in solutions])


def test_generation_is_issued_in_batches_and_observed_in_its_own_order():
    optimizer, observations = start_optimizer([3, 1, 4, 2], [5, 6, 7, 8])
    assert ask_solutions(optimizer, 3) == [3, 1, 4]
    assert ask_solutions(optimizer, 3) == [2]
    tell_solutions(optimizer, [2, 4, 1])
    assert observations == []
    tell_solutions(optimizer, [3])
    assert observations == [([3, 1, 4, 2], [30, 10, 40, 20])]
    assert (optimizer.result.nit, optimizer.result.model) == (1, "the model")
    assert ask_solutions(optimizer) == [5, 6, 7, 8]


def test_repeated_rows_are_observed_but_evaluated_once():
    algorithm = ScriptedAlgorithm([[1, 1, 2, 2], [2, 3, 1, 3]])
    result = optimize.maximize(lambda x: 10 * x[0], [1000], algorithm=algorithm)
    assert algorithm.observations == [([1, 1, 2, 2], [10, 10, 20, 20]), ([2, 3, 1, 3], [20, 30, 10, 30])]
    assert (result.nfev, result.nproposed, result.stop_reason) == (3, 8, "converged")


def test_fitness_is_negated_when_minimizing_and_minus_infinity_for_a_failure():
    optimizer, observations = start_optimizer([1, 2], direction="minimize")
    optimizer.tell(optimizer.ask(), [5, math.nan])
    assert observations == [([1, 2], [-5, -math.inf])]


def test_request_ends_a_half_reported_generation_and_its_late_results_join_the_next():
    optimizer, observations = start_optimizer([1, 2, 3, 4], [5, 6, 7, 8], [11, 12, 13, 14])
    ask_solutions(optimizer)
    tell_solutions(optimizer, [1, 3])
    assert ask_solutions(optimizer) == [5, 6, 7, 8]
    assert observations == [([1, 2, 3, 4], [10, -math.inf, 30, -math.inf])]
    tell_solutions(optimizer, [2, 4, 5, 6, 7, 8])
    assert ask_solutions(optimizer) == [13, 14]
    tell_solutions(optimizer, [13, 14])
    assert observations[-1] == ([4, 2, 13, 14], [40, 20, 130, 140])


def test_mostly_pending_generation_returns_nothing_once_and_is_then_replaced():
    optimizer, observations = start_optimizer([1, 2, 3, 4], [5, 6, 7, 8])
    ask_solutions(optimizer)
    tell_solutions(optimizer, [3])
    assert ask_solutions(optimizer) == []
    assert ask_solutions(optimizer) == [6, 7, 8]
    tell_solutions(optimizer, [6, 7, 8])
    assert observations == [([3, 6, 7, 8], [30, 60, 70, 80])]


def test_best_unsolicited_solutions_replace_rows_of_an_unissued_generation():
    optimizer, observations = start_optimizer([1, 2], [3, 4])
    tell_solutions(optimizer, [7, 9, 8])
    assert ask_solutions(optimizer) == [3, 4]
    assert observations == [([9, 8], [90, 80])]
    assert optimizer.result.nproposed == 3


def test_rows_are_repaired_before_they_are_issued_and_observed():
    optimizer, observations = start_optimizer([1, 2, 3, 4], repair=lambda x: x - x % 2)
    assert ask_solutions(optimizer) == [0, 2, 4]
    tell_solutions(optimizer, [0, 2, 4])
    assert observations == [([0, 2, 2, 4], [0, 20, 20, 40])]


@pytest.mark.parametrize("limit", [{"max_evaluations": 2}, {"target": 2}])
def test_generation_that_a_limit_cuts_short_is_counted_but_not_observed(limit):
    algorithm = ScriptedAlgorithm([[1, 1, 2, 3]])
    result = optimize.maximize(lambda x: x[0], [1000], algorithm=algorithm, **limit)
    assert (result.nit, result.nfev, result.nproposed) == (1, 2, 3)
    assert algorithm.observations == []


@pytest.mark.parametrize(("generation", "expected_count"), [([1, 2], STALL_LIMIT), ([1], 2 * STALL_LIMIT)])
def test_run_stalls_after_generations_without_new_solutions(generation, expected_count):
    result = optimize.maximize(sum, [1000], algorithm=ScriptedAlgorithm(itertools.repeat(generation)))
    assert (result.stop_reason, result.nit) == ("stalled", 1 + expected_count)


@pytest.mark.parametrize(
    ("limit", "expected"), [({}, ("converged", 1)), ({"max_generations": 2}, ("max_generations", 2))]
)
def test_settled_search_ends_only_a_run_without_a_budget(limit, expected):
    algorithm = ScriptedAlgorithm([[1], [2], [3]])
    algorithm.settled = True
    result = optimize.maximize(sum, [1000], algorithm=algorithm, **limit)
    assert (result.stop_reason, result.nit) == expected


def test_generation_weight_is_one_from_half_of_the_population():
    assert [get_generation_weight(row_count, 100) for row_count in (10, 50, 100)] == [0.2, 1, 1]


def test_ranking_keeps_ties_in_order_and_puts_failures_last():
    assert rank_by_fitness(np.array([1, -np.inf, 2, 1])).tolist() == [2, 0, 3, 1]
