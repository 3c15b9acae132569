"""Tests of every type of `workers`: processes, executors and Dask clusters on the loopback interface."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import batched

import numpy as np
import pytest
from distributed import Client, LocalCluster

import optimize
from optimize.problems import Deceptive

TIMEOUT_SECONDS = 20  # only reached when a test fails


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    """A client of a scheduler and two workers, each in its own process."""
    directory = tmp_path_factory.mktemp("dask")
    options = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1"]
    options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = ["scheduler", "--port", "0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1"]
    with ExitStack() as stack:
        for subcommand in (scheduler, worker, worker):
            command = [sys.executable, "-m", "dask", *subcommand, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(scheduler_file=str(directory / "scheduler.json"), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            yield client


@pytest.fixture(scope="module")
def process_executor():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize(
    "settings",
    [{"batch_size": 4}, {"algorithm": optimize.MNEDA(population_size=15)}, {"batch_size": 6, "vectorized": True}],
    ids=["batches", "generations", "vectorized"],
)
def test_result_does_not_depend_on_the_workers(settings, process_executor, dask_client):
    def get_evaluations(workers):
        return optimize.maximize(
            lambda x: np.sin(x @ np.arange(20)), 20, max_evaluations=40, seed=0, workers=workers, **settings
        ).evaluations

    expected = get_evaluations(None)
    with ThreadPoolExecutor(3) as thread_executor:
        for workers in (1, 2, thread_executor, process_executor, dask_client):
            assert get_evaluations(workers).equals(expected), workers


def test_trials_do_not_depend_on_the_workers(dask_client):
    task = optimize.Task(lambda x: abs(x["a"] - 3) + x["b"], {"a": range(9), "b": range(50)}, "minimize", 0)

    def get_runs(workers):
        return optimize.trials("auto", task, 3, workers=workers).drop(columns="seconds")

    expected = get_runs(1)
    assert expected["success"].all()
    with ThreadPoolExecutor(2) as thread_executor:
        for workers in (2, thread_executor, dask_client):
            assert get_runs(workers).equals(expected), workers


def test_default_batch_has_one_solution_for_each_worker():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)

    def evaluate_in_lockstep(x):
        barrier.wait()
        return x.sum()

    with ThreadPoolExecutor(3) as executor:
        assert optimize.maximize(evaluate_in_lockstep, 20, workers=executor, max_evaluations=60).nfev == 60


@pytest.mark.parametrize("algorithm", ["auto", "umda"])
def test_asynchronous_workers_do_not_wait_for_a_straggler(algorithm):
    calls = []
    release_event = threading.Event()

    def block_fifth_call(x):
        calls.append(tuple(x))
        if calls[4:5] == [tuple(x)]:
            assert release_event.wait(TIMEOUT_SECONDS)
        if len(calls) >= 250:
            release_event.set()
        return x.sum()

    with ThreadPoolExecutor(2) as executor:
        result = optimize.maximize(
            block_fifth_call, 100, algorithm=algorithm, workers=executor, asynchronous=True, max_evaluations=300
        )
    assert result.nfev == len(set(calls)) == len(calls) == 300


def test_time_limit_is_checked_within_a_generation():
    with ThreadPoolExecutor(2) as executor:
        result = optimize.maximize(
            lambda x: time.sleep(0.05) or 0, 30, algorithm="umda", workers=executor, time_limit=0.1
        )
    assert result.stop_reason == "time_limit"
    assert result.nfev < 10


def test_unpicklable_objective_raises():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent"):
        optimize.maximize(lambda x: lock.locked(), 3, workers=2)


def test_invalid_workers_raises():
    with pytest.raises(TypeError, match="workers must be"):
        optimize.maximize(sum, 3, workers="all")


def test_choices_keep_their_identity_in_a_worker():
    choices = [object(), object()]
    assert optimize.maximize(lambda x: x["a"] is choices[1], {"a": choices}, workers=1).x["a"] is choices[1]


def test_run_survives_a_killed_dask_worker(dask_client):
    """This is the last test that uses `dask_client`, which it leaves with one worker."""
    problem = Deceptive(24)
    settings = {"algorithm": optimize.UMDA(population_size=20), "max_evaluations": 60, "seed": 0}
    worker_pid, _ = dask_client.run(os.getpid).values()
    kill_timer = threading.Timer(0.03, os.kill, (worker_pid, signal.SIGKILL))

    def evaluate_slowly(x):
        time.sleep(0.01)
        return problem(x)

    def kill_in_second_generation(result):
        if result.nit == 1:
            kill_timer.start()

    result = optimize.maximize(evaluate_slowly, 24, workers=dask_client, callback=kill_in_second_generation, **settings)
    assert len(dask_client.nthreads()) == 1
    assert result.evaluations.equals(optimize.maximize(problem.__call__, 24, **settings).evaluations)


def test_dask_batches_use_every_worker_including_late_ones(tmp_path):
    log_path = tmp_path / "calls"

    def evaluate_and_log(x):
        from distributed import get_worker

        start_time = time.monotonic()
        time.sleep(0.05)
        with open(log_path, "a") as stream:
            stream.write(f"{start_time} {get_worker().name}\n")
        return x.sum()

    def add_workers_after_first_call():
        while not log_path.exists():
            time.sleep(0.01)
        cluster.scale(4)

    def read_worker_names():
        calls = [line.split() for line in log_path.read_text().splitlines()]
        return [name for _, name in sorted(calls, key=lambda call: float(call[0]))]

    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        threading.Thread(target=add_workers_after_first_call).start()
        optimize.maximize(evaluate_and_log, 30, workers=client, max_evaluations=60, seed=0)
        assert len(set(read_worker_names())) == 4
        log_path.unlink()
        optimize.maximize(evaluate_and_log, 30, workers=client, max_evaluations=20, seed=0)
    assert [len(set(batch)) for batch in batched(read_worker_names(), 4, strict=True)] == [4] * 5


@pytest.mark.parametrize(
    "call",
    ["optimize.maximize(hold_gil, 3, workers=1)", "optimize.trials('auto', optimize.Task(hold_gil, 3), 2, workers=2)"],
    ids=["maximize", "trials"],
)
def test_worker_that_holds_the_gil_ends_with_its_parent(call, tmp_path):
    script = f"""
import ctypes, fcntl, optimize
def hold_gil(x):
    lock = open("lock", "a")
    fcntl.flock(lock, fcntl.LOCK_SH)
    print("started", flush=True)
    ctypes.PyDLL(None).sleep(60)
{call}
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as parent:
        assert parent.stdout.readline().startswith(b"started")
        parent.kill()
    # The lock is free once the workers have ended.
    acquire_lock = "import fcntl; fcntl.flock(open('lock'), fcntl.LOCK_EX)"
    assert subprocess.run([sys.executable, "-c", acquire_lock], cwd=tmp_path, timeout=TIMEOUT_SECONDS).returncode == 0
