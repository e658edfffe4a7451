#include "common/store/writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/store/comparators.h"
#include "common/store/index.h"
#include "common/store/resume.h"

struct sl_store_writer {
    sl_path path, shard_path;
    sl_manifest manifest;
    void *shard; /* The backend's writer, or NULL between shards. */
    sl_index_writer index;
    sl_buffer last_key;
    sl_store_settings settings;
    size_t base_shards;
    uint64_t base_shard_size;
    bool keep_directory;
};

static sl_status configure_writer(sl_store_writer *writer, const char *path,
                                  const sl_store_settings *settings, sl_error *err)
{
    sl_manifest *manifest = &writer->manifest;
    manifest->shard_size = settings->shard_size ? settings->shard_size : SL_DEFAULT_SHARD_SIZE;
    if (manifest->shard_size < SL_MIN_SHARD_SIZE || manifest->shard_size > SL_MAX_SHARD_SIZE)
        return sl_fail(err, SL_INVALID, "the shard size must be from %" PRIu64 " to %" PRIu64 " bytes",
                       SL_MIN_SHARD_SIZE, SL_MAX_SHARD_SIZE);
    manifest->summary = (sl_store_summary){.kind = settings->kind,
                                           .rgb = settings->rgb,
                                           .sequences = settings->sequences,
                                           .class_names = settings->class_names,
                                           .class_count = settings->class_count,
                                           .class_ids = settings->class_ids};
    SL_TRY(sl_store_find_backend(settings->backend ? settings->backend : "lmdb", &manifest->backend, err));
    manifest->split = settings->split;
    writer->settings = *settings;
    return sl_path_format(&writer->path, err, "%s", path);
}

sl_status sl_store_create(const char *path, const sl_store_settings *settings, sl_store_writer **writer,
                          sl_error *err)
{
    sl_store_writer *new_writer = calloc(1, sizeof *new_writer);
    if (!new_writer)
        return sl_fail_memory(err);
    sl_status status = configure_writer(new_writer, path, settings, err);
    if (status == SL_OK)
        status = sl_directory_create(path, err);
    if (status == SL_OK)
        *writer = new_writer;
    else
        free(new_writer);
    return status;
}

sl_status sl_store_resume(const char *path, const sl_store_settings *settings, const sl_manifest *base,
                          sl_store_writer **writer, sl_error *err)
{
    sl_store_writer *new_writer = calloc(1, sizeof *new_writer);
    if (!new_writer)
        return sl_fail_memory(err);
    new_writer->keep_directory = true;
    sl_status status = configure_writer(new_writer, path, settings, err);
    if (status == SL_OK && base)
        status = sl_manifest_copy_base(&new_writer->manifest, base, err);
    new_writer->base_shard_size = base ? base->shard_size : 0;
    new_writer->base_shards = new_writer->manifest.shard_count;
    if (status == SL_OK)
        status = sl_make_directories(path, err);
    if (status == SL_OK)
        status = sl_recover_sealed_shards(path, &new_writer->manifest, err);
    if (status == SL_OK)
        *writer = new_writer;
    else
        sl_store_writer_close(new_writer);
    return status;
}

const sl_manifest *sl_store_writer_get_manifest(const sl_store_writer *writer)
{
    return &writer->manifest;
}

static sl_status start_shard(sl_store_writer *writer, sl_error *err)
{
    const sl_manifest *manifest = &writer->manifest;
    if (manifest->shard_count == SL_MAX_SHARDS)
        return sl_fail(err, SL_INVALID, "a store has at most %d shards; raise the shard size", SL_MAX_SHARDS);
    SL_TRY(sl_shard_get_path(&writer->shard_path, writer->path.text, manifest->shard_count, err));
    SL_TRY(sl_directory_create(writer->shard_path.text, err));
    SL_TRY(sl_index_create(writer->shard_path.text, manifest->summary.records, &writer->index, err));
    return manifest->backend->create(writer->shard_path.text, manifest->shard_size, &writer->shard, err);
}

