/* Thin wrappers over vector instructions. Arithmetic comes from the vector extension of GCC and
 * Clang; without AVX2 the vectors are 16 bytes wide, which is SSE2 on x86-64 and NEON on ARM.
 * A lane mask is an integer whose bit i stands for lane i; higher bits are ignored.
 * simd.pxd documents each wrapper. */
#ifndef GRAPHMODELS_SIMD_H
#define GRAPHMODELS_SIMD_H

#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the kernels need a little-endian processor"
#endif

#if defined(__AVX512VPOPCNTDQ__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#if VECTOR_BYTES > 16
#include <immintrin.h>
#endif

#define LANES64 (VECTOR_BYTES / 8)
#define LANES32 (VECTOR_BYTES / 4)
#define BLOCK_VECTORS64 (64 / LANES64) /* vectors in a block of 64 rows */
#define BLOCK_VECTORS32 (64 / LANES32)
#define WRAPPER static inline __attribute__((always_inline))

#define VECTOR_TYPE(name, scalar) \
    typedef scalar name##v __attribute__((vector_size(VECTOR_BYTES))); \
    WRAPPER name##v load_##name(const void *p) { name##v v; memcpy(&v, p, sizeof v); return v; } \
    WRAPPER void store_##name(scalar *p, name##v v) { memcpy(p, &v, sizeof v); } \
    WRAPPER name##v splat_##name(scalar x) { return x - (name##v){0}; }
VECTOR_TYPE(f64, double)
VECTOR_TYPE(f32, float)
VECTOR_TYPE(u64, uint64_t)
VECTOR_TYPE(u32, uint32_t)

WRAPPER u64v bitcast_f64_to_u64(f64v v) { return (u64v)v; }
WRAPPER f64v bitcast_u64_to_f64(u64v v) { return (f64v)v; }
WRAPPER u32v bitcast_f32_to_u32(f32v v) { return (u32v)v; }
WRAPPER f32v bitcast_u32_to_f32(u32v v) { return (f32v)v; }

#define EACH_LANE(n) for (int i = 0; i < (n); i++)
WRAPPER uint64_t sum_u64(u64v v) { uint64_t sum = 0; EACH_LANE(LANES64) sum += v[i]; return sum; }
WRAPPER double sum_f64(f64v v) { double sum = 0; EACH_LANE(LANES64) sum += v[i]; return sum; }
WRAPPER f64v gather_f64(const double *table, const uint32_t *indices) {
    f64v v = {0}; EACH_LANE(LANES64) v[i] = table[indices[i]]; return v;
}
WRAPPER u32v gather_u32(const uint32_t *table, const uint32_t *indices) {
    u32v v = {0}; EACH_LANE(LANES32) v[i] = table[indices[i]]; return v;
}

#if VECTOR_BYTES == 64 /* AVX-512 */

