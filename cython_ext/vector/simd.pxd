# Declarations of the wrappers in simd.h.
#
# The vector types are declared as scalars, so that Cython passes their operators through to C. A suffix names the
# element type: f64v is a vector of LANES64 doubles. A lane mask is an integer whose bit i stands for lane i; its higher
# bits are ignored, so a shifted word of a bit plane is a valid mask.
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef enum:
    TABLE_PADDING = 8  # the cells that a vector of doubles can read past the end of a table, at any vector width


cdef extern from "simd.h" nogil:
    enum:
        VECTOR_BYTES
        LANES64  # lanes in a vector of 64-bit elements
        LANES32
        BLOCK_VECTORS64  # vectors of 64-bit elements that cover a block of 64 rows
        BLOCK_VECTORS32

    ctypedef double f64v
    ctypedef float f32v
    ctypedef uint64_t u64v
    ctypedef uint32_t u32v

    # Loads and stores need no alignment.
    f64v load_f64(const void*)
    f32v load_f32(const void*)
    u64v load_u64(const void*)
    u32v load_u32(const void*)
    void store_f64(double*, f64v)
    void store_f32(float*, f32v)
    void store_u64(uint64_t*, u64v)
    void store_u32(uint32_t*, u32v)

    # A scalar, broadcast to every lane.
    f64v splat_f64(double)
    f32v splat_f32(float)
    u64v splat_u64(uint64_t)
    u32v splat_u32(uint32_t)

    # The same bits, reinterpreted as another type.
    u64v bitcast_f64_to_u64(f64v)
    f64v bitcast_u64_to_f64(u64v)
    u32v bitcast_f32_to_u32(f32v)
    f32v bitcast_u32_to_f32(u32v)

    # Reductions across lanes.
    uint64_t sum_u64(u64v)
    double sum_f64(f64v)
    bint has_set_bit(u64v)
    uint64_t extract_sign_bits(u64v)  # the highest bit of each byte

    u64v popcount_u64(u64v)
    # Adds popcount(a & b) to an accumulator that starts at 0. AVX2 counts in bytes, so at most 31 additions are allowed
    # before `reduce_popcount` converts the accumulator to the total of each lane.
    u64v accumulate_popcount(u64v accumulator, u64v a, u64v b)
    u64v reduce_popcount(u64v accumulator)

    f64v max_f64(f64v, f64v)
    f32v max_f32(f32v, f32v)
    f32v min_f32(f32v, f32v)
    f32v add_pairs_f32(f32v a, f32v b)  # the sums of adjacent lanes of a, followed by those of b
    f32v select_positive_f32(f32v condition, f32v values)  # values where condition > 0, and 0 elsewhere

    # The lane mask of a < b.
    uint64_t compare_less_f64(f64v a, f64v b)
    uint64_t compare_less_f32(f32v a, f32v b)
    uint64_t compare_less_u32(u32v a, u32v b)

    # a + b in the lanes of the mask, and a elsewhere.
    f64v add_where_f64(f64v a, uint64_t lane_mask, f64v b)
    f32v add_where_f32(f32v a, uint64_t lane_mask, f32v b)
    u32v add_where_u32(u32v a, uint64_t lane_mask, u32v b)

    # table[indices[lane]] in each lane. A small table is permuted in registers, and a larger one is gathered.
    f64v lookup_f64(const double* table, int64_t size, const uint32_t* indices)
    u32v lookup_u32(const uint32_t* table, int64_t size, const uint32_t* indices)
