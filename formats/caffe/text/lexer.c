#include "formats/caffe/text/lexer.h"

#include <stdio.h>
#include <string.h>

#include "common/base/utf8.h"

static const char curly_quote_hint[] = "a curly quote, as word processors write; use straight quotes (\")";

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_identifier_char(int c)
{
    return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

/* Returns -1 past the end. */
static int peek_byte(const sl_lexer *lexer, size_t offset)
{
    return (size_t)(lexer->end - lexer->cursor) > offset ? (unsigned char)lexer->cursor[offset] : -1;
}

static bool has_prefix(const sl_lexer *lexer, const char *prefix)
{
    size_t length = strlen(prefix);
    return (size_t)(lexer->end - lexer->cursor) >= length && memcmp(lexer->cursor, prefix, length) == 0;
}

static bool is_at_line_end(const sl_lexer *lexer)
{
    int c = peek_byte(lexer, 0);
    return c < 0 || c == '\n' || c == '\r';
}

static bool is_at_curly_quote(const sl_lexer *lexer)
{
    return has_prefix(lexer, "\xe2\x80") && peek_byte(lexer, 2) >= 0x98 && peek_byte(lexer, 2) <= 0x9f;
}

/* Columns count characters, not UTF-8 continuation bytes. */
static void advance_cursor(sl_lexer *lexer)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): callers have peeked at this byte. */
    int c = (unsigned char)*lexer->cursor++;
    if (c == '\n' || (c == '\r' && peek_byte(lexer, 0) != '\n'))
        lexer->position = (sl_position){lexer->position.line + 1, 1};
    else if ((c & 0xc0) != 0x80)
        lexer->position.column++;
}

static void skip_whitespace(sl_lexer *lexer)
{
    for (int c; (c = peek_byte(lexer, 0)) >= 0;) {
        if (c == '#') {
            while (!is_at_line_end(lexer))
                advance_cursor(lexer);
        } else if (c == ' ' || (c >= '\t' && c <= '\r')) {
            advance_cursor(lexer);
        } else {
            return;
        }
    }
}

static void scan_number(sl_lexer *lexer)
{
    for (;;) {
        int c = peek_byte(lexer, 0);
        bool exponent_sign = (c == '+' || c == '-') && (lexer->cursor[-1] | 32) == 'e';
        if (!is_identifier_char(c) && c != '.' && !exponent_sign)
            return;
        advance_cursor(lexer);
    }
}

static sl_status scan_string(sl_lexer *lexer, sl_error *err)
{
    int quote = peek_byte(lexer, 0);
    const char *cause = "no closing quote on its line; add one";
    for (advance_cursor(lexer); !is_at_line_end(lexer); advance_cursor(lexer)) {
        int c = peek_byte(lexer, 0);
        if (c == quote) {
            advance_cursor(lexer);
            return SL_OK;
        }
        if (is_at_curly_quote(lexer))
            cause = curly_quote_hint;
        if (c == '\\' && peek_byte(lexer, 1) == quote)
            cause = "a backslash that escapes its closing quote; remove it, or write paths with '/'";
        if (c == '\\' && (peek_byte(lexer, 1) == quote || peek_byte(lexer, 1) == '\\'))
            advance_cursor(lexer);
    }
    return sl_lexer_fail(lexer, err, "this string has %s", cause);
}

static sl_status fail_unexpected_byte(const sl_lexer *lexer, sl_error *err)
{
    int c = peek_byte(lexer, 0);
    if (is_at_curly_quote(lexer))
        return sl_lexer_fail(lexer, err, "found %s", curly_quote_hint);
    if (has_prefix(lexer, "\xc2\xa0"))
        return sl_lexer_fail(lexer, err,
                             "found a no-break space, as copied from web pages; use a plain space");
    if (c >= 0x80)
        return sl_lexer_fail(
            lexer, err, "found a character that is not ASCII (byte 0x%02x) outside quotes; retype it", c);
    return sl_lexer_fail(lexer, err, "found byte 0x%02x, which is not text; check that this is a prototxt",
                         c);
}

sl_status sl_lexer_next(sl_lexer *lexer, sl_error *err)
{
    skip_whitespace(lexer);
    sl_token *token = &lexer->token;
    *token = (sl_token){.text = lexer->cursor, .position = lexer->position};
    int c = peek_byte(lexer, 0);
    if (c < 0) {
        token->kind = SL_TOKEN_END;
    } else if (is_digit(c) || (c == '.' && is_digit(peek_byte(lexer, 1)))) {
        token->kind = SL_TOKEN_NUMBER;
        scan_number(lexer);
    } else if (is_identifier_char(c)) {
        token->kind = SL_TOKEN_IDENTIFIER;
        while (is_identifier_char(peek_byte(lexer, 0)))
            advance_cursor(lexer);
    } else if (c == '"' || c == '\'') {
        token->kind = SL_TOKEN_STRING;
        SL_TRY(scan_string(lexer, err));
    } else if (c > ' ' && c < 0x7f) {
        token->kind = SL_TOKEN_SYMBOL;
        advance_cursor(lexer);
    } else {
        return fail_unexpected_byte(lexer, err);
    }
    token->length = (size_t)(lexer->cursor - token->text);
    return SL_OK;
}

sl_status sl_lexer_init(sl_lexer *lexer, sl_document *document, sl_bytes text, sl_error *err)
{
    const char *start = text.size ? (const char *)text.data : "";
    *lexer = (sl_lexer){.document = document, .cursor = start, .end = start + text.size, .position = {1, 1}};
    if (has_prefix(lexer, "\xff\xfe") || has_prefix(lexer, "\xfe\xff"))
        return sl_lexer_fail(lexer, err, "the file is in UTF-16; save it as UTF-8");
    lexer->cursor += sl_get_byte_order_mark_size(text);
    return sl_lexer_next(lexer, err);
}

sl_short_text sl_token_get_text(const sl_token *token)
{
    enum { MAX_LENGTH = 64 };
    sl_short_text out;
    snprintf(out.text, sizeof out.text, "%.*s%s", (int)SL_MIN(token->length, MAX_LENGTH), token->text,
             token->length > MAX_LENGTH ? "..." : "");
    return out;
}

void sl_lexer_set_expected_error(const sl_lexer *lexer, const char *expected, const char *hint, sl_error *err)
{
    const sl_token *token = &lexer->token;
    const char *quote = token->kind == SL_TOKEN_STRING ? "" : "'";
    if (token->kind == SL_TOKEN_END)
        (void)sl_lexer_fail(lexer, err, "expected %s, but the file ends; is it truncated?", expected);
    else
        (void)sl_lexer_fail(lexer, err, "expected %s, found %s%s%s%s", expected, quote,
                            sl_token_get_text(token).text, quote, hint);
}
