/* The monotonic clock, CPU affinity and page allocation on Windows. */
#include "common/platform/clock.h"
#include "common/platform/cpu.h"
#include "common/platform/memory.h"
#include "common/platform/windows/system.h"

double sl_clock_get_seconds(void)
{
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

/* Counts only the process's processor group of up to 64: threads stay there unless they are moved. */
int sl_cpu_get_core_count(void)
{
    DWORD_PTR affinity_mask, system_mask;
    if (GetProcessAffinityMask(GetCurrentProcess(), &affinity_mask, &system_mask) && affinity_mask)
        return __builtin_popcountll(affinity_mask);
    return (int)GetActiveProcessorCount(0);
}

sl_cpu_affinity sl_cpu_get_affinity(void)
{
    sl_cpu_affinity set = {0};
    DWORD length = sizeof set.hostname;
    DWORD_PTR affinity_mask, system_mask;
    GetComputerNameA(set.hostname, &length);
    if (!GetProcessAffinityMask(GetCurrentProcess(), &affinity_mask, &system_mask) || !affinity_mask)
        affinity_mask = ~(DWORD_PTR)0;
    for (size_t i = 0; i < sizeof affinity_mask; i++)
        set.core_mask[i] = (unsigned char)(affinity_mask >> 8 * i);
    return set;
}

void *sl_pages_alloc(size_t bytes)
{
    return VirtualAlloc(nullptr, bytes ? bytes : 1, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void sl_pages_free(void *pages, size_t)
{
    if (pages)
        VirtualFree(pages, 0, MEM_RELEASE);
}
