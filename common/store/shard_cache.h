/* A thread-safe LRU cache of a store's open shards. */
#ifndef SL_STORE_SHARD_CACHE_H
#define SL_STORE_SHARD_CACHE_H

#include "common/platform/thread.h"
#include "common/store/index.h"

/* At two files each, a training store and a test store together stay within a limit of 256. */
enum { SL_MAX_OPEN_SHARDS = 48 };

typedef struct sl_cached_shard {
    sl_file *data; /* NULL in a free slot. */
    sl_index index;
    size_t shard_index;
    int reference_count;
    uint64_t last_use;
} sl_cached_shard;

typedef struct sl_shard_cache {
    const char *store;
    const sl_manifest *manifest;
    sl_mutex lock;
    sl_condition slot_released;
    uint64_t use_counter;
    sl_cached_shard slots[SL_MAX_OPEN_SHARDS];
} sl_shard_cache;

/* Borrows `store` and `manifest`. */
void sl_shard_cache_init(sl_shard_cache *cache, const char *store, const sl_manifest *manifest);
void sl_shard_cache_close(sl_shard_cache *cache);

/* Waits if other threads are using every slot. */
sl_status sl_shard_cache_acquire(sl_shard_cache *cache, size_t shard_index, sl_cached_shard **shard,
                                 sl_error *err);
void sl_shard_cache_release(sl_shard_cache *cache, sl_cached_shard *shard);

#endif
