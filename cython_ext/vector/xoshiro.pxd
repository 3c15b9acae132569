# Random bits for a block of 64 rows, from xoshiro128++ generators (Blackman and Vigna 2021) that run in vector lanes.
from libc.stdint cimport uint32_t, uint64_t

from cython_ext.containers.splitmix cimport draw_word
from cython_ext.vector.simd cimport LANES32, load_u32, store_u32, u32v


cdef enum:
    GENERATOR_COUNT = 16  # the widest vector. It is fixed, so that the output is the same at every vector width.


cdef struct XoshiroState:
    uint32_t words[4][GENERATOR_COUNT]


cdef inline void seed_generators(XoshiroState* state, uint64_t* rng_state) noexcept nogil:
    """Initialise `state` from a SplitMix64 generator, which is advanced."""
    cdef int word_index, pair
    cdef uint64_t random_bits
    for word_index in range(4):
        for pair in range(GENERATOR_COUNT // 2):
            random_bits = draw_word(rng_state)
            state.words[word_index][2 * pair] = <uint32_t>random_bits
            state.words[word_index][2 * pair + 1] = random_bits >> 32


cdef inline u32v rotate_left(u32v words, int distance) noexcept nogil:
    return (words << distance) | (words >> (32 - distance))


cdef inline void draw_block(XoshiroState* state, uint32_t* output) noexcept nogil:
    """Fill output[0:64] with 32 random bits each."""
    cdef int vector, lane, step
    cdef u32v s0, s1, s2, s3, shifted_s1
    for vector in range(GENERATOR_COUNT // LANES32):
        lane = vector * LANES32
        s0 = load_u32(&state.words[0][lane])
        s1 = load_u32(&state.words[1][lane])
        s2 = load_u32(&state.words[2][lane])
        s3 = load_u32(&state.words[3][lane])
        for step in range(64 // GENERATOR_COUNT):
            store_u32(output + GENERATOR_COUNT * step + lane, rotate_left(s0 + s3, 7) + s0)
            shifted_s1 = s1 << 9
            s2 ^= s0
            s3 ^= s1
            s1 ^= s2
            s0 ^= s3
            s2 ^= shifted_s1
            s3 = rotate_left(s3, 11)
        store_u32(&state.words[0][lane], s0)
        store_u32(&state.words[1][lane], s1)
        store_u32(&state.words[2][lane], s2)
        store_u32(&state.words[3][lane], s3)
