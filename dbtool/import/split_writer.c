/* Writes one split's store, with its warning and reject journals and its label map. */
#include <inttypes.h>

#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/platform/cpu.h"
#include "common/platform/process.h"
#include "common/store/comparators.h"
#include "common/store/store_files.h"
#include "common/store/writer.h"
#include "dbtool/import/job.h"
#include "dbtool/import/journal.h"
#include "dbtool/import/pipeline.h"
#include "dbtool/shared/records.h"
#include "formats/caffe/labelmap.h"

/* Small records arrive so fast that reading the clock for each would be measurable. */
enum { PROGRESS_STEP = 16 };
enum { MAX_BAD_PERCENT = 10, MIN_BAD_BUDGET = 10 };

typedef struct split_job {
    import_job *job;
    const import_output *target;
    sl_store_writer *writer;
    const sl_manifest *manifest; /* The writer's. */
    import_journal warnings, rejects;
    import_pipeline *pipeline;
    sl_progress progress;
    uint64_t base_records;
    uint64_t position, first_position; /* Entries before first_position are already in sealed shards. */
    uint64_t first_key;
    size_t key_digits;
    sl_buffer key;
} split_job;

static sl_status sync_journals(void *context, sl_error *err)
{
    split_job *split = context;
    SL_TRY(journal_sync(&split->warnings, err));
    return journal_sync(&split->rejects, err);
}

/* Keys continue from the base store's, and are as wide as Caffe's unless more digits are needed to keep them
 * sorted. */
static sl_status init_keys(split_job *split, sl_error *err)
{
    const import_output *output = split->target;
    if (output->base) {
        enum { MAX_KEY_DIGITS = 15 };
        SL_TRY(sl_store_read_key(output->base, split->base_records - 1, &split->key, err));
        uint64_t last = 0;
        const uint8_t *key = split->key.data;
        for (size_t i = 0; i < SL_MIN(split->key.size, MAX_KEY_DIGITS) && key[i] >= '0' && key[i] <= '9'; i++)
            last = last * 10 + (key[i] - '0');
        split->first_key = SL_MAX(last + 1, split->base_records);
        split->key.size = 0;
    }
    const import_input *input = &split->job->input;
    for (uint64_t last = split->first_key + SL_MAX(output->split->expected_samples, 1) - 1; last; last /= 10)
        split->key_digits++;
    if (!input->database)
        split->key_digits = SL_MAX(split->key_digits, (size_t)input->dataset.format->key_digits);
    return SL_OK;
}

static sl_status make_key(split_job *split, const import_item *item, sl_error *err)
{
    sl_buffer *key = &split->key;
    SL_TRY(sl_buffer_resize(key, split->key_digits, err));
    uint64_t number = split->first_key + item->position;
    for (size_t i = key->size; i--; number /= 10)
        key->data[i] = (uint8_t)('0' + number % 10);
    if (split->job->input.raw)
        return SL_OK;
    SL_TRY(sl_buffer_append(key, "_", 1, err));
    sl_bytes source = item->info.source;
    return sl_buffer_append(key, source.data, SL_MIN(source.size, SL_MAX_KEY_BYTES - key->size), err);
}

/* The keys of a store that was appended to may restart in each shard. */
static sl_status copy_key(split_job *split, sl_bytes key, sl_error *err)
{
    if (sl_bytes_compare(key, sl_buffer_get_bytes(&split->key)) <= 0)
        SL_TRY(sl_store_end_shard(split->writer, err));
    split->key.size = 0;
    return sl_buffer_append(&split->key, key.data, key.size, err);
}

static sl_status reject_item(split_job *split, const import_item *item, sl_error *err)
{
    import_job *job = split->job;
    if (item->status == SL_NO_MEMORY)
        return sl_fail(err, SL_NO_MEMORY, "%s", item->error.message);
    sl_log("%s: %s", job->request->skip_bad ? "Skipped" : "Error", item->error.message);
    if (!job->request->skip_bad) {
        if (!job->error_count++)
            job->first_error = item->error;
        return SL_OK;
    }
    sl_bytes source = item->info.source.size ? item->info.source : item->info.key;
    return journal_add(&split->rejects,
                       json_pack("{sI so so}", "record", (json_int_t)split->manifest->summary.records,
                                 "source", sl_json_from_bytes(source), "reason",
                                 sl_json_from_string(item->error.message)),
                       err);
}

