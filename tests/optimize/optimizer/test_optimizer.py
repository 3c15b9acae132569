import pickle

import numpy as np
import pytest

import optimize
from optimize.problems import Deceptive
from tests.helpers import LAYOUTS
from tests.optimize.helpers import REPRESENTATIVE_ALGORITHMS

TRAPS = Deceptive(24)


@pytest.mark.parametrize("algorithm", REPRESENTATIVE_ALGORITHMS)
def test_search_tolerates_late_lost_and_unsolicited_results(algorithm):
    rng = np.random.default_rng(0)
    issued = []
    pending = []
    optimizer = optimize.Optimizer(24, algorithm=algorithm, seed=0, target=24, max_evaluations=20_000)
    while not optimizer.should_stop():
        for _ in range(rng.integers(1, 4)):
            batch = optimizer.ask(int(rng.integers(1, 12))).tolist()
            issued += batch
            pending += [x for x in batch if rng.random() > 0.1]
        rng.shuffle(pending)
        reported_count = len(pending) * 2 // 3
        reported = [*pending[:reported_count], rng.integers(2, size=24).tolist()]
        del pending[:reported_count]
        optimizer.tell(reported, list(map(sum, reported)))
    assert [1] * 24 in issued
    assert optimizer.result.fun >= 23  # the value of the optimum itself may have been lost
    assert len(set(map(tuple, issued))) == len(issued) < 20_000


@pytest.mark.parametrize("algorithm", ["auto", "umda", "mn-eda"])
def test_run_on_a_small_space_ends_although_results_are_lost(algorithm):
    optimizer = optimize.Optimizer([10, 10], algorithm=algorithm, max_evaluations=10**6, seed=0)
    issued = []
    while not optimizer.should_stop():
        batch = optimizer.ask(2).tolist()
        issued += batch
        optimizer.tell(batch[1:], list(map(sum, batch[1:])))
    assert 50 < len(issued) == len(set(map(tuple, issued)))


def report_batch(optimizer, batch):
    if len(batch):
        optimizer.tell(batch, TRAPS(batch))


@pytest.mark.parametrize("algorithm", ["auto", "umda", "mn-eda"])
@pytest.mark.parametrize("noisy", [False, True])
def test_unpickled_optimizer_continues_like_the_original(algorithm, noisy):
    original = optimize.Optimizer(24, algorithm=algorithm, noisy=noisy, max_evaluations=350)
    for _ in range(30):
        report_batch(original, original.ask(7))
    pending_batch = original.ask(5)
    restored = pickle.loads(pickle.dumps(original))
    for optimizer in (original, restored):
        report_batch(optimizer, pending_batch)
        while not optimizer.should_stop():
            report_batch(optimizer, optimizer.ask(7))
    assert restored.result.nfev == 350
    assert restored.result.evaluations.equals(original.result.evaluations)


def test_batches_in_any_order_and_through_pickle_equal_maximize():
    settings = {"max_evaluations": 700, "seed": 3, "algorithm": "mn-eda"}
    optimizer = optimize.Optimizer(24, **settings)
    assert optimizer.result.x is None
    while not optimizer.should_stop():
        first_batch = optimizer.ask(8)
        second_batch = optimizer.ask(31) if len(first_batch) == 8 else first_batch[:0]
        optimizer = pickle.loads(pickle.dumps(optimizer))
        report_batch(optimizer, second_batch[::-1])
        report_batch(optimizer, first_batch.tolist())
    assert len(optimizer.ask(5)) == 0
    expected = optimize.maximize(TRAPS.__call__, 24, vectorized=True, **settings).evaluations
    assert sorted(optimizer.result.evaluations.to_numpy().tolist()) == sorted(expected.to_numpy().tolist())


def test_unsolicited_solution_keeps_its_first_value_and_is_never_issued():
    optimizer = optimize.Optimizer(2, seed=0)
    optimizer.tell([[1, 1], [1, 1]], [5, 9])
    assert (optimizer.result.nfev, optimizer.result.fun) == (1, 5)
    assert sorted(optimizer.ask(4).tolist()) == [[0, 0], [0, 1], [1, 0]]


@LAYOUTS
def test_optimizer_accepts_any_array_layout(layout):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(30, 9))
    values = rows @ rng.normal(size=9)
    optimizer = optimize.Optimizer(layout(np.full(9, 2)), x0=layout(rows[:5]), y0=layout(values[:5]))
    optimizer.tell(layout(rows), layout(values))
    assert optimizer.result.fun == values.max()


@pytest.mark.parametrize(
    ("solutions", "values", "expected_message"),
    [
        ([[0, 1]], [1], "rows of 3"),
        ([[0, 1, 2]], [1], "2 for variable 2"),
        ([[0, 1, -256]], [1], "-256"),
        ([[0, 1, 1]], [1, 2], "shape"),
    ],
)
def test_invalid_tell_records_nothing(solutions, values, expected_message):
    optimizer = optimize.Optimizer(3)
    with pytest.raises(ValueError, match=expected_message):
        optimizer.tell(solutions, values)
    assert optimizer.result.nfev == 0
