/* Prints the summary of an import's output stores. */
#include <inttypes.h>
#include <stdio.h>

#include "common/base/log.h"
#include "common/store/store_files.h"
#include "dbtool/import/job.h"
#include "dbtool/import/journal.h"
#include "dbtool/shared/records.h"

/* For --json. The counts and the files in the store are always complete. */
enum { MAX_LISTED_ENTRIES = 100000 };

typedef struct journal_summary {
    uint64_t total, warning_counts[SL_WARNING_KIND_COUNT];
    json_t *entries; /* NULL if nothing is to be listed. */
} journal_summary;

static sl_status count_entry(void *context, json_t *entry, sl_error *err)
{
    journal_summary *summary = context;
    const char *name = json_string_value(json_object_get(entry, "note"));
    for (int kind = 0; name && kind < SL_WARNING_KIND_COUNT; kind++)
        summary->warning_counts[kind] +=
            strcmp(name, sl_sample_warning_get_name((sl_sample_warning)kind)) == 0;
    if (summary->total++ < MAX_LISTED_ENTRIES && summary->entries &&
        json_array_append(summary->entries, entry))
        return sl_fail_memory(err);
    return SL_OK;
}

static void print_store(const char *path, const sl_manifest *manifest, const journal_summary *warnings,
                        const journal_summary *rejects)
{
    const sl_store_summary *summary = &manifest->summary;
    printf("%s: %" PRIu64 " records, ", path, summary->records);
    if (summary->boxes)
        printf("%" PRIu64 " boxes, ", summary->boxes);
    if (summary->sequences)
        printf("%" PRIu64 " tokens, a vocabulary of %zu, ", summary->tokens, summary->class_count);
    else
        printf("%zu classes, ", summary->class_count);
    printf("%zu shard%s\n", manifest->shard_count, manifest->shard_count == 1 ? "" : "s");
    for (int kind = 0; kind < SL_WARNING_KIND_COUNT; kind++)
        if (warnings->warning_counts[kind])
            printf("  %" PRIu64 " %s\n", warnings->warning_counts[kind],
                   sl_sample_warning_get_description((sl_sample_warning)kind));
    if (warnings->total)
        printf("  These are listed in %s/" SL_NOTES_FILE "\n", path);
    if (rejects->total)
        printf("  %" PRIu64 " %s were skipped, and are listed in %s/" SL_REJECTS_FILE "\n", rejects->total,
               summary->sequences ? "lines" : "images", path);
}

static json_t *create_store_json(const import_output *output, const sl_manifest *manifest,
                                 const journal_summary *warnings, const journal_summary *rejects)
{
    json_t *counts = json_object();
    int failed = 0;
    for (int kind = 0; kind < SL_WARNING_KIND_COUNT; kind++)
        failed |= json_object_set_new(counts, sl_sample_warning_get_name((sl_sample_warning)kind),
                                      json_integer((json_int_t)warnings->warning_counts[kind]));
    json_t *store =
        json_pack("{so so sI sI sI sO sO sI sO}", "split", sl_json_from_string(output->split->name), "path",
                  sl_json_from_string(output->path.text), "records", (json_int_t)manifest->summary.records,
                  "boxes", (json_int_t)manifest->summary.boxes, "shards", (json_int_t)manifest->shard_count,
                  "note_counts", failed ? nullptr : counts, "notes", warnings->entries, "rejected",
                  (json_int_t)rejects->total, "rejects", rejects->entries);
    json_decref(counts);
    return store;
}

static void warn_about_caffe(const import_job *job, const char *path, const sl_manifest *manifest)
{
    if (job->request->for_caffe && manifest->shard_count > 1)
        sl_log("Warning: %s has %zu shards. 'train' reads it as it is, but Caffe opens only one shard at a "
               "time; "
               "for Caffe, raise --shard-size (up to 4GB) or make one database with 'dbtool export'",
               path, manifest->shard_count);
}

static sl_status report_store(const import_job *job, const import_output *output, json_t *stores,
                              sl_error *err)
{
    const char *path = output->path.text;
    bool json = job->request->json;
    journal_summary warnings = {.entries = json ? json_array() : nullptr},
                    rejects = {.entries = json ? json_array() : nullptr};
    sl_manifest manifest;
    sl_status status = sl_manifest_read(path, &manifest, err);
    if (status == SL_OK)
        status = journal_visit(path, SL_NOTES_FILE, count_entry, &warnings, err);
    if (status == SL_OK)
        status = journal_visit(path, SL_REJECTS_FILE, count_entry, &rejects, err);
    if (status == SL_OK) {
        if (!json)
            print_store(path, &manifest, &warnings, &rejects);
        else if (json_array_append_new(stores, create_store_json(output, &manifest, &warnings, &rejects)))
            status = sl_fail_memory(err);
        warn_about_caffe(job, path, &manifest);
    }
    json_decref(warnings.entries);
    json_decref(rejects.entries);
    sl_manifest_free(&manifest);
    return status;
}

sl_status report_import(const import_job *job, sl_error *err)
{
    json_t *stores = json_array();
    sl_status status = SL_OK;
    for (size_t i = 0; i < job->input.split_count && status == SL_OK; i++)
        status = report_store(job, &job->outputs[i], stores, err);
    if (status == SL_OK && job->request->json)
        status = sl_json_print(json_pack("{ss sO}", "format", job->input.format, "stores", stores), err);
    json_decref(stores);
    return status;
}
