# The SplitMix64 random number generator (Steele, Lea and Flood 2014). Its state is one word, which any value seeds.
from libc.stdint cimport uint64_t


cdef extern from * nogil:
    # The state's increment: 2^64 divided by the golden ratio, whose multiples are spread evenly.
    const uint64_t GOLDEN_GAMMA "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t mix_bits(uint64_t word) noexcept nogil:
    """Apply the generator's output function, a bijection that also serves as a hash function."""
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL
    return word ^ (word >> 31)


cdef inline uint64_t derive_rng_state(uint64_t seed, uint64_t stream_index) noexcept nogil:
    """Return the initial state for one unit of work, so that results do not depend on the thread that runs it."""
    return mix_bits(mix_bits(seed) + stream_index)


cdef inline uint64_t draw_word(uint64_t* rng_state) noexcept nogil:
    """Return 64 random bits."""
    rng_state[0] += GOLDEN_GAMMA
    return mix_bits(rng_state[0])


cdef inline double draw_uniform(uint64_t* rng_state) noexcept nogil:
    """Return a uniform variate in [0, 1)."""
    return (draw_word(rng_state) >> 11) * 2.0**-53


cdef inline Py_ssize_t draw_index(uint64_t* rng_state, Py_ssize_t bound) noexcept nogil:
    """Return a uniform integer in [0, bound), for bound < 2^32."""
    return ((draw_word(rng_state) >> 32) * <uint64_t>bound) >> 32
