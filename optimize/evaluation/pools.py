"""One interface to every type of the `workers` parameter."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, Protocol

import cloudpickle

from graphmodels.utils.checks import check_integer, check_positive
from optimize.evaluation.dask_pool import DaskPool
from optimize.evaluation.process_pool import ProcessPool, count_cores

# A number of processes, a concurrent.futures.Executor or a Dask Client.
type Workers = Any

MAX_WORKERS = 4096
# poll() takes milliseconds as a 32-bit integer.
MAX_TIMEOUT_SECONDS = 2e6
# How often the size of a pool is read while no job ends, so that workers that have joined it get jobs.
RESIZE_INTERVAL_SECONDS = 1.0


class WorkerPool(Protocol):
    """Calls one function on many arguments, `size` at a time."""

    @property
    def size(self) -> int: ...

    def submit(self, argument: Any) -> Future[Any]: ...

    def close(self) -> None:
        """Release the pool's resources. The user's own executor or cluster keeps running."""


class _CloudpickledCall:
    """A call that is serialised with cloudpickle, which supports lambdas, if an executor pickles it."""

    def __init__(self, function: Callable[[Any], Any], argument: Any) -> None:
        self._call = partial(function, argument)

    def __call__(self) -> Any:
        return self._call()

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._call),)


class ExecutorPool:
    """Calls one function in the user's `concurrent.futures.Executor`."""

    def __init__(self, function: Callable[[Any], Any], executor: Executor) -> None:
        self._function = function
        self._executor = executor
        self.size: int = getattr(executor, "_max_workers", None) or count_cores()

    def submit(self, argument: Any) -> Future[Any]:
        return self._executor.submit(_CloudpickledCall(self._function, argument))

    def close(self) -> None:
        pass


def create_pool(
    function: Callable[[Any], Any], workers: Workers, timeout: float | None = None, *, limits_threads: bool = True
) -> WorkerPool | None:
    """Return the pool for `workers`, or None for None. `timeout` and `limits_threads` are as in `ProcessPool`."""
    if isinstance(workers, Integral):
        size = count_cores() if workers == -1 else check_integer("workers", workers, 1, MAX_WORKERS)
        if timeout is not None:
            check_positive("timeout", timeout, MAX_TIMEOUT_SECONDS)
        return ProcessPool(function, size, timeout, limits_threads)
    if timeout is not None:
        raise ValueError("timeout needs processes that can be killed: pass workers as a number, such as workers=1")
    if hasattr(workers, "get_executor"):
        return DaskPool(function, workers)
    if isinstance(workers, Executor):
        return ExecutorPool(function, workers)
    if workers is not None:
        raise TypeError(f"workers must be a number, a concurrent.futures.Executor or a Dask Client, not {workers!r}")
    return None


def _has_failed(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None


def iterate_completed[Key](
    pool: WorkerPool, take_jobs: Callable[[int], Iterable[tuple[Key, Any]]]
) -> Generator[tuple[Key, Future[Any]]]:
    """Keep the pool busy, and yield the key and the future of each job as it ends.

    `take_jobs(count)` returns up to `count` pairs of a key and an argument. The iteration ends when no job is running.
    """
    running_jobs: dict[Future[Any], Key] = {}
    try:
        while True:
            idle_count = pool.size - len(running_jobs)
            if idle_count > 0:
                running_jobs |= {pool.submit(argument): key for key, argument in take_jobs(idle_count)}
            if not running_jobs:
                return
            completed = wait(running_jobs, RESIZE_INTERVAL_SECONDS, FIRST_COMPLETED).done
            for future in sorted(completed, key=_has_failed):  # an error may end the run, so values go first
                yield running_jobs.pop(future), future
    finally:
        for future in running_jobs:
            future.cancel()


def map_unordered(pool: WorkerPool, arguments: Iterable[Any]) -> Iterator[Any]:
    """Yield the result for each argument as it completes, and then close the pool."""
    jobs = enumerate(arguments)
    try:
        for _, future in iterate_completed(pool, partial(islice, jobs)):
            yield future.result()
    finally:
        pool.close()
