#include "common/store/salvage.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/string_utils.h"
#include "common/store/checksum.h"
#include "common/store/comparators.h"
#include "common/store/index.h"
#include "common/store/leveldb.h"
#include "common/store/salvage_scan.h"

/* Salvage state of one shard. Records are read through the index where its blocks are valid, and the
 * database's own structure fills the gaps between those. */
typedef struct shard_salvage {
    const sl_salvage_visitor *visitor;
    const sl_store_backend *backend;
    sl_path path;
    sl_shard_entry entry; /* Has no records if neither the manifest nor the index describes it. */
    sl_index index;
    sl_file *data;
    bool intact, in_gap;
    uint64_t accounted_count, block_index; /* Records found or lost; the next valid block. */
    sl_index_block block;
    sl_buffer block_key, last_key, value;
} shard_salvage;

/* A database that has lost its marker file may still have tables. */
static const sl_store_backend *guess_backend(const char *directory)
{
    const sl_store_backend *backend = sl_store_detect_backend(directory);
    sl_directory_listing listing;
    sl_error ignored;
    if (backend || sl_list_directory(directory, &listing, &ignored) != SL_OK)
        return backend;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (sl_ends_with_ignore_case(name, ".sst") || sl_ends_with_ignore_case(name, ".ldb") ||
            sl_starts_with(name, "MANIFEST-"))
            backend = &sl_leveldb_backend;
    }
    sl_directory_listing_free(&listing);
    return backend;
}

static sl_status set_key(sl_buffer *key, sl_bytes new_key, sl_error *err)
{
    key->size = 0;
    return sl_buffer_append(key, new_key.data, new_key.size, err);
}

static sl_status visit_block(shard_salvage *shard, sl_record_visitor *visit, sl_error *err)
{
    uint64_t start = shard->block_index * SL_BLOCK_RECORDS, first = shard->entry.first_record;
    return sl_index_visit(&shard->index, first + start,
                          first + SL_MIN(start + SL_BLOCK_RECORDS, shard->entry.records), visit, shard, err);
}

static sl_status save_first_key(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    shard_salvage *shard = context;
    return (record - shard->entry.first_record) % SL_BLOCK_RECORDS
               ? SL_OK
               : set_key(&shard->block_key, info->key, err);
}

static bool has_block(const shard_salvage *shard)
{
    return shard->index.file && shard->block_index < sl_index_count_blocks(&shard->entry);
}

static sl_status find_valid_block(shard_salvage *shard, sl_error *err)
{
    for (; has_block(shard); shard->block_index++) {
        sl_status status = sl_index_read_block(&shard->index, shard->block_index, &shard->block, err);
        if (status == SL_OK)
            status = visit_block(shard, save_first_key, err);
        if (status == SL_OK)
            break;
        if (!shard->in_gap)
            SL_TRY(sl_salvage_report(shard->visitor, status, (sl_corruption){0}, err));
        shard->in_gap = true;
        /* The entry may claim millions of blocks more than the file could hold. */
        if (shard->block_index > shard->index.size / sizeof shard->block)
            shard->block_index = sl_index_count_blocks(&shard->entry);
    }
    return SL_OK;
}

static sl_status salvage_indexed_record(void *context, uint64_t record, const sl_record_info *info,
                                        sl_error *err)
{
    shard_salvage *shard = context;
    shard->accounted_count++;
    SL_TRY(set_key(&shard->last_key, info->key, err));
    sl_locator locator = shard->block.locators[(record - shard->entry.first_record) % SL_BLOCK_RECORDS];
    sl_status status = shard->data
                           ? sl_shard_read_value(shard->data, locator, &shard->value, err)
                           : sl_fail(err, SL_CORRUPT, "%s: its data file cannot be opened", shard->path.text);
    sl_salvaged_record salvaged = {*info, sl_buffer_get_bytes(&shard->value), .has_index_info = true,
                                   .verified = true};
    if (status == SL_OK && sl_checksum_bytes(salvaged.value, 0) != locator.checksum)
        status = sl_fail(err, SL_CORRUPT, "%s: the record fails its checksum", shard->path.text);
    if (status == SL_OK)
        return shard->visitor->on_record(shard->visitor->context, &salvaged, err);
    return sl_salvage_report(shard->visitor, status,
                             (sl_corruption){.lost_count = 1, .info = info, .record = record}, err);
}

static sl_status salvage_block(shard_salvage *shard, sl_error *err)
{
    SL_TRY(visit_block(shard, salvage_indexed_record, err));
    shard->block_index++;
    shard->in_gap = false;
    return find_valid_block(shard, err);
}

static sl_status salvage_unindexed_record(void *context, const sl_salvaged_record *record, sl_error *err)
{
    shard_salvage *shard = context;
    while (has_block(shard) &&
           sl_bytes_compare(sl_buffer_get_bytes(&shard->block_key), record->info.key) <= 0)
        SL_TRY(salvage_block(shard, err));
    if (!shard->in_gap || sl_bytes_compare(record->info.key, sl_buffer_get_bytes(&shard->last_key)) <= 0)
        return SL_OK;
    shard->accounted_count++;
    sl_salvaged_record salvaged = *record;
    salvaged.verified |= shard->intact;
    return shard->visitor->on_record(shard->visitor->context, &salvaged, err);
}

