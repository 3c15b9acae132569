"""Ends a worker process when its parent ends."""

from posix.signal cimport kill
from posix.types cimport pid_t
from posix.unistd cimport getppid, usleep

from libc.signal cimport SIGKILL

import os
import threading

cdef enum:
    POLL_INTERVAL_MICROSECONDS = 50000  # an orphan ends promptly, at a negligible cost in CPU time


def _kill_when_orphaned(pid_t parent_id, pid_t target):
    # The loop never takes the GIL, so it also runs while an extension module holds it.
    with nogil:
        while getppid() == parent_id:
            usleep(POLL_INTERVAL_MICROSECONDS)
        kill(target, SIGKILL)


def start_watchdog(parent_id):
    """Kill this process once `parent_id` is no longer its parent, with its process group if it leads one."""
    target = 0 if os.getpgrp() == os.getpid() else os.getpid()
    threading.Thread(target=_kill_when_orphaned, args=(parent_id, target), daemon=True).start()