static sl_status add_warnings(split_job *split, const import_item *item, sl_error *err)
{
    json_int_t record = (json_int_t)split->manifest->summary.records - 1;
    for (const import_warning *warning = item->warnings;
         warning && warning < item->warnings + item->warning_count; warning++)
        SL_TRY(journal_add(&split->warnings,
                           json_pack("{sI ss so so}", "record", record, "note",
                                     sl_sample_warning_get_name(warning->kind), "source",
                                     sl_json_from_bytes(item->info.source), "detail",
                                     sl_json_from_string(warning->detail)),
                           err));
    return SL_OK;
}

static sl_status add_dataset_warning(void *context, sl_sample_warning warning, const char *source,
                                     const char *detail, sl_error *err)
{
    return journal_add(context,
                       json_pack("{ss so so}", "note", sl_sample_warning_get_name(warning), "source",
                                 sl_json_from_string(source), "detail", sl_json_from_string(detail)),
                       err);
}

static sl_status store_item(void *context, import_item *item, sl_error *err)
{
    split_job *split = context;
    import_job *job = split->job;
    if ((item->position + 1 - split->first_position) % PROGRESS_STEP == 0)
        sl_progress_add(&split->progress, PROGRESS_STEP);
    if (item->status != SL_OK)
        return reject_item(split, item, err);
    if (job->error_count)
        return SL_OK;
    size_t previous_shard_count = split->manifest->shard_count;
    SL_TRY(job->input.database ? copy_key(split, item->info.key, err) : make_key(split, item, err));
    item->info.key = sl_buffer_get_bytes(&split->key);
    SL_TRY(sl_store_add(split->writer, &item->info, sl_buffer_get_bytes(&item->value), err));
    if (split->manifest->shard_count > previous_shard_count) {
        SL_TRY(save_job_fingerprint(job, err));
        job->resumable = true;
    }
    if (job->request->check_size && !split->manifest->summary.shape.width)
        return sl_fail(err, SL_INVALID, "%s: is not of the same size as the images before it; resize them",
                       item->entry.sample->file->display_name);
    return add_warnings(split, item, err);
}

static sl_status check_interrupt(sl_error *err)
{
    return sl_is_interrupted() ? sl_fail(err, SL_INTERRUPTED, "interrupted; the output is unchanged") : SL_OK;
}

static sl_status submit_entry(void *context, const import_entry *entry, sl_error *err)
{
    split_job *split = context;
    SL_TRY(check_interrupt(err));
    uint64_t position = split->position++;
    return position < split->first_position ? SL_OK : pipeline_add(split->pipeline, entry, position, err);
}

static sl_status open_writer(split_job *split, sl_error *err)
{
    const import_job *job = split->job;
    const import_output *output = split->target;
    const sl_manifest *base = output->base ? sl_store_get_manifest(output->base) : nullptr;
    uint64_t shard_size = job->request->shard_size;
    sl_store_settings settings = {
        .backend = base ? base->summary.backend : job->request->backend,
        .shard_size = shard_size != SHARD_SIZE_UNSET ? shard_size
                      : base                         ? base->shard_size
                                                     : 0,
        .kind = job->input.kind,
        .rgb = input_is_rgb_preserved(&job->input),
        .sequences = job->input.sequences,
        .class_names = job->input.class_names,
        .class_count = job->input.class_count,
        .class_ids = job->input.class_ids,
        .split = base          ? base->split
                 : job->nested ? output->split->name
                               : nullptr,
        .before_seal = sync_journals,
        .context = split,
    };
    SL_TRY(sl_store_resume(output->staging_path.text, &settings, base, &split->writer, err));
    split->manifest = sl_store_writer_get_manifest(split->writer);
    split->base_records = base ? base->summary.records : 0;
    return SL_OK;
}

static sl_status open_journals(split_job *split, sl_error *err)
{
    const import_output *output = split->target;
    const char *store = output->staging_path.text, *base = output->base ? output->path.text : nullptr;
    uint64_t records = split->manifest->summary.records, sealed = records - split->base_records;
    if (!sealed) {
        SL_TRY(journal_start(&split->warnings, store, base, SL_NOTES_FILE, err));
        return journal_start(&split->rejects, store, base, SL_REJECTS_FILE, err);
    }
    SL_TRY(journal_resume(&split->warnings, store, base, SL_NOTES_FILE, records, err));
    SL_TRY(journal_resume(&split->rejects, store, base, SL_REJECTS_FILE, records, err));
    split->first_position = sealed + split->rejects.resumed_count;
    sl_log("Resuming %s after %" PRIu64 " records", output->path.text, sealed);
    return SL_OK;
}

