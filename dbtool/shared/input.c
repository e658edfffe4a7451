#include "dbtool/shared/input.h"

#include <inttypes.h>

#include "common/base/progress.h"
#include "dbtool/shared/output.h"

sl_status input_load_class_names(const char *directory, const input_options *options, sl_labelmap *map,
                                 sl_store_summary *summary, sl_error *err)
{
    sl_path default_path;
    SL_TRY(sl_path_join(&default_path, directory, SL_LABELMAP_FILE, err));
    if (summary->class_count || (!options->labels && sl_file_get_kind(default_path.text) != SL_FILE))
        return SL_OK;
    SL_TRY(sl_labelmap_read(options->labels ? options->labels : default_path.text, map, err));
    summary->class_names = map->display_names;
    summary->class_count = map->count;
    return SL_OK;
}

sl_status input_store_open(const char *path, const input_options *options, input_store *input, sl_error *err)
{
    *input = (input_store){0};
    SL_TRY(sl_store_open(path, &input->store, err));
    sl_store_summary *summary = &input->summary;
    *summary = *sl_store_get_summary(input->store);
    summary->rgb |= summary->bare && options->rgb;
    sl_status status = get_record_kind(input->store, &summary->kind, err);
    if (status == SL_OK && (summary->bare || options->labels))
        status = input_load_class_names(path, options, &input->map, summary, err);
    if (status != SL_OK)
        input_store_close(input);
    return status;
}

void input_store_close(input_store *input)
{
    sl_store_close(input->store);
    sl_labelmap_free(&input->map);
    sl_manifest_free(&input->counts);
    *input = (input_store){0};
}

static sl_status count_record(void *counts, uint64_t, const sl_record_info *info, sl_error *err)
{
    SL_TRY(stop_if_interrupted(err));
    return sl_manifest_count_record(counts, info, err);
}

sl_status input_count_labels(input_store *input, sl_error *err)
{
    bool detection;
    SL_TRY(input_is_detection(input, &detection, err));
    sl_store_summary *summary = &input->summary, *counted = &input->counts.summary;
    counted->kind = detection ? SL_RECORD_ANNOTATED_DATUM : SL_RECORD_DATUM;
    /* A manifest counts only the boxes of AnnotatedDatums, even if they have labels instead. */
    if (!summary->bare && counted->kind == summary->kind)
        return SL_OK;
    SL_TRY(describe_records(input->store, 0, summary->records, count_record, &input->counts, err));
    summary->labels = counted->labels;
    summary->label_count = counted->label_count;
    summary->boxes = counted->boxes;
    summary->shape = counted->shape;
    return SL_OK;
}

size_t find_label_index(const sl_store_summary *summary, int32_t label)
{
    size_t low = 0;
    for (size_t high = summary->label_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (summary->labels[middle].label < label)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

sl_status input_is_detection(const input_store *input, bool *detection, sl_error *err)
{
    return classify_first_record(input->store, &(sl_record_kind){0}, detection, err);
}

typedef struct record_reader {
    const input_store *input;
    input_visitor *visit;
    void *context;
    sl_buffer value;
    sl_record parsed;
    sl_progress progress;
} record_reader;

static sl_status read_and_visit_record(void *context, uint64_t number, const sl_record_info *info,
                                       sl_error *err)
{
    record_reader *reader = context;
    const input_store *input = reader->input;
    SL_TRY(stop_if_interrupted(err));
    SL_TRY(read_record(input->store, number, &reader->value, &reader->parsed, err));
    input_record record = {number, input->summary.bare ? describe_record(info->key, &reader->parsed) : *info,
                           sl_buffer_get_bytes(&reader->value), &reader->parsed};
    sl_progress_add(&reader->progress, 1);
    sl_status status = check_record_kind(&reader->parsed, input->summary.kind, err);
    if (status == SL_OK)
        status = reader->visit(reader->context, &record, err);
    return status == SL_OK ? SL_OK : fail_in_record(err, status, input->store, number);
}

sl_status input_store_read(const input_store *input, const char *task, input_visitor *visit, void *context,
                           sl_error *err)
{
    uint64_t records = input->summary.records;
    record_reader reader = {input, visit, context, .progress = sl_progress_start(task, "records", records)};
    sl_status status = sl_store_visit(input->store, 0, records, read_and_visit_record, &reader, err);
    sl_progress_cancel(&reader.progress);
    sl_buffer_free(&reader.value);
    sl_record_free(&reader.parsed);
    return status;
}
