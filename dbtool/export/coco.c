/* Exports COCO: one JSON file, with a corner and a size in pixels for each box. */
#include <inttypes.h>
#include <stdio.h>

#include "common/base/files.h"
#include "common/store/checksum.h"
#include "dbtool/export/export.h"

enum { COPY_CHUNK_BYTES = 1 << 20 };

/* An original id is kept at its first occurrence. Generated ids follow the highest original one. */
typedef struct id_allocator {
    sl_hash_set used;
    int64_t max_id;
} id_allocator;

/* Annotations are spooled to the scratch file until all images are listed. */
typedef struct coco_exporter {
    text_file json, spool;
    id_allocator image_ids, box_ids;
    uint64_t box_count;
} coco_exporter;

/* False for an id such as "007", which only a string preserves. */
static bool parse_id(sl_bytes id, int64_t *number)
{
    sl_short_text text, round_trip;
    if (!id.size || id.size > 18)
        return false;
    snprintf(text.text, sizeof text.text, "%.*s", (int)id.size, (const char *)id.data);
    if (!sl_parse_integer(text.text, number))
        return false;
    snprintf(round_trip.text, sizeof round_trip.text, "%" PRId64, *number);
    return strcmp(text.text, round_trip.text) == 0;
}

static sl_status track_max_ids(void *context, uint64_t, const sl_record_info *info, sl_error *err)
{
    coco_exporter *out = context;
    int64_t id;
    if (parse_id(info->original_id, &id))
        out->image_ids.max_id = SL_MAX(out->image_ids.max_id, id);
    /* Incrementing from an id near INT64_MAX would overflow. */
    for (size_t i = 0; i < info->box_count; i++)
        if (info->boxes[i].original_id < INT64_MAX / 2)
            out->box_ids.max_id = SL_MAX(out->box_ids.max_id, info->boxes[i].original_id);
    return stop_if_interrupted(err);
}

static sl_status append_categories(export_job *job, sl_buffer *json, sl_error *err)
{
    SL_TRY(sl_buffer_printf(json, err, "{\"info\": {}, \"licenses\": [],\n\"categories\": ["));
    for (size_t i = 0; i < job->classes.label_count; i++) {
        SL_TRY(sl_buffer_printf(json, err, "%s\n{\"id\": %" PRId64 ", \"name\": ", i ? "," : "",
                                sl_get_class_id(&job->input.summary, job->classes.labels[i].label)));
        SL_TRY(append_json_string(json, sl_string_to_bytes(job->class_names[i]), err));
        SL_TRY(sl_buffer_printf(json, err, ", \"supercategory\": \"\"}"));
    }
    return sl_buffer_printf(json, err, "],\n\"images\": [");
}

static sl_status begin_coco_export(export_job *job, sl_error *err)
{
    coco_exporter *out = job->state;
    SL_TRY(export_assign_class_names(job, err));
    if (!job->input.summary.bare)
        SL_TRY(sl_store_visit(job->input.store, 0, job->input.summary.records, track_max_ids, out, err));
    SL_TRY(export_make_directory(job, "images", err));
    SL_TRY(export_make_directory(job, "annotations", err));
    sl_path name;
    SL_TRY(sl_path_format(&name, err, "instances_%s", job->split));
    SL_TRY(text_file_create(job, "annotations", name.text, ".json", &out->json, err));
    SL_TRY(sl_file_open_read_write(job->scratch, &out->spool.file, err));
    return append_categories(job, &out->json.pending, err);
}

/* Leaves the id in job->text, as JSON. */
static sl_status choose_image_id(export_job *job, sl_bytes original, sl_error *err)
{
    id_allocator *ids = &((coco_exporter *)job->state)->image_ids;
    bool is_unique = false;
    int64_t number;
    if (original.size)
        SL_TRY(sl_hash_set_insert(&ids->used, sl_checksum_bytes(original, 0), &is_unique, err));
    job->changed_ids += original.size && !is_unique;
    job->text.size = 0;
    if (is_unique && !parse_id(original, &number))
        return append_json_string(&job->text, original, err);
    return sl_buffer_printf(&job->text, err, "%" PRId64, is_unique ? number : ++ids->max_id);
}