WRAPPER u64v popcount_u64(u64v v) { return (u64v)_mm512_popcnt_epi64((__m512i)v); }
WRAPPER int has_set_bit(u64v v) { return _mm512_test_epi64_mask((__m512i)v, (__m512i)v) != 0; }
WRAPPER uint64_t extract_sign_bits(u64v v) { return _mm512_movepi8_mask((__m512i)v); }
WRAPPER f64v max_f64(f64v a, f64v b) { return _mm512_max_pd(a, b); }
WRAPPER f32v max_f32(f32v a, f32v b) { return _mm512_max_ps(a, b); }
WRAPPER f32v min_f32(f32v a, f32v b) { return _mm512_min_ps(a, b); }
WRAPPER f32v add_pairs_f32(f32v a, f32v b) {
    const u32v even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)even, b) + _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
}
WRAPPER f32v select_positive_f32(f32v condition, f32v v) {
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(condition, _mm512_setzero_ps(), _CMP_GT_OQ), v);
}
WRAPPER uint64_t compare_less_f64(f64v a, f64v b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
WRAPPER uint64_t compare_less_f32(f32v a, f32v b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
WRAPPER uint64_t compare_less_u32(u32v a, u32v b) { return _mm512_cmplt_epu32_mask((__m512i)a, (__m512i)b); }
WRAPPER f64v add_where_f64(f64v a, uint64_t lane_mask, f64v b) { return _mm512_mask_add_pd(a, lane_mask, a, b); }
WRAPPER f32v add_where_f32(f32v a, uint64_t lane_mask, f32v b) { return _mm512_mask_add_ps(a, lane_mask, a, b); }
WRAPPER u32v add_where_u32(u32v a, uint64_t lane_mask, u32v b) {
    return (u32v)_mm512_mask_add_epi32((__m512i)a, lane_mask, (__m512i)a, (__m512i)b);
}
WRAPPER f64v lookup_f64(const double *table, int64_t size, const uint32_t *indices) {
    if (size > 16) return gather_f64(table, indices);
    unsigned valid_lanes = (1u << size) - 1;
    __m512i index = _mm512_cvtepu32_epi64(_mm256_loadu_si256((const __m256i *)indices));
    __m512d low = _mm512_maskz_loadu_pd(valid_lanes, table);
    if (size <= 8) return _mm512_permutexvar_pd(index, low);
    return _mm512_permutex2var_pd(low, index, _mm512_maskz_loadu_pd(valid_lanes >> 8, table + 8));
}
WRAPPER u32v lookup_u32(const uint32_t *table, int64_t size, const uint32_t *indices) {
    if (size > 32) return gather_u32(table, indices);
    uint64_t valid_lanes = (1ull << size) - 1;
    __m512i index = _mm512_loadu_si512(indices), low = _mm512_maskz_loadu_epi32(valid_lanes, table);
    if (size <= 16) return (u32v)_mm512_permutexvar_epi32(index, low);
    return (u32v)_mm512_permutex2var_epi32(low, index, _mm512_maskz_loadu_epi32(valid_lanes >> 16, table + 16));
}

#elif VECTOR_BYTES == 32 /* AVX2 */

WRAPPER u64v accumulate_popcount(u64v accumulator, u64v a, u64v b) {
    const __m256i nibble_counts = _mm256_broadcastsi128_si256(_mm_setr_epi8(0,1,1,2,1,2,2,3,1,2,2,3,2,3,3,4));
    const __m256i low_nibble = _mm256_set1_epi8(15);
    /* Each nibble is counted by a table lookup. a and b are split into nibbles separately, so that the compiler
     * can hoist the splits out of a loop over pairs. */
    __m256i low = _mm256_andnot_si256(_mm256_andnot_si256((__m256i)a, low_nibble), (__m256i)b & low_nibble);
    __m256i high =
        _mm256_andnot_si256(_mm256_andnot_si256((__m256i)(a >> 4), low_nibble), (__m256i)(b >> 4) & low_nibble);
    __m256i counts = _mm256_add_epi8(_mm256_shuffle_epi8(nibble_counts, low), _mm256_shuffle_epi8(nibble_counts, high));
    return accumulator + (u64v)counts;
}
WRAPPER u64v reduce_popcount(u64v accumulator) {
    return (u64v)_mm256_sad_epu8((__m256i)accumulator, _mm256_setzero_si256());
}
WRAPPER u64v popcount_u64(u64v v) { return reduce_popcount(accumulate_popcount((u64v){0}, ~(u64v){0}, v)); }
WRAPPER int has_set_bit(u64v v) { return !_mm256_testz_si256((__m256i)v, (__m256i)v); }
WRAPPER uint64_t extract_sign_bits(u64v v) { return (uint32_t)_mm256_movemask_epi8((__m256i)v); }
WRAPPER f64v max_f64(f64v a, f64v b) { return _mm256_max_pd(a, b); }
WRAPPER f32v max_f32(f32v a, f32v b) { return _mm256_max_ps(a, b); }
WRAPPER f32v min_f32(f32v a, f32v b) { return _mm256_min_ps(a, b); }
WRAPPER f32v add_pairs_f32(f32v a, f32v b) { return (f32v)_mm256_permute4x64_pd((__m256d)_mm256_hadd_ps(a, b), 0xD8); }
WRAPPER uint64_t compare_less_f64(f64v a, f64v b) { return _mm256_movemask_pd((__m256d)(a < b)); }
WRAPPER uint64_t compare_less_f32(f32v a, f32v b) { return _mm256_movemask_ps((__m256)(a < b)); }
WRAPPER uint64_t compare_less_u32(u32v a, u32v b) { return _mm256_movemask_ps((__m256)(a < b)); }
/* The 16 lane masks of four doubles, expanded to vectors. */
#define MASKS(c, d) {0, 0, c, d}, {-1, 0, c, d}, {0, -1, c, d}, {-1, -1, c, d}
static const u64v LANE_MASKS[16] = {MASKS(0, 0), MASKS(-1, 0), MASKS(0, -1), MASKS(-1, -1)};
WRAPPER f64v add_where_f64(f64v a, uint64_t lane_mask, f64v b) {
    return a + (f64v)((u64v)b & LANE_MASKS[lane_mask & 15]);
}
WRAPPER u32v add_where_u32(u32v a, uint64_t lane_mask, u32v b) {
    return a + (b & (u32v)(((uint32_t)lane_mask & (u32v){1, 2, 4, 8, 16, 32, 64, 128}) != 0));
}
/* Looks up 32-bit words in a table of at most 8. The masked load does not read past the table. */
WRAPPER __m256i permute_words(const void *table, int size, __m256i index) {
    __m256i valid_lanes = _mm256_cmpgt_epi32(_mm256_set1_epi32(size), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return _mm256_permutevar8x32_epi32(_mm256_maskload_epi32((const int *)table, valid_lanes), index);
}
WRAPPER f64v lookup_f64(const double *table, int64_t size, const uint32_t *indices) {
    if (size > 4) return gather_f64(table, indices);
    /* Double i is the pair of 32-bit words 2 i and 2 i + 1. */
    u64v low = (u64v)_mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)indices)) << 1;
    return (f64v)permute_words(table, 2 * size, (__m256i)(low | (low + 1) << 32));
}
WRAPPER u32v lookup_u32(const uint32_t *table, int64_t size, const uint32_t *indices) {
    return size > 8 ? gather_u32(table, indices) : (u32v)permute_words(table, size, (__m256i)load_u32(indices));
}

