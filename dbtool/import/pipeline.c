#include "dbtool/import/pipeline.h"

#include <stdlib.h>

#include "common/platform/thread.h"

enum {
    SLOTS_PER_WORKER = 4,
    EXTRA_SLOTS = 64,               /* Keep the workers busy while the writer is blocked on disk I/O. */
    MAX_QUEUED_BYTES = 128 << 20,   /* Of finished items. */
    MAX_RETAINED_BYTES = 128 << 20, /* In the buffers of idle slots. */
};

typedef struct slot {
    import_item item;
    bool done;
} slot;

struct import_pipeline {
    const import_input *input;
    import_item_visitor *visit;
    void *context;
    record_builder_scratch caller_scratch;
    sl_thread **workers;
    int worker_count;
    slot *slots; /* A ring buffer. */
    size_t slot_count;

    sl_mutex lock;
    sl_condition work_available, item_done;
    uint64_t added_count, started_count, visited_count;
    uint64_t queued_bytes;
    bool closing;
};

/* Items start in order, so backpressure from later items never blocks the one that the writer needs. */
static slot *claim_slot(import_pipeline *pipeline)
{
    while (!pipeline->closing &&
           (pipeline->started_count == pipeline->added_count || pipeline->queued_bytes > MAX_QUEUED_BYTES))
        sl_condition_wait(&pipeline->work_available, &pipeline->lock);
    return pipeline->closing ? nullptr : &pipeline->slots[pipeline->started_count++ % pipeline->slot_count];
}

static void run_worker(void *context)
{
    import_pipeline *pipeline = context;
    record_builder_scratch scratch = {0};
    sl_mutex_lock(&pipeline->lock);
    for (slot *next; (next = claim_slot(pipeline));) {
        sl_mutex_unlock(&pipeline->lock);
        record_builder_convert(pipeline->input, &next->item, &scratch);
        sl_mutex_lock(&pipeline->lock);
        next->done = true;
        pipeline->queued_bytes += next->item.value.size;
        if (next == &pipeline->slots[pipeline->visited_count % pipeline->slot_count])
            sl_condition_signal(&pipeline->item_done);
    }
    sl_mutex_unlock(&pipeline->lock);
    record_builder_free_scratch(&scratch);
}

sl_status pipeline_open(const import_input *input, int worker_count, import_item_visitor *visit,
                        void *context, import_pipeline **pipeline, sl_error *err)
{
    import_pipeline *created = *pipeline = malloc(sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    *created = (import_pipeline){.input = input,
                                 .visit = visit,
                                 .context = context,
                                 .slot_count =
                                     worker_count ? (size_t)worker_count * SLOTS_PER_WORKER + EXTRA_SLOTS : 1,
                                 .lock = SL_MUTEX_INIT,
                                 .work_available = SL_CONDITION_INIT,
                                 .item_done = SL_CONDITION_INIT};
    created->slots = calloc(created->slot_count, sizeof *created->slots);
    created->workers = calloc((size_t)worker_count + 1, sizeof(sl_thread *));
    if (!created->slots || !created->workers)
        return sl_fail_memory(err);
    for (; created->worker_count < worker_count; created->worker_count++)
        SL_TRY(sl_thread_start(run_worker, created, &created->workers[created->worker_count], err));
    return SL_OK;
}

void pipeline_close(import_pipeline *pipeline)
{
    if (!pipeline)
        return;
    sl_mutex_lock(&pipeline->lock);
    pipeline->closing = true;
    sl_condition_broadcast(&pipeline->work_available);
    sl_mutex_unlock(&pipeline->lock);
    for (int i = 0; i < pipeline->worker_count; i++)
        sl_thread_join(pipeline->workers[i]);
    for (size_t i = 0; pipeline->slots && i < pipeline->slot_count; i++)
        record_builder_free_item(&pipeline->slots[i].item);
    record_builder_free_scratch(&pipeline->caller_scratch);
    free(pipeline->slots);
    free(pipeline->workers);
    free(pipeline);
}

static sl_status visit_oldest(import_pipeline *pipeline, sl_error *err)
{
    slot *oldest = &pipeline->slots[pipeline->visited_count % pipeline->slot_count];
    sl_mutex_lock(&pipeline->lock);
    while (!oldest->done)
        sl_condition_wait(&pipeline->item_done, &pipeline->lock);
    oldest->done = false;
    if (pipeline->queued_bytes > MAX_QUEUED_BYTES)
        sl_condition_broadcast(&pipeline->work_available);
    pipeline->queued_bytes -= oldest->item.value.size;
    pipeline->visited_count++;
    sl_mutex_unlock(&pipeline->lock);
    sl_status status = pipeline->visit(pipeline->context, &oldest->item, err);
    if (oldest->item.value.capacity > MAX_RETAINED_BYTES / pipeline->slot_count)
        sl_buffer_free(&oldest->item.value);
    return status;
}

sl_status pipeline_add(import_pipeline *pipeline, const import_entry *entry, uint64_t position, sl_error *err)
{
    if (pipeline->added_count - pipeline->visited_count == pipeline->slot_count)
        SL_TRY(visit_oldest(pipeline, err));
    import_item *item = &pipeline->slots[pipeline->added_count % pipeline->slot_count].item;
    record_builder_start(item, entry, position);
    if (!pipeline->worker_count) {
        record_builder_convert(pipeline->input, item, &pipeline->caller_scratch);
        return pipeline->visit(pipeline->context, item, err);
    }
    SL_TRY(record_builder_copy_entry(item, err));
    sl_mutex_lock(&pipeline->lock);
    pipeline->added_count++;
    sl_condition_signal(&pipeline->work_available);
    sl_mutex_unlock(&pipeline->lock);
    return SL_OK;
}

sl_status pipeline_finish(import_pipeline *pipeline, sl_error *err)
{
    while (pipeline->visited_count < pipeline->added_count)
        SL_TRY(visit_oldest(pipeline, err));
    return SL_OK;
}
