#include "formats/caffe/text/scalars.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/text/strings.h"
#include "formats/caffe/text/suggestions.h"

/* A value's token as a C string, and whether a minus sign precedes it. */
typedef struct scalar_literal {
    sl_lexer *lexer;
    const sl_field *field;
    const char *text;
    bool negative;
} scalar_literal;

static sl_status fail_value(const scalar_literal *literal, const char *expected, const char *hint,
                            sl_error *err)
{
    char expectation[256];
    snprintf(expectation, sizeof expectation, "%s for '%s'", expected, literal->field->name);
    if (!*hint && literal->lexer->token.kind == SL_TOKEN_STRING)
        hint = "; remove the quotes";
    return sl_lexer_fail_expected(literal->lexer, expectation, hint, err);
}

static sl_status read_integer(const scalar_literal *literal, int64_t min, int64_t max, int64_t *value,
                              sl_error *err)
{
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(literal->text, &end, 0);
    if (literal->lexer->token.kind != SL_TOKEN_NUMBER || *end)
        return fail_value(literal, "an integer", "", err);
    if (errno || magnitude > (literal->negative ? 0 - (uint64_t)min : (uint64_t)max))
        return sl_lexer_fail(literal->lexer, err,
                             "'%s' takes numbers from %" PRId64 " to %" PRId64 ", not %s%.64s",
                             literal->field->name, min, max, literal->negative ? "-" : "", literal->text);
    *value = (int64_t)(literal->negative ? 0 - magnitude : magnitude);
    return SL_OK;
}

static bool parse_float(const char *text, double *value)
{
    if (sl_equals_ignore_case(text, "inf") || sl_equals_ignore_case(text, "infinity") ||
        sl_equals_ignore_case(text, "nan")) {
        *value = sl_equals_ignore_case(text, "nan") ? NAN : INFINITY;
        return true;
    }
    bool octal_or_hex = text[0] == '0' && text[1] && strchr("0123456789xX", text[1]);
    char *end;
    *value = strtod(text, &end);
    return end != text && !octal_or_hex && (!*end || sl_equals_ignore_case(end, "f"));
}

static sl_status read_float(const scalar_literal *literal, sl_scalar *value, sl_error *err)
{
    double number;
    if (!parse_float(literal->text, &number))
        return fail_value(literal, "a decimal number", "", err);
    number = literal->negative ? -number : number;
    if (literal->field->type == PROTOBUF_C_TYPE_FLOAT)
        value->float32 = (float)number;
    else
        value->float64 = number;
    return SL_OK;
}

static sl_status read_boolean(const scalar_literal *literal, sl_scalar *value, sl_error *err)
{
    static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (size_t i = 0; i < SL_COUNT(spellings) && !literal->negative; i++) {
        value->int32 = (int32_t)(i % 2);
        if (strcmp(literal->text, spellings[i]) == 0)
            return SL_OK;
    }
    return fail_value(literal, "true or false", "", err);
}

static sl_status read_enum(const scalar_literal *literal, sl_scalar *value, sl_error *err)
{
    const ProtobufCEnumDescriptor *type = literal->field->descriptor;
    const ProtobufCEnumValue *enum_value = nullptr;
    if (literal->lexer->token.kind == SL_TOKEN_NUMBER) {
        int64_t number;
        SL_TRY(read_integer(literal, INT32_MIN, INT32_MAX, &number, err));
        enum_value = protobuf_c_enum_descriptor_get_value(type, (int)number);
    } else if (!literal->negative) {
        enum_value = protobuf_c_enum_descriptor_get_value_by_name(type, literal->text);
    }
    if (!enum_value)
        return fail_value(literal, "a known value", sl_suggest_enum_value(type, &literal->lexer->token).text,
                          err);
    value->int32 = enum_value->value;
    return SL_OK;
}

static sl_status read_literal(const scalar_literal *literal, sl_scalar *value, sl_error *err)
{
    int64_t number;
    switch (literal->field->type) {
    case PROTOBUF_C_TYPE_INT32:
        SL_TRY(read_integer(literal, INT32_MIN, INT32_MAX, &number, err));
        value->int32 = (int32_t)number;
        return SL_OK;
    case PROTOBUF_C_TYPE_UINT32:
        SL_TRY(read_integer(literal, 0, UINT32_MAX, &number, err));
        value->uint32 = (uint32_t)number;
        return SL_OK;
    case PROTOBUF_C_TYPE_INT64:
        return read_integer(literal, INT64_MIN, INT64_MAX, &value->int64, err);
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return read_float(literal, value, err);
    case PROTOBUF_C_TYPE_BOOL:
        return read_boolean(literal, value, err);
    case PROTOBUF_C_TYPE_ENUM:
        return read_enum(literal, value, err);
    default:
        return sl_lexer_fail(literal->lexer, err, "'%s' has a type that Caffe does not use",
                             literal->field->name);
    }
}

/* Adjacent strings are concatenated, as in C. */
static sl_status read_string(sl_lexer *lexer, const sl_field *field, sl_buffer *scratch, sl_scalar *value,
                             sl_error *err)
{
    if (lexer->token.kind != SL_TOKEN_STRING)
        return fail_value(&(scalar_literal){.lexer = lexer, .field = field}, "a quoted string", "", err);
    while (lexer->token.kind == SL_TOKEN_STRING) {
        size_t start = scratch->size;
        SL_TRY(sl_string_unescape(lexer, field, scratch, err));
        if (field->type == PROTOBUF_C_TYPE_STRING && memchr(scratch->data + start, 0, scratch->size - start))
            return sl_lexer_fail(lexer, err, "'%s' contains a NUL byte; remove it", field->name);
        SL_TRY(sl_lexer_next(lexer, err));
    }
    char *copy = sl_arena_strndup(&lexer->document->arena, (const char *)scratch->data, scratch->size);
    if (field->type == PROTOBUF_C_TYPE_STRING)
        value->string = copy;
    else
        value->bytes = (ProtobufCBinaryData){scratch->size, (uint8_t *)copy};
    return copy ? SL_OK : sl_fail_memory(err);
}

sl_status sl_scalar_read(sl_lexer *lexer, const sl_field *field, sl_buffer *scratch, sl_scalar *value,
                         sl_error *err)
{
    SL_TRY(sl_buffer_resize(scratch, 0, err));
    if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES)
        return read_string(lexer, field, scratch, value, err);
    scalar_literal literal = {.lexer = lexer, .field = field, .negative = sl_lexer_is_at_symbol(lexer, '-')};
    if (literal.negative)
        SL_TRY(sl_lexer_next(lexer, err));
    SL_TRY(sl_buffer_append(scratch, lexer->token.text, lexer->token.length, err));
    literal.text = (const char *)scratch->data;
    SL_TRY(read_literal(&literal, value, err));
    return sl_lexer_next(lexer, err);
}
