/* Portable SIMD vectors for the instruction set being compiled, for files in a `kernels` directory. Those are
 * compiled once for each SL_ISA, and use no intrinsics themselves.
 *
 * Loads always read a whole vector, even past the end of a row, so buffers need trailing padding. The extra
 * lanes hold garbage, and are never stored or summed. */
#ifndef SL_PLATFORM_VECTOR_H
#define SL_PLATFORM_VECTOR_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <immintrin.h>
#endif

/* SL_WIDE_VECTORS selects AVX-512's lane and register counts on any processor, for tests. */
#if defined(__AVX512F__) || defined(SL_WIDE_VECTORS)
enum { LANES = 16, REGISTERS = 32 };
#elif defined(__AVX2__)
enum { LANES = 8, REGISTERS = 16 };
#else
enum { LANES = 4, REGISTERS = 16 };
#endif

/* Global names are suffixed with the instruction set. */
#define ISA_JOIN(name, isa) sl_##name##_##isa
#define ISA_EXPAND(name, isa) ISA_JOIN(name, isa)
#define ISA(name) ISA_EXPAND(name, SL_ISA)

#define INLINE static inline __attribute__((always_inline))
/* Loops over arrays of vectors must be fully unrolled for the arrays to stay in registers. Sanitized builds
 * would then take many minutes to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(SL_WIDE_VECTORS)
#define SL_UNROLL
#else
#define SL_UNROLL _Pragma("GCC unroll 16")
#endif

typedef float vec __attribute__((vector_size(LANES * 4)));
typedef int32_t ivec __attribute__((vector_size(LANES * 4)));
typedef float unaligned_vec __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

INLINE vec splat(float value)
{
    return value - (vec){0};
}

INLINE ivec splat_int(int32_t value)
{
    return value + (ivec){0};
}

/* Broadcasts a bit pattern that is not a float, without any arithmetic on it. */
INLINE vec splat_bits(const float *src)
{
    int32_t bits;
    memcpy(&bits, src, sizeof bits);
    return (vec)splat_int(bits);
}

INLINE vec load(const float *src)
{
    return *(const unaligned_vec *)src;
}

INLINE vec load_bytes(const uint8_t *src)
{
#if defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)src)));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(src)));
#else
    vec values;
    for (int i = 0; i < LANES; i++)
        values[i] = src[i];
    return values;
#endif
}

INLINE void store(float *dst, vec value)
{
    *(unaligned_vec *)dst = value;
}

/* Stores the first `count` lanes, or all if `count` is at least LANES. */
INLINE void store_partial(float *dst, vec value, ptrdiff_t count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        store(dst, value);
        return;
    }
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(dst, (__mmask16)((1u << count) - 1), value);
#elif defined(__AVX2__) /* Its masked store is very slow on AMD. */
    __m128 part = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(dst, part);
        part = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(dst + (count & 4), _mm_castps_si128(part));
        part = _mm_movehl_ps(part, part);
    }
    if (count & 1)
        _mm_store_ss(dst + count - 1, part);
#else
    /* The constant bound is implied, but without it GCC 16 warns of an iteration that cannot run. */
    for (ptrdiff_t i = 0; i < LANES - 1 && i < count; i++)
        dst[i] = value[i];
#endif
}

/* `mask` comes from a comparison. */
INLINE vec vec_select(ivec mask, vec if_true, vec if_false)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_blendv_ps(if_false, if_true, (vec)mask);
#else
    return (vec)((mask & (ivec)if_true) | (~mask & (ivec)if_false));
#endif
}

INLINE vec apply_mask(ivec mask, vec value)
{
    return (vec)(mask & (ivec)value);
}

INLINE ivec get_lane_indices(void)
{
    static const int32_t indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ivec)load((const float *)indices);
}

/* A mask of the lanes below `count`. */
INLINE ivec make_lane_mask(ptrdiff_t count)
{
    return get_lane_indices() < splat_int(count < LANES ? (int32_t)count : LANES);
}

