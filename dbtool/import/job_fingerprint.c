/* Fingerprints an import's options and input, to decide whether an interrupted one can be resumed. */
#include <string.h>

#include "common/base/command.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "dbtool/import/job.h"

/* Paths are excluded: the input's fingerprint covers their contents. */
static uint64_t hash_options(const import_request *request)
{
    const import_transform *transform = &request->transform;
    const sl_dataset_options *dataset = &request->dataset;
    const uint64_t numbers[] = {transform->encoding,   transform->width,       transform->height,
                                transform->min_dim,    transform->max_dim,     transform->gray,
                                transform->omit_shape, transform->annotated,   request->shard_size,
                                request->skip_bad,     request->append,        request->check_size,
                                request->for_caffe,    request->siamese_pairs, dataset->coarse,
                                dataset->shuffle,      dataset->seed};
    const char *const strings[] = {request->backend ? request->backend : "lmdb", dataset->box_frame,
                                   dataset->box_scale, dataset->label_type};
    uint64_t hash = hash_string(0, SL_VERSION);
    for (size_t i = 0; i < SL_COUNT(numbers); i++)
        hash = hash_integer(hash, numbers[i]);
    for (size_t i = 0; i < SL_COUNT(strings); i++)
        hash = hash_string(hash, strings[i]);
    return hash;
}

static import_fingerprint compute_fingerprint(const import_job *job)
{
    const import_input *input = &job->input;
    import_fingerprint fingerprint = {hash_options(job->request),
                                      hash_string(input->fingerprint, input->format), 0};
    for (size_t i = 0; i < input->class_count; i++)
        fingerprint.input = hash_string(fingerprint.input, input->class_names[i]);
    for (size_t i = 0; i < input->split_count; i++) {
        const import_output *output = &job->outputs[i];
        fingerprint.input = hash_integer(hash_string(fingerprint.input, output->split->name),
                                         output->split->expected_samples);
        fingerprint.base_stores = hash_integer(
            fingerprint.base_stores, output->base ? sl_store_get_summary(output->base)->identity : 0);
    }
    return fingerprint;
}

static sl_status read_fingerprint(const char *path, import_fingerprint *fingerprint, sl_error *err)
{
    sl_file *file;
    SL_TRY(sl_file_open(path, &file, err));
    sl_status status = sl_file_read_at(file, 0, fingerprint, sizeof *fingerprint, err);
    sl_file_close(file);
    return status;
}

/* Returns NULL if nothing has changed. */
static const char *describe_change(const import_job *job, const import_fingerprint *previous)
{
    if (previous->options != job->fingerprint.options)
        return "the options have";
    if (previous->input != job->fingerprint.input)
        return "the input files have";
    return previous->base_stores != job->fingerprint.base_stores && !job->staging.committed ? "the store has"
                                                                                            : nullptr;
}

sl_status check_job_fingerprint(import_job *job, sl_error *err)
{
    sl_staging *staging = &job->staging;
    job->fingerprint = compute_fingerprint(job);
    if (sl_file_get_kind(staging->plan.text) == SL_ABSENT)
        return SL_OK;
    import_fingerprint previous;
    SL_TRY(read_fingerprint(staging->plan.text, &previous, err));
    const char *change = describe_change(job, &previous);
    job->fingerprint_saved = !change;
    if (!change)
        return SL_OK;
    if (!staging->committed && !job->request->overwrite)
        return sl_fail(
            err, SL_EXISTS,
            "%s: cannot resume the interrupted import, because %s changed since; to restart, %sremove %s",
            staging->output.text, change, job->request->append ? "" : "add --overwrite or ",
            staging->work.text);
    if (!staging->committed)
        sl_log("Restarting: %s changed since an import to %s was interrupted", change, staging->output.text);
    job->resumable = false;
    return sl_staging_restart(staging, err);
}

sl_status save_job_fingerprint(import_job *job, sl_error *err)
{
    if (!job->fingerprint_saved)
        SL_TRY(sl_write_file(job->staging.plan.text,
                             (sl_bytes){(const uint8_t *)&job->fingerprint, sizeof job->fingerprint}, err));
    job->fingerprint_saved = true;
    return SL_OK;
}
