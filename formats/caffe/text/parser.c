#include "formats/caffe/text/parser.h"

#include "formats/caffe/text/scalars.h"
#include "formats/caffe/text/suggestions.h"

enum { MAX_DEPTH = 32 };

typedef struct parser {
    sl_lexer lexer;
    sl_buffer scratch;
} parser;

static sl_status parse_fields(parser *p, const sl_parse_scope *scope, char closing_symbol, sl_error *err);

static sl_status parse_block(parser *p, const sl_parse_scope *parent, const sl_field *field,
                             sl_position start, sl_error *err)
{
    sl_lexer *lexer = &p->lexer;
    if (!sl_lexer_is_at_symbol(lexer, '{') && !sl_lexer_is_at_symbol(lexer, '<'))
        return sl_lexer_fail_expected(lexer, "'{'", "; this field is a block of settings", err);
    if (parent->depth == MAX_DEPTH || ++lexer->document->block_count > SL_MAX_BLOCKS)
        return sl_lexer_fail(lexer, err, "past the limit of %d blocks, nested %d deep; use a smaller file",
                             SL_MAX_BLOCKS, MAX_DEPTH);
    char closing_symbol = sl_lexer_is_at_symbol(lexer, '{') ? '}' : '>';
    sl_parse_scope scope = {
        .parent = parent, .name = field->name, .start = start, .depth = parent->depth + 1};
    scope.message = sl_reflection_create_message(lexer->document, field->descriptor, start, err);
    if (!scope.message)
        return SL_NO_MEMORY;
    SL_TRY(sl_lexer_next(lexer, err));
    SL_TRY(parse_fields(p, &scope, closing_symbol, err));
    SL_TRY(sl_reflection_set_field(lexer->document, parent->message, field, &scope.message, err));
    return sl_lexer_next(lexer, err);
}

static sl_status parse_value(parser *p, const sl_parse_scope *scope, const sl_field *field, sl_position start,
                             sl_error *err)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return parse_block(p, scope, field, start, err);
    sl_scalar value;
    SL_TRY(sl_scalar_read(&p->lexer, field, &p->scratch, &value, err));
    return sl_reflection_set_field(p->lexer.document, scope->message, field, &value, err);
}

static sl_status parse_list(parser *p, const sl_parse_scope *scope, const sl_field *field, sl_error *err)
{
    sl_lexer *lexer = &p->lexer;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return sl_lexer_fail(lexer, err, "'%s' takes one value, not a list", field->name);
    SL_TRY(sl_lexer_next(lexer, err));
    for (bool first = true; !sl_lexer_is_at_symbol(lexer, ']'); first = false) {
        if (!first && !sl_lexer_is_at_symbol(lexer, ','))
            return sl_lexer_fail_expected(lexer, "',' or ']'", "", err);
        if (!first)
            SL_TRY(sl_lexer_next(lexer, err));
        SL_TRY(parse_value(p, scope, field, lexer->token.position, err));
    }
    return sl_lexer_next(lexer, err);
}

static const char *get_unexpected_token_hint(const sl_lexer *lexer, const sl_parse_scope *scope)
{
    if (sl_lexer_is_at_symbol(lexer, '/'))
        return "; comments start with '#'";
    if (sl_lexer_is_at_symbol(lexer, '}') && !scope->parent)
        return "; there is one '}' too many";
    if (lexer->token.kind == SL_TOKEN_NUMBER)
        return "; a field takes one number, written like 1000.5";
    return "";
}

static sl_status find_field(const sl_lexer *lexer, const sl_parse_scope *scope, const sl_field **field,
                            sl_error *err)
{
    if (lexer->token.kind == SL_TOKEN_END)
        return sl_fail(err, SL_INVALID, "%s: this '%s' is never closed; add a '}', or is the file truncated?",
                       sl_reflection_format_position(lexer->document, scope->start).text, scope->name);
    if (lexer->token.kind != SL_TOKEN_IDENTIFIER)
        return sl_lexer_fail_expected(lexer, "a field name", get_unexpected_token_hint(lexer, scope), err);
    sl_short_text name = sl_token_get_text(&lexer->token);
    *field = sl_field_find_by_name(scope->message, name.text);
    if (!*field)
        return sl_lexer_fail(lexer, err, "unknown field '%s' in %s%s", name.text,
                             scope->name ? scope->name : scope->message->descriptor->short_name,
                             sl_suggest_field(scope, name.text).text);
    return SL_OK;
}

/* `first_lines` has, for each field of the message, the line that first set it, or 0. */
static sl_status parse_field(parser *p, const sl_parse_scope *scope, int *first_lines, sl_error *err)
{
    sl_lexer *lexer = &p->lexer;
    const sl_field *field;
    SL_TRY(find_field(lexer, scope, &field, err));
    sl_position start = lexer->token.position;
    int *first_line = &first_lines[field - scope->message->descriptor->fields];
    if (!*first_line) {
        *first_line = start.line;
        SL_TRY(sl_reflection_record_position(lexer->document, scope->message, field->name, start, err));
    } else if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        return sl_lexer_fail(lexer, err, "'%s' is already set on line %d; remove one", field->name,
                             *first_line);
    }

    SL_TRY(sl_lexer_next(lexer, err));
    if (sl_lexer_is_at_symbol(lexer, ':'))
        SL_TRY(sl_lexer_next(lexer, err));
    else if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return sl_lexer_fail_expected(lexer, "':' after the field's name", "", err);
    SL_TRY(sl_lexer_is_at_symbol(lexer, '[') ? parse_list(p, scope, field, err)
                                             : parse_value(p, scope, field, start, err));
    return sl_lexer_is_at_symbol(lexer, ',') || sl_lexer_is_at_symbol(lexer, ';') ? sl_lexer_next(lexer, err)
                                                                                  : SL_OK;
}

/* Stops at `closing_symbol`, or for the root at the end of the text. */
static sl_status parse_fields(parser *p, const sl_parse_scope *scope, char closing_symbol, sl_error *err)
{
    sl_lexer *lexer = &p->lexer;
    const sl_message_type *type = scope->message->descriptor;
    int *first_lines = sl_arena_alloc(&lexer->document->arena, type->n_fields, sizeof *first_lines);
    if (!first_lines)
        return sl_fail_memory(err);
    while (scope->parent ? !sl_lexer_is_at_symbol(lexer, closing_symbol) : lexer->token.kind != SL_TOKEN_END)
        SL_TRY(parse_field(p, scope, first_lines, err));
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REQUIRED && !first_lines[i])
            return sl_lexer_fail(lexer, err, "%s needs '%s'; add it", type->short_name, type->fields[i].name);
    return SL_OK;
}

sl_status sl_text_format_parse(sl_document *document, sl_bytes text, const sl_message_type *type,
                               sl_error *err)
{
    parser p = {0};
    SL_TRY(sl_lexer_init(&p.lexer, document, text, err));
    document->root = sl_reflection_create_message(document, type, (sl_position){0}, err);
    if (!document->root)
        return SL_NO_MEMORY;
    sl_status status = parse_fields(&p, &(sl_parse_scope){.message = document->root}, 0, err);
    sl_buffer_free(&p.scratch);
    sl_reflection_sort_positions(document);
    return status;
}
