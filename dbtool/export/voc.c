/* Exports Pascal VOC: an XML file per image, with corners in pixels. */
#include <inttypes.h>

#include "dbtool/export/export.h"

static sl_status append_element(sl_buffer *xml, const char *indent, const char *tag, const char *text,
                                sl_error *err)
{
    SL_TRY(sl_buffer_printf(xml, err, "%s<%s>", indent, tag));
    for (; *text; text++) {
        const char *entity = *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : nullptr;
        SL_TRY(sl_buffer_append(xml, entity ? entity : text, entity ? strlen(entity) : 1, err));
    }
    return sl_buffer_printf(xml, err, "</%s>\n", tag);
}

static sl_status append_object(export_job *job, const sl_record_box *box, sl_image_shape shape, sl_error *err)
{
    sl_buffer *xml = &job->text;
    size_t index;
    double unused;
    SL_TRY(export_find_class(job, box->label, &index, err));
    SL_TRY(sl_buffer_printf(xml, err, "\t<object>\n"));
    SL_TRY(append_element(xml, "\t\t", "name", job->class_names[index], err));
    return sl_buffer_printf(xml, err,
                            "\t\t<pose>Unspecified</pose>\n\t\t<truncated>0</truncated>\n"
                            "\t\t<difficult>%d</difficult>\n\t\t<bndbox>\n"
                            "\t\t\t<xmin>%s</xmin>\n\t\t\t<ymin>%s</ymin>\n"
                            "\t\t\t<xmax>%s</xmax>\n\t\t\t<ymax>%s</ymax>\n"
                            "\t\t</bndbox>\n\t</object>\n",
                            box->difficult, format_pixel_coordinate(box->xmin, shape.width, &unused).text,
                            format_pixel_coordinate(box->ymin, shape.height, &unused).text,
                            format_pixel_coordinate(box->xmax, shape.width, &unused).text,
                            format_pixel_coordinate(box->ymax, shape.height, &unused).text);
}

static sl_status begin_voc_export(export_job *job, sl_error *err)
{
    SL_TRY(export_assign_class_names(job, err));
    SL_TRY(export_write_labelmap(job, err));
    SL_TRY(export_make_directory(job, "JPEGImages", err));
    SL_TRY(export_make_directory(job, "Annotations", err));
    SL_TRY(export_make_directory(job, "ImageSets/Main", err));
    return text_file_create(job, "ImageSets/Main", job->split, ".txt", job->state, err);
}

static sl_status add_voc_record(export_job *job, const input_record *record, sl_error *err)
{
    exported_image image;
    SL_TRY(export_write_image(job, record, "JPEGImages", &image, err));
    sl_buffer *xml = &job->text;
    xml->size = 0;
    SL_TRY(sl_buffer_printf(xml, err, "<annotation>\n\t<folder>JPEGImages</folder>\n"));
    SL_TRY(append_element(xml, "\t", "filename", image.name, err));
    SL_TRY(sl_buffer_printf(xml, err,
                            "\t<size>\n\t\t<width>%" PRId32 "</width>\n\t\t<height>%" PRId32 "</height>\n"
                            "\t\t<depth>%" PRId32 "</depth>\n\t</size>\n",
                            image.shape.width, image.shape.height, image.shape.channels));
    for (size_t i = 0; i < record->info.box_count; i++)
        SL_TRY(append_object(job, &record->info.boxes[i], image.shape, err));
    SL_TRY(sl_buffer_printf(xml, err, "</annotation>\n"));
    SL_TRY(export_write_file(job, "Annotations", image.stem.text, ".xml", sl_buffer_get_bytes(xml), err));
    text_file *list = job->state;
    SL_TRY(sl_buffer_printf(&list->pending, err, "%s\n", image.stem.text));
    return text_file_flush(list, false, err);
}

static sl_status finish_voc_export(export_job *job, sl_error *err)
{
    return text_file_flush(job->state, true, err);
}

static void release_voc_export(export_job *job)
{
    text_file_close(job->state);
}

const export_format export_format_voc = {
    .name = "voc",
    .dropped_fields = FIELD_KEYS | FIELD_SOURCES | FIELD_IDS | FIELD_FLOATS,
    .needs_boxes = true,
    .state_size = sizeof(text_file),
    .begin = begin_voc_export,
    .add = add_voc_record,
    .finish = finish_voc_export,
    .release = release_voc_export,
};
