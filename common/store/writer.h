/* Store writer: writes shards in one streaming pass. Not thread-safe. */
#ifndef SL_STORE_WRITER_H
#define SL_STORE_WRITER_H

#include "common/store/summary.h"

/* The default stays below 2 GiB, where old Windows builds of LMDB fail; the max is FAT32's file size
 * limit. */
#define SL_DEFAULT_SHARD_SIZE UINT64_C(2000000000)
#define SL_MIN_SHARD_SIZE UINT64_C(16384)
#define SL_MAX_SHARD_SIZE UINT64_C(4294967295)

enum { SL_MAX_KEY_BYTES = 511 };

typedef struct sl_store_settings {
    const char *backend; /* NULL means "lmdb". */
    uint64_t shard_size; /* Max bytes per shard. 0 means the default. */
    sl_record_kind kind;
    bool rgb;                       /* See sl_store_summary. */
    sl_token_unit sequences;        /* Likewise. */
    const char *const *class_names; /* By label, in UTF-8; borrowed until the writer is closed. */
    size_t class_count;
    sl_class_ids class_ids; /* Borrowed likewise. */
    const char *split;      /* See sl_manifest; borrowed. */
    /* Unless NULL, runs before each shard is sealed, to make durable whatever a resumed job will need. */
    sl_status (*before_seal)(void *context, sl_error *err);
    void *context;
} sl_store_settings;

typedef struct sl_store_writer sl_store_writer;

/* Creates the directory `path`, which must not exist. */
sl_status sl_store_create(const char *path, const sl_store_settings *settings, sl_store_writer **writer,
                          sl_error *err);

/* Like sl_store_create(), but continues after the valid sealed shards that an earlier writer left at `path`,
 * and never removes the directory. Unless `base` is NULL, records and shards are numbered after those of that
 * store, and the manifest lists both. */
struct sl_manifest;
sl_status sl_store_resume(const char *path, const sl_store_settings *settings, const struct sl_manifest *base,
                          sl_store_writer **writer, sl_error *err);

/* What has been written so far. It lists only the sealed shards. */
const struct sl_manifest *sl_store_writer_get_manifest(const sl_store_writer *writer);

/* Keys are 1 to 511 bytes long, and strictly ascending (bytewise) within a shard. After a failure, the writer
 * can only be closed. */
sl_status sl_store_add(sl_store_writer *writer, const sl_record_info *info, sl_bytes value, sl_error *err);

/* Seals the open shard, if any, so that the next key need not sort after the last. */
sl_status sl_store_end_shard(sl_store_writer *writer, sl_error *err);

/* Seals the last shard and writes the manifest. Fails if there are no records. */
sl_status sl_store_finish(sl_store_writer *writer, sl_error *err);

/* `writer` may be NULL. Unless the store was finished, its directory is removed. */
void sl_store_writer_close(sl_store_writer *writer);

#endif
