/* The monotonic clock, CPU affinity and page allocation on POSIX. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "common/platform/clock.h"
#include "common/platform/cpu.h"
#include "common/platform/memory.h"

double sl_clock_get_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int sl_cpu_get_core_count(void)
{
    cpu_set_t affinity_mask;
    return sched_getaffinity(0, sizeof affinity_mask, &affinity_mask) == 0 ? CPU_COUNT(&affinity_mask) : 1;
}

sl_cpu_affinity sl_cpu_get_affinity(void)
{
    sl_cpu_affinity set = {0};
    cpu_set_t affinity_mask;
    if (gethostname(set.hostname, sizeof set.hostname - 1) != 0)
        set.hostname[0] = 0;
    if (sched_getaffinity(0, sizeof affinity_mask, &affinity_mask) == 0)
        for (size_t core = 0; core < 8 * sizeof set.core_mask; core++)
            set.core_mask[core / 8] |= !!CPU_ISSET(core, &affinity_mask) << core % 8;
    return set;
}

#ifdef __SANITIZE_ADDRESS__ /* AddressSanitizer guards only the heap. */

void *sl_pages_alloc(size_t bytes)
{
    void *pages;
    return posix_memalign(&pages, 4096, bytes ? bytes : 1) == 0 ? memset(pages, 0, bytes) : nullptr;
}

void sl_pages_free(void *pages, size_t)
{
    free(pages);
}

#else

void *sl_pages_alloc(size_t bytes)
{
    void *pages =
        mmap(nullptr, bytes ? bytes : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return nullptr;
    madvise(pages, bytes, MADV_HUGEPAGE); /* Only a hint. */
    return pages;
}

void sl_pages_free(void *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes ? bytes : 1);
}

#endif
