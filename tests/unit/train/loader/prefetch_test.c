#include "train/loader/prefetch.h"

#include <inttypes.h>

#include "common/base/random.h"
#include "common/platform/thread.h"
#include "tests/support/test.h"

enum { MAX_COUNT = 6 };

typedef struct ring_state {
    uint64_t batches[MAX_COUNT][MAX_COUNT]; /* By slot and part. */
    uint64_t failing_batch;                 /* Parts 1 and later fail. */
} ring_state;

static sl_status fill_part(void *context, sl_prefetch_job job, sl_error *error)
{
    ring_state *r = context;
    if (sl_random_hash(job.batch, (uint64_t)job.part) % 16 == 0)
        sl_thread_yield();
    r->batches[job.slot][job.part] = job.batch;
    if (job.batch >= r->failing_batch && job.part >= 1)
        return sl_fail(error, SL_IO, "batch %" PRIu64 " part %d", job.batch, job.part);
    return SL_OK;
}

TEST(batches_are_complete_and_ordered_until_the_end_or_the_first_error)
{
    sl_random random = {.key = 5};
    for (int iteration = 0; iteration < 60; iteration++) {
        ring_state r = {.failing_batch = sl_random_next_below(&random, 60)};
        sl_prefetch_plan plan = {.batches = 30, .fill = fill_part, .context = &r};
        plan.slots = 2 + (int)sl_random_next_below(&random, MAX_COUNT - 1);
        plan.parts = 2 + (int)sl_random_next_below(&random, MAX_COUNT - 1);
        plan.threads = 1 + (int)sl_random_next_below(&random, MAX_COUNT);
        sl_prefetch *prefetch;
        CHECK_OK(sl_prefetch_start(&plan, &prefetch, &err));
        int slot;
        for (uint64_t batch = 0; batch < SL_MIN(plan.batches, r.failing_batch); batch++) {
            CHECK_OK(sl_prefetch_next(prefetch, &slot, &err));
            for (int part = 0; part < plan.parts; part++)
                assert_int_equal(r.batches[slot][part], batch);
        }
        if (r.failing_batch < plan.batches)
            CHECK_FAILS(sl_prefetch_next(prefetch, &slot, &err), SL_IO,
                        test_format_string("batch %" PRIu64 " part 1", r.failing_batch));
        else
            CHECK(sl_prefetch_next(prefetch, &slot, &err) == SL_END);
        sl_prefetch_stop(prefetch);
    }
}

TEST_MAIN(cmocka_unit_test(batches_are_complete_and_ordered_until_the_end_or_the_first_error))
