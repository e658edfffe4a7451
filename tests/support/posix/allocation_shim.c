/* LD_PRELOAD shim that fails the allocation with the 1-based index ALLOCATION_FAILS_AT, and all later ones if
 * ALLOCATION_STAYS_FAILED is set. It prints the calling module. With index 0 it prints the allocation count
 * at exit. Requires glibc, for the __libc_ allocator aliases. */
#undef _FILE_OFFSET_BITS /* It would redirect mmap to mmap64. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static bool enabled, fail_persistently;
static long long fail_index;
static atomic_llong call_count;

/* The program's shared libraries are initialized by now; a failure injected there would precede main(). */
__attribute__((constructor)) static void init_from_environment(void)
{
    const char *index_text = getenv("ALLOCATION_FAILS_AT");
    fail_index = index_text ? strtoll(index_text, nullptr, 10) : 0;
    fail_persistently = getenv("ALLOCATION_STAYS_FAILED");
    enabled = index_text;
}

__attribute__((destructor)) static void print_count(void)
{
    if (enabled && !fail_index)
        fprintf(stderr, "%lld allocations\n", (long long)call_count);
}

static bool should_fail(const void *caller)
{
    long long call = enabled ? ++call_count : 0;
    if (!fail_index || call < fail_index || (call > fail_index && !fail_persistently))
        return false;
    Dl_info symbol_info;
    if (dladdr(caller, &symbol_info))
        fprintf(stderr, "allocation failed in %s+%#tx\n", symbol_info.dli_fname,
                (const char *)caller - (const char *)symbol_info.dli_fbase);
    errno = ENOMEM;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,*-reserved-identifier,cert-dcl*) */
#define DEFINE_FAILING_ALLOCATOR(name, original, parameters, ...)                                            \
    void *original parameters;                                                                               \
    void *name parameters                                                                                    \
    {                                                                                                        \
        return should_fail(__builtin_return_address(0)) ? nullptr : original(__VA_ARGS__);                   \
    }

DEFINE_FAILING_ALLOCATOR(malloc, __libc_malloc, (size_t size), size)
DEFINE_FAILING_ALLOCATOR(calloc, __libc_calloc, (size_t count, size_t size), count, size)
DEFINE_FAILING_ALLOCATOR(realloc, __libc_realloc, (void *block, size_t size), block, size)
DEFINE_FAILING_ALLOCATOR(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), alignment, size)

void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset)
{
    return should_fail(__builtin_return_address(0)) ? MAP_FAILED
                                                    : mmap(address, size, protection, flags, file, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,*-reserved-identifier,cert-dcl*) */
