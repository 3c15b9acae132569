# The C-level view of `PairCounter`; pair_counts.pyx describes the algorithms.
from libc.stdint cimport int32_t, int64_t, uint64_t

from cython_ext.vector.counting cimport TableCounter


cdef enum:
    QUAD_SIZE = 4  # indicators that are counted together against a span, so that each vector load is reused


cdef class PairCounter:
    cdef TableCounter counter
    cdef int64_t[::1] first_indicator  # by variable, followed by the number of indicators
    cdef Py_ssize_t variable_count, indicator_count
    cdef Py_ssize_t width  # the row stride of the joint counts: a multiple of 64, and at least both of those counts
    # For packed rows. `tiles` is empty for sparse rows.
    cdef const uint64_t[:, :, ::1] tiles, indicators_by_row
    # For sparse rows: the indicators of each row, and the rows of each indicator, in CSR form.
    cdef const int64_t[::1] row_starts, column_starts
    cdef const int32_t[::1] row_indicators, column_rows

    cdef int add_marginal_counts(self, double* counts) except -1 nogil
    cdef int count_strip(self, Py_ssize_t start, Py_ssize_t stop, double* joint) except -1 nogil
