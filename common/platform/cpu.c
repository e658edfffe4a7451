#include "common/platform/cpu.h"

#ifdef __x86_64__
#include <xmmintrin.h>

bool sl_cpu_has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

bool sl_cpu_has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

bool sl_cpu_has_bf16(void)
{
    return sl_cpu_has_avx512() && __builtin_cpu_supports("avx512bf16");
}

unsigned sl_cpu_flush_denormals(void)
{
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}

void sl_cpu_restore_mode(unsigned mode)
{
    _mm_setcsr(mode);
}

void sl_cpu_relax(void)
{
    _mm_pause();
}

#else /* Other processors run the portable kernels in their default mode. */

bool sl_cpu_has_avx2(void)
{
    return false;
}

bool sl_cpu_has_avx512(void)
{
    return false;
}

bool sl_cpu_has_bf16(void)
{
    return false;
}

unsigned sl_cpu_flush_denormals(void)
{
    return 0;
}

void sl_cpu_restore_mode(unsigned)
{
}

void sl_cpu_relax(void)
{
}

#endif
