#include "common/store/verify.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/thread_pool.h"
#include "common/image/decode.h"
#include "common/platform/cpu.h"
#include "common/platform/thread.h"
#include "common/store/manifest.h"
#include "dbtool/commands.h"
#include "formats/caffe/labelmap.h"

/* Tasks run in batches, after each of which their errors are appended in order. */
enum { TASKS_PER_BATCH = 256, RECORDS_PER_TASK = 32, MAX_RECORD_ERRORS = 100, MAX_WORKERS = 32 };

typedef struct task_result {
    json_t *errors;
    bool out_of_memory;
} task_result;

typedef struct worker_scratch {
    sl_buffer value;
    sl_record record;
    sl_image_decoder decoder;
} worker_scratch;

typedef struct verify_job verify_job;
typedef sl_status verify_task(verify_job *job, uint64_t task, worker_scratch *scratch, json_t *errors,
                              sl_error *err);

struct verify_job {
    bool json, deep;
    sl_pool *pool;
    sl_store *store;
    sl_record_kind kind;
    json_t *errors;
    verify_task *run;
    uint64_t batch_start;
    sl_mutex lock; /* Guards `progress`. */
    sl_progress progress;
    task_result task_results[TASKS_PER_BATCH];
    worker_scratch scratch[MAX_WORKERS];
};

static sl_status add_error(void *errors, const char *message, sl_error *err)
{
    return json_array_append_new(errors, sl_json_from_string(message)) ? sl_fail_memory(err) : SL_OK;
}

static void advance_progress(verify_job *job, uint64_t amount)
{
    sl_mutex_lock(&job->lock);
    sl_progress_add(&job->progress, amount);
    sl_mutex_unlock(&job->lock);
}

static sl_status check_shard(verify_job *job, uint64_t shard, worker_scratch *, json_t *errors, sl_error *err)
{
    SL_TRY(sl_store_verify_shard(job->store, shard, nullptr, add_error, errors, err));
    advance_progress(job, sl_store_get_manifest(job->store)->shards[shard].records);
    return SL_OK;
}

static sl_status check_content(const verify_job *job, worker_scratch *scratch, sl_error *err)
{
    SL_TRY(sl_record_view(sl_buffer_get_bytes(&scratch->value), &scratch->record, err));
    SL_TRY(check_record_kind(&scratch->record, job->kind, err));
    sl_image_info image;
    const sl_datum *datum = &scratch->record.datum;
    return job->deep && datum->encoded ? sl_image_check(&scratch->decoder, datum->data, &image, err) : SL_OK;
}

static sl_status check_records(verify_job *job, uint64_t task, worker_scratch *scratch, json_t *errors,
                               sl_error *err)
{
    uint64_t first = task * RECORDS_PER_TASK,
             end = SL_MIN(first + RECORDS_PER_TASK, sl_store_count_records(job->store));
    for (uint64_t record = first; record < end; record++) {
        sl_status status = sl_store_read(job->store, record, &scratch->value, err);
        if (status == SL_CORRUPT && !sl_store_get_summary(job->store)->bare && json_array_size(job->errors))
            continue; /* The check of its shard has already reported it. */
        if (status == SL_OK)
            status = check_content(job, scratch, err);
        if (status == SL_NO_MEMORY)
            return status;
        if (status != SL_OK) {
            sl_error_add_prefix(err, "%s: record %" PRIu64, sl_store_get_path(job->store), record);
            SL_TRY(add_error(errors, err->message, err));
        }
    }
    advance_progress(job, end - first);
    return SL_OK;
}

static void run_task(void *context, size_t task, int worker)
{
    verify_job *job = context;
    sl_error err;
    task_result *result = &job->task_results[task];
    result->out_of_memory =
        job->run(job, job->batch_start + task, &job->scratch[worker], result->errors, &err) != SL_OK;
}

