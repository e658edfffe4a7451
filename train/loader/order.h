/* The record order: maps a stream position to a record and an augmentation seed. Changing this changes every
 * seeded run. */
#ifndef SL_LOADER_ORDER_H
#define SL_LOADER_ORDER_H

#include "common/base/random.h"

typedef struct sl_order {
    uint64_t records;
    bool shuffle;
    uint64_t shuffle_key, augmentation_key;
    uint64_t skip; /* Each epoch starts at this offset, and wraps around. */
} sl_order;

static inline sl_order sl_order_create(uint64_t records, bool shuffle, uint64_t seed)
{
    return (sl_order){records, shuffle, sl_random_derive_key(seed, "shuffle"),
                      sl_random_derive_key(seed, "augment"), 0};
}

static inline uint64_t sl_order_get_record(const sl_order *order, uint64_t position)
{
    uint64_t epoch = position / order->records,
             index = (position % order->records + order->skip) % order->records;
    return order->shuffle
               ? sl_random_permute_index(sl_random_hash(order->shuffle_key, epoch), index, order->records)
               : index;
}

/* The random stream that augments the record at `position`. */
static inline sl_random sl_order_get_random(const sl_order *order, uint64_t position)
{
    return (sl_random){.key = sl_random_hash(order->augmentation_key, position)};
}

#endif
