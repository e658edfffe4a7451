#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dbtool/commands.h"
#include "dbtool/shared/output.h"

/* Merges stores. Inputs are opened one at a time, in two passes: to merge their classes, then to copy
 * them. */
typedef struct merge_job {
    output_options options;
    char **paths;
    size_t count;
    sl_store_summary merged;
    sl_manifest defaults; /* The first input's backend, and the largest shard size limit. */
    bool detection;
    const char **names;
    size_t name_capacity;
    json_t *labels_by_name; /* Arrays, since a store may use a name twice, as ImageNet does "crane". */
    int32_t **new_labels;   /* Indexed by input, then by its label. */
    sl_arena arena;

    input_store input;
    size_t input_index;
    output_store output;
    uint64_t copied_count, relabeled_count;
    sl_buffer key, value, planes;
    sl_record_box *boxes;
    size_t box_capacity;
    float *tokens;
    size_t token_capacity;
} merge_job;

static sl_status add_class(merge_job *job, const char *name, json_t *labels, sl_error *err)
{
    size_t label = job->merged.class_count;
    SL_TRY(SL_RESERVE(job->names, job->name_capacity, label + 1, err));
    job->names[label] = sl_arena_printf(&job->arena, "%s", name);
    if (!job->names[label] || json_array_append_new(labels, json_integer((json_int_t)label)))
        return sl_fail_memory(err);
    job->merged.class_names = job->names;
    job->merged.class_count++;
    return SL_OK;
}

/* `occurrences` counts this input's names so far: its second "crane" maps to the second "crane". */
static sl_status merge_class(merge_job *job, const char *name, json_t *occurrences, int32_t *label,
                             sl_error *err)
{
    if (!json_object_get(job->labels_by_name, name) &&
        json_object_set_new(job->labels_by_name, name, json_array()))
        return sl_fail_memory(err);
    json_t *labels = json_object_get(job->labels_by_name, name);
    json_int_t occurrence = json_integer_value(json_object_get(occurrences, name));
    if ((size_t)occurrence == json_array_size(labels))
        SL_TRY(add_class(job, name, labels, err));
    *label = (int32_t)json_integer_value(json_array_get(labels, (size_t)occurrence));
    return json_object_set_new(occurrences, name, json_integer(occurrence + 1)) ? sl_fail_memory(err) : SL_OK;
}

static sl_status merge_classes(merge_job *job, sl_error *err)
{
    const sl_store_summary *summary = &job->input.summary;
    int32_t *labels = sl_arena_alloc(&job->arena, summary->class_count + 1, sizeof *labels);
    json_t *occurrences = json_object();
    sl_status status = labels && occurrences ? SL_OK : sl_fail_memory(err);
    job->new_labels[job->input_index] = labels;
    for (size_t i = 0; i < summary->class_count && status == SL_OK; i++) {
        /* Label 0 is the background, whatever each store names it. */
        bool background = job->detection && i == 0 && job->input_index;
        status = merge_class(job, background ? job->names[0] : summary->class_names[i], occurrences,
                             &labels[i], err);
    }
    json_decref(occurrences);
    return status;
}

static const char *describe_content(const sl_store_summary *summary, bool detection)
{
    if (summary->sequences)
        return get_content_name(summary->sequences);
    return detection                          ? "boxes"
           : summary->kind == SL_RECORD_DATUM ? "labelled Datums"
                                              : "labelled AnnotatedDatums";
}

