/* Opens and validates the output store of each split, and checks free disk space. */
#include <stdlib.h>

#include "common/base/files.h"
#include "common/store/store_files.h"
#include "dbtool/import/job.h"
#include "dbtool/shared/file_names.h"
#include "dbtool/shared/records.h"

/* Of several splits, the one with the most classes was appended to last. */
static sl_status select_existing_split(void *context, sl_directory_entry entry, sl_error *err)
{
    import_job *job = context;
    sl_path path;
    SL_TRY(sl_path_join(&path, job->staging.output.text, entry.name, err));
    if (entry.kind != SL_DIRECTORY || !sl_is_store(path.text))
        return SL_OK;
    sl_store *store;
    SL_TRY(sl_store_open(path.text, &store, err));
    bool has_more_classes =
        !job->existing_store ||
        sl_store_get_summary(store)->class_count > sl_store_get_summary(job->existing_store)->class_count;
    sl_store_close(has_more_classes ? job->existing_store : store);
    job->existing_store = has_more_classes ? store : job->existing_store;
    job->nested = true;
    return SL_OK;
}

sl_status open_existing_store(import_job *job, sl_error *err)
{
    const char *output = job->staging.output.text;
    if (!job->request->append || sl_file_get_kind(output) != SL_DIRECTORY)
        return SL_OK;
    return sl_is_store(output) ? sl_store_open(output, &job->existing_store, err)
                               : sl_directory_visit(output, select_existing_split, job, err);
}

static sl_status validate_base_store(const import_job *job, const import_output *output, sl_error *err)
{
    const sl_store_summary *base = sl_store_get_summary(output->base);
    const import_input *input = &job->input;
    const char *path = output->path.text, *backend = job->request->backend;
    if (base->bare)
        return sl_fail(err, SL_CORRUPT, "%s: has lost its manifest; restore it from a copy", path);
    if (base->kind != input->kind)
        return sl_fail(err, SL_INVALID, "%s: holds %s records, but these would be %s; choose another output",
                       path, sl_record_kind_get_name(base->kind), sl_record_kind_get_name(input->kind));
    if (base->sequences != input->sequences)
        return sl_fail(err, SL_INVALID, "%s: holds %s, but these are %s; choose another output", path,
                       get_content_name(base->sequences), get_content_name(input->sequences));
    if (backend && strcmp(backend, base->backend) != 0)
        return sl_fail(err, SL_INVALID, "%s: its shards are %s; leave out --backend", path, base->backend);
    if (base->rgb != input_is_rgb_preserved(input))
        return sl_fail(err, SL_INVALID, "%s: has its colours in the opposite order; choose another output",
                       path);
    for (size_t i = 0; i < base->class_count; i++)
        if (i >= input->class_count || strcmp(base->class_names[i], input->class_names[i]) != 0)
            return sl_fail(err, SL_INVALID,
                           "%s: its label %zu is '%s', which these records would not keep; name the classes "
                           "with --labels, or join two stores with 'dbtool merge'",
                           path, i, base->class_names[i]);
    return SL_OK;
}

static sl_status open_output_store(const import_job *job, import_output *output, sl_error *err)
{
    const char *slash = job->nested ? "/" : "", *name = job->nested ? output->split->name : "";
    if (job->nested && !is_portable_name(name))
        return sl_fail(err, SL_INVALID,
                       "%s: its split '%s' is not a portable directory name; rename that file, or import "
                       "each split alone with --split",
                       job->request->source, name);
    SL_TRY(sl_path_format(&output->path, err, "%s%s%s", job->staging.output.text, slash, name));
    SL_TRY(sl_path_format(&output->staging_path, err, "%s%s%s", job->staging.content.text, slash, name));
    SL_TRY(sl_staging_check_target(output->path.text, err));
    if (!job->existing_store)
        return SL_OK;
    if (sl_is_store(output->path.text)) {
        SL_TRY(sl_store_open(output->path.text, &output->base, err));
        return validate_base_store(job, output, err);
    }
    if (job->input.split_count > 1 || job->request->dataset.split)
        return SL_OK;
    return sl_fail(err, SL_INVALID, "%s: is not a store but holds some; name one, such as %s",
                   job->staging.output.text, sl_store_get_path(job->existing_store));
}

