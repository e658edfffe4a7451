/* Prefetching: worker threads fill a ring buffer of slots with numbered batches, ahead of one consumer. It is
 * independent of what a batch holds. Each batch is filled in parts, so that many threads need few slots. */
#ifndef SL_LOADER_PREFETCH_H
#define SL_LOADER_PREFETCH_H

#include <stdint.h>

#include "common/base/error.h"

typedef struct sl_prefetch sl_prefetch;

typedef struct sl_prefetch_job {
    uint64_t batch; /* From 0 in each run. */
    int slot, part;
    int worker; /* From 0 to `threads`: the consumer also works instead of waiting. */
} sl_prefetch_job;

typedef struct sl_prefetch_plan {
    int slots, parts, threads; /* At least 2, 1 and 1. */
    uint64_t batches;
    sl_status (*fill)(void *context, sl_prefetch_job job, sl_error *err);
    void *context;
} sl_prefetch_plan;

sl_status sl_prefetch_start(const sl_prefetch_plan *plan, sl_prefetch **prefetch, sl_error *err);
/* Waits only for the parts that are being filled. `prefetch` may be NULL. */
void sl_prefetch_stop(sl_prefetch *prefetch);

/* Releases the previous slot, and waits for the next batch. Returns SL_END after the last one. A failed batch
 * returns the error of its first failed part, now and at every later call. */
sl_status sl_prefetch_next(sl_prefetch *prefetch, int *slot, sl_error *err);

#endif