static sl_status run_batch(verify_job *job, size_t task_count, sl_error *err)
{
    bool failed = false;
    for (size_t i = 0; i < task_count; i++)
        job->task_results[i] = (task_result){.errors = json_array()};
    sl_pool_run(job->pool, task_count, run_task, job);
    for (size_t i = 0; i < task_count; i++) {
        failed |=
            job->task_results[i].out_of_memory || json_array_extend(job->errors, job->task_results[i].errors);
        json_decref(job->task_results[i].errors);
    }
    return failed ? sl_fail_memory(err) : SL_OK;
}

static sl_status run_checks(verify_job *job, const char *title, verify_task *run, uint64_t task_count,
                            size_t max_errors, sl_error *err)
{
    job->run = run;
    job->progress = sl_progress_start(title, "records", sl_store_count_records(job->store));
    size_t initial_error_count = json_array_size(job->errors);
    sl_status status = SL_OK;
    for (job->batch_start = 0; job->batch_start < task_count && status == SL_OK;
         job->batch_start += TASKS_PER_BATCH) {
        if (json_array_size(job->errors) - initial_error_count >= max_errors) {
            status = add_error(job->errors, "later records were not checked; 'dbtool repair' lists all", err);
            break;
        }
        status = run_batch(job, SL_MIN(task_count - job->batch_start, TASKS_PER_BATCH), err);
    }
    sl_progress_cancel(&job->progress);
    return status;
}

/* The label map exists for Caffe and has no checksum, so it is compared with the manifest. */
static sl_status check_labelmap(const sl_store *store, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(store);
    sl_path path;
    SL_TRY(sl_path_join(&path, sl_store_get_path(store), SL_LABELMAP_FILE, err));
    if (!summary->class_count || sl_file_get_kind(path.text) == SL_ABSENT)
        return SL_OK;
    return sl_labelmap_check(path.text, summary->class_names, summary->class_count, err);
}

static sl_status check_bare_files(const sl_store *store, sl_error *err)
{
    const sl_store_backend *backend = sl_store_get_manifest(store)->backend;
    return backend->check_bare ? backend->check_bare(sl_store_get_path(store), err) : SL_OK;
}

static sl_status check_store(verify_job *job, sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(job->store);
    SL_TRY(run_checks(job, "Verifying", check_shard, sl_store_get_manifest(job->store)->shard_count, SIZE_MAX,
                      err));
    if ((summary->bare ? check_bare_files : check_labelmap)(job->store, err) != SL_OK)
        SL_TRY(add_error(job->errors, err->message, err));
    if (!summary->bare && !job->deep)
        return SL_OK;
    /* Opening a bare database has checked its structure. If its first record is bad, that is found below. */
    (void)get_record_kind(job->store, &job->kind, err);
    return run_checks(job, job->deep ? "Decoding" : "Parsing", check_records,
                      SL_DIV_UP(summary->records, RECORDS_PER_TASK), MAX_RECORD_ERRORS, err);
}

static void print_result(const verify_job *job, const char *path)
{
    for (size_t i = 0; i < json_array_size(job->errors); i++)
        sl_log("%s", json_string_value(json_array_get(job->errors, i)));
    if (job->json || !job->store || json_array_size(job->errors))
        return;
    const sl_store_summary *summary = sl_store_get_summary(job->store);
    printf("%s: OK, %" PRIu64 " records%s%s\n", path, summary->records, job->deep ? ", all decoded" : "",
           summary->bare ? " (structure only: a bare database has no checksums)" : "");
}

