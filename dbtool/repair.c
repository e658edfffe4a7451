#include <inttypes.h>
#include <stdio.h>

#include "common/base/print_escaped.h"
#include "common/base/progress.h"
#include "common/image/decode.h"
#include "common/store/salvage.h"
#include "dbtool/commands.h"
#include "dbtool/shared/output.h"

typedef struct repair_job {
    output_options options;
    const char *path, *directory; /* The input path, and the output's staging directory. */
    sl_manifest manifest;
    sl_store_summary output_summary;
    sl_labelmap map;
    output_store output;
    sl_record parsed;
    sl_image_decoder decoder;
    sl_progress progress;
    json_t *corruption, *unchecked; /* The latter holds ranges of output record numbers. */
    uint64_t lost_count, unchecked_count, unindexed_count;
    bool loss_is_inexact, names_unchecked;
} repair_job;

static sl_status record_corruption(void *context, const sl_corruption *corruption, sl_error *err)
{
    repair_job *job = context;
    job->lost_count += corruption->lost_count;
    job->loss_is_inexact |= corruption->loss_unknown;
    const sl_record_info *info = corruption->info;
    json_t *entry = json_pack(
        "{so sI so* so* so*}", "problem", sl_json_from_string(corruption->message), "lost",
        (json_int_t)corruption->lost_count, "record",
        info && corruption->record != UINT64_MAX ? json_integer((json_int_t)corruption->record) : nullptr,
        "key", info ? sl_json_from_bytes(info->key) : nullptr, "source",
        info && info->source.size ? sl_json_from_bytes(info->source) : nullptr);
    return json_array_append_new(job->corruption, entry) ? sl_fail_memory(err) : stop_if_interrupted(err);
}

static sl_status mark_unchecked(repair_job *job, sl_error *err)
{
    json_int_t record = (json_int_t)job->progress.done;
    job->unchecked_count++;
    json_t *last =
        json_object_get(json_array_get(job->unchecked, json_array_size(job->unchecked) - 1), "last");
    if (last && json_integer_value(last) == record - 1)
        return json_integer_set(last, record) ? sl_fail_memory(err) : SL_OK;
    json_t *range = json_pack("{sI sI}", "first", record, "last", record);
    return json_array_append_new(job->unchecked, range) ? sl_fail_memory(err) : SL_OK;
}

/* The remains of a corrupt manifest are the last fallback for class names. */
static sl_status recover_class_names(repair_job *job, sl_error *err)
{
    const sl_store_summary *recovered = &job->manifest.summary;
    bool manifest_is_valid = job->manifest.shard_count > 0;
    if (manifest_is_valid && !job->options.input.labels)
        return SL_OK;
    if (!manifest_is_valid)
        job->output_summary.class_count = 0;
    sl_status status =
        input_load_class_names(job->path, &job->options.input, &job->map, &job->output_summary, err);
    if (status != SL_OK && job->options.input.labels)
        return status;
    if (status != SL_OK)
        SL_TRY(record_corruption(job, &(sl_corruption){.message = err->message}, err));
    if (!job->output_summary.class_count)
        job->output_summary.class_count = recovered->class_count;
    job->names_unchecked = !manifest_is_valid && !recovered->bare && !job->options.input.labels &&
                           job->output_summary.class_count;
    return SL_OK;
}

static sl_token_unit infer_token_unit(const sl_store_summary *summary)
{
    if (!summary->class_count || strcmp(summary->class_names[0], SL_BOUNDARY_TOKEN) != 0)
        return SL_NO_TOKENS;
    for (size_t i = 1; i < summary->class_count; i++) {
        const char *token = summary->class_names[i];
        if (*token && token[sl_utf8_get_char_length(token)])
            return SL_TOKEN_WORDS;
    }
    return SL_TOKEN_CHARACTERS;
}

