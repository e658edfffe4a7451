/* A file is named for its key, and holds the content and then a checksum of it. */
#include "train/backend/cuda/disk_cache.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/platform/process.h"
#include "common/platform/thread.h"
#include "common/store/checksum.h"

enum { MAX_FILE_BYTES = 1 << 26 };

static bool get_cache_paths(uint64_t key, sl_path *directory, sl_path *file)
{
    sl_error ignored;
    return sl_get_user_cache_directory(directory->text, sizeof directory->text) &&
           sl_path_join(directory, directory->text, "shardline/cuda", &ignored) == SL_OK &&
           sl_path_format(file, &ignored, "%s/%016" PRIx64, directory->text, key) == SL_OK;
}

bool sl_cuda_cache_read(uint64_t key, sl_buffer *content)
{
    sl_error ignored;
    sl_path directory, file;
    uint64_t checksum;
    if (!get_cache_paths(key, &directory, &file) ||
        sl_read_file(file.text, MAX_FILE_BYTES, content, &ignored) != SL_OK ||
        content->size < sizeof checksum)
        return false;
    size_t size = content->size - sizeof checksum;
    memcpy(&checksum, content->data + size, sizeof checksum);
    return sl_buffer_resize(content, size, &ignored) == SL_OK &&
           checksum == sl_checksum_bytes(sl_buffer_get_bytes(content), key);
}

void sl_cuda_cache_write(uint64_t key, sl_bytes content)
{
    sl_error ignored;
    sl_path directory, file;
    sl_buffer file_content = {0};
    uint64_t checksum = sl_checksum_bytes(content, key);
    static sl_mutex write_mutex = SL_MUTEX_INIT; /* Threads would share one temporary file. */
    sl_mutex_lock(&write_mutex);
    if (get_cache_paths(key, &directory, &file) && sl_make_directories(directory.text, &ignored) == SL_OK &&
        sl_buffer_append(&file_content, content.data, content.size, &ignored) == SL_OK &&
        sl_buffer_append(&file_content, &checksum, sizeof checksum, &ignored) == SL_OK)
        (void)sl_write_file(file.text, sl_buffer_get_bytes(&file_content), &ignored);
    sl_mutex_unlock(&write_mutex);
    sl_buffer_free(&file_content);
}
