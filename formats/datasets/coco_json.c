/* The scanner only finds element boundaries; jansson parses each element. Segmentations, which are most of a
 * file, are skipped unparsed. */
#include "formats/datasets/coco_json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/utf8.h"
#include "common/platform/process.h"
#include "formats/datasets/line_reader.h"
#include "formats/datasets/path_patterns.h"

enum { CHUNK_BYTES = 256 << 10, MAX_ELEMENT_BYTES = 16000000 };
/* The bracket nesting depth at each level. */
enum { IN_ROOT = 1, IN_ARRAY, IN_ELEMENT };

static const char *const section_names[] = {"\"images\"", "\"annotations\"", "\"categories\""};

typedef struct json_scanner {
    size_t depth;
    bool in_string, escaped, skipping, ended;
    char last_string[24]; /* The start of the last string, with its quotes. */
    size_t last_string_size;
    sl_coco_section section; /* SL_COCO_SECTION_COUNT outside the three arrays. */
    uint64_t line, element_count;
    sl_buffer element;
    sl_coco_visitor *visit;
    void *context;
} json_scanner;

static bool is_last_string(const json_scanner *scanner, const char *quoted)
{
    return scanner->last_string_size == strlen(quoted) &&
           memcmp(scanner->last_string, quoted, scanner->last_string_size) == 0;
}

static sl_status end_element(json_scanner *scanner, sl_error *err)
{
    if (!scanner->element.size)
        return SL_OK;
    json_error_t error;
    json_t *element = json_loadb((const char *)scanner->element.data, scanner->element.size, 0, &error);
    sl_status status = element ? scanner->visit(scanner->context, scanner->section, element, err)
                               : sl_fail(err, SL_INVALID, "is not valid JSON (%s); correct it", error.text);
    json_decref(element);
    scanner->element.size = 0;
    scanner->element_count++;
    if (status == SL_OK || status == SL_END)
        return status;
    return sl_fail_with_prefix(err, status, "element %" PRIu64 " of %s", scanner->element_count,
                               section_names[scanner->section]);
}

static sl_status append_element_byte(json_scanner *scanner, uint8_t byte, sl_error *err)
{
    sl_buffer *element = &scanner->element;
    if (scanner->section == SL_COCO_SECTION_COUNT || scanner->skipping)
        return SL_OK;
    if (element->size + 1 < element->capacity) {
        element->data[element->size++] = byte;
        return SL_OK;
    }
    if (element->size > MAX_ELEMENT_BYTES)
        return sl_fail(err, SL_INVALID, "an element is past the limit of %s; check its brackets",
                       sl_format_size(MAX_ELEMENT_BYTES).text);
    return sl_buffer_append(element, &byte, 1, err);
}

static sl_status scan_string_byte(json_scanner *scanner, uint8_t byte, sl_error *err)
{
    if (!scanner->in_string)
        scanner->last_string_size = 0;
    scanner->in_string = !scanner->in_string || scanner->escaped || byte != '"';
    scanner->escaped = !scanner->escaped && byte == '\\';
    if (scanner->last_string_size < sizeof scanner->last_string)
        scanner->last_string[scanner->last_string_size++] = (char)byte;
    return append_element_byte(scanner, byte, err);
}

static sl_status scan_opening_bracket(json_scanner *scanner, uint8_t byte, sl_error *err)
{
    if (scanner->depth++ != IN_ROOT || byte != '[')
        return append_element_byte(scanner, byte, err);
    for (scanner->section = 0; scanner->section < SL_COCO_SECTION_COUNT &&
                               !is_last_string(scanner, section_names[scanner->section]);)
        scanner->section++;
    scanner->element_count = 0;
    return SL_OK;
}

/* `byte` is a comma or a closing bracket. */
static sl_status scan_terminator(json_scanner *scanner, uint8_t byte, sl_error *err)
{
    size_t depth = scanner->depth;
    scanner->skipping &= depth > IN_ELEMENT;
    scanner->depth -= byte != ',';
    scanner->ended = !scanner->depth;
    if (depth != IN_ARRAY)
        return append_element_byte(scanner, byte, err);
    SL_TRY(end_element(scanner, err));
    if (byte != ',')
        scanner->section = SL_COCO_SECTION_COUNT;
    return SL_OK;
}

static sl_status scan_byte(json_scanner *scanner, uint8_t byte, sl_error *err)
{
    if (!scanner->in_string && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')) {
        scanner->line += byte == '\n';
        return scanner->element.size ? append_element_byte(scanner, byte, err) : SL_OK;
    }
    if (!byte || (!scanner->depth && (byte != '{' || scanner->ended)))
        return sl_fail(err, SL_INVALID,
                       "is not one JSON object in UTF-8, with images, annotations and "
                       "categories; check that it is the right file");
    if (scanner->in_string || byte == '"')
        return scan_string_byte(scanner, byte, err);
    if (byte == '{' || byte == '[')
        return scan_opening_bracket(scanner, byte, err);
    if (byte == '}' || byte == ']' || byte == ',')
        return scan_terminator(scanner, byte, err);
    SL_TRY(append_element_byte(scanner, byte, err));
    if (byte == ':' && scanner->depth == IN_ELEMENT && is_last_string(scanner, "\"segmentation\"")) {
        SL_TRY(append_element_byte(scanner, '0', err));
        scanner->skipping = true;
    }
    return SL_OK;
}

