# Access to one row of `PackedRows.words`, in which plane p is bit p % 64 of word p // 64.
from libc.stdint cimport int32_t, uint64_t

from cython_ext.containers.bits cimport list_set_bits
from cython_ext.containers.scopes cimport Layout


cdef inline Py_ssize_t get_code(Layout layout, const uint64_t* row, Py_ssize_t variable) noexcept nogil:
    cdef Py_ssize_t plane, code = 0
    for plane in range(layout.first_plane[variable], layout.first_plane[variable + 1]):
        code |= (row[plane >> 6] >> (plane & 63) & 1) << (plane - layout.first_plane[variable])
    return code


cdef inline void set_code(Layout layout, uint64_t* row, Py_ssize_t variable, uint64_t code) noexcept nogil:
    cdef Py_ssize_t plane
    for plane in range(layout.first_plane[variable], layout.first_plane[variable + 1]):
        row[plane >> 6] = row[plane >> 6] & ~(1ULL << (plane & 63)) | (code & 1) << (plane & 63)
        code >>= 1


cdef inline Py_ssize_t list_missing_variables(
    const uint64_t* observed_mask, Py_ssize_t variable_count, int32_t* variables
) noexcept nogil:
    """Write the variables whose bit is clear in one row of `observed_mask.words`, and return their count."""
    cdef Py_ssize_t word, count = 0
    cdef uint64_t valid_bits
    for word in range((variable_count + 63) // 64):
        valid_bits = ~0ULL >> max(0, 64 * word + 64 - variable_count)
        count += list_set_bits(~observed_mask[word] & valid_bits, 64 * word, variables + count)
    return count
