#include "common/platform/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/platform/file_system_sync.h"

struct sl_file {
    int descriptor;
    char path[];
};

static sl_status fail_errno(sl_error *err, const char *action, const char *path)
{
    int code = errno;
    sl_status status = SL_IO;
    const char *remedy = "";
    if (code == ENOENT || code == ENOTDIR) {
        status = SL_NOT_FOUND;
        remedy = "; check the path";
    } else if (code == EEXIST || code == ENOTEMPTY) {
        status = SL_EXISTS;
        remedy = "; remove it or choose another name";
    } else if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
        remedy = "; free some space or use another disk";
    } else if (code == EACCES || code == EPERM || code == EROFS) {
        remedy = "; check its permissions or use another directory";
    } else if (code == ENOMEM) {
        status = SL_NO_MEMORY;
        remedy = "; close other programs and try again";
    } else if (code == EISDIR) {
        remedy = "; name a file";
    }
    return sl_fail(err, status, "%s: cannot %s: %s%s", path, action, strerror(code), remedy);
}

static sl_status open_file(const char *path, int flags, const char *action, sl_file **file, sl_error *err)
{
    size_t length = strlen(path) + 1;
    sl_file *opened = malloc(sizeof *opened + length);
    if (!opened)
        return sl_fail_memory(err);
    memcpy(opened->path, path, length);
    opened->descriptor = open(path, flags | O_CLOEXEC, 0666);
    if (opened->descriptor < 0) {
        sl_status status = fail_errno(err, action, path);
        free(opened);
        return status;
    }
    *file = opened;
    return SL_OK;
}

sl_status sl_file_open(const char *path, sl_file **file, sl_error *err)
{
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    SL_TRY(open_file(path, O_RDONLY | O_NONBLOCK, "open", file, err));
    struct stat file_stat;
    if (fstat((*file)->descriptor, &file_stat) == 0 && S_ISREG(file_stat.st_mode))
        return SL_OK;
    sl_file_close(*file);
    *file = nullptr;
    return sl_fail(err, SL_INVALID, "%s: is a directory, pipe or device; name a file", path);
}

sl_status sl_file_create(const char *path, sl_file **file, sl_error *err)
{
    return open_file(path, O_WRONLY | O_CREAT | O_TRUNC, "create", file, err);
}

sl_status sl_file_open_read_write(const char *path, sl_file **file, sl_error *err)
{
    return open_file(path, O_RDWR | O_CREAT, "open", file, err);
}

void sl_file_close(sl_file *file)
{
    if (file)
        close(file->descriptor);
    free(file);
}

sl_status sl_file_get_size(sl_file *file, uint64_t *size, sl_error *err)
{
    struct stat file_stat;
    if (fstat(file->descriptor, &file_stat) != 0)
        return fail_errno(err, "measure", file->path);
    *size = (uint64_t)file_stat.st_size;
    return SL_OK;
}

sl_status sl_file_read_at(sl_file *file, uint64_t offset, void *data, size_t size, sl_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t bytes_read =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (bytes_read > 0)
            done += (size_t)bytes_read;
        else if (bytes_read == 0)
            return sl_fail(err, SL_CORRUPT,
                           "%s: is truncated before byte %" PRIu64 "; copy or fetch it again", file->path,
                           offset + size);
        else if (errno != EINTR)
            return fail_errno(err, "read", file->path);
    }
    return SL_OK;
}

sl_status sl_file_write(sl_file *file, const void *data, size_t size, sl_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t bytes_written = write(file->descriptor, (const char *)data + done, size - done);
        if (bytes_written >= 0)
            done += (size_t)bytes_written;
        else if (errno != EINTR)
            return fail_errno(err, "write", file->path);
    }
    return SL_OK;
}

static sl_status check_sync_result(int result, const char *path, sl_error *err)
{
    /* EINVAL: this file system has nothing to sync. */
    return result == 0 || errno == EINVAL ? SL_OK : fail_errno(err, "write", path);
}

sl_status sl_file_sync(sl_file *file, sl_error *err)
{
    return check_sync_result(fsync(file->descriptor), file->path, err);
}

