# The C-level view of `CostTerms`; cost_terms.pyx describes the format.
from libc.stdint cimport int32_t

from cython_ext.containers.scopes cimport Layout, Scopes

cdef enum:
    VARIATE_COUNT = 4096  # the period of `VARIATES`: 16 KiB, which stays in the L1 cache


cdef class CostTerms:
    cdef readonly Layout tables
    cdef readonly Scopes clauses
    cdef Scopes tables_by_variable, clauses_by_literal
    cdef const double[::1] cells, weights
    # For each entry of `tables_by_variable`, the variable's stride in that table. If a scope repeats a variable, the
    # first entry has the sum of its strides and the others have 0.
    cdef int32_t[::1] stride
    cdef readonly Py_ssize_t variable_count
