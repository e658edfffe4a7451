#include "formats/datasets/ssd_annotation.h"

#include <string.h>

#include "common/base/utf8.h"
#include "formats/datasets/coco_json.h"
#include "formats/datasets/voc_xml.h"

/* The number is the label itself, so the first object class is 1. */
static sl_status add_text_box(void *context, sl_line *line, sl_error *err)
{
    sl_sample_builder *builder = context;
    for (const char *cursor = line->text; *cursor;) {
        double label;
        sl_sample_box box = {0};
        if (!sl_consume_number(&cursor, &label) || !sl_consume_number(&cursor, &box.xmin) ||
            !sl_consume_number(&cursor, &box.ymin) || !sl_consume_number(&cursor, &box.xmax) ||
            !sl_consume_number(&cursor, &box.ymax) || label < 1)
            return sl_line_prefix_error(line,
                                        sl_fail(err, SL_INVALID,
                                                "write 'label xmin ymin xmax ymax', with labels "
                                                "from 1, since 0 is the background"),
                                        err);
        SL_TRY(sl_line_prefix_error(
            line, sl_classes_resolve_number(builder->dataset->classes, label, &box.label, err), err));
        SL_TRY(sl_line_prefix_error(line, sl_sample_builder_add_box(builder, box, err), err));
    }
    return SL_OK;
}

static sl_status add_json_boxes(sl_sample_builder *builder, const json_t *root, sl_error *err)
{
    const json_t *image = json_object_get(root, "image"), *objects = json_object_get(root, "annotation");
    if (!json_is_array(objects) && !image)
        return sl_fail(err, SL_INVALID, "has no 'annotation' array; give the boxes of one image in one");
    builder->sample.stated_width = sl_coco_get_number(json_object_get(image, "width"));
    builder->sample.stated_height = sl_coco_get_number(json_object_get(image, "height"));
    for (size_t i = 0; i < json_array_size(objects); i++) {
        const json_t *object = json_array_get(objects, i);
        sl_sample_box box;
        sl_short_text id_buffer;
        const char *category = sl_coco_format_id(json_object_get(object, "category_id"), &id_buffer);
        if (!sl_coco_parse_box(object, &box) || !category)
            return sl_fail(err, SL_INVALID, "annotation %zu needs a category_id and a bbox of four numbers",
                           i + 1);
        SL_TRY(sl_classes_resolve_name(builder->dataset->classes, category, &box.label, err));
        SL_TRY(sl_sample_builder_add_box(builder, box, err));
    }
    return SL_OK;
}

static sl_status read_json_annotation(sl_sample_builder *builder, const sl_source_file *file, sl_error *err)
{
    SL_TRY(sl_source_file_read(file, SL_MAX_ANNOTATION_BYTES, &builder->text, err));
    const char *text = (const char *)builder->text.data;
    size_t skipped = sl_get_byte_order_mark_size(sl_buffer_get_bytes(&builder->text));
    json_error_t error;
    json_t *root = json_loadb(text + skipped, builder->text.size - skipped, 0, &error);
    sl_status status = root ? add_json_boxes(builder, root, err)
                            : sl_fail(err, SL_INVALID, "line %d: is not valid JSON (%s); correct it",
                                      error.line, error.text);
    json_decref(root);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", file->display_name);
}

sl_status sl_ssd_annotation_read(sl_sample_builder *builder, const sl_source_file *file, sl_error *err)
{
    const char *type = builder->dataset->options.label_type;
    if (type ? strcmp(type, "txt") == 0 : sl_has_extension(file->name, "txt"))
        return sl_lines_visit(file, add_text_box, builder, err);
    if (type ? strcmp(type, "json") == 0 : sl_has_extension(file->name, "json"))
        return read_json_annotation(builder, file, err);
    return sl_voc_read(builder, file, nullptr, err);
}
