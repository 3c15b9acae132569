# Vectorised log and exp, by range reduction and a series. Each series is split into its even and odd terms, which
# the processor evaluates in parallel.
from cython_ext.vector.simd cimport (
    bitcast_f32_to_u32, bitcast_f64_to_u64, bitcast_u32_to_f32, bitcast_u64_to_f64, f32v, f64v, max_f32, max_f64,
    min_f32, splat_f32, splat_f64, splat_u32, splat_u64, u64v,
)


cdef extern from * nogil:
    # Replaces log 0 where it is subtracted, because -inf - (-inf) is NaN.
    const double MIN_LOG_VALUE "(-1e300)"
    # Replaces 0 as the argument of `log_f64`.
    const double MIN_LOG_ARGUMENT "1e-300"


cdef inline f64v convert_u64_to_f64(u64v integers) noexcept nogil:
    """Convert integers below 2^52, by writing them into the mantissa of 2^52. AVX2 has no such instruction."""
    cdef f64v shift = splat_f64(4503599627370496.0)
    return bitcast_u64_to_f64(integers | bitcast_f64_to_u64(shift)) - shift


cdef inline f64v log_f64(f64v x) noexcept nogil:
    """Return log x for positive normal x, as e log 2 + 2 atanh(s).

    Here x = m 2^e with √½ <= m < √2, and s = (m - 1) / (m + 1).
    """
    cdef u64v one_bits = bitcast_f64_to_u64(splat_f64(1.0))
    cdef u64v sqrt_half_bits = bitcast_f64_to_u64(splat_f64(0.7071067811865476))
    cdef u64v biased_exponent = (bitcast_f64_to_u64(x) + one_bits - sqrt_half_bits) >> 52
    cdef f64v m = bitcast_u64_to_f64(bitcast_f64_to_u64(x) + one_bits - (biased_exponent << 52))
    cdef f64v s = (m - 1.0) / (m + 1.0)
    cdef f64v s2 = s * s
    cdef f64v s4 = s2 * s2
    cdef f64v even = 2.0 + s4 * (2.0 / 5 + s4 * (2.0 / 9 + s4 * (2.0 / 13 + s4 * (2.0 / 17))))
    cdef f64v odd = 2.0 / 3 + s4 * (2.0 / 7 + s4 * (2.0 / 11 + s4 * (2.0 / 15 + s4 * (2.0 / 19))))
    return (convert_u64_to_f64(biased_exponent) - 1023.0) * 0.6931471805599453 + s * (even + s2 * odd)


cdef inline f64v exp_f64(f64v x) noexcept nogil:
    """Return exp x for x <= 709, as 2^n exp(r) with n = round(x / log 2). The result is exactly 0 for x <= -709."""
    cdef f64v shift = splat_f64(6755399441055744.0)  # adding 1.5 × 2^52 rounds to an integer, held in the low bits
    x = max_f64(x, splat_f64(-709.0))
    cdef f64v shifted_n = x * 1.4426950408889634 + shift
    cdef f64v n = shifted_n - shift
    cdef f64v r = x - n * 0.693145751953125 - n * 1.4286068203094173e-06  # log 2 in two parts; the first is exact
    cdef f64v r2 = r * r
    cdef f64v even = 1.0 / 720 + r2 * (1.0 / 40320 + r2 * (1.0 / 3628800 + r2 * (1.0 / 479001600)))
    cdef f64v odd = 1.0 / 120 + r2 * (1.0 / 5040 + r2 * (1.0 / 362880 + r2 * (1.0 / 39916800)))
    even = 1.0 + r2 * (0.5 + r2 * (1.0 / 24 + r2 * even))
    odd = 1.0 + r2 * (1.0 / 6 + r2 * odd)
    return (even + r * odd) * bitcast_u64_to_f64((bitcast_f64_to_u64(shifted_n) + splat_u64(1023)) << 52)


cdef inline f32v exp_f32(f32v x) noexcept nogil:
    """Return exp x by the method of `exp_f64`. The result is exactly 0 for x <= -88, and constant for x >= 80."""
    cdef f32v shift = splat_f32(12582912.0)  # 1.5 × 2^23
    x = min_f32(max_f32(x, splat_f32(-88.0)), splat_f32(80.0))
    cdef f32v shifted_n = x * splat_f32(1.4426950408889634) + shift
    cdef f32v r = x - (shifted_n - shift) * splat_f32(0.6931471805599453)
    cdef f32v series = splat_f32(1.0 / 24) + r * (splat_f32(1.0 / 120) + r * splat_f32(1.0 / 720))
    series = splat_f32(0.5) + r * (splat_f32(1.0 / 6) + r * series)
    series = splat_f32(1.0) + r * (splat_f32(1.0) + r * series)
    return series * bitcast_u32_to_f32((bitcast_f32_to_u32(shifted_n) + splat_u32(127)) << 23)
