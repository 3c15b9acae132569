"""Parallel loops over kernels.

Kernels release the GIL, so they run on Python threads, which unlike OpenMP's can be used after a fork. A range is
split into chunks, and Ctrl-C is handled between them; a kernel whose chunks can be long also calls `check_interrupt`.
The result of a task must not depend on how its range is split.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache

from cython_ext.runtime.resources import LIMITS

# A shorter chunk takes less time than waking a thread, and a longer one delays Ctrl-C.
MIN_CHUNK_NANOSECONDS = 100_000
MAX_CHUNK_NANOSECONDS = 20_000_000
# Several chunks for each thread balance the load when their durations differ.
CHUNKS_PER_THREAD = 4


@cache
def _get_thread_pool(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="graphmodels")


os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


class _WorkerState(threading.local):
    # An event for each nested loop that this thread works for, which is set when that loop is cancelled.
    cancellation_events: tuple[threading.Event, ...] = ()


_worker_state = _WorkerState()


def raise_if_cancelled() -> None:
    """Raise CancelledError in a worker whose loop was cancelled. Only the main thread receives KeyboardInterrupt."""
    for event in _worker_state.cancellation_events:
        if event.is_set():
            raise CancelledError


def parallel_for(task: Callable[[int, int], object], count: int, nanoseconds: float) -> None:
    """Call `task(start, stop)` on chunks that partition range(count).

    `nanoseconds` is the estimated time of the whole range on one thread. The calling thread also runs chunks.
    """
    raise_if_cancelled()
    thread_count = LIMITS.threads
    preferred_chunk_count = max(CHUNKS_PER_THREAD * thread_count, nanoseconds / MAX_CHUNK_NANOSECONDS)
    chunk_count = int(min(count, nanoseconds / MIN_CHUNK_NANOSECONDS, preferred_chunk_count))
    if chunk_count <= 1:
        task(0, count)
        return
    remaining_chunks = iter(range(chunk_count))
    cancellation = threading.Event()
    cancellation_events = (*_worker_state.cancellation_events, cancellation)

    def run_chunks() -> None:
        try:
            for chunk in remaining_chunks:
                raise_if_cancelled()
                task(count * chunk // chunk_count, count * (chunk + 1) // chunk_count)
        finally:
            deque(remaining_chunks, maxlen=0)  # exhausts the iterator, so that no chunk starts after an exception

    def run_worker() -> None:
        _worker_state.cancellation_events = cancellation_events
        run_chunks()

    workers: list[Future[None]] = []
    try:
        for _ in range(min(thread_count, chunk_count) - 1):
            # Each worker runs in a copy of the caller's context, which holds the overrides of config_context.
            workers.append(_get_thread_pool(thread_count - 1).submit(copy_context().run, run_worker))
        run_chunks()
        # A worker that has not started is cancelled and not awaited, so nested loops cannot deadlock.
        for worker in workers:
            if not worker.cancel():
                worker.result()
    except BaseException:
        cancellation.set()
        _join_workers(workers)
        raise


def _join_workers(workers: list[Future[None]]) -> None:
    """Wait for the running workers, even after a second Ctrl-C, because they write to the caller's memory."""
    while running := [worker for worker in workers if not (worker.cancel() or worker.done())]:
        with suppress(KeyboardInterrupt):
            wait(running)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], nanoseconds: float
) -> list[Result]:
    """Return `function(item)` for each item, in order. `nanoseconds` is the estimated time of all calls."""
    results: dict[int, Result] = {}

    def map_items(start: int, stop: int) -> None:
        for index in range(start, stop):
            results[index] = function(items[index])

    parallel_for(map_items, len(items), nanoseconds)
    return [results[index] for index in range(len(items))]