/* --overwrite replaces all the splits at the output, which is more than --split asks for. */
static sl_status reject_split_store(void *context, sl_directory_entry entry, sl_error *err)
{
    const import_job *job = context;
    const char *output = job->staging.output.text, *split = job->request->dataset.split;
    sl_path path;
    SL_TRY(sl_path_join(&path, output, entry.name, err));
    if (entry.kind != SL_DIRECTORY || !sl_is_store(path.text))
        return SL_OK;
    sl_store *store;
    SL_TRY(sl_store_open(path.text, &store, err));
    bool is_split = sl_store_get_manifest(store)->split != nullptr;
    sl_store_close(store);
    if (!is_split)
        return SL_OK;
    return sl_fail(err, SL_EXISTS,
                   "%s: holds a store for each split, and --overwrite would delete them all; to replace one, "
                   "give %s/%s as the output",
                   output, output, split);
}

sl_status open_output_stores(import_job *job, sl_error *err)
{
    size_t count = job->input.split_count;
    if (job->existing_store && !job->nested && count > 1)
        return sl_fail(err, SL_INVALID, "%s: is one store, but %s has %zu splits; choose one with --split",
                       job->staging.output.text, job->request->source, count);
    const char *output = job->staging.output.text;
    if (job->request->overwrite && job->request->dataset.split && sl_file_get_kind(output) == SL_DIRECTORY)
        SL_TRY(sl_directory_visit(output, reject_split_store, job, err));
    job->nested |= count > 1;
    job->outputs = calloc(count, sizeof *job->outputs);
    if (!job->outputs)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        job->outputs[i].split = &job->input.splits[i];
        SL_TRY(open_output_store(job, &job->outputs[i], err));
    }
    return SL_OK;
}

void close_output_stores(import_job *job)
{
    for (size_t i = 0; job->outputs && i < job->input.split_count; i++) {
        sl_store_close(job->outputs[i].base);
        job->outputs[i].base = nullptr;
    }
}

/* A lower bound, so that an import that would fit is never rejected. Re-encoded sizes are unknown. */
static double estimate_min_bytes(const import_job *job, const sl_split *split)
{
    const import_transform *transform = &job->request->transform;
    if (transform->encoding == ENCODE_RAW && transform->width)
        return (double)split->expected_samples * (double)transform->width * (double)transform->height *
               (transform->gray || job->input.raw ? 1 : 3);
    bool shrinks =
        transform->width || transform->max_dim || transform->gray || transform->encoding > ENCODE_RAW;
    return shrinks ? 0 : (double)split->expected_bytes;
}

typedef struct directory_size {
    const char *path;
    double *bytes;
} directory_size;

static sl_status add_entry_size(void *context, sl_directory_entry entry, sl_error *err)
{
    const directory_size *directory = context;
    sl_path path;
    SL_TRY(sl_path_join(&path, directory->path, entry.name, err));
    if (entry.kind == SL_DIRECTORY)
        return sl_directory_visit(path.text, add_entry_size, &(directory_size){path.text, directory->bytes},
                                  err);
    *directory->bytes += (double)sl_file_get_stamp(path.text).size;
    return SL_OK;
}

sl_status check_free_space(const import_job *job, sl_error *err)
{
    const char *content = job->staging.content.text;
    double required = 0, written = 0;
    for (size_t i = 0; i < job->input.split_count; i++)
        required += estimate_min_bytes(job, &job->input.splits[i]);
    SL_TRY(sl_directory_visit(content, add_entry_size, &(directory_size){content, &written}, err));
    uint64_t available = sl_get_free_space(content);
    if (required - written <= (double)available)
        return SL_OK;
    return sl_fail(err, SL_IO,
                   "%s: needs at least %s, but its disk has %s free; free some space or use another disk",
                   job->staging.output.text, sl_format_size((uint64_t)SL_MIN(required - written, 1e18)).text,
                   sl_format_size(available).text);
}
