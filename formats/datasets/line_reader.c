#include "formats/datasets/line_reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/utf8.h"
#include "formats/datasets/path_patterns.h"

enum { CHUNK_BYTES = 64 << 10, MAX_LINE_BYTES = 16000000, PROBE_LINE_COUNT = 5 };

typedef struct line_reader {
    sl_line line;
    sl_buffer text;
    bool after_carriage_return;
    sl_line_visitor *visit;
    void *context;
} line_reader;

static sl_status fail_encoding(sl_error *err)
{
    return sl_fail(err, SL_INVALID, "is not UTF-8 text; save the file as UTF-8");
}

static sl_status end_line(line_reader *reader, sl_error *err)
{
    sl_status status = SL_OK;
    if (reader->text.size) {
        char *text =
            (char *)reader->text.data + sl_get_byte_order_mark_size(sl_buffer_get_bytes(&reader->text));
        reader->line.text = sl_trim_whitespace(text);
        reader->line.indented = reader->line.text != text;
        if (*reader->line.text)
            status = reader->visit(reader->context, &reader->line, err);
    }
    reader->text.size = 0;
    reader->line.number++;
    return status;
}

static sl_status split_chunk(line_reader *reader, sl_bytes chunk, sl_error *err)
{
    for (const uint8_t *cursor = chunk.data, *end = cursor + chunk.size; cursor < end; cursor++) {
        const uint8_t *start = cursor;
        while (cursor < end && *cursor && *cursor != '\n' && *cursor != '\r')
            cursor++;
        SL_TRY(sl_buffer_append(&reader->text, start, (size_t)(cursor - start), err));
        if (reader->text.size > MAX_LINE_BYTES)
            return sl_line_prefix_error(&reader->line,
                                        sl_fail(err, SL_INVALID,
                                                "is past the limit of %s; check that it is the right file",
                                                sl_format_size(MAX_LINE_BYTES).text),
                                        err);
        if (cursor == end)
            break;
        if (!*cursor)
            return sl_line_prefix_error(&reader->line, fail_encoding(err), err);
        bool completes_crlf = *cursor == '\n' && reader->after_carriage_return && !reader->text.size;
        reader->after_carriage_return = *cursor == '\r';
        if (!completes_crlf)
            SL_TRY(end_line(reader, err));
    }
    return SL_OK;
}

static sl_status split_stream(line_reader *reader, sl_stream *stream, sl_error *err)
{
    for (sl_bytes chunk = {.size = CHUNK_BYTES}; chunk.size == CHUNK_BYTES;) {
        SL_TRY(sl_stream_read(stream, CHUNK_BYTES, &chunk, err));
        SL_TRY(split_chunk(reader, chunk, err));
    }
    return end_line(reader, err);
}

sl_status sl_lines_visit(const sl_source_file *file, sl_line_visitor *visit, void *context, sl_error *err)
{
    sl_stream *stream;
    SL_TRY(sl_stream_open(file, &stream, err));
    line_reader reader = {.line = {.file = file, .number = 1}, .visit = visit, .context = context};
    sl_status status = split_stream(&reader, stream, err);
    sl_buffer_free(&reader.text);
    sl_stream_close(stream);
    return status == SL_END ? SL_OK : status;
}

sl_status sl_line_prefix_error(const sl_line *line, sl_status status, sl_error *err)
{
    if (status != SL_OK)
        sl_error_add_prefix(err, "%s: line %" PRIu64, line->file->display_name, line->number);
    return status;
}

typedef struct line_probe {
    bool (*predicate)(char *line);
    int line_count;
    bool matched;
} line_probe;

static sl_status probe_line(void *context, sl_line *line, sl_error *)
{
    line_probe *probe = context;
    probe->matched = probe->predicate && probe->predicate(line->text);
    return probe->matched || ++probe->line_count == PROBE_LINE_COUNT ? SL_END : SL_OK;
}

bool sl_lines_probe(const sl_source_file *file, bool (*predicate)(char *line))
{
    line_probe probe = {.predicate = predicate};
    sl_error ignored;
    return sl_lines_visit(file, probe_line, &probe, &ignored) == SL_OK && probe.matched;
}

bool sl_lines_are_text(const sl_source_file *file)
{
    sl_error ignored;
    return sl_lines_visit(file, probe_line, &(line_probe){0}, &ignored) == SL_OK;
}

sl_status sl_check_utf8(const char *text, sl_error *err)
{
    return sl_is_utf8(text) ? SL_OK : fail_encoding(err);
}

char *sl_trim_whitespace(char *text)
{
    static const char spaces[] = SL_BLANKS "\r\n\x1a";
    text += strspn(text, spaces);
    for (size_t length = strlen(text); length && strchr(spaces, text[length - 1]);)
        text[--length] = 0;
    return text;
}

char *sl_trim_quotes(char *text)
{
    text = sl_trim_whitespace(text);
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;
    text[length - 1] = 0;
    return text + 1;
}

bool sl_consume_number(const char **text, double *value)
{
    char *end;
    *value = strtod(*text, &end);
    if (end == *text || !isfinite(*value) || (*end && !strchr(SL_BLANKS, *end)))
        return false;
    *text = end + strspn(end, SL_BLANKS);
    return true;
}
