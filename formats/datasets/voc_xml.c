#include "formats/datasets/voc_xml.h"

#include <expat.h>
#include <stdio.h>
#include <string.h>

/* Expat 2.9 deprecates the function with a 32-bit result. */
#if XML_MAJOR_VERSION * 100 + XML_MINOR_VERSION >= 209
#define get_line_number XML_GetCurrentLineNumber64
#else
#define get_line_number XML_GetCurrentLineNumber
#endif

/* The corners are in the order of sl_sample_box. */
typedef enum element {
    XMIN,
    YMIN,
    XMAX,
    YMAX,
    NAME,
    DIFFICULT,
    WIDTH,
    HEIGHT,
    FILENAME,
    DOCUMENT,
    ANNOTATION,
    SIZE_TAG,
    OBJECT,
    BNDBOX,
    OTHER
} element;
enum { CORNERS = 4, MAX_DEPTH = 5 };
/* Expat keeps about 100 bytes for each open element, which takes 3 in the file. */
enum { MAX_NESTING = 100 };

static const struct {
    const char *name;
    element parent;
} elements[OTHER] = {
    [XMIN] = {"xmin", BNDBOX},
    [YMIN] = {"ymin", BNDBOX},
    [XMAX] = {"xmax", BNDBOX},
    [YMAX] = {"ymax", BNDBOX},
    [NAME] = {"name", OBJECT},
    [DIFFICULT] = {"difficult", OBJECT},
    [WIDTH] = {"width", SIZE_TAG},
    [HEIGHT] = {"height", SIZE_TAG},
    [FILENAME] = {"filename", ANNOTATION},
    [DOCUMENT] = {"", OTHER},
    [ANNOTATION] = {"annotation", DOCUMENT},
    [SIZE_TAG] = {"size", ANNOTATION},
    [OBJECT] = {"object", ANNOTATION},
    [BNDBOX] = {"bndbox", OBJECT},
};

typedef struct voc_parser {
    XML_Parser xml;
    sl_sample_builder *builder; /* If NULL, only the root element is checked. */
    sl_path *filename;
    element element_stack[MAX_DEPTH];
    size_t depth;
    sl_buffer text;
    double corners[CORNERS];
    unsigned seen_mask; /* A bit mask of the elements seen in this object and box. */
    size_t first_box;   /* Of this object. */
    int32_t label;
    bool difficult;
    sl_status status;
    sl_error *err;
} voc_parser;

static void stop_on_error(voc_parser *parser, sl_status status)
{
    if (status != SL_OK && parser->status == SL_OK) {
        parser->status = status;
        XML_StopParser(parser->xml, XML_FALSE);
    }
}

static element get_current_element(const voc_parser *parser)
{
    return parser->depth < MAX_DEPTH && parser->status == SL_OK ? parser->element_stack[parser->depth]
                                                                : OTHER;
}

static void XMLCALL start_element(void *context, const char *name, const char **)
{
    voc_parser *parser = context;
    element parent = get_current_element(parser), found = 0;
    while (found < OTHER &&
           !(elements[found].parent == parent && sl_equals_ignore_case(elements[found].name, name)))
        found++;
    if (++parser->depth < MAX_DEPTH)
        parser->element_stack[parser->depth] = found;
    if (parent == DOCUMENT && found != ANNOTATION)
        stop_on_error(parser, sl_fail(parser->err, SL_UNSUPPORTED,
                                      "starts with <%s>, not <annotation>; export it as Pascal VOC", name));
    else if (!parser->builder)
        stop_on_error(parser, SL_END);
    else if (parser->depth > MAX_NESTING)
        stop_on_error(parser,
                      sl_fail(parser->err, SL_INVALID,
                              "its elements nest past the limit of %d deep; check that each is closed",
                              MAX_NESTING));
    else if (found == OBJECT) {
        parser->first_box = parser->builder->sample.box_count;
        parser->seen_mask = 0;
        parser->difficult = false;
    }
    if (found < DOCUMENT)
        stop_on_error(parser, sl_buffer_resize(&parser->text, 0, parser->err));
}

static void XMLCALL add_text(void *context, const char *text, int length)
{
    voc_parser *parser = context;
    if (get_current_element(parser) < DOCUMENT)
        stop_on_error(parser, sl_buffer_append(&parser->text, text, (size_t)length, parser->err));
}

static bool parse_number(const char *text, double *value)
{
    return sl_consume_number(&text, value) && !*text;
}

static sl_status end_value(voc_parser *parser, element closed_element, const char *text)
{
    sl_sample *sample = &parser->builder->sample;
    double number;
    if (!*text)
        return SL_OK;
    parser->seen_mask |= 1u << closed_element;
    if (closed_element <= YMAX && !parse_number(text, &parser->corners[closed_element]))
        return sl_fail(parser->err, SL_INVALID, "<%s> is '%.40s'; write a number such as 12 or 12.5",
                       elements[closed_element].name, text);
    if (closed_element == NAME)
        return sl_classes_resolve_name(parser->builder->dataset->classes, text, &parser->label, parser->err);
    if (closed_element == DIFFICULT)
        parser->difficult =
            parse_number(text, &number) ? number != 0 : sl_is_one_of(text, strlen(text), "true|yes");
    if ((closed_element == WIDTH || closed_element == HEIGHT) && parse_number(text, &number))
        *(closed_element == WIDTH ? &sample->stated_width : &sample->stated_height) = number;
    if (closed_element == FILENAME && parser->filename)
        snprintf(parser->filename->text, sizeof parser->filename->text, "%s", sl_path_get_basename(text));
    return SL_OK;
}