static sl_status append_annotation(export_job *job, const sl_record_box *box, sl_image_shape shape,
                                   sl_error *err)
{
    coco_exporter *out = job->state;
    bool is_unique = false;
    if (box->original_id)
        SL_TRY(sl_hash_set_insert(&out->box_ids.used, (uint64_t)box->original_id, &is_unique, err));
    job->changed_ids += box->original_id && !is_unique;
    double left, top, right, bottom;
    sl_short_text x = format_pixel_coordinate(box->xmin, shape.width, &left),
                  y = format_pixel_coordinate(box->ymin, shape.height, &top);
    format_pixel_coordinate(box->xmax, shape.width, &right);
    format_pixel_coordinate(box->ymax, shape.height, &bottom);
    return sl_buffer_printf(&out->spool.pending, err,
                            "%s\n{\"id\": %" PRId64 ", \"image_id\": %s, \"category_id\": %" PRId64
                            ", \"bbox\": [%s, %s, %.10g, %.10g], \"area\": %.10g, \"iscrowd\": %d}",
                            out->box_count++ ? "," : "", is_unique ? box->original_id : ++out->box_ids.max_id,
                            (const char *)job->text.data, sl_get_class_id(&job->input.summary, box->label),
                            x.text, y.text, right - left, bottom - top, (right - left) * (bottom - top),
                            box->difficult);
}

static sl_status add_coco_record(export_job *job, const input_record *record, sl_error *err)
{
    coco_exporter *out = job->state;
    sl_buffer *json = &out->json.pending;
    exported_image image;
    SL_TRY(export_write_image(job, record, "images", &image, err));
    SL_TRY(choose_image_id(job, record->info.original_id, err));
    SL_TRY(sl_buffer_printf(json, err, "%s\n{\"id\": %s, \"file_name\": ", record->number ? "," : "",
                            (const char *)job->text.data));
    SL_TRY(append_json_string(json, sl_string_to_bytes(image.name), err));
    SL_TRY(sl_buffer_printf(json, err, ", \"width\": %" PRId32 ", \"height\": %" PRId32 "}",
                            image.shape.width, image.shape.height));
    for (size_t i = 0; i < record->info.box_count; i++)
        SL_TRY(append_annotation(job, &record->info.boxes[i], image.shape, err));
    SL_TRY(text_file_flush(&out->spool, false, err));
    return text_file_flush(&out->json, false, err);
}

static sl_status finish_coco_export(export_job *job, sl_error *err)
{
    coco_exporter *out = job->state;
    sl_buffer *json = &out->json.pending;
    SL_TRY(sl_buffer_printf(json, err, "],\n\"annotations\": ["));
    uint64_t size;
    SL_TRY(sl_file_get_size(out->spool.file, &size, err));
    for (uint64_t offset = 0; offset < size; offset += COPY_CHUNK_BYTES) {
        SL_TRY(sl_read_file_range(out->spool.file, offset, SL_MIN(size - offset, COPY_CHUNK_BYTES),
                                  &job->text, err));
        SL_TRY(sl_buffer_append(json, job->text.data, job->text.size, err));
        SL_TRY(text_file_flush(&out->json, false, err));
    }
    SL_TRY(sl_buffer_append(json, out->spool.pending.data, out->spool.pending.size, err));
    SL_TRY(sl_buffer_printf(json, err, "]}\n"));
    return text_file_flush(&out->json, true, err);
}

static void release_coco_export(export_job *job)
{
    coco_exporter *out = job->state;
    text_file_close(&out->json);
    text_file_close(&out->spool);
    sl_hash_set_free(&out->image_ids.used);
    sl_hash_set_free(&out->box_ids.used);
}

const export_format export_format_coco = {
    .name = "coco",
    .dropped_fields = FIELD_KEYS | FIELD_SOURCES | FIELD_FLOATS,
    .needs_boxes = true,
    .state_size = sizeof(coco_exporter),
    .begin = begin_coco_export,
    .add = add_coco_record,
    .finish = finish_coco_export,
    .release = release_coco_export,
};