static sl_status start_output(repair_job *job, sl_error *err)
{
    job->output_summary = job->manifest.summary;
    if (!job->manifest.shard_count) {
        job->output_summary.kind = job->parsed.kind;
        job->output_summary.rgb |= job->options.input.rgb;
    }
    SL_TRY(recover_class_names(job, err));
    /* Without a manifest, only the vocabulary shows that these are sequences. */
    if (!job->manifest.shard_count && !job->output_summary.sequences)
        job->output_summary.sequences = infer_token_unit(&job->output_summary);
    return output_create(job->directory, &job->output_summary, &job->manifest, &job->options, &job->output,
                         err);
}

/* Without a checksum, the best validation is that the record parses and its image decodes. */
static sl_status validate_record(repair_job *job, const sl_salvaged_record *salvaged, sl_error *err)
{
    SL_TRY(sl_record_view(salvaged->value, &job->parsed, err));
    if (job->output.writer)
        SL_TRY(check_record_kind(&job->parsed, job->output_summary.kind, err));
    if (salvaged->verified || !job->parsed.datum.encoded)
        return SL_OK;
    sl_image_info image;
    sl_status status = sl_image_check(&job->decoder, job->parsed.datum.data, &image, err);
    return status == SL_UNSUPPORTED ? SL_OK : status;
}

static sl_status copy_salvaged_record(void *context, const sl_salvaged_record *salvaged, sl_error *err)
{
    repair_job *job = context;
    SL_TRY(stop_if_interrupted(err));
    sl_status status = validate_record(job, salvaged, err);
    if (status == SL_NO_MEMORY)
        return status;
    if (status != SL_OK && !salvaged->has_index_info) {
        sl_corruption corruption = {
            .message = err->message, .lost_count = 1, .info = &salvaged->info, .record = UINT64_MAX};
        return record_corruption(job, &corruption, err);
    }
    if (!job->output.writer)
        SL_TRY(start_output(job, err));
    if (!salvaged->verified)
        SL_TRY(mark_unchecked(job, err));
    job->unindexed_count += !salvaged->has_index_info && !job->manifest.summary.bare;
    sl_progress_add(&job->progress, 1);
    sl_record_info info =
        salvaged->has_index_info ? salvaged->info : describe_record(salvaged->info.key, &job->parsed);
    return output_add(&job->output, &info, salvaged->value, err);
}

static sl_status run_repair(void *context, const sl_staging *staging, sl_error *err)
{
    repair_job *job = context;
    job->directory = staging->content.text;
    job->progress = sl_progress_start("Salvaging", "records", 0);
    sl_status status = sl_store_salvage(
        job->path, &job->manifest, &(sl_salvage_visitor){copy_salvaged_record, record_corruption, job}, err);
    sl_progress_cancel(&job->progress);
    SL_TRY(status);
    if (job->output.writer)
        return output_finish(&job->output, err);
    const char *first = json_string_value(json_object_get(json_array_get(job->corruption, 0), "problem"));
    return sl_fail(err, SL_CORRUPT, "%s: no record can be read (%s); restore it from a copy", job->path,
                   first ? first : "it is empty");
}

static void print_corruption(json_t *entry)
{
    json_t *record = json_object_get(entry, "record");
    const char *key = json_string_value(json_object_get(entry, "key"));
    const char *source = json_string_value(json_object_get(entry, "source"));
    fputs(json_integer_value(json_object_get(entry, "lost")) ? "Lost: " : "Damage: ", stdout);
    if (record)
        printf("record %" PRId64 ", ", (int64_t)json_integer_value(record));
    if (key) {
        fputs("key ", stdout);
        sl_print_escaped_string(key);
        fputs(source ? ", from " : "", stdout);
        sl_print_escaped_string(source);
        fputs(": ", stdout);
    }
    puts(json_string_value(json_object_get(entry, "problem")));
}