#else /* SSE2 or NEON */

#define SELECT(bits, condition, a, b) (((bits)(condition) & (bits)(a)) | (~(bits)(condition) & (bits)(b)))
#define LANE_MASK(bits, n, condition) \
    bits is_true = (bits)(condition); uint64_t mask = 0; EACH_LANE(n) mask |= is_true[i] & (1u << i); return mask
WRAPPER u64v popcount_u64(u64v v) {
#if defined(__x86_64__) && !defined(__POPCNT__)
    /* Sums bits in pairs, nibbles and bytes. psadbw then adds the bytes of each lane. */
    v -= v >> 1 & 0x5555555555555555;
    v = (v & 0x3333333333333333) + (v >> 2 & 0x3333333333333333);
    typedef char bytes __attribute__((vector_size(16)));
    return (u64v)__builtin_ia32_psadbw128((bytes)((v + (v >> 4)) & 0x0f0f0f0f0f0f0f0f), (bytes){0});
#else
    return (u64v){__builtin_popcountll(v[0]), __builtin_popcountll(v[1])};
#endif
}
WRAPPER int has_set_bit(u64v v) { return (v[0] | v[1]) != 0; }
WRAPPER uint64_t extract_sign_bits(u64v v) {
    /* The multiplication moves the eight sign bits of a word into its top byte. */
    v = (v & 0x8080808080808080) * 0x0002040810204081 >> 56;
    return v[0] | v[1] << 8;
}
WRAPPER f64v max_f64(f64v a, f64v b) { return (f64v)SELECT(u64v, a > b, a, b); }
WRAPPER f32v max_f32(f32v a, f32v b) { return (f32v)SELECT(u32v, a > b, a, b); }
WRAPPER f32v min_f32(f32v a, f32v b) { return (f32v)SELECT(u32v, a < b, a, b); }
WRAPPER f32v add_pairs_f32(f32v a, f32v b) { return (f32v){a[0], a[2], b[0], b[2]} + (f32v){a[1], a[3], b[1], b[3]}; }
WRAPPER uint64_t compare_less_f64(f64v a, f64v b) { LANE_MASK(u64v, LANES64, a < b); }
WRAPPER uint64_t compare_less_f32(f32v a, f32v b) { LANE_MASK(u32v, LANES32, a < b); }
WRAPPER uint64_t compare_less_u32(u32v a, u32v b) { LANE_MASK(u32v, LANES32, a < b); }
WRAPPER f64v add_where_f64(f64v a, uint64_t lane_mask, f64v b) {
    return a + (f64v)((u64v)b & (u64v)(((uint32_t)lane_mask & (u32v){1, 1, 2, 2}) != 0));
}
WRAPPER u32v add_where_u32(u32v a, uint64_t lane_mask, u32v b) {
    return a + (b & (u32v)(((uint32_t)lane_mask & (u32v){1, 2, 4, 8}) != 0));
}
WRAPPER f64v lookup_f64(const double *table, int64_t size, const uint32_t *indices) {
    return gather_f64(table, indices);
}
WRAPPER u32v lookup_u32(const uint32_t *table, int64_t size, const uint32_t *indices) {
    return gather_u32(table, indices);
}

#endif

#if VECTOR_BYTES != 32
WRAPPER u64v accumulate_popcount(u64v accumulator, u64v a, u64v b) { return accumulator + popcount_u64(a & b); }
WRAPPER u64v reduce_popcount(u64v accumulator) { return accumulator; }
#endif

#if VECTOR_BYTES < 64
WRAPPER f32v select_positive_f32(f32v condition, f32v v) { return (f32v)((u32v)(condition > 0) & (u32v)v); }
WRAPPER f32v add_where_f32(f32v a, uint64_t lane_mask, f32v b) {
    return a + (f32v)add_where_u32(splat_u32(0), lane_mask, (u32v)b);
}
#endif
#endif
