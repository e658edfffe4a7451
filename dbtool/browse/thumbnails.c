#include <stdlib.h>

#include "common/base/thread_pool.h"
#include "dbtool/browse/gallery.h"
#include "formats/caffe/thumbnail.h"

enum { THUMBNAIL_SIDE = 384 };

typedef struct thumbnail_worker {
    sl_buffer value;
    sl_record record;
    sl_thumbnail thumbnail;
    json_t *entry;
    bool rgb;
    sl_status status;
    sl_error err;
} thumbnail_worker;

typedef struct thumbnail_job {
    sl_store *store;
    const record_selection *selection;
    thumbnail_worker *workers;
    json_t **entries;
} thumbnail_job;

/* An image that fails to decode is shown as an error, and does not fail the page. */
static sl_status build_thumbnail_entry(void *context, uint64_t record, const sl_record_info *info,
                                       sl_error *err)
{
    thumbnail_worker *worker = context;
    sl_status status = sl_thumbnail_encode(&worker->thumbnail, &worker->record.datum, info->shape,
                                           worker->rgb, THUMBNAIL_SIDE, err);
    if (status == SL_NO_MEMORY)
        return status;
    json_t *entry = worker->entry = create_record_reference(record, info), *boxes = json_array();
    int failed = 0;
    for (size_t i = 0; i < info->box_count; i++) {
        const sl_record_box *box = &info->boxes[i];
        failed |= json_array_append_new(
            boxes, json_pack("[i oooo b]", (int)box->label, sl_json_create_number(box->xmin),
                             sl_json_create_number(box->ymin), sl_json_create_number(box->xmax),
                             sl_json_create_number(box->ymax), box->difficult));
    }
    json_t *fields =
        json_pack("{si si si so ss}", "label", (int)info->label, "width", (int)info->shape.width, "height",
                  (int)info->shape.height, "boxes", boxes, status == SL_OK ? "thumbnail" : "error",
                  status == SL_OK ? (const char *)worker->thumbnail.url.data : err->message);
    failed |= json_object_update(entry, fields);
    json_decref(fields);
    return failed ? sl_fail_memory(err) : SL_OK;
}

static void run_thumbnail_task(void *context, size_t task, int worker_index)
{
    const thumbnail_job *job = context;
    thumbnail_worker *worker = &job->workers[worker_index];
    uint64_t record = job->selection->records[task];
    worker->entry = nullptr;
    if (worker->status == SL_OK)
        worker->status = read_record(job->store, record, &worker->value, &worker->record, &worker->err);
    if (worker->status == SL_OK)
        worker->status = describe_records(job->store, record, 1, build_thumbnail_entry, worker, &worker->err);
    job->entries[task] = worker->entry;
}

static sl_status finish_worker(thumbnail_worker *worker, sl_error *err)
{
    sl_buffer_free(&worker->value);
    sl_record_free(&worker->record);
    sl_thumbnail_free(&worker->thumbnail);
    return worker->status == SL_OK ? SL_OK : sl_fail(err, worker->status, "%s", worker->err.message);
}

static sl_status create_thumbnails(thumbnail_job *job, sl_pool *pool, bool rgb, json_t *thumbnails,
                                   sl_error *err)
{
    for (int i = 0; i < sl_pool_get_thread_count(pool); i++)
        job->workers[i].rgb = rgb;
    sl_pool_run(pool, job->selection->count, run_thumbnail_task, job);
    sl_status status = SL_OK;
    for (size_t i = 0; i < job->selection->count; i++)
        if (json_array_append_new(thumbnails, job->entries[i]) != 0)
            status = sl_fail_memory(err);
    for (int i = 0; i < sl_pool_get_thread_count(pool); i++)
        if (finish_worker(&job->workers[i], err) != SL_OK)
            status = job->workers[i].status;
    return status;
}

sl_status gallery_create_thumbnails(sl_store *store, const record_selection *selection, bool rgb,
                                    json_t *thumbnails, sl_error *err)
{
    sl_pool *pool;
    SL_TRY(sl_pool_open(0, &pool, err));
    thumbnail_job job = {store, selection,
                         calloc((size_t)sl_pool_get_thread_count(pool), sizeof *job.workers),
                         calloc(selection->count + 1, sizeof *job.entries)};
    sl_status status = job.workers && job.entries ? create_thumbnails(&job, pool, rgb, thumbnails, err)
                                                  : sl_fail_memory(err);
    free(job.workers);
    free(job.entries);
    sl_pool_close(pool);
    return status;
}
