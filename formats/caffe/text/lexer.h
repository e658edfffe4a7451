/* Lexer for protobuf's text format (prototxt). */
#ifndef SL_CAFFE_TEXT_LEXER_H
#define SL_CAFFE_TEXT_LEXER_H

#include "common/base/string_utils.h"
#include "formats/caffe/message/reflection.h"

typedef enum sl_token_kind {
    SL_TOKEN_END,
    SL_TOKEN_IDENTIFIER,
    SL_TOKEN_NUMBER, /* Starts like one; the parser decides whether it is. */
    SL_TOKEN_STRING, /* With its quotes and escapes. */
    SL_TOKEN_SYMBOL,
} sl_token_kind;

typedef struct sl_token {
    sl_token_kind kind;
    const char *text;
    size_t length;
    sl_position position;
} sl_token;

typedef struct sl_lexer {
    sl_document *document;
    const char *cursor, *end;
    sl_position position;
    sl_token token; /* The current one. */
} sl_lexer;

/* Reads the first token. `text` is borrowed. */
sl_status sl_lexer_init(sl_lexer *lexer, sl_document *document, sl_bytes text, sl_error *err);
sl_status sl_lexer_next(sl_lexer *lexer, sl_error *err);

static inline bool sl_lexer_is_at_symbol(const sl_lexer *lexer, char symbol)
{
    return lexer->token.kind == SL_TOKEN_SYMBOL && *lexer->token.text == symbol;
}

/* The token as a C string, truncated if it is long. */
sl_short_text sl_token_get_text(const sl_token *token);

/* Fails with SL_INVALID at the current token's source location. */
#define sl_lexer_fail(lexer, err, ...)                                                                       \
    (sl_error_set(err, __VA_ARGS__),                                                                         \
     sl_fail_with_prefix(err, SL_INVALID, "%s",                                                              \
                         sl_reflection_format_position((lexer)->document, (lexer)->token.position).text))

/* Sets the error "expected <expected>, found <token><hint>". */
void sl_lexer_set_expected_error(const sl_lexer *lexer, const char *expected, const char *hint,
                                 sl_error *err);
#define sl_lexer_fail_expected(lexer, expected, hint, err)                                                   \
    (sl_lexer_set_expected_error(lexer, expected, hint, err), SL_INVALID)

#endif
