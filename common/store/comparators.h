/* Key comparison, and binary search by record index. */
#ifndef SL_STORE_COMPARATORS_H
#define SL_STORE_COMPARATORS_H

#include <string.h>

#include "common/base/buffer.h"

/* Bytewise, as LMDB and LevelDB sort keys. */
static inline int sl_bytes_compare(sl_bytes a, sl_bytes b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, SL_MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Finds the range that contains `record`. Each range is a struct that starts with the uint64_t index of its
 * first record; those ascend from 0. */
static inline size_t sl_find_record_range(const void *ranges, size_t count, size_t range_size,
                                          uint64_t record)
{
    size_t low = 0, high = count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        uint64_t first;
        memcpy(&first, (const char *)ranges + middle * range_size, sizeof first);
        *(first <= record ? &low : &high) = middle;
    }
    return low;
}

#endif
