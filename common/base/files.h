/* Whole-file I/O, atomic writes and directory trees, on top of common/platform/file.h. */
#ifndef SL_BASE_FILES_H
#define SL_BASE_FILES_H

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/platform/file.h"

/* Overwrites *content. A file larger than `limit` is rejected without being read. */
sl_status sl_read_file(const char *path, uint64_t limit, sl_buffer *content, sl_error *err);

/* Overwrites *content with `size` bytes from `offset`. */
sl_status sl_read_file_range(sl_file *file, uint64_t offset, size_t size, sl_buffer *content, sl_error *err);

/* Atomic and durable: `path` holds either all of `content` or, on failure or power loss, its previous
 * content. */
sl_status sl_write_file(const char *path, sl_bytes content, sl_error *err);

/* Creates `path` and any missing parents. It may exist already. */
sl_status sl_make_directories(const char *path, sl_error *err);

/* Removes a file, or a directory recursively. Links are removed, not followed. */
sl_status sl_remove_tree(const char *path, sl_error *err);

typedef struct sl_directory_listing {
    sl_directory_entry *entries; /* Sorted bytewise by name. */
    size_t count, capacity;
    sl_arena names;
} sl_directory_listing;

/* On failure nothing is left to free. */
sl_status sl_list_directory(const char *path, sl_directory_listing *listing, sl_error *err);
void sl_directory_listing_free(sl_directory_listing *listing);

#endif
