# The C-level view of `TableCounter`; counting.pyx describes the algorithm.
from libc.stdint cimport int32_t, uint64_t

from cython_ext.containers.scopes cimport IndexTerm


cdef class TableCounter:
    cdef readonly object rows, weights
    cdef readonly double total_weight
    cdef const uint64_t[:, ::1] planes  # [plane, block]; unset if `is_sparse`
    cdef const uint64_t[:, ::1] observed_planes  # [variable, block]; set if `has_missing`
    cdef const int32_t[::1] cards  # set if `has_missing`
    cdef const uint64_t[::1] counted_mask  # for each block, the rows of positive weight
    cdef const double[::1] weight  # `weights`, padded with zeros to whole blocks; set if `is_weighted`
    cdef bint is_weighted, has_missing, is_sparse

    cdef void add_counts(
        self, const IndexTerm* terms, int term_count, const int32_t* variables, int variable_count, double* cells
    ) noexcept nogil
