#include "common/store/verify.h"

#include <inttypes.h>

#include "common/store/comparators.h"
#include "common/store/manifest.h"

enum { MAX_REPORTED_RECORDS = 10 };

static sl_status accept_record(void *, uint64_t, const sl_record_info *, sl_error *)
{
    return SL_OK;
}

static sl_status report_corrupt_records(sl_store *store, const sl_shard_entry *shard,
                                        sl_verify_error_visitor *report, void *context,
                                        uint64_t *corrupt_count, sl_error *err)
{
    sl_buffer value = {0};
    sl_status status = SL_OK;
    for (uint64_t i = 0; i < shard->records && status == SL_OK; i++) {
        sl_error cause;
        sl_status read_status = sl_store_read(store, shard->first_record + i, &value, &cause);
        if (read_status == SL_NO_MEMORY)
            status = sl_fail_memory(err);
        else if (read_status != SL_OK && ++*corrupt_count <= MAX_REPORTED_RECORDS)
            status = report(context, cause.message, err);
    }
    sl_buffer_free(&value);
    return status;
}

typedef struct key_check {
    sl_store *shard;
    uint64_t first_record;
    sl_buffer key;
} key_check;

static sl_status compare_key(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    key_check *check = context;
    SL_TRY(sl_store_read_key(check->shard, record - check->first_record, &check->key, err));
    if (sl_bytes_compare(sl_buffer_get_bytes(&check->key), info->key) == 0)
        return SL_OK;
    return sl_fail(err, SL_CORRUPT, "%s: the key of record %" PRIu64 " is corrupt; run 'dbtool repair'",
                   sl_store_get_path(check->shard), record);
}

/* Reads the shard as Caffe would, to locate corruption outside the values. */
static sl_status check_keys(sl_store *store, const char *directory, const sl_shard_entry *entry,
                            sl_error *err)
{
    key_check check = {.first_record = entry->first_record};
    SL_TRY(sl_store_open(directory, &check.shard, err));
    sl_status status = sl_store_visit(store, entry->first_record, entry->records, compare_key, &check, err);
    sl_store_close(check.shard);
    sl_buffer_free(&check.key);
    return status;
}

/* Each record was read back and verified when the digest was computed, so only a digest mismatch requires
 * reading them individually. */
sl_status sl_store_verify_shard(sl_store *store, size_t shard, sl_progress *progress,
                                sl_verify_error_visitor *report, void *context, sl_error *err)
{
    const sl_manifest *manifest = sl_store_get_manifest(store);
    const sl_shard_entry *entry = &manifest->shards[shard];
    sl_path path;
    SL_TRY(sl_shard_get_path(&path, sl_store_get_path(store), shard, err));

    sl_error cause;
    sl_shard_digest actual;
    sl_status status =
        sl_store_visit(store, entry->first_record, entry->records, accept_record, nullptr, &cause);
    if (status == SL_OK)
        status = sl_shard_compute_digest(manifest->backend, path.text, progress, &actual, &cause);
    if (status != SL_OK)
        return status == SL_NO_MEMORY ? sl_fail_memory(err) : report(context, cause.message, err);
    if (actual.bytes == entry->digest.bytes && actual.hash == entry->digest.hash) {
        const sl_store_backend *backend = manifest->backend;
        bool is_valid = !backend->check_other_files || backend->check_other_files(path.text, &cause) == SL_OK;
        return is_valid ? SL_OK : report(context, cause.message, err);
    }

    uint64_t corrupt_count = 0;
    SL_TRY(report_corrupt_records(store, entry, report, context, &corrupt_count, err));
    if (!corrupt_count && check_keys(store, path.text, entry, &cause) == SL_CORRUPT)
        SL_TRY(report(context, cause.message, err));
    if (actual.bytes != entry->digest.bytes)
        sl_error_set(&cause, "has %" PRIu64 " bytes instead of %" PRIu64, actual.bytes, entry->digest.bytes);
    else
        sl_error_set(&cause, "has changed since it was written%s",
                     corrupt_count ? "" : ", in its keys or structure");
    sl_error_add_prefix(&cause, "%s (%" PRIu64 " of %" PRIu64 " records corrupt)", path.text, corrupt_count,
                        entry->records);
    return report(context, cause.message, err);
}
