#include "train/loader/image_cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { SCALE_COUNT = 4 };

typedef struct cache_entry {
    _Atomic(sl_image *) images[SCALE_COUNT]; /* Each is followed by its pixels. */
    atomic_bool seen;
} cache_entry;

struct sl_image_cache {
    _Atomic int64_t remaining_bytes;
    uint64_t records;
    cache_entry entries[];
};

sl_status sl_image_cache_open(uint64_t records, uint64_t budget_bytes, sl_image_cache **cache, sl_error *err)
{
    *cache = calloc(1, sizeof **cache + records * sizeof(cache_entry));
    if (!*cache)
        return sl_fail_memory(err);
    (*cache)->records = records;
    atomic_init(&(*cache)->remaining_bytes, (int64_t)budget_bytes - (int64_t)(records * sizeof(cache_entry)));
    return SL_OK;
}

void sl_image_cache_close(sl_image_cache *cache)
{
    for (uint64_t record = 0; cache && record < cache->records; record++)
        for (int scale = 0; scale < SCALE_COUNT; scale++)
            free(atomic_load(&cache->entries[record].images[scale]));
    free(cache);
}

void sl_image_cache_expect_reuse(sl_image_cache *cache)
{
    for (uint64_t record = 0; record < cache->records; record++)
        atomic_store(&cache->entries[record].seen, true);
}

static _Atomic(sl_image *) *get_slot(sl_image_cache *cache, uint64_t record, int reduction)
{
    return &cache->entries[record].images[__builtin_ctz((unsigned)reduction)];
}

const sl_image *sl_image_cache_find(sl_image_cache *cache, uint64_t record, int reduction, bool *should_cache)
{
    const sl_image *image = atomic_load(get_slot(cache, record, reduction));
    *should_cache = !image && atomic_exchange(&cache->entries[record].seen, true) &&
                    atomic_load(&cache->remaining_bytes) > 0;
    return image;
}

void sl_image_cache_insert(sl_image_cache *cache, uint64_t record, int reduction, const sl_image *image)
{
    size_t size = sl_image_get_size(image), bytes = sizeof *image + size + SL_IMAGE_PADDING;
    sl_image *copy = atomic_fetch_sub(&cache->remaining_bytes, (int64_t)bytes) >= (int64_t)bytes
                         ? calloc(1, bytes)
                         : nullptr,
             *expected = nullptr;
    if (!copy)
        return;
    *copy =
        (sl_image){image->channels, image->height, image->width, memcpy(copy + 1, image->pixels, size), 0};
    if (!atomic_compare_exchange_strong(get_slot(cache, record, reduction), &expected, copy))
        free(copy);
}
