/* Portable file and directory I/O. Paths are UTF-8. Every error message names the path and the system
 * error. */
#ifndef SL_PLATFORM_FILE_H
#define SL_PLATFORM_FILE_H

#include <stddef.h>
#include <stdint.h>

#include "common/platform/status.h"

typedef struct sl_file sl_file;

/* For reading. Takes no lock. */
sl_status sl_file_open(const char *path, sl_file **file, sl_error *err);
/* For writing; an existing file is truncated. */
sl_status sl_file_create(const char *path, sl_file **file, sl_error *err);
/* For reading and writing in place; a missing file is created. */
sl_status sl_file_open_read_write(const char *path, sl_file **file, sl_error *err);
/* `file` may be NULL. Sync a written file first: delayed write errors are reported there. */
void sl_file_close(sl_file *file);

sl_status sl_file_get_size(sl_file *file, uint64_t *size, sl_error *err);
/* Reads exactly `size` bytes, or returns SL_CORRUPT at end of file. Thread-safe. */
sl_status sl_file_read_at(sl_file *file, uint64_t offset, void *data, size_t size, sl_error *err);
/* Appends, unbuffered. */
sl_status sl_file_write(sl_file *file, const void *data, size_t size, sl_error *err);
sl_status sl_file_sync(sl_file *file, sl_error *err);
/* Starts asynchronous writeback of a range, so that a later sync has less to do. */
void sl_file_start_sync(sl_file *file, uint64_t offset, uint64_t size);

/* These need a file from sl_file_open_read_write(). Seeking sets the offset of the next sl_file_write(). */
sl_status sl_file_seek(sl_file *file, uint64_t offset, sl_error *err);
sl_status sl_file_truncate(sl_file *file, uint64_t size, sl_error *err);
/* Takes an exclusive lock, which is released on close or exit. Returns false if it is already held. Always
 * succeeds on a file system without locks. */
bool sl_file_try_lock(sl_file *file);

typedef enum sl_file_kind { SL_ABSENT, SL_FILE, SL_DIRECTORY } sl_file_kind;

/* Follows links. An inaccessible path counts as absent. */
sl_file_kind sl_file_get_kind(const char *path);
bool sl_is_link(const char *path);

/* `modified_time` is in system-specific units. */
typedef struct sl_file_stamp {
    uint64_t size, modified_time;
} sl_file_stamp;

/* Follows links. Returns zeros for an inaccessible path. */
sl_file_stamp sl_file_get_stamp(const char *path);

/* The bytes available to this user on the file system of `directory`; UINT64_MAX if unknown. */
uint64_t sl_get_free_space(const char *directory);

/* Creates a hard link; `name` must not exist. Some file systems, such as FAT, have none. */
sl_status sl_create_hard_link(const char *existing, const char *name, sl_error *err);

/* Atomically replaces a file at `to`. For a directory, `to` must not exist. */
sl_status sl_rename(const char *from, const char *to, sl_error *err);
/* Removes a file, a link or an empty directory. Succeeds if `path` does not exist. */
sl_status sl_remove(const char *path, sl_error *err);

/* Returns SL_EXISTS if `path` exists, so it can serve as a lock. */
sl_status sl_directory_create(const char *path, sl_error *err);
/* Makes a directory's entries durable. */
sl_status sl_directory_sync(const char *path, sl_error *err);

typedef struct sl_directory_entry {
    const char *name;
    sl_file_kind kind;
} sl_directory_entry;

/* Visits each entry except "." and "..", in unspecified order, until `visit` fails. Names are valid only
 * during the call. */
sl_status sl_directory_visit(const char *path, sl_status (*visit)(void *, sl_directory_entry, sl_error *),
                             void *context, sl_error *err);

/* Writes the absolute form of an existing path, with forward slashes. */
sl_status sl_get_absolute_path(const char *path, char *absolute, size_t capacity, sl_error *err);
/* Writes the native form of `path`, for a library that opens files itself, so that long paths work. */
sl_status sl_get_native_path(const char *path, char *native, size_t capacity, sl_error *err);

#endif
