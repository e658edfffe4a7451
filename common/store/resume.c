#include "common/store/resume.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"
#include "common/store/index.h"

static sl_status count_record(void *context, uint64_t, const sl_record_info *info, sl_error *err)
{
    return context ? sl_manifest_count_record(context, info, err) : SL_OK;
}

/* Only checks the index if `manifest` is NULL. */
static sl_status count_records(const char *path, const sl_shard_entry *shard, sl_manifest *manifest,
                               sl_error *err)
{
    sl_index index;
    SL_TRY(sl_index_open(path, shard, &index, err));
    sl_status status = sl_index_visit(&index, shard->first_record, shard->first_record + shard->records,
                                      count_record, manifest, err);
    sl_index_close(&index);
    return status;
}

static bool is_valid_shard(const char *path, const sl_manifest *manifest, sl_shard_entry *shard)
{
    sl_error ignored;
    sl_shard_digest digest;
    const sl_store_backend *backend = manifest->backend;
    return sl_index_read_shard_entry(path, shard, &ignored) == SL_OK &&
           shard->first_record == manifest->summary.records &&
           count_records(path, shard, nullptr, &ignored) == SL_OK &&
           sl_shard_compute_digest(backend, path, nullptr, &digest, &ignored) == SL_OK &&
           digest.bytes == shard->digest.bytes && digest.hash == shard->digest.hash &&
           (!backend->check_other_files || backend->check_other_files(path, &ignored) == SL_OK);
}

static bool is_unfinished(const char *name, size_t sealed_shards)
{
    if (sl_starts_with(name, "shard-"))
        return sealed_shards < SL_MAX_SHARDS && strcmp(name, sl_shard_format_name(sealed_shards).text) >= 0;
    return strcmp(name, SL_MANIFEST_FILE) == 0 || sl_ends_with_ignore_case(name, ".tmp");
}

static sl_status remove_unfinished(const char *store, size_t sealed_shards, sl_error *err)
{
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(store, &listing, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        sl_path path;
        status = sl_path_join(&path, store, listing.entries[i].name, err);
        if (status == SL_OK && is_unfinished(listing.entries[i].name, sealed_shards))
            status = sl_remove_tree(path.text, err);
    }
    sl_directory_listing_free(&listing);
    return status;
}

sl_status sl_recover_sealed_shards(const char *store, sl_manifest *manifest, sl_error *err)
{
    for (;;) {
        sl_path path;
        sl_shard_entry shard;
        SL_TRY(sl_shard_get_path(&path, store, manifest->shard_count, err));
        if (!is_valid_shard(path.text, manifest, &shard))
            return remove_unfinished(store, manifest->shard_count, err);
        SL_TRY(count_records(path.text, &shard, manifest, err));
        SL_TRY(sl_manifest_add_shard(manifest, &shard, err));
    }
}
