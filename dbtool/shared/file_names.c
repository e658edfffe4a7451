#include "dbtool/shared/file_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/random.h"
#include "common/base/string_utils.h"

enum { MAX_NAME_BYTES = 180 };

int32_t decode_code_point(sl_bytes text, size_t *size)
{
    static const int32_t min_code_points[] = {' ', 0x80, 0x800, 0x10000};
    uint8_t lead = text.data[0];
    size_t continuation_count = lead < 0x80 ? 0 : lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    *size = 1;
    if ((lead & 0xc0) == 0x80 || lead > 0xf4 || continuation_count >= text.size)
        return -1;
    int32_t code = continuation_count ? lead & 0x3f >> continuation_count : lead;
    for (size_t i = 1; i <= continuation_count; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (text.data[i] & 0x3f);
    }
    *size += continuation_count;
    bool is_forbidden = (code >= 0x7f && code < 0xa0) || (code >= 0xd800 && code < 0xe000) ||
                        code == 0xfffe || code == 0xffff;
    return code < min_code_points[continuation_count] || code > 0x10ffff || is_forbidden ? -1 : code;
}

/* Windows reserves these as device names, with any extension. */
static bool is_device_name(const char *name)
{
    static const char *const device_names[] = {"con", "prn", "aux", "nul", "conin$", "conout$"};
    static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³"};
    file_name stem;
    size_t length = strcspn(name, ".");
    while (length && name[length - 1] == ' ')
        length--;
    snprintf(stem.text, sizeof stem.text, "%.*s", (int)length, name);
    bool numbered = false;
    for (size_t i = 0; i < SL_COUNT(device_names); i++)
        if (sl_equals_ignore_case(stem.text, device_names[i]))
            return true;
    for (size_t i = 0; i < SL_COUNT(numbers) && length > 3; i++)
        numbered |= strcmp(stem.text + 3, numbers[i]) == 0;
    stem.text[3] = 0;
    return numbered && (sl_equals_ignore_case(stem.text, "com") || sl_equals_ignore_case(stem.text, "lpt"));
}

file_name sanitize_file_name(sl_bytes text)
{
    file_name name = {"_"};
    size_t length = 0;
    for (size_t offset = 0, size; offset < text.size && length < MAX_NAME_BYTES; offset += size) {
        int32_t code = decode_code_point((sl_bytes){text.data + offset, text.size - offset}, &size);
        bool is_forbidden =
            code < 0 || (code < 0x80 && strchr(offset ? "<>:\"/\\|?*" : "<>:\"/\\|?*. ", code));
        memcpy(name.text + length, is_forbidden ? (const uint8_t *)"_" : text.data + offset,
               is_forbidden ? 1 : size);
        length += is_forbidden ? 1 : size;
    }
    if (length && strchr(". ", name.text[length - 1]))
        name.text[length - 1] = '_';
    if (is_device_name(name.text)) {
        memmove(name.text + 1, name.text, length);
        name.text[0] = '_';
    }
    return name;
}

bool is_portable_name(const char *name)
{
    return strcmp(sanitize_file_name(sl_string_to_bytes(name)).text, name) == 0;
}

/* Maps both cases of a letter to one value. For rarer scripts and accents it conservatively maps distinct
 * letters together, which costs only an unnecessary suffix. */
static int32_t fold_case(int32_t code)
{
    static const struct {
        int32_t first, last, shift;
    } uppercase_ranges[] = {{'A', 'Z', 32},     {0xc0, 0xde, 32},   {0x391, 0x3ab, 32},  {0x400, 0x40f, 80},
                            {0x410, 0x42f, 32}, {0x531, 0x556, 48}, {0xff21, 0xff3a, 32}},
      collapsed_ranges[] = {{0xff, 0x2af, 0},    {0x370, 0x390, 0},   {0x3ac, 0x3b0, 0},
                            {0x3cc, 0x3ff, 0},   {0x460, 0x52f, 0},   {0x10a0, 0x10ff, 0},
                            {0x1d79, 0x1fff, 0}, {0x2126, 0x2184, 0}, {0x24b6, 0x24e9, 0},
                            {0x2c00, 0x2d2f, 0}, {0xa640, 0xa7ff, 0}};
    for (size_t i = 0; i < SL_COUNT(uppercase_ranges); i++)
        if (code >= uppercase_ranges[i].first && code <= uppercase_ranges[i].last)
            return code + uppercase_ranges[i].shift;
    for (size_t i = 0; i < SL_COUNT(collapsed_ranges) && code >= collapsed_ranges[i].first; i++)
        if (code <= collapsed_ranges[i].last)
            return 0;
    return code == 0x3c2 ? 0x3c3 : code; /* Final sigma. */
}

static uint64_t hash_case_folded(const char *name, uint64_t hash)
{
    for (size_t remaining = strlen(name), size; remaining; remaining -= size, name += size)
        hash = sl_random_hash(hash, (uint64_t)fold_case(decode_code_point(
                                        (sl_bytes){(const uint8_t *)name, remaining}, &size)));
    return hash;
}

sl_status reserve_unique_name(sl_hash_set *used_names, uint64_t directory, uint64_t number, file_name *name,
                              sl_error *err)
{
    size_t length = strlen(name->text);
    for (uint64_t attempt = 1;; attempt++) {
        bool inserted;
        SL_TRY(sl_hash_set_insert(used_names, hash_case_folded(name->text, sl_random_hash(directory, 0)),
                                  &inserted, err));
        if (inserted)
            return SL_OK;
        snprintf(name->text + length, sizeof name->text - length,
                 attempt == 1 ? "_%" PRIu64 : "_%" PRIu64 "_%" PRIu64, number, attempt);
    }
}
