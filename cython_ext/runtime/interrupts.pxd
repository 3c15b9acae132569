# Call this in any loop that can run for more than a few milliseconds; see interrupts.pyx.
cdef int check_interrupt() except -1 nogil
