#include "common/store/reader.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/store/checksum.h"
#include "common/store/comparators.h"
#include "common/store/shard_cache.h"
#include "common/store/store_files.h"

/* 64 MB, which covers four million records. Each record beyond that costs a second read. */
enum { MAX_CACHED_BLOCKS = 64000000 / sizeof(sl_index_block) };

struct sl_store {
    sl_path path;
    sl_manifest manifest;
    void *bare;                  /* The backend's handle, if there is no manifest. */
    sl_record_provider provider; /* Zeros for a database. */
    sl_shard_cache shards;
    /* Index blocks, cached on first use. A shuffle accesses them uniformly, so none is ever evicted. */
    _Atomic(sl_index_block *) *block_cache;
    size_t block_cache_size;
};

bool sl_has_store_files(const char *directory)
{
    return sl_directory_contains(directory, SL_MANIFEST_FILE) ||
           sl_directory_contains(directory, sl_shard_format_name(0).text) ||
           sl_store_detect_backend(directory);
}

/* Users often pass the parent directory of an import with several splits. */
static sl_status fail_not_a_store(const char *path, sl_error *err)
{
    if (sl_directory_contains(path, sl_shard_format_name(0).text))
        return sl_fail(err, SL_CORRUPT,
                       "%s: has shards but no " SL_MANIFEST_FILE "; 'dbtool repair' salvages them", path);
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(path, &listing, err));
    sl_error_set(err, "%s: is not a store or a Caffe database; 'dbtool import' makes one", path);
    for (size_t i = 0; i < listing.count; i++) {
        const char *child = sl_arena_printf(&listing.names, "%s/%s", path, listing.entries[i].name);
        if (child && sl_has_store_files(child))
            sl_error_set(err, "%s: is not a store but holds some; name one, such as %s", path, child);
    }
    sl_directory_listing_free(&listing);
    return SL_INVALID;
}

static sl_status open_bare(sl_store *store, sl_error *err)
{
    const char *path = store->path.text;
    const sl_store_backend *backend = store->manifest.backend = sl_store_detect_backend(path);
    if (!backend)
        return fail_not_a_store(path, err);
    sl_store_summary *summary = &store->manifest.summary;
    *summary = (sl_store_summary){.backend = backend->name, .bare = true};
    SL_TRY(backend->open_bare(path, &store->bare, &summary->records, &summary->identity, err));
    return summary->records ? SL_OK
                            : sl_fail(err, SL_INVALID, "%s: holds no records; convert the data again", path);
}

/* A store-wide block index. Adding the shard's index reserves a slot for each shard's last, partial block. */
static size_t get_global_block_index(const sl_store *store, size_t shard, uint64_t block)
{
    return store->manifest.shards[shard].first_record / SL_BLOCK_RECORDS + shard + block;
}

static sl_status open_directory(sl_store *store, const char *path, sl_error *err)
{
    sl_file_kind kind = sl_file_get_kind(path);
    if (kind == SL_ABSENT)
        return sl_fail(err, SL_NOT_FOUND, "%s: there is no such store; check the path", path);
    if (kind == SL_FILE)
        return sl_fail(err, SL_INVALID, "%s: is a file; name the directory of a store or a Caffe database",
                       path);
    SL_TRY(sl_path_format(&store->path, err, "%s", path));
    sl_path_trim_slashes(&store->path);
    if (!sl_directory_contains(path, SL_MANIFEST_FILE))
        return open_bare(store, err);

    SL_TRY(sl_manifest_read(store->path.text, &store->manifest, err));
    size_t count = SL_MIN(sl_store_count_records(store) / SL_BLOCK_RECORDS + store->manifest.shard_count,
                          MAX_CACHED_BLOCKS);
    store->block_cache = calloc(count, sizeof *store->block_cache);
    if (!store->block_cache)
        return sl_fail_memory(err);
    store->block_cache_size = count;
    return SL_OK;
}