/* The shard's entry gives a more reliable count of lost records. */
static sl_status forward_corruption(void *context, const sl_corruption *corruption, sl_error *err)
{
    const shard_salvage *shard = context;
    sl_corruption without_count = {.message = corruption->message};
    return shard->visitor->on_corruption(shard->visitor->context,
                                         shard->entry.records ? &without_count : corruption, err);
}

static sl_status fill_gaps(shard_salvage *shard, sl_error *err)
{
    sl_shard_digest digest;
    shard->intact =
        shard->backend && shard->entry.records &&
        sl_shard_compute_digest(shard->backend, shard->path.text, nullptr, &digest, err) == SL_OK &&
        digest.bytes == shard->entry.digest.bytes && digest.hash == shard->entry.digest.hash;
    sl_salvage_visitor gap_visitor = {salvage_unindexed_record, forward_corruption, shard};
    if (shard->backend)
        return shard->backend->salvage(shard->path.text, &gap_visitor, err);
    sl_error_set(err, "%s: is missing", shard->path.text);
    return sl_salvage_report(&gap_visitor, SL_CORRUPT, (sl_corruption){.loss_unknown = true}, err);
}

static sl_status salvage_records(shard_salvage *shard, sl_error *err)
{
    sl_status status =
        shard->entry.records ? SL_OK : sl_index_read_shard_entry(shard->path.text, &shard->entry, err);
    if (status == SL_OK)
        status = sl_index_open_for_salvage(shard->path.text, &shard->entry, &shard->index, err);
    else
        shard->entry = (sl_shard_entry){0};
    SL_TRY(sl_salvage_report(shard->visitor, status, (sl_corruption){0}, err));
    if (shard->backend && sl_shard_open_data(shard->backend, shard->path.text, &shard->data, err) != SL_OK)
        shard->data = nullptr;
    shard->in_gap = !shard->index.file;
    SL_TRY(find_valid_block(shard, err));
    while (has_block(shard) && !shard->in_gap)
        SL_TRY(salvage_block(shard, err));
    if (shard->in_gap)
        SL_TRY(fill_gaps(shard, err));
    while (has_block(shard))
        SL_TRY(salvage_block(shard, err));
    const sl_shard_entry *entry = &shard->entry;
    if (shard->accounted_count >= entry->records)
        return SL_OK;
    uint64_t lost_count = entry->records - shard->accounted_count;
    sl_error_set(err, "%s: %" PRIu64 " of records %" PRIu64 " to %" PRIu64 " were not found",
                 shard->path.text, lost_count, entry->first_record, entry->first_record + entry->records - 1);
    return sl_salvage_report(shard->visitor, SL_CORRUPT, (sl_corruption){.lost_count = lost_count}, err);
}

static sl_status salvage_shard(const char *store, sl_manifest *manifest, size_t shard_index,
                               const sl_salvage_visitor *visitor, sl_error *err)
{
    shard_salvage shard = {.visitor = visitor};
    SL_TRY(sl_shard_get_path(&shard.path, store, shard_index, err));
    if (shard_index < manifest->shard_count)
        shard.entry = manifest->shards[shard_index];
    if (!manifest->backend)
        manifest->backend = guess_backend(shard.path.text);
    shard.backend = manifest->backend;
    sl_status status = salvage_records(&shard, err);
    sl_index_close(&shard.index);
    sl_file_close(shard.data);
    sl_buffer_free(&shard.block_key);
    sl_buffer_free(&shard.last_key);
    sl_buffer_free(&shard.value);
    return status;
}

static sl_status count_shard(void *context, sl_directory_entry entry, sl_error *)
{
    size_t *count = context, prefix = strlen("shard-"), shard_index = 0;
    if (strncmp(entry.name, "shard-", prefix) != 0 || strspn(entry.name + prefix, "0123456789") != 5)
        return SL_OK;
    for (size_t i = 0; i < 5; i++)
        shard_index = shard_index * 10 + (size_t)(entry.name[prefix + i] - '0');
    *count = SL_MAX(*count, shard_index + 1);
    return SL_OK;
}

sl_status sl_store_salvage(const char *path, sl_manifest *manifest, const sl_salvage_visitor *visitor,
                           sl_error *err)
{
    *manifest = (sl_manifest){0};
    size_t shard_count = 0;
    SL_TRY(sl_directory_visit(path, count_shard, &shard_count, err));
    sl_path file;
    SL_TRY(sl_path_join(&file, path, SL_MANIFEST_FILE, err));
    if (!shard_count && sl_file_get_kind(file.text) == SL_ABSENT) {
        manifest->summary.bare = true;
        manifest->backend = guess_backend(path);
        if (!manifest->backend)
            return sl_fail(err, SL_INVALID, "%s: has no shards and is not a Caffe database; name one store",
                           path);
        return manifest->backend->salvage(path, visitor, err);
    }
    sl_status status = sl_manifest_read(path, manifest, err);
    if (status == SL_UNSUPPORTED)
        return status;
    if (status == SL_OK) {
        shard_count = manifest->shard_count;
    } else {
        sl_manifest_free(manifest);
        /* Without the manifest, trailing shards may be missing undetected. */
        SL_TRY(sl_salvage_report(visitor, status, (sl_corruption){.loss_unknown = true}, err));
        SL_TRY(sl_manifest_recover(file.text, manifest, err));
    }
    for (size_t shard_index = 0; shard_index < shard_count; shard_index++)
        SL_TRY(salvage_shard(path, manifest, shard_index, visitor, err));
    return SL_OK;
}