/* Copying pixels is faster than handing them to another thread. */
static int get_worker_count(const import_job *job)
{
    const import_transform *transform = &job->request->transform;
    if (job->input.raw && transform->encoding <= ENCODE_RAW && !transform->width)
        return 0;
    return job->request->threads ? (int)job->request->threads : sl_cpu_get_core_count();
}

static sl_status write_records(split_job *split, sl_error *err)
{
    const import_input *input = &split->job->input;
    SL_TRY(init_keys(split, err));
    SL_TRY(pipeline_open(input, get_worker_count(split->job), store_item, split, &split->pipeline, err));
    SL_TRY(input_read(input, split->target->split, submit_entry, split, err));
    return pipeline_finish(split->pipeline, err);
}

/* The store is valid without the links, so a file system that lacks them is not an error. */
static void expose_to_caffe(const split_job *split)
{
    sl_error link_error;
    const char *path = split->target->path.text;
    if (split->manifest->shard_count == 1 &&
        sl_store_link_first_shard(split->target->staging_path.text, &link_error) != SL_OK)
        sl_log("Warning: give Caffe the path %s/%s, because of this: %s", path, sl_shard_format_name(0).text,
               link_error.message);
}

/* Many bad images have a common cause, such as an unmounted disk. A small split may lose a larger share,
 * unless it would replace a store. */
static sl_status check_reject_budget(const split_job *split, sl_error *err)
{
    const import_request *request = split->job->request;
    uint64_t rejected = split->position - (split->manifest->summary.records - split->base_records);
    uint64_t budget = SL_DIV_UP(split->position * MAX_BAD_PERCENT, 100);
    if (request->max_bad)
        budget = (uint64_t)request->max_bad;
    else if (!request->overwrite)
        budget = SL_MAX(budget, MIN_BAD_BUDGET);
    if (rejected <= budget)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: nothing was imported, because %" PRIu64 " of %" PRIu64
                   " records for %s are bad and --skip-bad allows %" PRIu64
                   "; fix the errors above, or give --max-bad %" PRIu64,
                   request->source, rejected, split->position, split->target->path.text, budget, rejected);
}

static sl_status finish_store(split_job *split, sl_error *err)
{
    const import_job *job = split->job;
    const import_input *input = &job->input;
    const import_output *output = split->target;
    if (split->manifest->summary.records == split->base_records)
        return sl_fail(err, SL_INVALID, "%s: there are no records to store in %s; check the source",
                       job->request->source, output->path.text);
    SL_TRY(check_reject_budget(split, err));
    SL_TRY(sl_store_end_shard(split->writer, err));
    if (output == job->outputs && !input->database)
        SL_TRY(sl_dataset_visit_warnings(&input->dataset, add_dataset_warning, &split->warnings, err));
    SL_TRY(sync_journals(split, err));
    SL_TRY(save_job_fingerprint(split->job, err));
    sl_path labelmap;
    SL_TRY(sl_path_join(&labelmap, output->staging_path.text, SL_LABELMAP_FILE, err));
    if (input->class_count)
        SL_TRY(sl_labelmap_write(labelmap.text, input->class_names, input->class_count, err));
    SL_TRY(sl_store_finish(split->writer, err));
    if (job->request->for_caffe)
        expose_to_caffe(split);
    if (output->base && !input->sequences && sl_store_get_summary(output->base)->shape.width &&
        !split->manifest->summary.shape.width)
        sl_log("Warning: the images in %s are no longer all of one size", output->path.text);
    return check_interrupt(err);
}

static sl_status write_store(split_job *split, const char *task, sl_error *err)
{
    SL_TRY(open_writer(split, err));
    SL_TRY(open_journals(split, err));
    uint64_t expected = split->target->split->expected_samples;
    split->progress = sl_progress_start(task, split->job->input.sequences ? "sequences" : "images",
                                        expected - SL_MIN(split->first_position, expected));
    SL_TRY(write_records(split, err));
    if (split->job->error_count)
        return SL_OK;
    SL_TRY(finish_store(split, err));
    split->progress.done = split->position - split->first_position;
    return SL_OK;
}

sl_status import_split(import_job *job, const import_output *output, sl_error *err)
{
    sl_path task;
    SL_TRY(sl_path_format(&task, err, "Importing %s", output->path.text));
    split_job split = {.job = job, .target = output};
    sl_status status = write_store(&split, task.text, err);
    if (status == SL_OK && !job->error_count)
        sl_progress_finish(&split.progress);
    else
        sl_progress_cancel(&split.progress);
    pipeline_close(split.pipeline);
    sl_store_writer_close(split.writer);
    journal_close(&split.warnings);
    journal_close(&split.rejects);
    sl_buffer_free(&split.key);
    return status;
}
