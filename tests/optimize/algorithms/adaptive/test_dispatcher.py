"""Tests of the dispatcher on a real run state. A solution is 8 bits, written here as an integer."""

import math

import numpy as np
import pytest

from optimize.algorithms.adaptive.dispatcher import EMPTY_TASK_COST, LOST_AFTER_BATCHES, Dispatcher, TaskQueue
from optimize.core.archive import INFEASIBLE
from optimize.core.constraints import Constraints
from optimize.core.run_state import RunState
from optimize.core.space import make_space
from optimize.core.stopping import StoppingCriteria


def encode_row(solution):
    return np.unpackbits(np.array([solution], np.uint8))


def create_task(fitness_log, *steps):
    """Request each list of solutions in turn, and append their fitness to the log."""
    for solutions in steps:
        fitness_log.append((yield [encode_row(solution) for solution in solutions]))


class DispatcherHarness:
    """Does for a dispatcher what `Run` does: it marks issued solutions pending, and records their values."""

    def __init__(self, *, sign=1, repair=None, may_lose_results=False):
        space = make_space(8)
        rng = np.random.default_rng(0)
        self.state = RunState(
            space,
            rng,
            None,
            repair and Constraints(space, None, repair, None, rng),
            StoppingCriteria(sign),
            noisy=False,
            may_lose_results=may_lose_results,
            reserved_evaluations=0,
            on_generation_end=pytest.fail,
        )
        self.dispatcher = Dispatcher(self.state)

    def get_id(self, solution):
        return self.state.archive.add_row(encode_row(solution))

    def issue_all(self, queue):
        solution_ids = list(iter(lambda: self.dispatcher.issue_from_queue(queue), None))
        self.state.mark_pending(solution_ids)
        return np.packbits(self.state.archive.get_codes(solution_ids)).tolist()

    def report_value(self, solution, value):
        self.state.add_evaluations([self.get_id(solution)], [value])
        self.dispatcher.deliver_evaluations([self.get_id(solution)])


def clear_last_bit(x):
    return np.append(x[:-1], 0)


def test_task_resumes_once_all_its_rows_are_reported_in_any_order():
    harness = DispatcherHarness()
    queue = TaskQueue()
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [1, 2], [3]), queue)
    assert harness.issue_all(queue) == [1, 2]
    harness.report_value(2, 20.0)
    assert fitness_log == []
    harness.report_value(1, 10.0)
    assert fitness_log == [[10, 20]]
    assert (harness.issue_all(queue), queue.task_count) == ([3], 1)
    harness.report_value(3, 30.0)
    assert (fitness_log[-1], queue.task_count) == ([30], 0)


def test_task_gets_fitness_with_minus_infinity_for_a_failure():
    harness = DispatcherHarness(sign=-1)
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [1, 2]), TaskQueue())
    harness.report_value(1, 10.0)
    harness.report_value(2, math.nan)
    assert fitness_log == [[-10, -math.inf]]


def test_known_row_is_answered_from_the_archive():
    harness = DispatcherHarness()
    harness.report_value(1, 10.0)
    queue = TaskQueue()
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [1], [1, 2]), queue)
    assert fitness_log == [[10]]
    assert harness.state.repeat_count == harness.dispatcher.repeat_score == 2
    assert harness.issue_all(queue) == [2]
    assert harness.dispatcher.repeat_score == 0


@pytest.mark.parametrize("is_issued_first", [False, True])
def test_row_that_two_tasks_request_is_issued_once_and_resumes_both(is_issued_first):
    harness = DispatcherHarness()
    first_queue = TaskQueue()
    second_queue = TaskQueue()
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [1]), first_queue)
    issued = harness.issue_all(first_queue) if is_issued_first else []
    harness.dispatcher.start_task(create_task(fitness_log, [1]), second_queue)
    assert issued + harness.issue_all(second_queue) + harness.issue_all(first_queue) == [1]
    assert harness.dispatcher.find_queue(harness.get_id(1)) is first_queue
    harness.report_value(1, 10.0)
    assert fitness_log == [[10], [10]]
    assert harness.dispatcher.find_queue(harness.get_id(1)) is None


def test_budget_is_charged_for_each_issued_solution():
    dispatcher = DispatcherHarness().dispatcher
    queue = TaskQueue(budget=3)
    tasks = iter([create_task([], [1, 2]), create_task([], [3, 4])])
    solution_ids = list(iter(lambda: dispatcher.issue_within_budget(queue, tasks.__next__), None))
    assert (len(solution_ids), queue.budget, len(queue.unissued_ids)) == (3, 0, 1)


def test_tasks_without_new_rows_exhaust_the_budget():
    harness = DispatcherHarness()
    harness.report_value(1, 10.0)
    queue = TaskQueue(budget=2 * EMPTY_TASK_COST)
    fitness_log = []
    assert harness.dispatcher.issue_within_budget(queue, lambda: create_task(fitness_log, [1])) is None
    assert (len(fitness_log), queue.budget) == (2, 0)


def test_infeasible_row_is_repaired_before_it_is_issued():
    harness = DispatcherHarness(repair=clear_last_bit)
    queue = TaskQueue()
    harness.dispatcher.start_task(create_task([], [3, 4]), queue)
    assert harness.issue_all(queue) == [2, 4]


def test_infeasible_row_fails_without_evaluation_if_the_queue_does_not_repair():
    harness = DispatcherHarness(repair=clear_last_bit)
    queue = TaskQueue(repairs_rows=False)
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [3, 4]), queue)
    assert harness.issue_all(queue) == [4]
    harness.report_value(4, 40.0)
    assert fitness_log == [[-math.inf, 40]]
    assert harness.state.archive.statuses[harness.get_id(3)] == INFEASIBLE


def test_row_without_a_task_is_issued_only_if_new_and_feasible():
    harness = DispatcherHarness(repair=clear_last_bit)
    solution_ids = [harness.dispatcher.issue_row(encode_row(solution)) for solution in (2, 2, 3)]
    assert solution_ids == [harness.get_id(2), None, None]


def test_parallelism_is_the_maximum_of_batch_size_plus_pending_count():
    harness = DispatcherHarness()
    queue = TaskQueue()
    assert harness.dispatcher.begin_batch(3) == 3
    harness.dispatcher.start_task(create_task([], [1, 2, 3]), queue)
    harness.issue_all(queue)
    assert harness.dispatcher.begin_batch(2) == 5
    for solution in (1, 2, 3):
        harness.report_value(solution, 0.0)
    assert harness.dispatcher.begin_batch(1) == 5


@pytest.mark.parametrize(("may_lose_results", "expected_log"), [(True, [[math.nan], [math.nan]]), (False, [])])
def test_overdue_result_is_abandoned_only_if_results_may_be_lost(may_lose_results, expected_log):
    harness = DispatcherHarness(may_lose_results=may_lose_results)
    queue = TaskQueue()
    fitness_log = []
    harness.dispatcher.start_task(create_task(fitness_log, [0], [0]), queue)
    harness.issue_all(queue)
    for solution in range(1, 4 * LOST_AFTER_BATCHES):
        harness.dispatcher.begin_batch(1)
        assert not fitness_log or solution > LOST_AFTER_BATCHES
        harness.dispatcher.start_task(create_task([], [solution]), queue)
        assert harness.issue_all(queue) == [solution]  # and never the lost one again
        harness.report_value(solution, 0.0)
    np.testing.assert_equal(fitness_log, expected_log)
