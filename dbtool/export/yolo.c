/* Exports YOLO: a text file per image, with normalized centers and sizes, and classes numbered from 0. */
#include "dbtool/export/export.h"

typedef struct yolo_directories {
    sl_path images, labels;
} yolo_directories;

static sl_status write_classes(export_job *job, sl_error *err)
{
    sl_buffer *text = &job->text;
    text->size = 0;
    for (size_t i = 0; i < job->classes.label_count; i++)
        SL_TRY(sl_buffer_printf(text, err, "%s\n", job->class_names[i]));
    return export_write_file(job, "", "classes", ".txt", sl_buffer_get_bytes(text), err);
}

static sl_status write_data_yaml(export_job *job, const char *images, sl_error *err)
{
    sl_buffer *text = &job->text;
    text->size = 0;
    bool is_standard_split = strcmp(job->split, "val") == 0 || strcmp(job->split, "test") == 0;
    SL_TRY(sl_buffer_printf(text, err, "%s: ", is_standard_split ? job->split : "train"));
    SL_TRY(append_json_string(text, sl_string_to_bytes(images), err));
    SL_TRY(sl_buffer_printf(text, err, "\nnc: %zu\nnames:\n", job->classes.label_count));
    for (size_t i = 0; i < job->classes.label_count; i++) {
        SL_TRY(sl_buffer_printf(text, err, "  %zu: ", i));
        SL_TRY(append_json_string(text, sl_string_to_bytes(job->class_names[i]), err));
        SL_TRY(sl_buffer_printf(text, err, "\n"));
    }
    return export_write_file(job, "", "data", ".yaml", sl_buffer_get_bytes(text), err);
}

static sl_status begin_yolo_export(export_job *job, sl_error *err)
{
    yolo_directories *directories = job->state;
    SL_TRY(export_assign_class_names(job, err));
    SL_TRY(sl_path_join(&directories->images, "images", job->split, err));
    SL_TRY(sl_path_join(&directories->labels, "labels", job->split, err));
    SL_TRY(export_make_directory(job, directories->images.text, err));
    SL_TRY(export_make_directory(job, directories->labels.text, err));
    SL_TRY(write_classes(job, err));
    return write_data_yaml(job, directories->images.text, err);
}

static sl_status add_yolo_record(export_job *job, const input_record *record, sl_error *err)
{
    const yolo_directories *directories = job->state;
    exported_image image;
    SL_TRY(export_write_image(job, record, directories->images.text, &image, err));
    job->text.size = 0;
    for (size_t i = 0, index; i < record->info.box_count; i++) {
        const sl_record_box *box = &record->info.boxes[i];
        double left = box->xmin, top = box->ymin;
        SL_TRY(export_find_class(job, box->label, &index, err));
        SL_TRY(sl_buffer_printf(&job->text, err, "%zu %.9f %.9f %.9f %.9f\n", index, (left + box->xmax) / 2,
                                (top + box->ymax) / 2, box->xmax - left, box->ymax - top));
    }
    return export_write_file(job, directories->labels.text, image.stem.text, ".txt",
                             sl_buffer_get_bytes(&job->text), err);
}

const export_format export_format_yolo = {
    .name = "yolo",
    .dropped_fields = FIELD_KEYS | FIELD_SOURCES | FIELD_IDS | FIELD_DIFFICULT | FIELD_FLOATS,
    .needs_boxes = true,
    .state_size = sizeof(yolo_directories),
    .begin = begin_yolo_export,
    .add = add_yolo_record,
};
