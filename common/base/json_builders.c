#include "common/base/json_builders.h"

#include <string.h>

json_t *sl_json_from_bytes(sl_bytes text)
{
    json_t *value = json_stringn(text.size ? (const char *)text.data : "", text.size);
    if (value)
        return value;
    sl_buffer escaped = {0};
    sl_error ignored;
    sl_status status = SL_OK;
    for (size_t i = 0; i < text.size && status == SL_OK; i++)
        status = sl_buffer_printf(&escaped, &ignored, text.data[i] < 0x80 ? "%c" : "\\x%02x", text.data[i]);
    value = status == SL_OK ? json_stringn((const char *)escaped.data, escaped.size) : nullptr;
    sl_buffer_free(&escaped);
    return value;
}

json_t *sl_json_from_string(const char *text)
{
    return sl_json_from_bytes(sl_string_to_bytes(text));
}

json_t *sl_json_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return nullptr;
}
