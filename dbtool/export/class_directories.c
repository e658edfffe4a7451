/* Exports the ImageFolder layout: a directory of images per class. Detection images have no single class, so
 * they share a directory. */
#include "dbtool/export/export.h"

static sl_status begin_directory_export(export_job *job, sl_error *err)
{
    if (job->detection)
        return export_make_directory(job, "images", err);
    SL_TRY(export_assign_class_names(job, err));
    for (size_t i = 0; i < job->classes.label_count; i++)
        if (job->classes.labels[i].count)
            SL_TRY(export_make_directory(job, job->class_names[i], err));
    return SL_OK;
}

static sl_status add_directory_record(export_job *job, const input_record *record, sl_error *err)
{
    size_t index = 0;
    if (!job->detection)
        SL_TRY(export_find_class(job, record->info.label, &index, err));
    exported_image image;
    return export_write_image(job, record, job->detection ? "images" : job->class_names[index], &image, err);
}

const export_format export_format_directory = {
    .name = "folder",
    .dropped_fields =
        FIELD_KEYS | FIELD_SOURCES | FIELD_IDS | FIELD_LABELS | FIELD_BOXES | FIELD_DIFFICULT | FIELD_FLOATS,
    .class_directories = true,
    .begin = begin_directory_export,
    .add = add_directory_record,
};
