#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "dbtool/commands.h"
#include "dbtool/export/export.h"

static const export_format *const formats[] = {&export_format_voc,  &export_format_coco,
                                               &export_format_yolo, &export_format_directory,
                                               &export_format_lmdb, &export_format_leveldb};

static const struct {
    export_field field;
    const char *name, *description;
} fields[] = {
    {FIELD_KEYS, "key", "keys"},
    {FIELD_SOURCES, "source", "source paths"},
    {FIELD_IDS, "id", "original ids"},
    {FIELD_LABELS, "label", "label numbers"},
    {FIELD_BOXES, "boxes", "boxes"},
    {FIELD_DIFFICULT, "difficult", "difficult flags"},
    {FIELD_FLOATS, "float_data", "the exact values of float_data"},
    {FIELD_RGB, "rgb", "the flag that planes are red, green, blue"},
};

static sl_status add_record(void *context, const input_record *record, sl_error *err)
{
    export_job *job = context;
    const sl_record_info *info = &record->info;
    job->present_fields |= FIELD_KEYS | FIELD_LABELS | (info->source.size ? FIELD_SOURCES : 0) |
                           (info->original_id.size ? FIELD_IDS : 0) |
                           (job->input.summary.rgb ? FIELD_RGB : 0) |
                           (record->parsed->datum.data.size ? 0 : FIELD_FLOATS);
    for (const sl_record_box *box = info->boxes; box && box < info->boxes + info->box_count; box++) {
        job->present_fields |=
            FIELD_BOXES | (box->difficult ? FIELD_DIFFICULT : 0) | (box->original_id ? FIELD_IDS : 0);
        if (job->format->needs_boxes && !isfinite((double)box->xmin + box->ymin + box->xmax + box->ymax))
            return sl_fail(err, SL_INVALID,
                           "a corner of one of its boxes is not a number; convert the data again");
    }
    return job->format->add(job, record, err);
}

static sl_status write_records(export_job *job, sl_error *err)
{
    SL_TRY(sl_directory_create(job->directory, err));
    SL_TRY(job->format->begin(job, err));
    SL_TRY(input_store_read(&job->input, "Exporting", add_record, job, err));
    return job->format->finish ? job->format->finish(job, err) : SL_OK;
}

static sl_status run_export(void *context, const sl_staging *staging, sl_error *err)
{
    export_job *job = context;
    if (job->format != &export_format_lmdb && job->format != &export_format_leveldb)
        SL_TRY(require_images(job->input.store, "that format", err));
    SL_TRY(input_is_detection(&job->input, &job->detection, err));
    if (job->format->needs_boxes && !job->detection)
        return sl_fail(err, SL_INVALID, "%s: has labels, and %s holds only boxes; use --format folder",
                       sl_store_get_path(job->input.store), job->format->name);
    job->directory = staging->content.text;
    job->scratch = staging->scratch.text;
    job->state = sl_arena_alloc(&job->arena, 1, job->format->state_size + 1);
    if (!job->state)
        return sl_fail_memory(err);
    sl_status status = write_records(job, err);
    if (job->format->release)
        job->format->release(job);
    return status == SL_OK ? export_sync(job, err) : status;
}

static json_t *create_json_report(const export_job *job, const char *output_path)
{
    json_t *dropped = json_array();
    for (size_t i = 0; i < SL_COUNT(fields); i++)
        if (job->present_fields & job->format->dropped_fields & fields[i].field)
            dropped = sl_json_append(dropped, json_string(fields[i].name));
    return json_pack("{so ss sI so sI sI sI sI}", "path", sl_json_from_string(output_path), "format",
                     job->format->name, "records", (json_int_t)job->input.summary.records, "dropped", dropped,
                     "renamed_files", (json_int_t)job->renamed_files, "renamed_classes",
                     (json_int_t)job->renamed_classes, "changed_ids", (json_int_t)job->changed_ids,
                     "changed_keys", (json_int_t)job->changed_keys);
}

static void print_count(uint64_t count, const char *description)
{
    if (count)
        printf("%" PRIu64 " %s.\n", count, description);
}

static void print_report(const export_job *job, const char *output_path)
{
    printf("%s: %" PRIu64 " records as %s\nThe format drops:", output_path, job->input.summary.records,
           job->format->name);
    size_t count = 0;
    for (size_t i = 0; i < SL_COUNT(fields); i++)
        if (job->present_fields & job->format->dropped_fields & fields[i].field)
            printf("%s %s", count++ ? ";" : "", fields[i].description);
    puts(count ? "." : " nothing.");
    print_count(job->renamed_files, "files were renamed, to be distinct and safe on every system");
    print_count(job->renamed_classes, "classes were renamed, to be distinct and fit the format");
    print_count(job->changed_ids, "original ids were in use already, and were replaced");
    print_count(job->changed_keys, "keys were changed to keep the records in order");
}

/* An import names each store after its split. */
static const char *infer_split_name(const char *store)
{
    static const char *const splits[] = {"val", "test", "trainval"};
    for (size_t i = 0; i < SL_COUNT(splits); i++)
        if (sl_equals_ignore_case(sl_path_get_basename(store), splits[i]))
            return splits[i];
    return "train";
}

sl_status dbtool_export(int argc, char **argv, sl_error *err)
{
    export_job job = {0};
    input_options input_settings = {0};
    const char *format = "";
    bool json = false;
    const sl_option options[] = {
        {"format", "NAME", "what to write", .text = &format,
         .choices = "voc|coco|yolo|folder|" SL_STORE_BACKENDS, .required = true},
        {"split", "NAME", "the split name for VOC, COCO and YOLO (default: from the store's name, or train)",
         .text = &job.split},
        LABELS_OPTION(input_settings),
        RGB_OPTION(input_settings.rgb),
        JSON_OPTION(json),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool export STORE OUT --format NAME [options]",
        .description =
            "Writes a store in another tool's layout, and says which fields that drops. Image files are "
            "copied\n"
            "byte for byte, and raw pixels become PNGs. lmdb and leveldb give one plain Caffe database.",
        .examples = "  dbtool export data/voc/test voc-as-coco --format coco\n"
                    "  dbtool export data/mnist/train mnist_train_lmdb --format lmdb\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    for (size_t i = 0; i < SL_COUNT(formats); i++)
        if (!job.format || sl_equals_ignore_case(format, formats[i]->name))
            job.format = formats[i];
    if (job.split && !is_portable_name(job.split))
        return sl_fail(err, SL_USAGE, "'%s' is not a valid file name; choose another name for the split",
                       job.split);
    SL_TRY(input_store_open(argv[0], &input_settings, &job.input, err));
    if (!job.split)
        job.split = infer_split_name(sl_store_get_path(job.input.store));
    sl_status status = run_staged(argv[1], run_export, &job, err);
    if (status == SL_OK && json)
        status = sl_json_print(create_json_report(&job, argv[1]), err);
    else if (status == SL_OK)
        print_report(&job, argv[1]);
    input_store_close(&job.input);
    sl_hash_set_free(&job.used_names);
    sl_buffer_free(&job.text);
    sl_buffer_free(&job.png);
    sl_image_decoder_free(&job.decoder);
    sl_image_free(&job.pixels);
    sl_arena_free(&job.arena);
    return status;
}
