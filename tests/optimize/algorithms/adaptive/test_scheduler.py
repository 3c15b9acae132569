import numpy as np
import pytest

from optimize.algorithms.adaptive.dispatcher import TaskQueue
from optimize.algorithms.adaptive.local_search import MAX_ENUMERATED_VALUES
from optimize.algorithms.adaptive.scheduler import Scheduler


def create_scheduler(bit_count, *, noisy=False, uses_perturbations=True):
    return Scheduler(np.full(bit_count, 2), noisy=noisy, uses_perturbations=uses_perturbations)


def measure_income(scheduler, queue, known_count=10_000):
    """Return what one evaluation of the pyramid adds to the queue's budget."""
    previous_budget = queue.budget
    scheduler.add_pyramid_income(known_count)
    return queue.budget - previous_budget


def test_constant_variables_are_not_counted_and_long_ranges_are_capped():
    scheduler = Scheduler(np.array([1, 2, 4, 1000]), noisy=False, uses_perturbations=True)
    assert scheduler.free_variable_count == 3
    assert scheduler.move_count == 1 + 3 + MAX_ENUMERATED_VALUES


@pytest.mark.parametrize(("bit_count", "noisy", "expected"), [(80, False, True), (81, False, False), (500, True, True)])
def test_surrogate_starts_a_small_or_noisy_run(bit_count, noisy, expected):
    scheduler = create_scheduler(bit_count, noisy=noisy)
    assert (scheduler.surrogate_queue.budget > bit_count) == expected
    assert scheduler.perturbation_queue.budget == 0


@pytest.mark.parametrize(
    ("bit_count", "known_count", "expected"), [(20, 0, 2.03), (20, 199, 1.03), (20, 1999, 0.04), (200, 0, 0.03)]
)
def test_surrogate_income_decays_and_is_high_only_if_it_started_the_run(bit_count, known_count, expected):
    scheduler = create_scheduler(bit_count)
    assert measure_income(scheduler, scheduler.surrogate_queue, known_count) == pytest.approx(expected)


def test_disabled_perturbations_get_no_income():
    scheduler = create_scheduler(20, uses_perturbations=False)
    assert measure_income(scheduler, scheduler.perturbation_queue) == 0


@pytest.mark.parametrize(
    ("finder", "other"), [("surrogate_queue", "perturbation_queue"), ("perturbation_queue", "surrogate_queue")]
)
def test_improvement_refills_only_the_budget_of_its_component(finder, other):
    scheduler = create_scheduler(200)
    queue = getattr(scheduler, finder)
    scheduler.record_improvement(queue, is_pyramid_mixing=True)
    refilled_budget = queue.budget
    assert refilled_budget > getattr(scheduler, other).budget == 0
    scheduler.record_improvement(queue, is_pyramid_mixing=True)
    assert queue.budget == refilled_budget
    queue.budget = 10 * refilled_budget
    scheduler.record_improvement(queue, is_pyramid_mixing=True)
    assert queue.budget == 10 * refilled_budget


def test_perturbation_income_follows_its_fraction_of_recent_improvements():
    scheduler = create_scheduler(200)
    queue = scheduler.perturbation_queue
    base_income = measure_income(scheduler, queue)
    scheduler.record_improvement(queue, is_pyramid_mixing=False)  # nothing competes with it yet
    assert measure_income(scheduler, queue) == pytest.approx(base_income)
    for finder, expected in ((queue, base_income + 1), (TaskQueue(), base_income)):
        for _ in range(50):
            scheduler.record_improvement(finder, is_pyramid_mixing=True)
        assert measure_income(scheduler, queue) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("has_issued", "request_count"), [(True, 4), (False, 1)])
def test_requests_to_a_noisy_population_fund_one_surrogate_evaluation(has_issued, request_count):
    scheduler = create_scheduler(20, noisy=True)
    scheduler.surrogate_queue.budget = 0
    for _ in range(request_count):
        scheduler.add_population_income(has_issued=has_issued)
    assert scheduler.surrogate_queue.budget == 1


@pytest.mark.parametrize(
    ("last_improvement", "is_model_solved", "expected_end"),
    [(50, False, 1050), (2000, False, 6000), (2000, True, 2040)],
)
def test_run_converges_at_the_documented_stall_limit(last_improvement, is_model_solved, expected_end):
    scheduler = create_scheduler(10)
    assert not scheduler.has_converged(expected_end - 1, last_improvement, is_model_solved=is_model_solved)
    assert scheduler.has_converged(expected_end, last_improvement, is_model_solved=is_model_solved)
