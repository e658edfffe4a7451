#include "common/store/backend.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/store/checksum.h"
#include "common/store/leveldb.h"
#include "common/store/lmdb.h"

static const sl_store_backend *const backends[] = {&sl_lmdb_backend, &sl_leveldb_backend};

sl_status sl_store_find_backend(const char *name, const sl_store_backend **backend, sl_error *err)
{
    for (size_t i = 0; i < SL_COUNT(backends); i++) {
        *backend = backends[i];
        if (strcmp(name, backends[i]->name) == 0)
            return SL_OK;
    }
    return sl_fail(err, SL_UNSUPPORTED, "this version of Shardline has no '%s' backend; use lmdb or leveldb",
                   name);
}

const sl_store_backend *sl_store_detect_backend(const char *directory)
{
    for (size_t i = 0; i < SL_COUNT(backends); i++) {
        sl_path marker;
        sl_error ignored;
        if (sl_path_join(&marker, directory, backends[i]->marker_file, &ignored) == SL_OK &&
            sl_file_get_kind(marker.text) == SL_FILE)
            return backends[i];
    }
    return nullptr;
}

sl_status sl_shard_open_data(const sl_store_backend *backend, const char *directory, sl_file **file,
                             sl_error *err)
{
    sl_path path;
    SL_TRY(sl_path_join(&path, directory, backend->data_file, err));
    return sl_file_open(path.text, file, err);
}

sl_status sl_shard_read_value(sl_file *data, sl_locator locator, sl_buffer *value, sl_error *err)
{
    /* Reading the last byte first keeps a corrupt size from causing a large allocation. */
    enum { TRUSTED_BYTES = 1 << 20 };
    uint8_t last;
    if (locator.size > SL_MAX(value->capacity, TRUSTED_BYTES))
        SL_TRY(sl_file_read_at(data, (uint64_t)locator.position + locator.size - 1, &last, 1, err));
    return sl_read_file_range(data, locator.position, locator.size, value, err);
}

sl_status sl_shard_compute_digest(const sl_store_backend *backend, const char *directory,
                                  sl_progress *progress, sl_shard_digest *digest, sl_error *err)
{
    sl_file *file;
    SL_TRY(sl_shard_open_data(backend, directory, &file, err));
    sl_status status = sl_checksum_file(file, progress, &digest->bytes, &digest->hash, err);
    sl_file_close(file);
    return status;
}
