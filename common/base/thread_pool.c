#include "common/base/thread_pool.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/base/checked_math.h"
#include "common/platform/clock.h"
#include "common/platform/cpu.h"
#include "common/platform/memory.h"
#include "common/platform/thread.h"

/* Each worker starts on its own range of tasks, so that successive jobs find their data in the same cache,
 * and then steals from the end of the others' ranges. */
typedef struct worker {
    alignas(128) _Atomic uint64_t unclaimed; /* The first task in the high half, the end in the low. */
    sl_pool *pool;
    sl_thread *thread;
    int index;
} worker;

struct sl_pool {
    int thread_count;
    sl_task *task; /* Read only while holding a claimed task, when the job cannot change. */
    void *context;
    sl_mutex lock;
    sl_condition wake;
    alignas(128) atomic_size_t pending_count;
    alignas(128) atomic_uint job_id;
    atomic_int sleeper_count;
    atomic_bool closing;
    worker workers[];
};

static bool claim_task(worker *owner, bool is_own, size_t *task)
{
    uint64_t range = atomic_load(&owner->unclaimed);
    while (range >> 32 < (uint32_t)range) {
        if (atomic_compare_exchange_weak(&owner->unclaimed, &range,
                                         is_own ? range + (1ull << 32) : range - 1)) {
            *task = is_own ? range >> 32 : (uint32_t)range - 1;
            return true;
        }
    }
    return false;
}

static void run_tasks(sl_pool *pool, int index)
{
    size_t done = 0, task;
    for (int i = 0; i < pool->thread_count; i++)
        for (; claim_task(&pool->workers[(index + i) % pool->thread_count], i == 0, &task); done++)
            pool->task(pool->context, task, index);
    if (done)
        atomic_fetch_sub(&pool->pending_count, done);
}

/* Yields the core periodically, in case a loader thread or a preempted worker needs it. */
static void pause_spin(unsigned spins)
{
    if (spins % 256 == 0)
        sl_thread_yield();
    else
        sl_cpu_relax();
}

static void wait_for_job(sl_pool *pool, unsigned finished_job_id)
{
    const double spin_seconds = 1e-3;
    double deadline = sl_clock_get_seconds() + spin_seconds;
    for (unsigned spins = 1; spins % 64 || sl_clock_get_seconds() < deadline; spins++) {
        if (atomic_load(&pool->job_id) != finished_job_id)
            return;
        pause_spin(spins);
    }
    sl_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleeper_count, 1);
    while (atomic_load(&pool->job_id) == finished_job_id)
        sl_condition_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleeper_count, 1);
    sl_mutex_unlock(&pool->lock);
}

static void run_worker(void *context)
{
    worker *self = context;
    sl_pool *pool = self->pool;
    sl_cpu_flush_denormals();
    for (;;) {
        unsigned job = atomic_load(&pool->job_id);
        if (atomic_load(&pool->closing))
            return;
        run_tasks(pool, self->index);
        wait_for_job(pool, job);
    }
}

static void notify_workers(sl_pool *pool)
{
    atomic_fetch_add(&pool->job_id, 1);
    if (atomic_load(&pool->sleeper_count)) {
        sl_mutex_lock(&pool->lock);
        sl_condition_broadcast(&pool->wake);
        sl_mutex_unlock(&pool->lock);
    }
}

void sl_pool_run(sl_pool *pool, size_t count, sl_task *task, void *context)
{
    /* The caller must use the workers' floating-point mode, or results would depend on which thread ran a
     * task. */
    unsigned mode = sl_cpu_flush_denormals();
    if (count == 1 || pool->thread_count == 1) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
    } else {
        pool->task = task;
        pool->context = context;
        atomic_store(&pool->pending_count, count);
        for (uint64_t i = 0, threads = (uint64_t)pool->thread_count; i < threads; i++)
            atomic_store(&pool->workers[i].unclaimed, count * i / threads << 32 | count * (i + 1) / threads);
        notify_workers(pool);
        run_tasks(pool, 0);
        for (unsigned spins = 1; atomic_load(&pool->pending_count); spins++)
            pause_spin(spins);
    }
    sl_cpu_restore_mode(mode);
}

static size_t compute_pool_size(int threads)
{
    return sizeof(sl_pool) + (size_t)threads * sizeof(worker);
}

sl_status sl_pool_open(int threads, sl_pool **pool, sl_error *err)
{
    threads = threads > 0 ? threads : sl_cpu_get_core_count();
    threads = SL_MIN(threads, SL_MAX_THREADS);
    sl_pool *new_pool = sl_pages_alloc(compute_pool_size(threads));
    if (!new_pool)
        return sl_fail_memory(err);
    new_pool->thread_count = threads;
    new_pool->lock = (sl_mutex)SL_MUTEX_INIT;
    new_pool->wake = (sl_condition)SL_CONDITION_INIT;
    for (int i = 1; i < threads; i++) {
        worker *new_worker = &new_pool->workers[i];
        new_worker->pool = new_pool;
        new_worker->index = i;
        sl_status status = sl_thread_start(run_worker, new_worker, &new_worker->thread, err);
        if (status != SL_OK) {
            sl_pool_close(new_pool);
            return status;
        }
    }
    *pool = new_pool;
    return SL_OK;
}

void sl_pool_close(sl_pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    notify_workers(pool);
    for (int i = 1; i < pool->thread_count; i++)
        sl_thread_join(pool->workers[i].thread);
    sl_pages_free(pool, compute_pool_size(pool->thread_count));
}

int sl_pool_get_thread_count(const sl_pool *pool)
{
    return pool->thread_count;
}
