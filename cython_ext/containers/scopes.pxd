# The C-level view of `Scopes` and `Layout`; scopes.pyx describes the format.
# A pointer with a singular name, such as `card`, addresses the data of the array with the plural name.
from libc.stdint cimport int32_t, int64_t, uint32_t


cdef struct IndexTerm:
    # One summand of a cell index: `stride` is added for the rows whose bit is set in `plane`.
    int32_t plane
    uint32_t stride


cdef class Scopes:
    cdef readonly object cards, starts, variables
    cdef readonly Py_ssize_t variable_count, scope_count
    cdef const int32_t* card
    cdef const int32_t* start
    cdef const int32_t* variable


cdef class Layout(Scopes):
    cdef readonly object offsets
    cdef readonly Py_ssize_t cell_count, term_count
    cdef int64_t* offset
    cdef int32_t* first_plane  # variable v has the bit planes first_plane[v] to first_plane[v + 1] - 1
    cdef int64_t* first_term  # scope s has the index terms term[first_term[s]:first_term[s + 1]]
    cdef IndexTerm* term


cdef inline const int32_t* get_scope(Scopes scopes, Py_ssize_t index) noexcept nogil:
    return scopes.variable + scopes.start[index]


cdef inline Py_ssize_t get_scope_length(Scopes scopes, Py_ssize_t index) noexcept nogil:
    return scopes.start[index + 1] - scopes.start[index]


cdef inline Py_ssize_t get_table_size(Layout layout, Py_ssize_t index) noexcept nogil:
    return layout.offset[index + 1] - layout.offset[index]


cdef inline Py_ssize_t get_plane_count(Layout layout, Py_ssize_t variable) noexcept nogil:
    return layout.first_plane[variable + 1] - layout.first_plane[variable]