static sl_status scan_chunk(json_scanner *scanner, sl_bytes chunk, sl_error *err)
{
    static const bool is_structural[256] = {['"'] = 1, ['['] = 1, [']'] = 1,
                                            ['{'] = 1, ['}'] = 1, ['\n'] = 1};
    for (const uint8_t *cursor = chunk.data, *end = cursor + chunk.size; cursor < end; cursor++) {
        if (scanner->skipping && !scanner->in_string && scanner->depth > IN_ELEMENT)
            while (cursor + 1 < end && !is_structural[*cursor])
                cursor++;
        SL_TRY(scan_byte(scanner, *cursor, err));
    }
    return sl_is_interrupted() ? sl_fail(err, SL_INTERRUPTED, "interrupted") : SL_OK;
}

static sl_status scan_stream(json_scanner *scanner, const sl_source_file *file, sl_stream *stream,
                             sl_error *err)
{
    for (bool first = true;; first = false) {
        sl_bytes chunk;
        SL_TRY(sl_stream_read(stream, CHUNK_BYTES, &chunk, err));
        if (!chunk.size)
            return scanner->ended
                       ? SL_OK
                       : sl_fail(err, SL_CORRUPT,
                                 "%s: is truncated, or has a bracket or quote that is never closed; "
                                 "download or export it again",
                                 file->display_name);
        size_t skipped = first ? sl_get_byte_order_mark_size(chunk) : 0;
        sl_status status = scan_chunk(scanner, (sl_bytes){chunk.data + skipped, chunk.size - skipped}, err);
        SL_TRY(sl_line_prefix_error(&(sl_line){.file = file, .number = scanner->line}, status, err));
    }
}

sl_status sl_coco_visit(const sl_source_file *file, sl_coco_visitor *visit, void *context, sl_error *err)
{
    sl_stream *stream;
    SL_TRY(sl_stream_open(file, &stream, err));
    json_scanner scanner = {.section = SL_COCO_SECTION_COUNT, .line = 1, .visit = visit, .context = context};
    sl_status status = scan_stream(&scanner, file, stream, err);
    sl_buffer_free(&scanner.element);
    sl_stream_close(stream);
    return status;
}

static sl_status probe_first_element(void *context, sl_coco_section, const json_t *element, sl_error *)
{
    *(bool *)context = json_object_get(element, "id") || json_object_get(element, "image_id");
    return SL_END;
}

bool sl_is_coco_json(const sl_source_file *file)
{
    bool is_coco = false;
    sl_error ignored;
    return sl_coco_visit(file, probe_first_element, &is_coco, &ignored) == SL_END && is_coco;
}

const char *sl_coco_format_id(const json_t *value, sl_short_text *buffer)
{
    if (json_is_integer(value))
        snprintf(buffer->text, sizeof buffer->text, "%" PRId64, (int64_t)json_integer_value(value));
    else if (json_is_real(value))
        snprintf(buffer->text, sizeof buffer->text, "%.17g", json_real_value(value));
    return json_is_number(value) ? buffer->text : json_string_value(value);
}

static bool read_number(const json_t *value, double *number)
{
    const char *text = json_string_value(value);
    *number = json_number_value(value);
    return text ? sl_consume_number(&text, number) && !*text : json_is_number(value);
}

double sl_coco_get_number(const json_t *value)
{
    double number;
    return read_number(value, &number) ? number : 0;
}

bool sl_coco_parse_box(const json_t *annotation, sl_sample_box *box)
{
    const json_t *bbox = json_object_get(annotation, "bbox"), *crowd = json_object_get(annotation, "iscrowd");
    double xywh[4] = {0};
    bool valid = json_array_size(bbox) == SL_COUNT(xywh);
    for (size_t i = 0; valid && i < SL_COUNT(xywh); i++)
        valid = read_number(json_array_get(bbox, i), &xywh[i]);
    *box = (sl_sample_box){xywh[0],
                           xywh[1],
                           xywh[0] + xywh[2],
                           xywh[1] + xywh[3],
                           0,
                           json_is_true(crowd) || sl_coco_get_number(crowd) != 0,
                           0};
    sl_short_text buffer;
    const char *id = sl_coco_format_id(json_object_get(annotation, "id"), &buffer);
    if (!id || !sl_parse_integer(id, &box->id))
        box->id = 0;
    return valid;
}
