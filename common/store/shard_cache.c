#include "common/store/shard_cache.h"

void sl_shard_cache_init(sl_shard_cache *cache, const char *store, const sl_manifest *manifest)
{
    *cache = (sl_shard_cache){
        .store = store, .manifest = manifest, .lock = SL_MUTEX_INIT, .slot_released = SL_CONDITION_INIT};
}

static void close_slot(sl_cached_shard *slot)
{
    sl_file_close(slot->data);
    slot->data = nullptr;
    sl_index_close(&slot->index);
}

void sl_shard_cache_close(sl_shard_cache *cache)
{
    for (size_t i = 0; i < SL_MAX_OPEN_SHARDS; i++)
        close_slot(&cache->slots[i]);
}

static bool holds_shard(const sl_cached_shard *slot, size_t shard_index)
{
    return slot->data && slot->shard_index == shard_index;
}

/* The slot that holds the shard, or else the least recently used idle one, or else NULL. */
static sl_cached_shard *find_slot(sl_shard_cache *cache, size_t shard_index)
{
    sl_cached_shard *idle = nullptr;
    for (size_t i = 0; i < SL_MAX_OPEN_SHARDS; i++) {
        sl_cached_shard *slot = &cache->slots[i];
        if (holds_shard(slot, shard_index))
            return slot;
        if (!slot->reference_count && (!idle || slot->last_use < idle->last_use))
            idle = slot;
    }
    return idle;
}

static sl_status open_slot(const sl_shard_cache *cache, sl_cached_shard *slot, size_t shard_index,
                           sl_error *err)
{
    close_slot(slot);
    slot->shard_index = shard_index;
    sl_path path;
    SL_TRY(sl_shard_get_path(&path, cache->store, shard_index, err));
    SL_TRY(sl_index_open(path.text, &cache->manifest->shards[shard_index], &slot->index, err));
    return sl_shard_open_data(cache->manifest->backend, path.text, &slot->data, err);
}

sl_status sl_shard_cache_acquire(sl_shard_cache *cache, size_t shard_index, sl_cached_shard **shard,
                                 sl_error *err)
{
    sl_mutex_lock(&cache->lock);
    sl_cached_shard *slot;
    while (!(slot = find_slot(cache, shard_index)))
        sl_condition_wait(&cache->slot_released, &cache->lock);
    sl_status status = holds_shard(slot, shard_index) ? SL_OK : open_slot(cache, slot, shard_index, err);
    if (status == SL_OK) {
        slot->reference_count++;
        slot->last_use = ++cache->use_counter;
        *shard = slot;
    }
    sl_mutex_unlock(&cache->lock);
    /* The store exists, so a missing file is corruption. */
    return status == SL_NOT_FOUND ? SL_CORRUPT : status;
}

void sl_shard_cache_release(sl_shard_cache *cache, sl_cached_shard *shard)
{
    sl_mutex_lock(&cache->lock);
    if (--shard->reference_count == 0)
        sl_condition_broadcast(&cache->slot_released);
    sl_mutex_unlock(&cache->lock);
}