static void release_shard(sl_store_writer *writer)
{
    if (writer->shard)
        writer->manifest.backend->release(writer->shard);
    writer->shard = nullptr;
    sl_index_writer_close(&writer->index);
}

/* The index is finished last, so that a complete index implies a complete shard. */
static sl_status seal_shard(sl_store_writer *writer, sl_error *err)
{
    sl_index_writer *index = &writer->index;
    if (writer->settings.before_seal)
        SL_TRY(writer->settings.before_seal(writer->settings.context, err));
    SL_TRY(
        writer->manifest.backend->seal(writer->shard, sl_index_set_offset, index, &index->shard.digest, err));
    SL_TRY(sl_directory_sync(writer->shard_path.text, err));
    SL_TRY(sl_index_finish(index, err));
    SL_TRY(sl_manifest_add_shard(&writer->manifest, &index->shard, err));
    release_shard(writer);
    return SL_OK;
}

static sl_status put_record(sl_store_writer *writer, sl_bytes key, sl_bytes value, sl_error *err)
{
    const sl_manifest *manifest = &writer->manifest;
    if (writer->shard) {
        if (sl_bytes_compare(key, sl_buffer_get_bytes(&writer->last_key)) <= 0)
            return sl_fail(err, SL_INVALID, "the key '%.*s' does not sort after the one before it",
                           (int)key.size, (const char *)key.data);
        sl_status status = manifest->backend->put(writer->shard, key, value, err);
        if (status != SL_END)
            return status;
        SL_TRY(seal_shard(writer, err));
    }
    SL_TRY(start_shard(writer, err));
    sl_status status = manifest->backend->put(writer->shard, key, value, err);
    if (status != SL_END)
        return status;
    return sl_fail(err, SL_INVALID,
                   "record %" PRIu64 " (%s) does not fit in a shard of %s; raise the shard size",
                   manifest->summary.records, sl_format_size(value.size).text,
                   sl_format_size(manifest->shard_size).text);
}

sl_status sl_store_add(sl_store_writer *writer, const sl_record_info *info, sl_bytes value, sl_error *err)
{
    if (info->key.size < 1 || info->key.size > SL_MAX_KEY_BYTES)
        return sl_fail(err, SL_INVALID, "a key must have 1 to %d bytes, not %zu", SL_MAX_KEY_BYTES,
                       info->key.size);
    SL_TRY(put_record(writer, info->key, value, err));
    writer->last_key.size = 0;
    SL_TRY(sl_buffer_append(&writer->last_key, info->key.data, info->key.size, err));
    SL_TRY(sl_index_add(&writer->index, info, value, err));
    return sl_manifest_count_record(&writer->manifest, info, err);
}

sl_status sl_store_end_shard(sl_store_writer *writer, sl_error *err)
{
    return writer->shard ? seal_shard(writer, err) : SL_OK;
}

sl_status sl_store_finish(sl_store_writer *writer, sl_error *err)
{
    SL_TRY(sl_store_end_shard(writer, err));
    if (writer->manifest.shard_count == writer->base_shards)
        return sl_fail(err, SL_INVALID, "there are no records to store; check the source");
    SL_TRY(sl_directory_sync(writer->path.text, err));
    writer->manifest.shard_size = SL_MAX(writer->manifest.shard_size, writer->base_shard_size);
    SL_TRY(sl_manifest_write(writer->path.text, &writer->manifest, err));
    writer->keep_directory = true;
    return SL_OK;
}

void sl_store_writer_close(sl_store_writer *writer)
{
    if (!writer)
        return;
    release_shard(writer);
    sl_error ignored;
    if (!writer->keep_directory)
        (void)sl_remove_tree(writer->path.text, &ignored);
    sl_manifest_free(&writer->manifest);
    sl_buffer_free(&writer->last_key);
    free(writer);
}
