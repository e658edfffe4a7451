/* The store manifest, manifest.json, which makes a directory a store. docs/store.md describes it. */
#ifndef SL_STORE_MANIFEST_H
#define SL_STORE_MANIFEST_H

#include <jansson.h>

#include "common/base/arena.h"
#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "common/store/backend.h"
#include "common/store/summary.h"

#define SL_MANIFEST_FILE "manifest.json"

/* Shard names have five digits. */
enum { SL_MAX_SHARDS = 100000 };
#ifndef SL_MAX_LABELS /* The fuzzers lower it. */
#define SL_MAX_LABELS (1 << 20)
#endif

typedef struct sl_shard_entry {
    uint64_t first_record, records;
    sl_shard_digest digest;
    uint64_t identity; /* The sum of its records' identity terms. */
    uint64_t index_bytes;
} sl_shard_entry;

/* Whether its fields are within a writer's limits. Sums over such shards do not overflow. */
bool sl_shard_entry_is_valid(const sl_shard_entry *shard);

/* A zeroed sl_manifest is empty. */
typedef struct sl_manifest {
    sl_store_summary summary;
    const sl_store_backend *backend;
    uint64_t shard_size;
    const char *split; /* The split's name, if it was imported as one of several; else NULL. */
    sl_shard_entry *shards;
    size_t shard_count, shard_capacity;
    sl_label_count *labels; /* Backs summary.labels. */
    size_t label_capacity;
    sl_arena names;
} sl_manifest;

/* Free the manifest whether or not reading succeeds. */
sl_status sl_manifest_read(const char *store, sl_manifest *manifest, sl_error *err);
sl_status sl_manifest_write(const char *store, const sl_manifest *manifest, sl_error *err);
/* Fills an empty manifest with the class names, color order and token unit that can be recovered from the
 * corrupt file at `path`. */
sl_status sl_manifest_recover(const char *path, sl_manifest *manifest, sl_error *err);
void sl_manifest_free(sl_manifest *manifest);

/* The content of the file, without its checksum. NULL if out of memory or a class name is not UTF-8. */
json_t *sl_manifest_to_json(const sl_manifest *manifest);

/* These keep the summary up to date as a store is written. */
sl_status sl_manifest_count_record(sl_manifest *manifest, const sl_record_info *info, sl_error *err);
sl_status sl_manifest_count_label(sl_manifest *manifest, int32_t label, uint64_t count, sl_error *err);
sl_status sl_manifest_add_shard(sl_manifest *manifest, const sl_shard_entry *shard, sl_error *err);
/* Initializes an empty manifest with the records and shards of `base`. */
sl_status sl_manifest_copy_base(sl_manifest *manifest, const sl_manifest *base, sl_error *err);

const char *sl_record_kind_get_name(sl_record_kind kind); /* "Datum" */
const char *sl_token_unit_get_name(sl_token_unit unit);   /* "words", "characters" or NULL */
sl_token_unit sl_token_unit_parse(const char *name);      /* `name` may be NULL. */
sl_short_text sl_shard_format_name(size_t shard);         /* "shard-00000" */
sl_status sl_shard_get_path(sl_path *path, const char *store, size_t shard, sl_error *err);

#endif