static sl_status end_box(voc_parser *parser)
{
    for (int corner = 0; corner < CORNERS; corner++)
        if (!(parser->seen_mask & 1u << corner))
            return sl_fail(parser->err, SL_INVALID, "a <bndbox> has no <%s>; add it", elements[corner].name);
    parser->seen_mask &= ~0u << CORNERS;
    const double *corners = parser->corners;
    return sl_sample_builder_add_box(
        parser->builder,
        (sl_sample_box){
            .xmin = corners[XMIN], .ymin = corners[YMIN], .xmax = corners[XMAX], .ymax = corners[YMAX]},
        parser->err);
}

/* The name may come after the box. Some tools write an empty object for an image that has none. */
static sl_status end_object(voc_parser *parser)
{
    sl_sample_builder *builder = parser->builder;
    bool has_name = parser->seen_mask & 1u << NAME, has_box = builder->sample.box_count > parser->first_box;
    if (has_name != has_box)
        return sl_fail(parser->err, SL_INVALID, "an <object> has no <%s>; add it, or remove the object",
                       has_name ? "bndbox" : "name");
    for (size_t i = parser->first_box; i < builder->sample.box_count; i++) {
        builder->boxes[i].label = parser->label;
        builder->boxes[i].difficult = parser->difficult;
    }
    return SL_OK;
}

static void XMLCALL end_element(void *context, const char *)
{
    voc_parser *parser = context;
    element closed_element = get_current_element(parser);
    parser->depth--;
    if (closed_element < DOCUMENT)
        stop_on_error(parser,
                      end_value(parser, closed_element, sl_trim_whitespace((char *)parser->text.data)));
    else if (closed_element == BNDBOX || closed_element == OBJECT)
        stop_on_error(parser, closed_element == BNDBOX ? end_box(parser) : end_object(parser));
}

static void XMLCALL reject_entity(void *context, const char *name, int, const char *, int, const char *,
                                  const char *, const char *, const char *notation)
{
    (void)notation;
    voc_parser *parser = context;
    if (parser->builder)
        stop_on_error(
            parser,
            sl_fail(parser->err, SL_INVALID,
                    "declares the entity '%.40s', which is not expanded; write its text in its place", name));
    else
        stop_on_error(parser, SL_END);
}

static sl_status parse_xml(voc_parser *parser, const sl_source_file *file, sl_bytes content)
{
    if (!(parser->xml = XML_ParserCreate(nullptr)))
        return sl_fail_memory(parser->err);
    parser->element_stack[0] = DOCUMENT;
    XML_SetUserData(parser->xml, parser);
    XML_SetElementHandler(parser->xml, start_element, end_element);
    XML_SetCharacterDataHandler(parser->xml, add_text);
    XML_SetEntityDeclHandler(parser->xml, reject_entity);
    if (XML_Parse(parser->xml, (const char *)content.data, (int)content.size, XML_TRUE) != XML_STATUS_OK &&
        parser->status == SL_OK)
        parser->status =
            sl_fail(parser->err, SL_INVALID, "is not valid XML (%s); correct it, and save it as UTF-8",
                    XML_ErrorString(XML_GetErrorCode(parser->xml)));
    if (XML_GetErrorCode(parser->xml) == XML_ERROR_NO_MEMORY)
        parser->status = sl_fail_memory(parser->err);
    sl_line location = {.file = file, .number = get_line_number(parser->xml)};
    XML_ParserFree(parser->xml);
    sl_buffer_free(&parser->text);
    return sl_line_prefix_error(&location, parser->status, parser->err);
}

sl_status sl_voc_read(sl_sample_builder *builder, const sl_source_file *file, sl_path *filename,
                      sl_error *err)
{
    SL_TRY(sl_source_file_read(file, SL_MAX_ANNOTATION_BYTES, &builder->text, err));
    return parse_xml(&(voc_parser){.builder = builder, .filename = filename, .err = err}, file,
                     sl_buffer_get_bytes(&builder->text));
}

bool sl_is_voc_xml(const sl_source_file *file)
{
    enum { PROBE_BYTES = 4096 };
    sl_buffer prefix = {0};
    sl_error ignored;
    bool is_voc = sl_source_file_read_prefix(file, PROBE_BYTES, &prefix, &ignored) == SL_OK &&
                  parse_xml(&(voc_parser){.err = &ignored}, file, sl_buffer_get_bytes(&prefix)) == SL_END;
    sl_buffer_free(&prefix);
    return is_voc;
}