sl_status sl_store_open(const char *path, sl_store **store, sl_error *err)
{
    sl_store *opened = calloc(1, sizeof *opened);
    if (!opened)
        return sl_fail_memory(err);
    sl_shard_cache_init(&opened->shards, opened->path.text, &opened->manifest);
    sl_status status = open_directory(opened, path, err);
    if (status == SL_OK)
        *store = opened;
    else
        sl_store_close(opened);
    return status;
}

static sl_status count_provider_record(void *manifest, uint64_t, const sl_record_info *info, sl_error *err)
{
    return sl_manifest_count_record(manifest, info, err);
}

static sl_status visit_provider(const sl_record_provider *provider, uint64_t first, uint64_t end,
                                sl_record_visitor *visit, void *context, sl_error *err)
{
    for (uint64_t record = first; record < end; record++) {
        sl_record_info info = provider->get_info(provider->context, record);
        SL_TRY(visit(context, record, &info, err));
    }
    return SL_OK;
}

sl_status sl_store_open_provider(const char *path, sl_record_provider provider, sl_store **store,
                                 sl_error *err)
{
    sl_store *opened = calloc(1, sizeof *opened);
    if (!opened) {
        provider.close(provider.context);
        return sl_fail_memory(err);
    }
    opened->provider = provider;
    sl_shard_cache_init(&opened->shards, opened->path.text, &opened->manifest);
    sl_status status = sl_path_format(&opened->path, err, "%s", path);
    if (status == SL_OK)
        status = visit_provider(&provider, 0, provider.record_count, count_provider_record, &opened->manifest,
                                err);
    if (status == SL_OK)
        *store = opened;
    else
        sl_store_close(opened);
    return status;
}

void sl_store_close(sl_store *store)
{
    if (!store)
        return;
    if (store->provider.close)
        store->provider.close(store->provider.context);
    if (store->bare)
        store->manifest.backend->close_bare(store->bare);
    sl_shard_cache_close(&store->shards);
    for (size_t i = 0; i < store->block_cache_size; i++)
        free(atomic_load(&store->block_cache[i]));
    free(store->block_cache);
    sl_manifest_free(&store->manifest);
    free(store);
}

const char *sl_store_get_path(const sl_store *store)
{
    return store->path.text;
}

const sl_store_summary *sl_store_get_summary(const sl_store *store)
{
    return &store->manifest.summary;
}

const sl_manifest *sl_store_get_manifest(const sl_store *store)
{
    return &store->manifest;
}

static sl_status check_range(const sl_store *store, uint64_t first, uint64_t count, sl_error *err)
{
    uint64_t records = sl_store_count_records(store);
    if (first <= records && count <= records - first)
        return SL_OK;
    return sl_fail(err, SL_INVALID, "%s: has no record %" PRIu64 "; its records are numbered 0 to %" PRIu64,
                   store->path.text, SL_MAX(first, records), records - 1);
}

static sl_status acquire_record_shard(sl_store *store, uint64_t record, sl_cached_shard **shard,
                                      sl_error *err)
{
    const sl_manifest *manifest = &store->manifest;
    size_t shard_index =
        sl_find_record_range(manifest->shards, manifest->shard_count, sizeof *manifest->shards, record);
    return sl_shard_cache_acquire(&store->shards, shard_index, shard, err);
}

/* The cache is only an optimization, so a lost race or a failed allocation is not an error. */
static void cache_block(sl_store *store, size_t cache_index, const sl_index_block *block)
{
    sl_index_block *copy = cache_index < store->block_cache_size ? malloc(sizeof *copy) : nullptr,
                   *expected = nullptr;
    if (!copy)
        return;
    *copy = *block;
    if (!atomic_compare_exchange_strong(&store->block_cache[cache_index], &expected, copy))
        free(copy);
}

