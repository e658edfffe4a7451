#include "common/base/utf8.h"

#include <stdint.h>

bool sl_is_utf8(const char *text)
{
    static const uint32_t min_code_points[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *cursor = (const uint8_t *)text; *cursor;) {
        uint32_t code = *cursor++;
        if (code < 0x80)
            continue;
        if (code < 0xc0 || code >= 0xf8)
            return false;
        int continuation_count = 1 + (code >= 0xe0) + (code >= 0xf0);
        code &= 0x3fu >> continuation_count;
        for (int i = 0; i < continuation_count; i++, cursor++) {
            if ((*cursor & 0xc0) != 0x80)
                return false;
            code = code << 6 | (*cursor & 0x3f);
        }
        if (code < min_code_points[continuation_count] || code > 0x10ffff ||
            (code >= 0xd800 && code <= 0xdfff))
            return false;
    }
    return true;
}

size_t sl_get_byte_order_mark_size(sl_bytes text)
{
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
    return text.size >= sizeof mark && memcmp(text.data, mark, sizeof mark) == 0 ? sizeof mark : 0;
}
