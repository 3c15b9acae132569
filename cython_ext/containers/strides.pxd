# Index arithmetic between tables over different scopes.
#
# A table is stored in C order: the last variable of its scope varies fastest. `strides` is a scratch array indexed by
# variable. If it is 0 outside a table's scope, `list_offsets` broadcasts that table over any other scope.
from libc.stdint cimport int32_t, int64_t, uint32_t


cdef inline void set_strides(
    const int32_t* scope, Py_ssize_t length, const int32_t* cards, int64_t* strides
) noexcept nogil:
    """Set strides[v] to the stride of each variable v in a table over `scope`."""
    cdef int64_t stride = 1
    while length:
        length -= 1
        strides[scope[length]] = stride
        stride *= cards[scope[length]]


cdef inline void clear_strides(const int32_t* scope, Py_ssize_t length, int64_t* strides) noexcept nogil:
    """Reset the strides of the variables in `scope` to 0."""
    cdef Py_ssize_t i
    for i in range(length):
        strides[scope[i]] = 0


cdef inline Py_ssize_t list_offsets(
    const int32_t* scope, Py_ssize_t length, const int32_t* cards, const int64_t* strides, uint32_t* offsets
) noexcept nogil:
    """Write Σ state[v] strides[v] for each joint state of `scope`, in C order, and return the number of states."""
    cdef Py_ssize_t size = 1, state, i
    cdef uint32_t state_offset
    offsets[0] = 0
    while length:
        length -= 1
        for state in range(1, cards[scope[length]]):
            state_offset = state * strides[scope[length]]
            for i in range(size):
                offsets[state * size + i] = offsets[i] + state_offset
        size *= cards[scope[length]]
    return size


cdef inline Py_ssize_t map_cells(
    const int32_t* source_scope, Py_ssize_t source_length, const int32_t* target_scope, Py_ssize_t target_length,
    const int32_t* cards, int64_t* strides, uint32_t* offsets,
) noexcept nogil:
    """For each cell of a source table, write the index of the matching cell of a target table. Return their count.

    Variables that only the target has are in state 0. `strides` must be all 0, and is left so.
    """
    set_strides(target_scope, target_length, cards, strides)
    cdef Py_ssize_t size = list_offsets(source_scope, source_length, cards, strides, offsets)
    clear_strides(target_scope, target_length, strides)
    return size