void sl_file_start_sync(sl_file *file, uint64_t offset, uint64_t size)
{
#ifdef SYNC_FILE_RANGE_WRITE
    sync_file_range(file->descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
#else
    (void)file, (void)offset, (void)size;
#endif
}

sl_status sl_file_seek(sl_file *file, uint64_t offset, sl_error *err)
{
    return lseek(file->descriptor, (off_t)offset, SEEK_SET) >= 0 ? SL_OK
                                                                 : fail_errno(err, "write", file->path);
}

sl_status sl_file_truncate(sl_file *file, uint64_t size, sl_error *err)
{
    return ftruncate(file->descriptor, (off_t)size) == 0 ? SL_OK : fail_errno(err, "write", file->path);
}

bool sl_file_try_lock(sl_file *file)
{
    return flock(file->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static sl_file_kind get_kind_at(int directory, const char *path)
{
    struct stat file_stat;
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): dirfd() cannot fail on an open stream. */
    if (fstatat(directory, path, &file_stat, 0) != 0)
        return SL_ABSENT;
    return S_ISDIR(file_stat.st_mode) ? SL_DIRECTORY : SL_FILE;
}

sl_file_kind sl_file_get_kind(const char *path)
{
    return get_kind_at(AT_FDCWD, path);
}

bool sl_is_link(const char *path)
{
    struct stat file_stat;
    return lstat(path, &file_stat) == 0 && S_ISLNK(file_stat.st_mode);
}

sl_file_stamp sl_file_get_stamp(const char *path)
{
    struct stat file_stat;
    if (stat(path, &file_stat) != 0)
        return (sl_file_stamp){0};
    return (sl_file_stamp){(uint64_t)file_stat.st_size, (uint64_t)file_stat.st_mtim.tv_sec * 1000000000 +
                                                            (uint64_t)file_stat.st_mtim.tv_nsec};
}

uint64_t sl_get_free_space(const char *directory)
{
    struct statvfs disk;
    /* Some network file systems report no blocks at all. */
    return statvfs(directory, &disk) == 0 && disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_frsize
                                                           : UINT64_MAX;
}

sl_status sl_create_hard_link(const char *existing, const char *name, sl_error *err)
{
    return link(existing, name) == 0 ? SL_OK : fail_errno(err, "create the link", name);
}

sl_status sl_rename(const char *from, const char *to, sl_error *err)
{
    return rename(from, to) == 0 ? SL_OK : fail_errno(err, "move into place", to);
}

sl_status sl_remove(const char *path, sl_error *err)
{
    return remove(path) == 0 || errno == ENOENT ? SL_OK : fail_errno(err, "remove", path);
}

sl_status sl_directory_create(const char *path, sl_error *err)
{
    return mkdir(path, 0777) == 0 ? SL_OK : fail_errno(err, "create the directory", path);
}

/* Allocates nothing: it follows renames, which must not appear to have failed because memory ran out. */
static sl_status sync_directory(const char *path, int (*sync_function)(int descriptor), sl_error *err)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return fail_errno(err, "open", path);
    sl_status status = check_sync_result(sync_function(directory), path, err);
    close(directory);
    return status;
}

sl_status sl_directory_sync(const char *path, sl_error *err)
{
    return sync_directory(path, fsync, err);
}

sl_status sl_disk_sync(const char *directory, sl_error *err)
{
    return sync_directory(directory, syncfs, err);
}

sl_status sl_directory_visit(const char *path, sl_status (*visit)(void *, sl_directory_entry, sl_error *),
                             void *context, sl_error *err)
{
    DIR *directory = opendir(path);
    if (!directory)
        return fail_errno(err, "list", path);
    sl_status status = SL_OK;
    while (status == SL_OK) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            status = errno ? fail_errno(err, "list", path) : SL_OK;
            break;
        }
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        sl_file_kind kind = entry->d_type == DT_REG ? SL_FILE : get_kind_at(dirfd(directory), entry->d_name);
        status = visit(context, (sl_directory_entry){entry->d_name, kind}, err);
    }
    closedir(directory);
    return status;
}

sl_status sl_get_absolute_path(const char *path, char *absolute, size_t capacity, sl_error *err)
{
    char *resolved = realpath(path, nullptr);
    if (!resolved)
        return fail_errno(err, "find", path);
    size_t length = (size_t)snprintf(absolute, capacity, "%s", resolved);
    free(resolved);
    errno = ENAMETOOLONG;
    return length < capacity ? SL_OK : fail_errno(err, "find", path);
}

sl_status sl_get_native_path(const char *path, char *native, size_t capacity, sl_error *err)
{
    size_t length = (size_t)snprintf(native, capacity, "%s", path);
    errno = ENAMETOOLONG;
    return length < capacity ? SL_OK : fail_errno(err, "find", path);
}