static sl_status scan_input(merge_job *job, sl_error *err)
{
    const sl_store_summary *summary = &job->input.summary;
    const sl_manifest *manifest = sl_store_get_manifest(job->input.store);
    const char *path = job->paths[job->input_index];
    bool detection;
    SL_TRY(input_is_detection(&job->input, &detection, err));
    if (!job->input_index) {
        job->merged =
            (sl_store_summary){.kind = summary->kind, .rgb = summary->rgb, .sequences = summary->sequences};
        int64_t *ids = sl_arena_alloc(&job->arena, summary->class_ids.count, sizeof *ids);
        if (!ids)
            return sl_fail_memory(err);
        for (size_t i = 0; i < summary->class_ids.count; i++)
            ids[i] = summary->class_ids.ids[i];
        job->merged.class_ids = (sl_class_ids){ids, summary->class_ids.count};
        job->defaults.backend = manifest->backend;
        job->detection = detection;
    } else if (summary->kind != job->merged.kind || detection != job->detection ||
               summary->sequences != job->merged.sequences) {
        return sl_fail(err, SL_INVALID, "%s holds %s but %s holds %s; merge stores of one kind",
                       job->paths[0], describe_content(&job->merged, job->detection), path,
                       describe_content(summary, detection));
    } else if (!summary->class_count != !job->merged.class_count) {
        return sl_fail(err, SL_INVALID,
                       "%s: has no class names to match with those of the others; give them with --labels",
                       summary->class_count ? job->paths[0] : path);
    }
    job->merged.records += summary->records;
    job->defaults.shard_size =
        SL_MAX(job->defaults.shard_size, summary->bare ? SL_DEFAULT_SHARD_SIZE : manifest->shard_size);
    return merge_classes(job, err);
}

static sl_status remap_label(const merge_job *job, int32_t *label, bool *changed, sl_error *err)
{
    size_t count = job->input.summary.class_count;
    if (!count || *label < 0)
        return SL_OK;
    if ((size_t)*label >= count)
        return sl_fail(err, SL_INVALID, "its label %" PRId32 " has no class name; check the label map",
                       *label);
    int32_t new_label = job->new_labels[job->input_index][*label];
    *changed |= new_label != *label;
    *label = new_label;
    return SL_OK;
}

static sl_status relabel_record(merge_job *job, sl_record_info *info, sl_record *parsed, bool *changed,
                                sl_error *err)
{
    SL_TRY(SL_RESERVE(job->boxes, job->box_capacity, info->box_count, err));
    for (size_t i = 0; i < info->box_count; i++) {
        job->boxes[i] = info->boxes[i];
        SL_TRY(remap_label(job, &job->boxes[i].label, changed, err));
    }
    info->boxes = job->boxes;
    for (size_t i = 0; i < parsed->box_count; i++)
        SL_TRY(remap_label(job, &parsed->boxes[i].label, changed, err));
    if (job->detection)
        return SL_OK;
    SL_TRY(remap_label(job, &info->label, changed, err));
    return remap_label(job, &parsed->datum.label, changed, err);
}

static sl_status relabel_tokens(merge_job *job, sl_datum *sequence, bool *changed, sl_error *err)
{
    SL_TRY(sl_sequence_validate(sequence, job->input.summary.class_count, err));
    SL_TRY(SL_RESERVE(job->tokens, job->token_capacity, sequence->float_count, err));
    for (size_t i = 0; i < sequence->float_count; i++) {
        int32_t token = (int32_t)sl_datum_get_float(sequence, i);
        SL_TRY(remap_label(job, &token, changed, err));
        job->tokens[i] = (float)token;
    }
    *sequence = sl_datum_from_tokens(job->tokens, sequence->float_count);
    return SL_OK;
}

/* A store has one channel order. */
static sl_status swap_red_and_blue(merge_job *job, sl_datum *datum, sl_error *err)
{
    if (!datum->data.size)
        return sl_fail(err, SL_UNSUPPORTED, "its floats are in another colour order than those of %s",
                       job->paths[0]);
    size_t plane_size = (size_t)datum->height * (size_t)datum->width;
    job->planes.size = 0;
    SL_TRY(sl_buffer_append(&job->planes, datum->data.data, datum->data.size, err));
    memcpy(job->planes.data, datum->data.data + 2 * plane_size, plane_size);
    memcpy(job->planes.data + 2 * plane_size, datum->data.data, plane_size);
    datum->data = sl_buffer_get_bytes(&job->planes);
    return SL_OK;
}

/* The new key is the record's new number, then the old key's suffix after its number. */
static sl_status renumber_key(merge_job *job, sl_bytes *key, sl_error *err)
{
    size_t digits = 0;
    while (digits < key->size && key->data[digits] >= '0' && key->data[digits] <= '9')
        digits++;
    size_t prefix_length = digits == key->size ? digits : digits && key->data[digits] == '_' ? digits + 1 : 0;
    int width = SL_MAX(8, snprintf(nullptr, 0, "%" PRIu64, job->merged.records - 1));
    job->key.size = 0;
    SL_TRY(sl_buffer_printf(&job->key, err, "%0*" PRIu64 "%s", width, job->copied_count++,
                            prefix_length < key->size ? "_" : ""));
    SL_TRY(sl_buffer_append(&job->key, key->data + prefix_length, key->size - prefix_length, err));
    *key = (sl_bytes){job->key.data, SL_MIN(job->key.size, SL_MAX_KEY_BYTES)};
    return SL_OK;
}