static sl_status locate_record(sl_store *store, const sl_cached_shard *shard, uint64_t record,
                               sl_locator *locator, sl_error *err)
{
    uint64_t local_index = record - shard->index.shard->first_record;
    size_t cache_index = get_global_block_index(store, shard->shard_index, local_index / SL_BLOCK_RECORDS);
    const sl_index_block *block =
        cache_index < store->block_cache_size ? atomic_load(&store->block_cache[cache_index]) : nullptr;
    sl_index_block loaded;
    if (!block) {
        SL_TRY(sl_index_read_block(&shard->index, local_index / SL_BLOCK_RECORDS, &loaded, err));
        cache_block(store, cache_index, &loaded);
        block = &loaded;
    }
    *locator = block->locators[local_index % SL_BLOCK_RECORDS];
    return SL_OK;
}

static sl_status read_and_verify(sl_store *store, const sl_cached_shard *shard, uint64_t record,
                                 sl_buffer *value, sl_error *err)
{
    sl_locator locator;
    SL_TRY(locate_record(store, shard, record, &locator, err));
    sl_status status = sl_shard_read_value(shard->data, locator, value, err);
    if (status != SL_OK)
        return sl_fail_with_prefix(err, status, "record %" PRIu64, record);
    if (sl_checksum_bytes(sl_buffer_get_bytes(value), 0) == locator.checksum)
        return SL_OK;
    return sl_fail(err, SL_CORRUPT,
                   "%s/%s: record %" PRIu64
                   " is corrupt; restore the shard from a copy, or run 'dbtool repair'",
                   store->path.text, sl_shard_format_name(shard->shard_index).text, record);
}

sl_status sl_store_read(sl_store *store, uint64_t record, sl_buffer *value, sl_error *err)
{
    SL_TRY(check_range(store, record, 1, err));
    if (store->provider.read)
        return store->provider.read(store->provider.context, record, value, err);
    if (store->bare)
        return store->manifest.backend->read_bare_value(store->bare, record, value, err);
    sl_cached_shard *shard;
    SL_TRY(acquire_record_shard(store, record, &shard, err));
    sl_status status = read_and_verify(store, shard, record, value, err);
    sl_shard_cache_release(&store->shards, shard);
    return status;
}

static sl_status visit_bare(sl_store *store, uint64_t first, uint64_t end, sl_record_visitor *visit,
                            void *context, sl_error *err)
{
    sl_buffer key = {0};
    sl_status status = SL_OK;
    for (uint64_t record = first; record < end && status == SL_OK; record++) {
        status = store->manifest.backend->read_bare_key(store->bare, record, &key, err);
        if (status == SL_OK)
            status = visit(context, record, &(sl_record_info){.key = sl_buffer_get_bytes(&key)}, err);
    }
    sl_buffer_free(&key);
    return status;
}

sl_status sl_store_visit(sl_store *store, uint64_t first, uint64_t count, sl_record_visitor *visit,
                         void *context, sl_error *err)
{
    SL_TRY(check_range(store, first, count, err));
    uint64_t end = first + count;
    if (store->provider.read)
        return visit_provider(&store->provider, first, end, visit, context, err);
    if (store->bare)
        return visit_bare(store, first, end, visit, context, err);
    while (first < end) {
        sl_cached_shard *shard;
        SL_TRY(acquire_record_shard(store, first, &shard, err));
        uint64_t shard_end = SL_MIN(end, shard->index.shard->first_record + shard->index.shard->records);
        sl_status status = sl_index_visit(&shard->index, first, shard_end, visit, context, err);
        sl_shard_cache_release(&store->shards, shard);
        SL_TRY(status);
        first = shard_end;
    }
    return SL_OK;
}

static sl_status copy_key(void *context, uint64_t, const sl_record_info *info, sl_error *err)
{
    return sl_buffer_append(context, info->key.data, info->key.size, err);
}

sl_status sl_store_read_key(sl_store *store, uint64_t record, sl_buffer *key, sl_error *err)
{
    key->size = 0;
    return sl_store_visit(store, record, 1, copy_key, key, err);
}
