# Conversion of a block of 64 packed rows to their cell indices in one table.
from libc.stdint cimport uint32_t, uint64_t

from cython_ext.containers.scopes cimport IndexTerm
from cython_ext.vector.simd cimport BLOCK_VECTORS32, LANES32, add_where_u32, splat_u32, store_u32, u32v


cdef inline void compute_cell_indices(
    const IndexTerm* term, const IndexTerm* end, const uint64_t* planes, Py_ssize_t plane_stride, uint32_t* indices
) noexcept nogil:
    """Write the sum of the terms from `term` up to `end`, for each of the 64 rows, to `indices`.

    Plane p of the block is planes[p * plane_stride]. Its word is used directly as the lane mask of an addition.
    """
    cdef u32v sums[BLOCK_VECTORS32]
    cdef uint64_t row_mask
    cdef int vector
    for vector in range(BLOCK_VECTORS32):
        sums[vector] = splat_u32(0)
    while term < end:
        row_mask = planes[term.plane * plane_stride]
        for vector in range(BLOCK_VECTORS32):
            sums[vector] = add_where_u32(sums[vector], row_mask >> (vector * LANES32), splat_u32(term.stride))
        term += 1
    for vector in range(BLOCK_VECTORS32):
        store_u32(indices + vector * LANES32, sums[vector])