static void print_report(const repair_job *job, const char *output_path)
{
    for (size_t i = 0; i < json_array_size(job->corruption); i++)
        print_corruption(json_array_get(job->corruption, i));
    for (size_t i = 0; i < json_array_size(job->unchecked); i++) {
        json_t *range = json_array_get(job->unchecked, i);
        printf("Unchecked: no checksum covers records %" PRId64 " to %" PRId64 " of %s\n",
               (int64_t)json_integer_value(json_object_get(range, "first")),
               (int64_t)json_integer_value(json_object_get(range, "last")), output_path);
    }
    if (job->names_unchecked)
        puts("Unchecked: no checksum covers the class names");
    if (!job->output_summary.class_count && !job->manifest.summary.bare && !job->manifest.shard_count)
        puts("Lost: the class names and colour order, which --labels and --rgb can give");
    if (job->unindexed_count)
        printf("Lost: the original ids of %" PRIu64
               " records, and their sources except where keys hold them\n",
               job->unindexed_count);
    output_print(&job->output, output_path);
    printf("%" PRIu64 " records were lost%s.\n", job->lost_count,
           job->loss_is_inexact ? " for certain; the damage hides whether there were more" : "");
}

static json_t *create_json_report(const repair_job *job, const char *output_path)
{
    return json_pack("{so sI sI sb sO sI sO sI sb}", "path", sl_json_from_string(output_path), "records",
                     (json_int_t)job->progress.done, "lost", (json_int_t)job->lost_count, "lost_is_exact",
                     !job->loss_is_inexact, "damage", job->corruption, "unchecked",
                     (json_int_t)job->unchecked_count, "unchecked_records", job->unchecked, "without_index",
                     (json_int_t)job->unindexed_count, "classes_unchecked", job->names_unchecked);
}

static sl_status check_output_outside_input(const char *path, const char *output_path, sl_error *err)
{
    if (sl_file_get_kind(path) != SL_DIRECTORY)
        return sl_fail(err, SL_NOT_FOUND, "%s: there is no such store; check the path", path);
    sl_path input, existing, absolute;
    SL_TRY(sl_get_absolute_path(path, input.text, sizeof input.text, err));
    SL_TRY(sl_path_format(&existing, err, "%s", output_path));
    for (size_t steps = strlen(output_path); steps && sl_file_get_kind(existing.text) == SL_ABSENT; steps--)
        SL_TRY(sl_path_get_parent(&existing, existing.text, err));
    if (sl_get_absolute_path(existing.text, absolute.text, sizeof absolute.text, err) != SL_OK)
        return SL_OK; /* Staging will report the error. */
    sl_path_trim_slashes(&input);
    size_t length = strlen(input.text);
    if (strncmp(absolute.text, input.text, length) == 0 &&
        (!absolute.text[length] || absolute.text[length] == '/'))
        return sl_fail(err, SL_USAGE, "%s: repair never writes to its input; name an output outside %s",
                       output_path, path);
    return SL_OK;
}

sl_status dbtool_repair(int argc, char **argv, sl_error *err)
{
    repair_job job = {0};
    const sl_syntax syntax = {
        .usage = "dbtool repair STORE OUT [options]",
        .description =
            "Copies every readable record of a corrupt store or bare Caffe database to a new store. It "
            "lists\n"
            "what was lost, and which records no checksum covers. STORE is not changed.",
        .examples = "  dbtool repair data/train data/train-repaired\n"
                    "  dbtool repair broken_lmdb data/rescued --json > losses.json\n",
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(parse_with_output_options(syntax, &job.options, &argc, argv, err));
    SL_TRY(check_output_outside_input(argv[0], argv[1], err));
    job.path = argv[0];
    job.corruption = json_array();
    job.unchecked = json_array();
    sl_status status =
        job.corruption && job.unchecked ? run_staged(argv[1], run_repair, &job, err) : sl_fail_memory(err);
    if (status == SL_OK && job.options.json)
        status = sl_json_print(create_json_report(&job, argv[1]), err);
    else if (status == SL_OK)
        print_report(&job, argv[1]);
    output_close(&job.output);
    sl_manifest_free(&job.manifest);
    sl_labelmap_free(&job.map);
    sl_record_free(&job.parsed);
    sl_image_decoder_free(&job.decoder);
    json_decref(job.corruption);
    json_decref(job.unchecked);
    return status;
}
