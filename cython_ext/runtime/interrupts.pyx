"""Interruption of long kernels by Ctrl-C, or by the failure of another thread of the same job."""

from cpython.exc cimport PyErr_CheckSignals

from cython_ext.runtime.threads import raise_if_cancelled


cdef extern from * nogil:
    """
    #include <time.h>
    #ifndef CLOCK_MONOTONIC_COARSE
    #define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
    #endif
    /* True once in each tenth of a second, for each thread. It is in C because Cython has no thread-local storage. */
    static int is_check_due(void) {
        static __thread long long previous_tick;
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
        long long tick = 10LL * now.tv_sec + now.tv_nsec / 100000000;
        if (tick == previous_tick) return 0;
        previous_tick = tick;
        return 1;
    }
    """
    bint is_check_due()


cdef int check_interrupt() except -1 nogil:
    """Run pending signal handlers, which can raise, and raise CancelledError if this thread's job is cancelled.

    It acquires the GIL at most ten times a second. Any other call takes a few nanoseconds.
    """
    if is_check_due():
        with gil:
            PyErr_CheckSignals()
            raise_if_cancelled()
    return 0
