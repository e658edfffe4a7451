/* Exports one unsharded Caffe database, with no size limit. */
#include "common/store/checksum.h"
#include "dbtool/export/export.h"

#define UNLIMITED_SHARD_SIZE (UINT64_C(1) << 60)

typedef struct database_exporter {
    const sl_store_backend *backend;
    void *writer;
    key_order keys;
    uint64_t checksum_delta; /* The sum of checksums written, minus those read back. */
} database_exporter;

static sl_status begin_database_export(export_job *job, sl_error *err)
{
    database_exporter *out = job->state;
    SL_TRY(sl_store_find_backend(job->format->name, &out->backend, err));
    return out->backend->create(job->directory, UNLIMITED_SHARD_SIZE, &out->writer, err);
}

static sl_status add_database_record(export_job *job, const input_record *record, sl_error *err)
{
    database_exporter *out = job->state;
    sl_bytes key = record->info.key;
    SL_TRY(key_order_next(&out->keys, &key, err));
    out->checksum_delta += sl_checksum_bytes(record->value, 0);
    return out->backend->put(out->writer, key, record->value, err);
}

static sl_status subtract_checksum(void *context, sl_bytes value, uint32_t, sl_error *err)
{
    database_exporter *out = context;
    out->checksum_delta -= sl_checksum_bytes(value, 0);
    return stop_if_interrupted(err);
}

static sl_status finish_database_export(export_job *job, sl_error *err)
{
    database_exporter *out = job->state;
    job->changed_keys = out->keys.changed_count;
    sl_shard_digest digest;
    SL_TRY(out->backend->seal(out->writer, subtract_checksum, out, &digest, err));
    if (out->checksum_delta)
        return sl_fail(err, SL_IO, "%s: does not read back as it was written; check the disk",
                       job->directory);
    return job->input.summary.class_count ? write_labelmap(job->directory, &job->input.summary, err) : SL_OK;
}

static void release_database_export(export_job *job)
{
    database_exporter *out = job->state;
    if (out->writer)
        out->backend->release(out->writer);
    key_order_free(&out->keys);
}

#define DATABASE_FORMAT(backend)                                                                             \
    {.name = (backend),                                                                                      \
     .dropped_fields = FIELD_SOURCES | FIELD_IDS | FIELD_RGB,                                                \
     .state_size = sizeof(database_exporter),                                                                \
     .begin = begin_database_export,                                                                         \
     .add = add_database_record,                                                                             \
     .finish = finish_database_export,                                                                       \
     .release = release_database_export}

const export_format export_format_lmdb = DATABASE_FORMAT("lmdb"),
                    export_format_leveldb = DATABASE_FORMAT("leveldb");
