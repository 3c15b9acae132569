"""Array layouts and concurrency checks that the tests of several packages share."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

INTERRUPT_DELAY_SECONDS = 0.5  # lets a job reach its main loop
MAX_INTERRUPT_LATENCY_SECONDS = 10  # ample on a loaded machine, and far below the minutes that the jobs would take
THREAD_COUNT = 6
REPETITION_COUNT = 3


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def make_unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


_LAYOUT_CONVERTERS = {
    "read-only": make_read_only,
    "unaligned": make_unaligned,
    "column-major": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder()),
}
# Parametrises a test by `layout`, a function that returns an equal array with an unusual memory layout.
LAYOUTS = pytest.mark.parametrize("layout", _LAYOUT_CONVERTERS.values(), ids=_LAYOUT_CONVERTERS)


def assert_thread_safe(create_jobs):
    """Check that the functions which `create_jobs()` returns give the same results serially and concurrently."""
    expected_results = [job() for job in create_jobs()]
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        futures_by_job = [[executor.submit(job) for _ in range(REPETITION_COUNT)] for job in create_jobs()]
    for futures, expected in zip(futures_by_job, expected_results, strict=True):
        for future in futures:
            assert np.array_equal(future.result(), expected)


def assert_interruptible(job):
    """Check that `job`, which must be long, raises KeyboardInterrupt soon after this process receives SIGINT."""
    timer = threading.Timer(INTERRUPT_DELAY_SECONDS, os.kill, (os.getpid(), signal.SIGINT))
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process ignores SIGINT
    start_time = time.monotonic()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            job()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    latency = time.monotonic() - start_time - INTERRUPT_DELAY_SECONDS
    assert latency < MAX_INTERRUPT_LATENCY_SECONDS
