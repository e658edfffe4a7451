#include "common/base/buffer.h"

#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sl_status sl_array_reserve(void *items, size_t *capacity, size_t count, size_t item_size, sl_error *err)
{
    if (count <= *capacity)
        return SL_OK;
    size_t new_capacity = SL_MAX(count, *capacity + *capacity / 2 + 8), bytes;
    void *old_items;
    memcpy(&old_items, items, sizeof old_items);
    void *new_items = ckd_mul(&bytes, new_capacity, item_size) ? nullptr : realloc(old_items, bytes);
    if (!new_items)
        return sl_fail_memory(err);
    memcpy(items, &new_items, sizeof new_items);
    *capacity = new_capacity;
    return SL_OK;
}

sl_status sl_buffer_resize(sl_buffer *buffer, size_t size, sl_error *err)
{
    if (size == SIZE_MAX)
        return sl_fail_memory(err);
    SL_TRY(SL_RESERVE(buffer->data, buffer->capacity, size + 1, err));
    buffer->size = size;
    buffer->data[size] = 0;
    return SL_OK;
}

sl_status sl_buffer_append(sl_buffer *buffer, const void *data, size_t size, sl_error *err)
{
    size_t start = buffer->size, total;
    if (ckd_add(&total, start, size))
        return sl_fail_memory(err);
    SL_TRY(sl_buffer_resize(buffer, total, err));
    if (size)
        memcpy(buffer->data + start, data, size);
    return SL_OK;
}

sl_status sl_buffer_printf(sl_buffer *buffer, sl_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(nullptr, 0, format, args);
    va_end(args);
    if (length < 0)
        return sl_fail_memory(err);
    size_t start = buffer->size;
    SL_TRY(sl_buffer_resize(buffer, start + (size_t)length, err));
    va_start(args, format);
    vsnprintf((char *)buffer->data + start, (size_t)length + 1, format, args);
    va_end(args);
    return SL_OK;
}

void sl_buffer_free(sl_buffer *buffer)
{
    free(buffer->data);
    *buffer = (sl_buffer){0};
}
