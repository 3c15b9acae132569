# Disjoint sets, stored as a forest in which a root is its own parent.
from libc.stdint cimport int32_t


cdef inline int32_t find_root(int32_t* parents, int32_t element) noexcept nogil:
    """Return the representative of the element's set, with path halving."""
    while parents[element] != element:
        parents[element] = parents[parents[element]]
        element = parents[element]
    return element
