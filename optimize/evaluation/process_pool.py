"""A pool of worker processes. Unlike in the standard pools, one can be killed while the others continue."""

import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from threading import Lock
from typing import Any

import cloudpickle

# The arguments are the descriptor of the connection, the parent's process ID, and the parent's sys.path.
WORKER_BOOTSTRAP = (
    "import sys; numbers, sys.path[:], sys.argv[1:] = sys.argv[1:3], sys.argv[3:], []; "
    "from optimize.evaluation.worker import serve_requests; serve_requests(*map(int, numbers))"
)
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# How often a waiting thread checks that its worker is alive.
LIVENESS_INTERVAL_SECONDS = 0.2
# The time that a worker gets to exit by itself, and so to flush its files, before it is killed.
EXIT_TIMEOUT_SECONDS = 1


def count_cores() -> int:
    """Return the number of usable cores, within a container's quota."""
    import joblib  # slow to import, and a run without workers does not need it

    return int(joblib.cpu_count())


class WorkerSetupError(ValueError):
    """A worker cannot load the objective. This ends the run whatever `on_error` is."""


class EvaluationTimeoutError(TimeoutError):
    """An evaluation has exceeded `timeout`."""


class WorkerProcess:
    """One worker. It leads a process group, so the processes that the objective starts are killed with it."""

    def __init__(self, environment: dict[str, str]) -> None:
        self.connection, worker_connection = Pipe()
        with worker_connection:
            descriptor = worker_connection.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-c", WORKER_BOOTSTRAP, str(descriptor), str(os.getpid()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[descriptor],
                start_new_session=True,
            )

    def send_request(self, message: bytes, timeout: float | None) -> Any:
        """Return the worker's response, or raise the exception that it sends."""
        try:
            self.connection.send_bytes(message)
            response = self.connection.recv_bytes() if self._wait_for_response(timeout or math.inf) else None
        except EOFError, ConnectionError:
            raise ChildProcessError(f"the worker process died, with status {self.kill(EXIT_TIMEOUT_SECONDS)}") from None
        if response is None:
            self.kill()
            raise EvaluationTimeoutError(f"the evaluation took more than timeout={timeout} seconds")
        value, error = pickle.loads(response)
        if error is not None:
            raise error
        return value

    def _wait_for_response(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        while not self.connection.poll(min(LIVENESS_INTERVAL_SECONDS, max(0, deadline - time.monotonic()))):
            if self.process.poll() is not None:  # a process that it forked holds the pipe open
                raise EOFError
            if time.monotonic() >= deadline:
                return False
        return True

    def kill(self, grace_seconds: float = 0) -> int:
        """Kill the process group after the worker has had `grace_seconds` to exit. Return its exit status."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_seconds)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


class ProcessPool:
    """Starts workers on demand and sends each the function once. A thread waits on each worker.

    Parameters
    ----------
    function : callable
        It must be serialisable with cloudpickle.
    size : int
        The maximum number of workers.
    timeout : float or None
        Seconds after which a call is killed, and raises `EvaluationTimeoutError`.
    limits_threads : bool
        Whether to divide the cores between the workers' numerical libraries.
    """

    def __init__(self, function: Callable[[Any], Any], size: int, timeout: float | None, limits_threads: bool) -> None:
        try:
            self._pickled_function = cloudpickle.dumps(function)
        except Exception as error:
            raise TypeError(f"the objective cannot be sent to a worker process: {error}") from error
        self.size = size
        self._timeout = timeout
        self._threads = ThreadPoolExecutor(size, "optimize")
        thread_limits = dict.fromkeys(THREAD_COUNT_VARIABLES, str(max(1, count_cores() // size)))
        self._environment = (thread_limits if limits_threads else {}) | dict(os.environ)
        self._lock = Lock()
        self._workers: set[WorkerProcess] = set()
        self._idle_workers: list[WorkerProcess] = []
        self._is_closed = False

    def _acquire_worker(self) -> WorkerProcess:
        with self._lock:
            if self._is_closed:
                raise ChildProcessError("the run has ended")
            if self._idle_workers:
                return self._idle_workers.pop()
            worker = WorkerProcess(self._environment)
            self._workers.add(worker)
        try:
            worker.send_request(self._pickled_function, None)
        except Exception as error:
            raise WorkerSetupError(f"a worker process could not load the objective: {error!r}") from error
        return worker

    def _call_function(self, argument: Any) -> Any:
        worker = self._acquire_worker()
        try:
            return worker.send_request(cloudpickle.dumps(argument), self._timeout)
        finally:
            with self._lock:
                if worker.process.returncode is None:
                    self._idle_workers.append(worker)
                else:
                    self._workers.discard(worker)
                    worker.connection.close()

    def submit(self, argument: Any) -> Future[Any]:
        return self._threads.submit(self._call_function, argument)

    def close(self) -> None:
        """Let the idle workers exit, and kill the busy ones."""
        with self._lock:
            self._is_closed = True
            idle_workers = list(self._idle_workers)
            workers = list(self._workers)
        for worker in idle_workers:
            worker.connection.close()
        for worker in workers:
            worker.kill(EXIT_TIMEOUT_SECONDS if worker in idle_workers else 0)
        self._threads.shutdown()
        for worker in workers:
            worker.connection.close()
