#include "formats/caffe/text/strings.h"

#include <string.h>

typedef struct text_span {
    const char *cursor, *end;
} text_span;

static bool is_path_field(const sl_field *field)
{
    static const char *const suffixes[] = {"source", "net",    "weights",   "snapshot_prefix",
                                           "file",   "folder", "directory", "file_name"};
    for (size_t i = 0; i < SL_COUNT(suffixes); i++)
        if (sl_ends_with_ignore_case(field->name, suffixes[i]))
            return true;
    return false;
}

/* Returns the number of digits consumed. */
static int consume_digits(text_span *text, uint32_t base, int max_digits, uint32_t *value)
{
    static const char digits[] = "0123456789abcdef";
    int digit_count = 0;
    for (*value = 0; digit_count < max_digits && text->cursor < text->end; digit_count++, text->cursor++) {
        const char *digit = memchr(digits, *text->cursor >= 'A' ? *text->cursor | 32 : *text->cursor, base);
        if (!digit)
            break;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return digit_count;
}

static bool consume_prefix(text_span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if ((size_t)(text->end - text->cursor) < length || memcmp(text->cursor, prefix, length) != 0)
        return false;
    text->cursor += length;
    return true;
}

static bool consume_code_point(text_span *text, int digits, uint32_t *code)
{
    if (consume_digits(text, 16, digits, code) != digits)
        return false;
    uint32_t low;
    if (*code >> 10 == 0xd800 >> 10 && consume_prefix(text, "\\u") &&
        consume_digits(text, 16, 4, &low) == 4 && low >> 10 == 0xdc00 >> 10)
        *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
    return *code <= 0x10ffff && *code >> 11 != 0xd800 >> 11;
}

static size_t encode_utf8(uint32_t code, uint8_t *bytes)
{
    static const uint8_t lead_bytes[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (uint8_t)(lead_bytes[length] | code);
    return length;
}

/* Decodes what follows a backslash into up to four bytes. Returns their count, or 0 for an invalid escape. */
static size_t consume_escape(text_span *text, uint8_t *bytes)
{
    static const char escape_chars[] = "abfnrtv\\?'\"", escape_values[] = "\a\b\f\n\r\t\v\\?'\"";
    uint32_t value;
    if (consume_digits(text, 8, 3, &value)) {
        *bytes = (uint8_t)value;
        return 1;
    }
    char c = *text->cursor++; /* The lexer never ends a string on a backslash. */
    if (c == 'u' || c == 'U')
        return consume_code_point(text, c == 'u' ? 4 : 8, &value) ? encode_utf8(value, bytes) : 0;
    if (c == 'x' && consume_digits(text, 16, 2, &value)) {
        *bytes = (uint8_t)value;
        return 1;
    }
    const char *match = memchr(escape_chars, c, sizeof escape_chars - 1);
    if (match)
        *bytes = (uint8_t)escape_values[match - escape_chars];
    return match != nullptr;
}

/* Programs that write paths escape only backslashes, quotes and multibyte UTF-8 sequences. Any other
 * backslash is a path separator: "D:\train" has no tab, "D:\2017" no octal escape. */
static bool has_unescaped_backslash(text_span text)
{
    size_t multibyte_length = 0;
    while (text.cursor < text.end) {
        uint8_t bytes[4];
        size_t length = 0;
        if (*text.cursor++ == '\\') {
            bool is_literal = *text.cursor == '\\' || *text.cursor == '\'' || *text.cursor == '"';
            length = consume_escape(&text, bytes);
            if (!length || (bytes[0] < 0x80 && !is_literal))
                return true;
        }
        if (length && bytes[0] >= 0x80)
            multibyte_length += length;
        else if (multibyte_length == 1)
            return true;
        else
            multibyte_length = 0;
    }
    return multibyte_length == 1;
}

sl_status sl_string_unescape(const sl_lexer *lexer, const sl_field *field, sl_buffer *out, sl_error *err)
{
    text_span text = {lexer->token.text + 1, lexer->token.text + lexer->token.length - 1};
    if (is_path_field(field) && has_unescaped_backslash(text))
        return sl_buffer_append(out, text.cursor, (size_t)(text.end - text.cursor), err);
    while (text.cursor < text.end) {
        const char *start = text.cursor;
        uint8_t bytes[4] = {(uint8_t)*text.cursor++};
        size_t length = *start == '\\' ? consume_escape(&text, bytes) : 1;
        if (!length)
            return sl_lexer_fail(lexer, err, "'%.*s' is not an escape; write a backslash as \\\\",
                                 (int)(text.cursor - start), start);
        SL_TRY(sl_buffer_append(out, bytes, length, err));
    }
    return SL_OK;
}
