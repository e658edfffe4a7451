/* Store reader: random access to a store, or a bare Caffe database, by record index. Opening and closing are
 * public.
 *
 * A reader takes no lock, writes nothing and maps nothing, so corruption causes an error and never a signal.
 * Every call except sl_store_close() is thread-safe. However large the store, a reader holds at most 64 MB of
 * index and 96 open files; a bare LMDB costs 16 bytes per leaf page. */
#ifndef SL_STORE_READER_H
#define SL_STORE_READER_H

#include "common/store/summary.h"

/* A source of records other than a database, such as the files of a list. Must be thread-safe. */
typedef struct sl_record_provider {
    sl_status (*read)(void *context, uint64_t record, sl_buffer *value, sl_error *err);
    sl_record_info (*get_info)(void *context, uint64_t record);
    void (*close)(void *context);
    void *context;
    uint64_t record_count; /* At least 1. */
} sl_record_provider;

/* Exposes `provider` as a store of Datums with no shards. Takes ownership of it, even on failure. */
sl_status sl_store_open_provider(const char *path, sl_record_provider provider, sl_store **store,
                                 sl_error *err);

/* True for a store or a Caffe database, even a corrupt one. */
bool sl_has_store_files(const char *directory);

/* The results are valid until the store is closed. */
const char *sl_store_get_path(const sl_store *store);
const sl_store_summary *sl_store_get_summary(const sl_store *store);
/* For tools that deal with shards; see manifest.h. A bare database's manifest lists none. */
const struct sl_manifest *sl_store_get_manifest(const sl_store *store);

static inline uint64_t sl_store_count_records(const sl_store *store)
{
    return sl_store_get_summary(store)->records;
}

/* Overwrites *value with a record; indices count from 0 in write order, which is Caffe's key order. Allocates
 * nothing if the buffer is reused. Returns SL_CORRUPT, naming the shard and the record, on a checksum
 * mismatch. Bare databases have no checksums. */
sl_status sl_store_read(sl_store *store, uint64_t record, sl_buffer *value, sl_error *err);

/* Overwrites *key. For messages and listings: it is slower than reading the record. */
sl_status sl_store_read_key(sl_store *store, uint64_t record, sl_buffer *key, sl_error *err);

/* `info` is valid only during the call. */
typedef sl_status sl_record_visitor(void *context, uint64_t record, const sl_record_info *info,
                                    sl_error *err);

/* Visits the index entries of `count` records from `first`, in order, until `visit` fails. A bare database
 * has no index, and provides only keys. */
sl_status sl_store_visit(sl_store *store, uint64_t first, uint64_t count, sl_record_visitor *visit,
                         void *context, sl_error *err);

#endif
