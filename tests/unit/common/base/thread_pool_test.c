#include "common/base/thread_pool.h"

#include <stdatomic.h>

#include "common/base/random.h"
#include "tests/support/test.h"

enum { MAX_TASKS = 40, MAX_THREADS = 4 };

typedef struct run_counters {
    int threads, run_counts[MAX_TASKS];
    atomic_int busy[MAX_THREADS], violation_count;
} run_counters;

static void count_run(void *context, size_t task, int worker)
{
    run_counters *counters = context;
    if (worker >= counters->threads || atomic_exchange(&counters->busy[worker], 1)) {
        atomic_fetch_add(&counters->violation_count, 1);
        return;
    }
    for (volatile int spin = 0; spin < 500; spin++) /* Long enough for other workers to start. */
        continue;
    counters->run_counts[task]++;
    atomic_store(&counters->busy[worker], 0);
}

TEST(each_task_runs_once_with_an_exclusive_worker_index)
{
    sl_random random = {.key = 9};
    for (int threads = 1; threads <= MAX_THREADS; threads++) {
        sl_pool *pool;
        CHECK_OK(sl_pool_open(threads, &pool, &err));
        assert_int_equal(sl_pool_get_thread_count(pool), threads);
        for (int job = 0; job < 1000; job++) {
            run_counters counters = {.threads = threads};
            size_t count = sl_random_next_below(&random, MAX_TASKS + 1);
            sl_pool_run(pool, count, count_run, &counters);
            assert_int_equal(atomic_load(&counters.violation_count), 0);
            for (size_t task = 0; task < MAX_TASKS; task++)
                assert_int_equal(counters.run_counts[task], task < count);
        }
        sl_pool_close(pool);
    }
}

TEST_MAIN(cmocka_unit_test(each_task_runs_once_with_an_exclusive_worker_index))
