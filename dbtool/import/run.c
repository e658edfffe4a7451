#include <inttypes.h>
#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/image/image.h"
#include "common/platform/process.h"
#include "common/store/store_files.h"
#include "common/store/writer.h"
#include "dbtool/import/job.h"

static sl_status validate_request(const import_request *request, sl_error *err)
{
    uint64_t size = request->shard_size;
    if (size != SHARD_SIZE_UNSET && (size < SL_MIN_SHARD_SIZE || size > SL_MAX_SHARD_SIZE))
        return sl_fail(err, SL_USAGE,
                       "--shard-size must be from %" PRIu64 " bytes to %" PRIu64 " (4 GiB - 1)",
                       SL_MIN_SHARD_SIZE, SL_MAX_SHARD_SIZE);
    if (request->append && request->overwrite)
        return sl_fail(err, SL_USAGE, "choose one of --append and --overwrite");
    if (request->max_bad && !request->skip_bad)
        return sl_fail(err, SL_USAGE, "--max-bad needs --skip-bad");
    const import_transform *transform = &request->transform;
    if (transform->width && sl_image_check_size(transform->height, transform->width, err) != SL_OK)
        return sl_fail_with_prefix(err, SL_USAGE, "cannot resize");
    return SL_OK;
}

static sl_status fail_with_errors(const import_job *job, sl_error *err)
{
    bool is_text = job->input.sequences != SL_NO_TOKENS;
    if (job->error_count == 1)
        return sl_fail(err, SL_INVALID, "nothing was imported; --skip-bad would leave out this %s: %s",
                       is_text ? "line" : "image", job->first_error.message);
    return sl_fail(err, SL_INVALID,
                   "nothing was imported; fix the %" PRIu64
                   " errors above, or leave those %s out with --skip-bad. The first: %s",
                   job->error_count, is_text ? "lines" : "images", job->first_error.message);
}

static sl_status write_stores(import_job *job, sl_error *err)
{
    SL_TRY(sl_make_directories(job->staging.content.text, err));
    SL_TRY(check_free_space(job, err));
    for (size_t i = 0; i < job->input.split_count; i++)
        SL_TRY(import_split(job, &job->outputs[i], err));
    return job->error_count ? fail_with_errors(job, err) : SL_OK;
}

static sl_status prepare_job(import_job *job, sl_error *err)
{
    SL_TRY(open_existing_store(job, err));
    const sl_store_summary *existing =
        job->existing_store ? sl_store_get_summary(job->existing_store) : nullptr;
    SL_TRY(input_open(job->request, job->staging.scratch.text, existing, &job->input, err));
    SL_TRY(open_output_stores(job, err));
    return check_job_fingerprint(job, err);
}

static sl_status run_job(import_job *job, sl_error *err)
{
    /* A mistyped command must not discard an interrupted import's shards. */
    job->resumable = !job->staging.committed && sl_file_get_kind(job->staging.plan.text) == SL_FILE;
    SL_TRY(prepare_job(job, err));
    if (job->staging.committed) {
        sl_log("%s: the interrupted import had written everything", job->staging.output.text);
        return SL_OK;
    }
    sl_status status = write_stores(job, err);
    job->resumable &= status != SL_INVALID && status != SL_CORRUPT;
    SL_TRY(status);
    /* Windows cannot move files that are open, and the input may be the output. */
    close_output_stores(job);
    sl_store_close(job->input.database);
    job->input.database = nullptr;
    return sl_staging_commit(&job->staging, err);
}

sl_status import_run(const import_request *request, sl_error *err)
{
    SL_TRY(validate_request(request, err));
    sl_install_interrupt_handler();
    import_job job = {.request = request};
    sl_staging_mode mode = request->append      ? SL_STAGE_APPEND
                           : request->overwrite ? SL_STAGE_OVERWRITE
                                                : SL_STAGE_NEW;
    sl_status status = sl_staging_resume(request->output, mode, &job.staging, err);
    if (status == SL_EXISTS && mode == SL_STAGE_NEW &&
        (sl_is_store(request->output) || sl_contains_stores(request->output)))
        sl_error_set(err, "%s. --append adds to a store, and --overwrite replaces it", err->message);
    SL_TRY(status);
    status = run_job(&job, err);
    if (status == SL_OK)
        status = report_import(&job, err);
    if (status != SL_OK && job.resumable && !job.staging.committed) {
        sl_log("The finished shards stay in %s, and the same command resumes from them",
               job.staging.work.text);
        sl_staging_suspend(&job.staging);
    } else {
        sl_staging_end(&job.staging);
    }
    close_output_stores(&job);
    free(job.outputs);
    input_close(&job.input);
    sl_store_close(job.existing_store);
    return status;
}
