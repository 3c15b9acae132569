# The C-level view of `FamilyScores`; family_scores.pyx describes the algorithm.
from libc.stdint cimport int32_t, int64_t, uint64_t

from cython_ext.containers.scopes cimport Layout


cdef enum:
    MAX_FAMILY_CELLS = 16384  # the largest table that is kept, and that the search builds: 128 KiB


cdef class FamilyScores:
    cdef object counter
    cdef Layout singletons
    cdef Py_ssize_t variable_count
    cdef bint k2
    cdef const uint64_t[:, ::1] planes
    cdef const uint64_t[:, :, ::1] indicators_by_row
    cdef const int64_t[::1] first_indicator  # by variable
    cdef bint is_binary  # whether every variable has exactly one indicator
    cdef double[::1] weights
    cdef const uint64_t[::1] counted_mask  # the rows of positive weight

    # A state vector has an entry for each state of each variable: the indicators from index 0, and each variable's
    # most frequent state from index `width`. These are the current cell's and context's counts, and the scores.
    cdef Py_ssize_t width
    cdef double[::1] cell_counts, context_counts, state_scores

    cdef int32_t[::1] sorted_rows, sort_buffer, histogram
    cdef int32_t[::1] row_cells  # each row's cell in `table`
    cdef double[::1] table  # the counts of the last family, over [child, parents...]

    cdef void sort_rows_by_variable(self, Py_ssize_t row_count, int variable) noexcept nogil
    cdef Py_ssize_t sort_rows_by_cell(self, int child, list parents, tuple path) except -1
    cdef void count_states(self, Py_ssize_t start, Py_ssize_t stop, double* counts) noexcept nogil
    cdef double score_family(self, int child, list parents, tuple path, double* gains) except? -1
    cdef double score_without_parent(self, int child, list parents, int removed_parent) except? -1
