#include "dbtool/shared/key_order.h"

#include <inttypes.h>

#include "common/store/comparators.h"
#include "common/store/writer.h"

/* A replacement key is the last unchanged key plus a counter, which sorts before any key that would
 * follow. */
sl_status key_order_next(key_order *order, sl_bytes *key, sl_error *err)
{
    bool is_valid =
        key->size <= SL_MAX_KEY_BYTES && sl_bytes_compare(*key, sl_buffer_get_bytes(&order->last)) > 0;
    if (is_valid) {
        order->prefix.size = 0;
        SL_TRY(sl_buffer_append(&order->prefix, key->data, key->size, err));
    }
    order->last.size = 0;
    SL_TRY(sl_buffer_append(&order->last, order->prefix.data, order->prefix.size, err));
    if (!is_valid)
        SL_TRY(sl_buffer_printf(&order->last, err, "+%012" PRIu64, ++order->changed_count));
    *key = sl_buffer_get_bytes(&order->last);
    return SL_OK;
}

void key_order_free(key_order *order)
{
    sl_buffer_free(&order->last);
    sl_buffer_free(&order->prefix);
}
