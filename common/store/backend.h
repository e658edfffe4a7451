/* The storage backend interface (LMDB, LevelDB). Each `directory` is one plain Caffe database. */
#ifndef SL_STORE_BACKEND_H
#define SL_STORE_BACKEND_H

#include "common/base/buffer.h"
#include "common/platform/file.h"
#include "common/store/salvage.h"

/* A record's location, from the index. `position` is an offset in the shard's data file. */
typedef struct sl_locator {
    uint32_t position, size;
    uint64_t checksum;
} sl_locator;

/* The size and hash of the shard's data file. */
typedef struct sl_shard_digest {
    uint64_t bytes, hash;
} sl_shard_digest;

/* Receives each record of a sealed shard in order, as read back from it, with its offset. */
typedef sl_status sl_offset_visitor(void *context, sl_bytes value, uint32_t position, sl_error *err);

typedef struct sl_store_backend {
    const char *name;
    const char *marker_file; /* The file that identifies a directory as a database of this backend. */
    const char *data_file;   /* The shard's file that stores the values, each contiguously. */

    /* Writing a shard into an empty directory. `put` returns SL_END, having written nothing, if the record
     * might grow the shard past `max_size` bytes. `seal` makes the shard durable. Always call `release`. */
    sl_status (*create)(const char *directory, uint64_t max_size, void **writer, sl_error *err);
    sl_status (*put)(void *writer, sl_bytes key, sl_bytes value, sl_error *err);
    sl_status (*seal)(void *writer, sl_offset_visitor *visit, void *context, sl_shard_digest *digest,
                      sl_error *err);
    void (*release)(void *writer);

    /* Validates a sealed shard's other files. May be NULL. */
    sl_status (*check_other_files)(const char *directory, sl_error *err);

    /* Reading a database that has no index. `read_bare_key` and `read_bare_value` are thread-safe. */
    sl_status (*open_bare)(const char *directory, void **database, uint64_t *records, uint64_t *identity,
                           sl_error *err);
    sl_status (*read_bare_key)(void *database, uint64_t record, sl_buffer *key, sl_error *err);
    sl_status (*read_bare_value)(void *database, uint64_t record, sl_buffer *value, sl_error *err);
    void (*close_bare)(void *database);

    /* Detects corruption that opening and reading do not. May be NULL. */
    sl_status (*check_bare)(const char *directory, sl_error *err);
    /* Visits the readable records of a corrupt database, in key order. */
    sl_status (*salvage)(const char *directory, const sl_salvage_visitor *visitor, sl_error *err);
} sl_store_backend;

#define SL_STORE_BACKENDS "lmdb|leveldb"

sl_status sl_store_find_backend(const char *name, const sl_store_backend **backend, sl_error *err);

/* Detects the backend of `directory`, or returns NULL. */
const sl_store_backend *sl_store_detect_backend(const char *directory);

sl_status sl_shard_open_data(const sl_store_backend *backend, const char *directory, sl_file **file,
                             sl_error *err);

/* Overwrites *value with the bytes at `locator` in a data file, without verifying the checksum. */
sl_status sl_shard_read_value(sl_file *data, sl_locator locator, sl_buffer *value, sl_error *err);

/* Reads and hashes the data file. `progress`, which may be NULL, counts its bytes. */
struct sl_progress;
sl_status sl_shard_compute_digest(const sl_store_backend *backend, const char *directory,
                                  struct sl_progress *progress, sl_shard_digest *digest, sl_error *err);

#endif
