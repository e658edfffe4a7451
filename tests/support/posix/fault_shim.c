/* LD_PRELOAD shim that injects a fault into one file-modifying libc call, from any library. FAULT_AT is its
 * 1-based index. The call fails with ENOSPC or, if FAULT_KILLS is set, kills the process; write() first
 * writes half of its data. Syncs are counted but skipped, for speed. */
#undef _FILE_OFFSET_BITS /* It would alias two of these functions. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool should_inject_fault(void)
{
    static atomic_llong call_count;
    const char *index_text = getenv("FAULT_AT");
    return index_text && ++call_count == strtoll(index_text, nullptr, 10);
}

static int inject_fault(const char *name)
{
    fprintf(stderr, "fault injected in %s\n", name);
    if (getenv("FAULT_KILLS"))
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#define DEFINE_FAULT_WRAPPER(type, name, parameters, ...)                                                    \
    type name parameters                                                                                     \
    {                                                                                                        \
        return should_inject_fault() ? inject_fault(#name) : REAL(name)(__VA_ARGS__);                        \
    }

DEFINE_FAULT_WRAPPER(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t offset), fd, data, size,
                     offset)
DEFINE_FAULT_WRAPPER(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t offset), fd, data,
                     size, offset)
DEFINE_FAULT_WRAPPER(ssize_t, writev, (int fd, const struct iovec *parts, int count), fd, parts, count)
DEFINE_FAULT_WRAPPER(int, ftruncate64, (int fd, off64_t size), fd, size)
DEFINE_FAULT_WRAPPER(int, rename, (const char *from, const char *to), from, to)
DEFINE_FAULT_WRAPPER(int, remove, (const char *path), path)
DEFINE_FAULT_WRAPPER(int, mkdir, (const char *path, mode_t mode), path, mode)

ssize_t write(int fd, const void *data, size_t size)
{
    if (fd <= STDERR_FILENO || !should_inject_fault())
        return REAL(write)(fd, data, size);
    return REAL(write)(fd, data, size / 2) < 0 ? -1 : inject_fault("write");
}

int fsync(int)
{
    return should_inject_fault() ? inject_fault("fsync") : 0;
}

int syncfs(int)
{
    return should_inject_fault() ? inject_fault("syncfs") : 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
