/* Byte views, growable buffers and dynamic arrays. */
#ifndef SL_BASE_BUFFER_H
#define SL_BASE_BUFFER_H

#include <stdint.h>
#include <string.h>

#include "common/base/checked_math.h"
#include "common/base/error.h"

typedef struct sl_bytes {
    const uint8_t *data;
    size_t size;
} sl_bytes;

/* A zeroed sl_buffer is empty. */
typedef struct sl_buffer {
    uint8_t *data;
    size_t size, capacity;
} sl_buffer;

/* Preserves the content and leaves new bytes undefined. The data is always NUL-terminated, so a buffer of
 * text is a C string. On failure the buffer is unchanged. */
sl_status sl_buffer_resize(sl_buffer *buffer, size_t size, sl_error *err);
sl_status sl_buffer_append(sl_buffer *buffer, const void *data, size_t size, sl_error *err);
sl_status sl_buffer_printf(sl_buffer *buffer, sl_error *err, const char *format, ...) SL_PRINTF(3, 4);
void sl_buffer_free(sl_buffer *buffer);

static inline sl_bytes sl_buffer_get_bytes(const sl_buffer *buffer)
{
    return (sl_bytes){buffer->data, buffer->size};
}

/* Reserves capacity for `count` items in the malloc'ed array whose pointer is at `items`. */
sl_status sl_array_reserve(void *items, size_t *capacity, size_t count, size_t item_size, sl_error *err);
#define SL_RESERVE(items, capacity, count, err)                                                              \
    sl_array_reserve(&(items), &(capacity), count, sizeof *(items), err)

/* `text` may be NULL. */
static inline sl_bytes sl_string_to_bytes(const char *text)
{
    return (sl_bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

#endif