/* `b` if either is NaN. */
INLINE vec vec_max(vec a, vec b)
{
#if defined(__AVX512F__)
    return _mm512_max_ps(a, b);
#elif defined(__AVX2__)
    return _mm256_max_ps(a, b);
#else
    return vec_select(a > b, a, b);
#endif
}

INLINE vec vec_min(vec a, vec b)
{
#if defined(__AVX512F__)
    return _mm512_min_ps(a, b);
#elif defined(__AVX2__)
    return _mm256_min_ps(a, b);
#else
    return vec_select(a < b, a, b);
#endif
}

/* NaN stays NaN. */
INLINE vec relu(vec x)
{
    return vec_max((vec){0}, x);
}

INLINE vec vec_sqrt(vec x)
{
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#else
    for (int i = 0; i < LANES; i++)
        x[i] = sqrtf(x[i]);
    return x;
#endif
}

INLINE float sum_lanes(vec x)
{
    float sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += x[i];
    return sum;
}

/* Within 2 ULP. Saturates at e^88, and returns 0 below e^-87. */
INLINE vec vec_exp(vec x)
{
    const float rounding_bias = 0x1.8p23f; /* Adding it rounds to an integer, left in the low bits. */
    ivec underflows = x < -87;
    x = vec_select(x > 88, splat(88), x);
    vec shifted = x * 1.44269504f + rounding_bias, exponent = shifted - rounding_bias;
    vec r = x - exponent * 0.693359375f + exponent * 2.12194440e-4f; /* ln 2 in two parts, the first exact. */
    vec polynomial = splat(1.0f / 5040);
    polynomial = ((polynomial * r + 1.0f / 720) * r + 1.0f / 120) * r + 1.0f / 24;
    polynomial = (((polynomial * r + 1.0f / 6) * r + 0.5f) * r + 1) * r + 1;
    vec power = (vec)(((((ivec)shifted & 0xff) + 127) & 0xff) << 23);
    return apply_mask(~underflows, polynomial * power);
}

typedef uint32_t uvec __attribute__((vector_size(LANES * 4)));

/* In the high half of each lane, rounded to nearest even. NaN stays NaN. */
INLINE uvec to_bfloat16(vec x)
{
    uvec bits = (uvec)x;
    return (uvec)vec_select((ivec)(bits & 0x7fffffff) > 0x7f800000, splat(NAN),
                            (vec)(bits + 0x7fff + (bits >> 16 & 1))) &
           0xffff0000;
}

/* Packs two bfloat16 values into each lane. */
INLINE vec pack_bf16_pair(vec first, vec second)
{
    return (vec)(to_bfloat16(first) >> 16 | to_bfloat16(second));
}

/* Accumulates the dot product of each lane's bfloat16 pair. Only AVX-512 has an instruction for it (see
 * sl_cpu_has_bf16()); elsewhere this emulates it, slowly. */
INLINE vec accumulate_bf16_dot(vec sum, vec a, vec b)
{
#ifdef __AVX512F__
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + (vec)((uvec)a & 0xffff0000) * (vec)((uvec)b & 0xffff0000) +
           (vec)((uvec)a << 16) * (vec)((uvec)b << 16);
#endif
}

enum { TRANSPOSE_TILE = 8 };

/* Transposes a square block of side TRANSPOSE_TILE. */
INLINE void transpose_tile(const float *src, ptrdiff_t src_stride, float *dst, ptrdiff_t dst_stride)
{
#ifdef __AVX2__
    SL_UNROLL
    for (int half = 0; half < 8; half += 4) {
        __m256 rows[4];
        SL_UNROLL
        for (int i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128(src + (i + 4) * src_stride + half, src + i * src_stride + half);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(dst + (half + 0) * dst_stride, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(dst + (half + 1) * dst_stride, _mm256_shuffle_ps(low01, low23, 0xee));
        _mm256_storeu_ps(dst + (half + 2) * dst_stride, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(dst + (half + 3) * dst_stride, _mm256_shuffle_ps(high01, high23, 0xee));
    }
#else
    for (int i = 0; i < TRANSPOSE_TILE; i++)
        for (int j = 0; j < TRANSPOSE_TILE; j++)
            dst[j * dst_stride + i] = src[i * src_stride + j];
#endif
}

#endif
