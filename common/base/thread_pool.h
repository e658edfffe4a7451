/* Work-stealing thread pool for indexed tasks. Built for microsecond jobs: idle workers spin briefly before
 * they sleep, and a job never waits for a worker that has not claimed a task. */
#ifndef SL_BASE_THREAD_POOL_H
#define SL_BASE_THREAD_POOL_H

#include <stddef.h>

#include "common/base/error.h"

enum { SL_MAX_THREADS = 1024 };

typedef struct sl_pool sl_pool;

/* `worker` is below the thread count, and unique among running tasks. The assignment of tasks to workers is
 * nondeterministic, so use it only to select scratch space. */
typedef void sl_task(void *context, size_t task, int worker);

/* `threads` includes the caller; 0 means one per core. */
sl_status sl_pool_open(int threads, sl_pool **pool, sl_error *err);
void sl_pool_close(sl_pool *pool);
int sl_pool_get_thread_count(const sl_pool *pool);

/* Runs tasks 0 to count - 1, fewer than 2^32, and returns when all are done. The caller runs tasks too. One
 * job at a time, and not from within a task. */
void sl_pool_run(sl_pool *pool, size_t count, sl_task *task, void *context);

#endif