static sl_status copy_record(void *context, const input_record *record, sl_error *err)
{
    merge_job *job = context;
    sl_record_info info = record->info;
    sl_datum *datum = &record->parsed->datum;
    bool changed = false;
    SL_TRY(job->merged.sequences ? relabel_tokens(job, datum, &changed, err)
                                 : relabel_record(job, &info, record->parsed, &changed, err));
    job->relabeled_count += changed;
    bool swapped = job->input.summary.rgb != job->merged.rgb && !datum->encoded && datum->channels >= 3;
    if (swapped)
        SL_TRY(swap_red_and_blue(job, datum, err));
    if (changed || swapped)
        SL_TRY(sl_record_pack(record->parsed, &job->value, err));
    SL_TRY(renumber_key(job, &info.key, err));
    return output_add(&job->output, &info,
                      changed || swapped ? sl_buffer_get_bytes(&job->value) : record->value, err);
}

static sl_status copy_input(merge_job *job, sl_error *err)
{
    return input_store_read(&job->input, "Merging", copy_record, job, err);
}

static sl_status for_each_input(merge_job *job, sl_status (*action)(merge_job *, sl_error *), sl_error *err)
{
    for (job->input_index = 0; job->input_index < job->count; job->input_index++) {
        SL_TRY(input_store_open(job->paths[job->input_index], &job->options.input, &job->input, err));
        sl_status status = action(job, err);
        input_store_close(&job->input);
        SL_TRY(status);
    }
    return SL_OK;
}

static sl_status run_merge(void *context, const sl_staging *staging, sl_error *err)
{
    merge_job *job = context;
    job->labels_by_name = json_object();
    job->new_labels = sl_arena_alloc(&job->arena, job->count, sizeof *job->new_labels);
    if (!job->labels_by_name || !job->new_labels)
        return sl_fail_memory(err);
    SL_TRY(for_each_input(job, scan_input, err));
    SL_TRY(
        output_create(staging->content.text, &job->merged, &job->defaults, &job->options, &job->output, err));
    SL_TRY(for_each_input(job, copy_input, err));
    return output_finish(&job->output, err);
}

static sl_status print_report(const merge_job *job, const char *output_path, sl_error *err)
{
    if (!job->options.json) {
        output_print(&job->output, output_path);
        printf("%zu classes; %" PRIu64 " records were relabelled.\n", job->merged.class_count,
               job->relabeled_count);
        return SL_OK;
    }
    json_t *result = output_to_json(&job->output, output_path);
    if (json_object_set_new(result, "relabelled", json_integer((json_int_t)job->relabeled_count)) == 0)
        return sl_json_print(result, err);
    json_decref(result);
    return sl_fail_memory(err);
}

sl_status dbtool_merge(int argc, char **argv, sl_error *err)
{
    merge_job job = {.paths = argv};
    const sl_syntax syntax = {
        .usage = "dbtool merge STORE STORE... OUT [options]",
        .description =
            "Copies stores or bare Caffe databases, one after another, to a new store. Classes are "
            "matched by\n"
            "name: the first store keeps its labels, and new classes follow. Keys are renumbered.",
        .examples = "  dbtool merge voc07/trainval voc12/trainval data/voc0712\n",
        .min_operands = 3,
        .max_operands = INT32_MAX,
    };
    SL_TRY(parse_with_output_options(syntax, &job.options, &argc, argv, err));
    job.count = (size_t)argc - 1;
    sl_status status = run_staged(argv[job.count], run_merge, &job, err);
    if (status == SL_OK)
        status = print_report(&job, argv[job.count], err);
    output_close(&job.output);
    free(job.names);
    free(job.boxes);
    free(job.tokens);
    json_decref(job.labels_by_name);
    sl_arena_free(&job.arena);
    sl_buffer_free(&job.key);
    sl_buffer_free(&job.value);
    sl_buffer_free(&job.planes);
    return status;
}
