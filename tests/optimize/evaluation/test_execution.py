"""Tests of how a run handles exceptions, timeouts, crashes and Ctrl-C."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import optimize
from tests.optimize.helpers import is_process_running

EXECUTION_MODES = pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "umda"}, {"workers": 2}, {"workers": 2, "asynchronous": True}], ids=str
)


@EXECUTION_MODES
def test_exception_has_its_solution_and_the_partial_result(settings):
    class ObjectiveError(Exception):
        pass

    def raise_above_threshold(x):
        if x.sum() >= 16:
            x[:] = 0  # must not change the reported solution
            raise ObjectiveError("too many ones")
        return x.sum()

    with pytest.raises(ObjectiveError, match="too many ones") as error:
        optimize.maximize(raise_above_threshold, 20, seed=0, **settings)
    result = error.value.result
    assert error.value.solution.sum() >= 16
    assert result.fun == result.evaluations["value"].max() < 16
    assert (result.stop_reason, result.nfailed) == ("error", 1)


@EXECUTION_MODES
def test_on_error_fail_counts_exceptions_as_failures(settings):
    def raise_if_first_bit(x):
        if x[0]:
            raise ZeroDivisionError
        return x.sum()

    result = optimize.maximize(raise_if_first_bit, 12, on_error="fail", target=11, seed=0, **settings)
    assert result.fun == 11
    assert result.nfailed == result.evaluations[0].sum() > 0


def test_run_in_which_all_evaluations_fail_names_the_first_exception():
    with pytest.raises(ValueError, match=r"failed for all 20 .*ZeroDivisionError"):
        optimize.maximize(lambda x: 1 / 0, 9, on_error="fail", max_evaluations=20)


def test_timeout_kills_the_evaluation_and_its_child_processes(tmp_path):
    def hang_on_all_ones(x):
        if x.all():
            (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
            time.sleep(600)
        return x.sum()

    result = optimize.maximize(hang_on_all_ones, 2, workers=2, timeout=1)
    assert (result.fun, result.nfev, result.nfailed) == (1, 4, 1)
    assert not is_process_running((tmp_path / "pid").read_text())


def test_timeout_without_worker_processes_raises():
    with ThreadPoolExecutor() as executor:
        for workers in (None, executor):
            with pytest.raises(ValueError, match="timeout needs processes"):
                optimize.maximize(pytest.fail, 3, workers=workers, timeout=1)


def test_worker_crash_is_an_error_of_its_solution():
    def crash_on_all_ones(x):
        if x.all():
            if os.fork() == 0:  # the child keeps the worker's pipe open
                time.sleep(600)
            os._exit(3)
        return x.sum()

    assert optimize.maximize(crash_on_all_ones, 3, workers=1, on_error="fail").nfailed == 1
    with pytest.raises(ChildProcessError, match="status 3") as error:
        optimize.maximize(crash_on_all_ones, 3, workers=1)
    assert error.value.solution.all()


@pytest.mark.parametrize("algorithm", ["auto", "umda"])
def test_keyboard_interrupt_keeps_every_value(algorithm):
    values = []

    def interrupt_after_130_calls(x):
        if len(values) == 130:
            raise KeyboardInterrupt
        values.append(float(np.sin(x @ np.arange(30))))
        return values[-1]

    with pytest.raises(optimize.Interrupted) as error:
        optimize.maximize(interrupt_after_130_calls, 30, algorithm=algorithm, seed=0)
    assert error.value.result.evaluations["value"].tolist() == values
    assert error.value.result.fun == max(values)
