# Bit operations on 64-bit words.
from libc.stdint cimport int32_t, uint64_t


cdef extern from * nogil:
    int count_trailing_zeros "__builtin_ctzll"(uint64_t)  # the index of the lowest set bit; undefined for 0
    int count_set_bits "__builtin_popcountll"(uint64_t)


cdef inline int list_set_bits(uint64_t word, int offset, int32_t* indices) noexcept nogil:
    """Write `offset` plus the index of each set bit to `indices`, in increasing order, and return their count."""
    cdef int count = 0
    while word:
        indices[count] = offset + count_trailing_zeros(word)
        count += 1
        word &= word - 1
    return count


cdef inline int count_code_bits(int state_count) noexcept nogil:
    """Return ceil(log2(state_count)), which is the number of bit planes of a variable with that many states."""
    cdef int bit_count = 0
    while (state_count - 1) >> bit_count:
        bit_count += 1
    return bit_count


cdef inline uint64_t match_bit(uint64_t word, uint64_t value) noexcept nogil:
    """Return the mask of the bits of `word` that equal the lowest bit of `value`."""
    return word ^ ((value & 1) - 1)


cdef inline uint64_t match_code(const uint64_t* planes, Py_ssize_t plane_count, uint64_t code) noexcept nogil:
    """Return the mask of the rows of a block in which a variable, stored in `planes`, has the given code."""
    cdef uint64_t row_mask = ~0ULL
    cdef Py_ssize_t bit
    for bit in range(plane_count):
        row_mask &= match_bit(planes[bit], code >> bit)
    return row_mask