/* Appends the store's result to `results`. */
static sl_status verify_store(verify_job *job, const char *path, json_t *results, sl_error *err)
{
    job->store = nullptr;
    job->errors = json_array();
    sl_status status = sl_store_open(path, &job->store, err);
    if (status == SL_OK)
        status = check_store(job, err);
    else if (status != SL_NO_MEMORY && sl_has_store_files(path))
        status = add_error(job->errors, err->message, err);
    if (status == SL_OK) {
        print_result(job, path);
        const sl_store_summary *summary =
            job->store ? sl_store_get_summary(job->store) : &(sl_store_summary){0};
        json_t *result = json_pack("{so sb sb sI sO}", "path", sl_json_from_string(path), "ok",
                                   !json_array_size(job->errors), "checksums", job->store && !summary->bare,
                                   "records", (json_int_t)summary->records, "problems", job->errors);
        status = json_array_append_new(results, result) ? sl_fail_memory(err) : SL_OK;
    }
    json_decref(job->errors);
    sl_store_close(job->store);
    return status;
}

static sl_status verify_children(verify_job *job, const char *directory, json_t *results, sl_error *err)
{
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(directory, &listing, err));
    sl_status status = SL_OK;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        sl_path child;
        status = sl_path_join(&child, directory, listing.entries[i].name, err);
        if (status == SL_OK && sl_has_store_files(child.text))
            status = verify_store(job, child.text, results, err);
    }
    sl_directory_listing_free(&listing);
    return status;
}

/* The same fields as for one store, followed by each store's own result. */
static json_t *combine_results(const char *path, json_t *results)
{
    json_t *errors = json_array();
    json_int_t records = 0;
    bool checksums = true, failed = false;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *result = json_array_get(results, i);
        records += json_integer_value(json_object_get(result, "records"));
        checksums &= json_is_true(json_object_get(result, "checksums"));
        failed |= json_array_extend(errors, json_object_get(result, "problems")) != 0;
    }
    return json_pack("{so sb sb sI so sO}", "path", sl_json_from_string(path), "ok", !json_array_size(errors),
                     "checksums", checksums, "records", records, "problems", errors, "stores",
                     failed ? nullptr : results);
}

static sl_status report_result(const verify_job *job, const char *path, json_t *result, sl_error *err)
{
    if (!result)
        return sl_fail_memory(err);
    if (job->json)
        SL_TRY(sl_json_print(json_incref(result), err));
    const char *first = json_string_value(json_array_get(json_object_get(result, "problems"), 0));
    return first ? sl_fail(err, SL_CORRUPT, "%s is corrupt; the first error is: %s", path, first) : SL_OK;
}

static sl_status verify_path(verify_job *job, const char *path, json_t *results, sl_error *err)
{
    if (sl_file_get_kind(path) == SL_DIRECTORY && !sl_has_store_files(path))
        SL_TRY(verify_children(job, path, results, err));
    bool has_child_stores = json_array_size(results) > 0;
    if (!has_child_stores)
        SL_TRY(verify_store(job, path, results, err));
    json_t *result =
        has_child_stores ? combine_results(path, results) : json_incref(json_array_get(results, 0));
    sl_status status = report_result(job, path, result, err);
    json_decref(result);
    return status;
}

sl_status dbtool_verify(int argc, char **argv, sl_error *err)
{
    verify_job job = {.lock = SL_MUTEX_INIT};
    const sl_option options[] = {
        {"deep", .help = "also parse every record and decode its image", .flag = &job.deep},
        JSON_OPTION(job.json),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool verify STORE [options]",
        .description =
            "Checks every byte of the manifest, shards and indexes, and names the corrupt shards and "
            "records.\n"
            "The exit status is 1 if there are any. In a bare Caffe database it checks the structure, "
            "and that\n"
            "every record parses. Given a directory of stores, it checks each.",
        .examples = "  dbtool verify data/mnist/train\n  dbtool verify data/voc --deep\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    SL_TRY(sl_pool_open(SL_MIN(sl_cpu_get_core_count(), MAX_WORKERS), &job.pool, err));
    json_t *results = json_array();
    sl_status status = verify_path(&job, argv[0], results, err);
    json_decref(results);
    sl_pool_close(job.pool);
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        sl_buffer_free(&job.scratch[i].value);
        sl_record_free(&job.scratch[i].record);
        sl_image_decoder_free(&job.scratch[i].decoder);
    }
    return status;
}
