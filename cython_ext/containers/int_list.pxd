# A dynamic array of integers that can grow without the GIL. A zeroed IntList is empty, and its owner frees `item`.
from libc.stdint cimport int32_t
from libc.stdlib cimport realloc


cdef struct IntList:
    int32_t* item
    Py_ssize_t length, capacity


cdef inline int append_item(IntList* items, int32_t value) except -1 nogil:
    """Append `value` in amortised constant time. This can invalidate pointers into `items.item`."""
    cdef void* memory
    cdef Py_ssize_t capacity
    if items.length == items.capacity:
        capacity = 2 * items.capacity + 8
        memory = realloc(items.item, capacity * sizeof(int32_t))
        if not memory:
            with gil:
                raise MemoryError
        items.item = <int32_t*>memory
        items.capacity = capacity
    items.item[items.length] = value
    items.length += 1
    return 0
