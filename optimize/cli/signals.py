"""Signal handling for the commands."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C. Competitions and job schedulers send it, and still expect the best solution so far."""
    if threading.current_thread() is not threading.main_thread():  # only the main thread can set a handler
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
