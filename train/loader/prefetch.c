#include "train/loader/prefetch.h"

#include <stdlib.h>

#include "common/platform/thread.h"

typedef struct slot_state {
    int finished_parts, failed_part;
    sl_status status;
    sl_error error;
} slot_state;

typedef struct worker {
    sl_prefetch *prefetch;
    sl_thread *thread;
    int index;
} worker;

struct sl_prefetch {
    sl_prefetch_plan plan;
    worker *workers;
    sl_mutex lock; /* Guards all that follows. */
    sl_condition slot_freed, batch_ready;
    bool stopping;
    uint64_t released, delivered; /* Batches released by the consumer, and delivered to it. */
    uint64_t next_batch;          /* With next_part, the first unclaimed work item. */
    int next_part;
    slot_state slots[];
};

static int get_slot_index(const sl_prefetch *p, uint64_t batch)
{
    return (int)(batch % (uint64_t)p->plan.slots);
}

static int count_free_slots(const sl_prefetch *p)
{
    return p->plan.slots - (int)(p->next_batch - p->released);
}

/* Called with the lock, which it releases while it works. */
static void fill_next_part(sl_prefetch *p, int worker_index)
{
    sl_prefetch_job job = {p->next_batch, get_slot_index(p, p->next_batch), p->next_part, worker_index};
    if (++p->next_part == p->plan.parts) {
        p->next_part = 0;
        p->next_batch++;
    }
    sl_mutex_unlock(&p->lock);
    sl_error error;
    sl_status status = p->plan.fill(p->plan.context, job, &error);
    sl_mutex_lock(&p->lock);

    slot_state *slot = &p->slots[job.slot];
    if (status != SL_OK && (slot->status == SL_OK || job.part < slot->failed_part)) {
        slot->status = status;
        slot->failed_part = job.part;
        sl_error_set(&slot->error, "%s", error.message);
    }
    if (++slot->finished_parts == p->plan.parts)
        sl_condition_signal(&p->batch_ready);
}

static void run_worker(void *context)
{
    const worker *self = context;
    sl_prefetch *p = self->prefetch;
    sl_mutex_lock(&p->lock);
    while (!p->stopping && p->next_batch < p->plan.batches) {
        if (count_free_slots(p))
            fill_next_part(p, self->index);
        else
            sl_condition_wait(&p->slot_freed, &p->lock);
    }
    sl_mutex_unlock(&p->lock);
}

static void release_slot(sl_prefetch *p)
{
    if (p->released == p->delivered)
        return;
    p->slots[get_slot_index(p, p->released++)].finished_parts = 0;
    /* Each wake-up takes a core from the trainer, so the ring is refilled in bursts. */
    if (count_free_slots(p) >= p->plan.slots / 2)
        sl_condition_broadcast(&p->slot_freed);
}

static sl_status wait_for_batch(sl_prefetch *p, sl_error *err)
{
    const slot_state *slot = &p->slots[get_slot_index(p, p->delivered)];
    while (slot->finished_parts < p->plan.parts) {
        if (p->next_batch < p->plan.batches && count_free_slots(p))
            fill_next_part(p, p->plan.threads);
        else
            sl_condition_wait(&p->batch_ready, &p->lock);
    }
    return slot->status == SL_OK ? SL_OK : sl_fail(err, slot->status, "%s", slot->error.message);
}

sl_status sl_prefetch_next(sl_prefetch *prefetch, int *slot, sl_error *err)
{
    sl_mutex_lock(&prefetch->lock);
    release_slot(prefetch);
    sl_status status = prefetch->delivered < prefetch->plan.batches ? wait_for_batch(prefetch, err) : SL_END;
    if (status == SL_OK)
        *slot = get_slot_index(prefetch, prefetch->delivered++);
    sl_mutex_unlock(&prefetch->lock);
    return status;
}

sl_status sl_prefetch_start(const sl_prefetch_plan *plan, sl_prefetch **prefetch, sl_error *err)
{
    sl_prefetch *new_prefetch =
        calloc(1, sizeof *new_prefetch + (size_t)plan->slots * sizeof *new_prefetch->slots);
    if (!new_prefetch)
        return sl_fail_memory(err);
    new_prefetch->plan = *plan;
    new_prefetch->lock = (sl_mutex)SL_MUTEX_INIT;
    new_prefetch->slot_freed = (sl_condition)SL_CONDITION_INIT;
    new_prefetch->batch_ready = (sl_condition)SL_CONDITION_INIT;
    new_prefetch->workers = calloc((size_t)plan->threads, sizeof *new_prefetch->workers);
    sl_status status = new_prefetch->workers ? SL_OK : sl_fail_memory(err);
    for (int i = 0; i < plan->threads && status == SL_OK; i++) {
        new_prefetch->workers[i] = (worker){.prefetch = new_prefetch, .index = i};
        status =
            sl_thread_start(run_worker, &new_prefetch->workers[i], &new_prefetch->workers[i].thread, err);
    }
    if (status == SL_OK)
        *prefetch = new_prefetch;
    else
        sl_prefetch_stop(new_prefetch);
    return status;
}

void sl_prefetch_stop(sl_prefetch *prefetch)
{
    if (!prefetch)
        return;
    sl_mutex_lock(&prefetch->lock);
    prefetch->stopping = true;
    sl_condition_broadcast(&prefetch->slot_freed);
    sl_mutex_unlock(&prefetch->lock);
    for (int i = 0; prefetch->workers && i < prefetch->plan.threads; i++)
        sl_thread_join(prefetch->workers[i].thread);
    free(prefetch->workers);
    free(prefetch);
}
