"""Detection of the builds of the vector kernels that this processor can run. setup.py lists the same features."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") \
                        && HAS("avx512vl") && HAS("avx512vpopcntdq"))
    """
    bint HAS_AVX2, HAS_AVX512


def list_supported_levels():
    """Return the names of the supported builds, slowest first."""
    levels = ["baseline"]
    if HAS_AVX2:
        levels.append("avx2")
    if HAS_AVX512:
        levels.append("avx512")
    return levels
