/* A thread-safe cache of decoded images, for later epochs.
 *
 * A record is fully decoded and cached on its second access, so a single pass costs nothing, or on its first
 * if more passes are expected. Each scale of a JPEG is cached separately, so the pixels are the same with or
 * without the cache. */
#ifndef SL_LOADER_IMAGE_CACHE_H
#define SL_LOADER_IMAGE_CACHE_H

#include "common/image/image.h"

typedef struct sl_image_cache sl_image_cache;

sl_status sl_image_cache_open(uint64_t records, uint64_t budget_bytes, sl_image_cache **cache, sl_error *err);
/* `cache` may be NULL. */
void sl_image_cache_close(sl_image_cache *cache);

void sl_image_cache_expect_reuse(sl_image_cache *cache);

/* Returns the image, valid until the cache is closed; or NULL, with *should_cache set if the caller should
 * insert it. */
const sl_image *sl_image_cache_find(sl_image_cache *cache, uint64_t record, int reduction,
                                    bool *should_cache);
/* Stores a copy, if it fits in the budget. */
void sl_image_cache_insert(sl_image_cache *cache, uint64_t record, int reduction, const sl_image *image);

#endif
