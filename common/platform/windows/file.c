/* File I/O on Windows. */
#include "common/platform/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/platform/windows/system.h"

enum { MAX_TRANSFER_SIZE = 16 << 20 }; /* Network drives reject much larger transfers. */

static DWORD clamp_transfer_size(size_t size)
{
    return size < MAX_TRANSFER_SIZE ? (DWORD)size : MAX_TRANSFER_SIZE;
}

struct sl_file {
    HANDLE handle;
    char path[];
};

static HANDLE open_handle(const char *path, DWORD access, DWORD disposition)
{
    sl_wide_path wide;
    if (!sl_widen_path(path, &wide))
        return INVALID_HANDLE_VALUE;
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle;
    int attempts = 0;
    do
        handle =
            CreateFileW(wide.text, access, sharing, nullptr, disposition, FILE_ATTRIBUTE_NORMAL, nullptr);
    while (handle == INVALID_HANDLE_VALUE && GetLastError() != ERROR_ACCESS_DENIED &&
           sl_wait_before_retry(&attempts));
    return handle;
}

static sl_status open_file(const char *path, DWORD access, DWORD disposition, sl_file **file, sl_error *err)
{
    size_t length = strlen(path) + 1;
    sl_file *opened = malloc(sizeof *opened + length);
    if (!opened)
        return sl_fail_memory(err);
    memcpy(opened->path, path, length);
    opened->handle = open_handle(path, access, disposition);
    if (opened->handle != INVALID_HANDLE_VALUE) {
        *file = opened;
        return SL_OK;
    }
    sl_status status = sl_fail_windows(err, disposition == CREATE_ALWAYS ? "create" : "open", path);
    free(opened);
    if (sl_file_get_kind(path) == SL_DIRECTORY)
        return sl_fail(err, SL_INVALID, "%s: is a directory; name a file", path);
    return status;
}

sl_status sl_file_open(const char *path, sl_file **file, sl_error *err)
{
    return open_file(path, GENERIC_READ, OPEN_EXISTING, file, err);
}

sl_status sl_file_create(const char *path, sl_file **file, sl_error *err)
{
    return open_file(path, GENERIC_WRITE, CREATE_ALWAYS, file, err);
}

sl_status sl_file_open_read_write(const char *path, sl_file **file, sl_error *err)
{
    return open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, file, err);
}

void sl_file_close(sl_file *file)
{
    if (file)
        CloseHandle(file->handle);
    free(file);
}

sl_status sl_file_get_size(sl_file *file, uint64_t *size, sl_error *err)
{
    LARGE_INTEGER length;
    if (!GetFileSizeEx(file->handle, &length))
        return sl_fail_windows(err, "measure", file->path);
    *size = (uint64_t)length.QuadPart;
    return SL_OK;
}

static OVERLAPPED make_overlapped(uint64_t offset)
{
    OVERLAPPED overlapped = {0};
    overlapped.Offset = (DWORD)offset;
    overlapped.OffsetHigh = (DWORD)(offset >> 32);
    return overlapped;
}

sl_status sl_file_read_at(sl_file *file, uint64_t offset, void *data, size_t size, sl_error *err)
{
    for (size_t done = 0; done < size;) {
        OVERLAPPED overlapped = make_overlapped(offset + done);
        DWORD bytes_read = 0, requested = clamp_transfer_size(size - done);
        if (!ReadFile(file->handle, (char *)data + done, requested, &bytes_read, &overlapped) &&
            GetLastError() != ERROR_HANDLE_EOF)
            return sl_fail_windows(err, "read", file->path);
        if (bytes_read == 0)
            return sl_fail(err, SL_CORRUPT,
                           "%s: is truncated before byte %" PRIu64 "; copy or fetch it again", file->path,
                           offset + size);
        done += bytes_read;
    }
    return SL_OK;
}

sl_status sl_file_write(sl_file *file, const void *data, size_t size, sl_error *err)
{
    DWORD bytes_written;
    for (size_t done = 0; done < size; done += bytes_written)
        if (!WriteFile(file->handle, (const char *)data + done, clamp_transfer_size(size - done),
                       &bytes_written, nullptr))
            return sl_fail_windows(err, "write", file->path);
    return SL_OK;
}

sl_status sl_file_sync(sl_file *file, sl_error *err)
{
    /* ERROR_INVALID_FUNCTION: this file system has nothing to sync. */
    if (FlushFileBuffers(file->handle) || GetLastError() == ERROR_INVALID_FUNCTION)
        return SL_OK;
    return sl_fail_windows(err, "write", file->path);
}

void sl_file_start_sync(sl_file *file, uint64_t offset, uint64_t size)
{
    (void)file, (void)offset, (void)size; /* Windows starts writeback by itself. */
}

sl_status sl_file_seek(sl_file *file, uint64_t offset, sl_error *err)
{
    LARGE_INTEGER position = {.QuadPart = (LONGLONG)offset};
    return SetFilePointerEx(file->handle, position, nullptr, FILE_BEGIN)
               ? SL_OK
               : sl_fail_windows(err, "write", file->path);
}

sl_status sl_file_truncate(sl_file *file, uint64_t size, sl_error *err)
{
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    for (int attempts = 0; !SetFileInformationByHandle(file->handle, FileEndOfFileInfo, &end, sizeof end);)
        if (!sl_wait_before_retry(&attempts))
            return sl_fail_windows(err, "write", file->path);
    return SL_OK;
}

bool sl_file_try_lock(sl_file *file)
{
    /* Windows locks are mandatory and block reads, so lock a byte past the end of any file. */
    OVERLAPPED overlapped = make_overlapped(UINT64_C(1) << 62);
    return LockFileEx(file->handle, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                      &overlapped) ||
           GetLastError() != ERROR_LOCK_VIOLATION;
}
