#include "common/base/comma_list.h"

#include <string.h>

sl_status sl_split_comma_list(const char *list, sl_arena *arena, char ***items, size_t *count, sl_error *err)
{
    *count = 0;
    *items = sl_arena_alloc(arena, list ? strlen(list) + 1 : 1, sizeof **items);
    if (!*items)
        return sl_fail_memory(err);
    for (const char *cursor = list; cursor && *cursor; cursor += *cursor == ',') {
        size_t length = strcspn(cursor, ",");
        char *item = sl_arena_strndup(arena, cursor, length);
        if (!item)
            return sl_fail_memory(err);
        (*items)[(*count)++] = item;
        cursor += length;
    }
    return SL_OK;
}
