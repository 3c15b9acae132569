# The C-level view of `VariableHeap`; variable_heap.pyx describes it.
from libc.stdint cimport int32_t


cdef class VariableHeap:
    cdef double[::1] activities
    cdef int32_t[::1] heap
    cdef int32_t[::1] positions  # the index in `heap` of each variable, or -1
    cdef Py_ssize_t length
    cdef double increment

    cdef void sift_up(self, int32_t variable, Py_ssize_t position) noexcept nogil
    cdef void insert_variable(self, int32_t variable) noexcept nogil
    cdef void bump_activity(self, int32_t variable) noexcept nogil
    cdef void decay_activities(self) noexcept nogil
    cdef int32_t pop_max(self) noexcept nogil
