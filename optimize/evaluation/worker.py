"""The main loop of a worker process. It has few imports, so that a worker starts quickly."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from cython_ext.runtime.watchdog import start_watchdog

# The frames of this module at the top of a traceback.
INTERNAL_FRAME_COUNT = 2


def _serialize_error(error: Exception) -> bytes:
    frames = traceback.format_tb(error.__traceback__)[INTERNAL_FRAME_COUNT:]
    error.add_note("In the worker:\n" + "".join(frames).rstrip())
    try:
        response: bytes = cloudpickle.dumps((None, error))
        pickle.loads(response)
    except Exception:  # the exception does not survive pickling
        return pickle.dumps((None, RuntimeError("".join(traceback.format_exception_only(error)))))
    return response


def _create_response(handle_request: Callable[[Any], Any], request: bytes) -> bytes:
    """Return the pickled pair (value, None) or (None, exception)."""
    try:
        return bytes(cloudpickle.dumps((handle_request(request), None)))
    except Exception as error:
        return _serialize_error(error)
    finally:
        if sys.stdout:  # None if the descriptor is closed
            sys.stdout.flush()


def serve_requests(descriptor: int, parent_id: int) -> None:
    """Answer requests until the connection closes. The first is a function, and each later one an argument for it."""
    start_watchdog(parent_id)
    os.set_inheritable(descriptor, False)
    function: Callable[[Any], Any] | None = None

    def handle_request(request: bytes) -> Any:
        nonlocal function
        if function is None:
            function = pickle.loads(request)
            return None
        return function(pickle.loads(request))

    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(_create_response(handle_request, connection.recv_bytes()))
