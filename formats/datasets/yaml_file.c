#include "formats/datasets/yaml_file.h"

#include "common/base/string_utils.h"
#include "formats/datasets/line_reader.h"

enum { MAX_FILE_BYTES = 64'000'000, MAX_ANCHORS = 1000, MAX_TOKENS = 5'000'000 };

sl_status sl_yaml_locate_error(const sl_source_file *file, yaml_mark_t mark, sl_error *err)
{
    return sl_line_prefix_error(&(sl_line){.file = file, .number = mark.line + 1}, SL_INVALID, err);
}

static sl_status read_stream(const sl_source_file *file, sl_stream *stream, sl_buffer *text, sl_error *err)
{
    for (sl_bytes chunk = {.size = SL_STREAM_CHUNK}; chunk.size == SL_STREAM_CHUNK;) {
        SL_TRY(sl_stream_read(stream, SL_STREAM_CHUNK, &chunk, err));
        SL_TRY(sl_buffer_append(text, chunk.data, chunk.size, err));
        if (text->size > MAX_FILE_BYTES)
            return sl_fail(err, SL_INVALID, "%s: is past the limit of %s; check that it is the right file",
                           file->display_name, sl_format_size(MAX_FILE_BYTES).text);
    }
    return SL_OK;
}

static const char *suggest_remedy(const yaml_parser_t *parser, sl_bytes text)
{
    if (parser->error == YAML_READER_ERROR)
        return "save the file as UTF-8, without control characters";
    if (parser->context && strcmp(parser->context, "while parsing a quoted scalar") == 0)
        return SL_YAML_BACKSLASH_REMEDY;
    if (parser->context && strstr(parser->context, "flow"))
        return "close each bracket, and separate the items with commas";
    if (memchr(text.data, '\t', text.size))
        return "use spaces instead of tabs, and quote values that contain punctuation";
    return "check the indentation, put a space after each ':' and '-', and quote values that contain "
           "punctuation";
}

static sl_status report_parser_error(const sl_source_file *file, const yaml_parser_t *parser, sl_bytes text,
                                     sl_error *err)
{
    /* Some allocation failures in the loader set no error code, but none sets a description. */
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return sl_fail_memory(err);
    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR) { /* These have only a byte offset. */
        mark.line = 0;
        for (size_t i = 0; i < SL_MIN(parser->problem_offset, text.size); i++)
            mark.line += text.data[i] == '\n';
    }
    if (parser->context)
        sl_error_set(err, "is not valid YAML (%s, %s from line %zu); %s", parser->problem, parser->context,
                     parser->context_mark.line + 1, suggest_remedy(parser, text));
    else
        sl_error_set(err, "is not valid YAML (%s); %s", parser->problem, suggest_remedy(parser, text));
    return sl_yaml_locate_error(file, mark, err);
}

/* libyaml's time is quadratic in the nesting depth and in the number of anchors and %TAG directives, and a
 * node takes about 200 bytes. Syntax errors are left to the loader, which stops at the same token or earlier.
 */
static sl_status check_limits(const sl_source_file *file, yaml_parser_t *parser, sl_error *err)
{
    int depth = 0, anchor_count = 0, token_count = 0;
    for (yaml_token_t token; yaml_parser_scan(parser, &token);) {
        yaml_token_type_t type = token.type;
        yaml_mark_t mark = token.start_mark;
        yaml_token_delete(&token);
        if (type == YAML_STREAM_END_TOKEN)
            return SL_OK;
        depth += type == YAML_BLOCK_SEQUENCE_START_TOKEN || type == YAML_BLOCK_MAPPING_START_TOKEN ||
                 type == YAML_FLOW_SEQUENCE_START_TOKEN || type == YAML_FLOW_MAPPING_START_TOKEN;
        depth -= depth > 0 && (type == YAML_BLOCK_END_TOKEN || type == YAML_FLOW_SEQUENCE_END_TOKEN ||
                               type == YAML_FLOW_MAPPING_END_TOKEN);
        anchor_count += type == YAML_ANCHOR_TOKEN || type == YAML_TAG_DIRECTIVE_TOKEN;
        if (depth > SL_YAML_MAX_DEPTH || anchor_count > MAX_ANCHORS || ++token_count > MAX_TOKENS) {
            sl_error_set(err, "is past the limit of %d nesting levels, %d anchors or %d tokens; simplify it",
                         SL_YAML_MAX_DEPTH, MAX_ANCHORS, MAX_TOKENS);
            return sl_yaml_locate_error(file, mark, err);
        }
    }
    return parser->error == YAML_MEMORY_ERROR || !parser->problem ? sl_fail_memory(err) : SL_OK;
}

/* Frees whatever the parser held. On failure it is still safe to delete. */
static sl_status reset_parser(yaml_parser_t *parser, sl_bytes text, sl_error *err)
{
    yaml_parser_delete(parser);
    if (!yaml_parser_initialize(parser))
        return sl_fail_memory(err);
    yaml_parser_set_input_string(parser, text.data, text.size);
    return SL_OK;
}

static sl_status parse_documents(const sl_source_file *file, yaml_parser_t *parser, sl_bytes text,
                                 sl_yaml_visitor *visit, void *context, sl_error *err)
{
    SL_TRY(reset_parser(parser, text, err));
    SL_TRY(check_limits(file, parser, err));
    SL_TRY(reset_parser(parser, text, err));
    for (;;) {
        yaml_document_t document;
        if (!yaml_parser_load(parser, &document))
            return report_parser_error(file, parser, text, err);
        bool at_end = !yaml_document_get_root_node(&document);
        sl_status status = at_end ? SL_OK : visit(context, &document, text.size, err);
        yaml_document_delete(&document);
        if (at_end || status != SL_OK)
            return status;
    }
}

sl_status sl_yaml_visit_documents(const sl_source_file *file, sl_yaml_visitor *visit, void *context,
                                  sl_error *err)
{
    sl_stream *stream;
    SL_TRY(sl_stream_open(file, &stream, err));
    sl_buffer text = {};
    sl_status status = read_stream(file, stream, &text, err);
    sl_stream_close(stream);
    yaml_parser_t parser = {};
    if (status == SL_OK && text.size)
        status = parse_documents(file, &parser, sl_buffer_get_bytes(&text), visit, context, err);
    yaml_parser_delete(&parser);
    sl_buffer_free(&text);
    return status;
}
