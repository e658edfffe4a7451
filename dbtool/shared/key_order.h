/* Generates strictly increasing keys, so that a sorted database keeps the records in order. */
#ifndef SL_DBTOOL_SHARED_KEY_ORDER_H
#define SL_DBTOOL_SHARED_KEY_ORDER_H

#include "common/base/buffer.h"

/* Zero-initialize it. */
typedef struct key_order {
    sl_buffer last, prefix;
    uint64_t changed_count;
} key_order;

/* Replaces *key if it does not sort after the previous one, or is too long. It is valid until the next
 * call. */
sl_status key_order_next(key_order *order, sl_bytes *key, sl_error *err);
void key_order_free(key_order *order);

#endif
