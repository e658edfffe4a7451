/* Ranks as threads: their collectives, and how a job ends when one of them fails. */
#include <stdatomic.h>
#include <string.h>

#include "common/base/log.h"
#include "common/platform/thread.h"
#include "tests/support/test.h"
#include "tests/unit/train/comm/scenarios.h"

static sl_status run_job(int ranks, sl_rank_main *rank_main, void *context)
{
    return sl_job_run((sl_job_options){ranks, 120}, rank_main, context, &err);
}

static sl_status wait_at_barrier(sl_comm *comm, sl_error *error)
{
    return sl_comm_all_reduce_sum(comm, nullptr, 0, error);
}

static sl_status run_collectives(sl_comm *comm, void *context, sl_error *error)
{
    sl_rank_info rank_info = sl_comm_get_rank_info(comm);
    EXPECT(rank_info.local_rank == rank_info.rank && rank_info.local_world_size == rank_info.world_size);
    atomic_fetch_or((atomic_uint *)context, 1u << rank_info.rank);
    return test_collectives_on_cpu(comm, error);
}

TEST(reductions_sum_in_rank_order_for_any_world_size)
{
    for (int ranks = 1; ranks <= 4; ranks++) {
        atomic_uint seen = 0;
        CHECK_OK(run_job(ranks, run_collectives, &seen));
        CHECK(seen == (1u << ranks) - 1);
    }
}

/* Rank 1 only starts its all-reduce, and waits for rank 0 to finish. */
static sl_status run_overlapped_all_reduce(sl_comm *comm, void *context, sl_error *error)
{
    enum { COUNT = 300000 };
    static float values[2][COUNT];
    atomic_bool *finished = context;
    int rank = sl_comm_get_rank_info(comm).rank;
    values[rank][COUNT - 1] = (float)rank;
    SL_TRY(sl_comm_start_all_reduce(comm, values[rank], COUNT, SL_WIRE_FP32, error));
    while (rank == 1 && !*finished)
        sl_thread_sleep(1e-3);
    sl_status status = sl_comm_wait_all_reduces(comm, error);
    *finished = true;
    SL_TRY(status);
    EXPECT(values[rank][COUNT - 1] == 0.5f);
    return SL_OK;
}

TEST(all_reduce_overlaps_with_computation)
{
    atomic_bool finished = false;
    CHECK_OK(run_job(2, run_overlapped_all_reduce, &finished));
}

static sl_status check_bytes_sent(sl_comm *comm, void *, sl_error *error)
{
    float values[1200] = {0};
    uint64_t ranks = (uint64_t)sl_comm_get_rank_info(comm).world_size;
    SL_TRY(sl_comm_start_all_reduce(comm, values, 600, SL_WIRE_FP32, error));
    SL_TRY(sl_comm_start_all_reduce(comm, values + 600, 600, SL_WIRE_BF16, error));
    SL_TRY(sl_comm_wait_all_reduces(comm, error));
    SL_TRY(wait_at_barrier(comm, error));
    EXPECT(sl_comm_get_bytes_sent(comm) == 2 * (ranks - 1) * 600 * (4 + 2) / ranks);
    return SL_OK;
}

TEST(traffic_equals_that_of_a_ring_all_reduce)
{
    for (int ranks = 1; ranks <= 4; ranks++)
        CHECK_OK(run_job(ranks, check_bytes_sent, nullptr));
}

static void count_line(void *context, const char *line)
{
    *(int *)context += strcmp(line, "a line from rank 0") == 0 ? 1 : 100;
}

static sl_status log_rank(sl_comm *comm, void *, sl_error *error)
{
    sl_log("a line from rank %d", sl_comm_get_rank_info(comm).rank);
    return wait_at_barrier(comm, error);
}

TEST(only_rank_0_logs)
{
    int lines = 0;
    sl_log_set_listener(count_line, &lines);
    sl_status status = run_job(3, log_rank, nullptr);
    sl_log_set_listener(nullptr, nullptr);
    CHECK(status == SL_OK && lines == 1);
}

/* After the barrier, a rank fails with its exit message, exits normally if that is empty, or continues if it
 * is NULL. */
typedef struct exit_scenario {
    const char *exit_messages[4];
    sl_error observed_errors[4];
} exit_scenario;

static sl_status run_exit_scenario(sl_comm *comm, void *context, sl_error *error)
{
    exit_scenario *scenario = context;
    int rank = sl_comm_get_rank_info(comm).rank;
    float value = 0;
    SL_TRY(wait_at_barrier(comm, error));
    if (scenario->exit_messages[rank])
        return *scenario->exit_messages[rank]
                   ? sl_fail(error, SL_DIVERGED, "%s", scenario->exit_messages[rank])
                   : SL_OK;
    if (sl_comm_start_all_reduce(comm, &value, 1, SL_WIRE_FP32, error) == SL_OK)
        (void)sl_comm_wait_all_reduces(comm, error);
    return wait_at_barrier(comm, &scenario->observed_errors[rank]); /* The error is sticky. */
}

static void check_job_result(exit_scenario *scenario, sl_status status, const char *message)
{
    CHECK(run_job(4, run_exit_scenario, scenario) == status);
    assert_string_equal(err.message, message);
}

TEST(a_rank_failure_propagates_to_all_ranks)
{
    for (int iteration = 0; iteration < 20; iteration++) {
        exit_scenario scenario = {0};
        scenario.exit_messages[iteration % 4] = "disk full";
        check_job_result(&scenario, SL_DIVERGED, test_format_string("rank %d: disk full", iteration % 4));
        assert_string_equal(scenario.observed_errors[(iteration + 1) % 4].message, err.message);
    }
}

TEST(identical_failures_are_deduplicated)
{
    for (int iteration = 0; iteration < 20; iteration++) {
        check_job_result(&(exit_scenario){.exit_messages = {"a", "a", "a", "a"}}, SL_DIVERGED, "a");
        check_job_result(&(exit_scenario){.exit_messages = {nullptr, "a", "b", "a"}}, SL_DIVERGED,
                         "rank 1: a\nrank 2: b");
        check_job_result(&(exit_scenario){.exit_messages = {"", "", "", "late"}}, SL_DIVERGED,
                         "rank 3: late");
    }
}

TEST(a_rank_that_exits_early_is_reported)
{
    exit_scenario scenario = {.exit_messages = {[2] = ""}};
    CHECK_FAILS(run_job(4, run_exit_scenario, &scenario), SL_INVALID, "rank 2 finished before the others");
}

static sl_status run_mismatched_sum(sl_comm *comm, void *, sl_error *error)
{
    double values[2] = {0};
    return sl_comm_all_reduce_sum(comm, values, sl_comm_get_rank_info(comm).rank == 2 ? 2 : 1, error);
}

TEST(mismatched_collectives_are_rejected)
{
    CHECK_FAILS(run_job(3, run_mismatched_sum, nullptr), SL_INVALID,
                "rank 2 is at a sum of 2 values, but rank 0 at a sum of 1");
}

/* Rank 1 resumes once the others have timed out. */
static sl_status stall_rank_1(sl_comm *comm, void *context, sl_error *error)
{
    atomic_int *timeout_count = context;
    while (sl_comm_get_rank_info(comm).rank == 1 && *timeout_count < 2)
        sl_thread_sleep(1e-3);
    sl_status status = wait_at_barrier(comm, error);
    if (status == SL_OK)
        status = wait_at_barrier(comm, error);
    *timeout_count += status == SL_IO && strstr(error->message, "rank 1 kept") == error->message;
    return status;
}

TEST(a_stalled_rank_is_reported)
{
    atomic_int timeout_count = 0;
    CHECK_FAILS(sl_job_run((sl_job_options){3, 0.3}, stall_rank_1, &timeout_count, &err), SL_IO,
                "rank 1 kept the others waiting for more than 0.3 s");
}

TEST(out_of_range_options_are_rejected)
{
    CHECK_FAILS(run_job(100000, run_collectives, nullptr), SL_USAGE, "at most 256 ranks");
    CHECK_FAILS(sl_job_run((sl_job_options){2, 0}, run_collectives, nullptr, &err), SL_USAGE, "timeout");
}

TEST_MAIN(cmocka_unit_test(reductions_sum_in_rank_order_for_any_world_size),
          cmocka_unit_test(all_reduce_overlaps_with_computation),
          cmocka_unit_test(traffic_equals_that_of_a_ring_all_reduce), cmocka_unit_test(only_rank_0_logs),
          cmocka_unit_test(a_rank_failure_propagates_to_all_ranks),
          cmocka_unit_test(identical_failures_are_deduplicated),
          cmocka_unit_test(a_rank_that_exits_early_is_reported),
          cmocka_unit_test(mismatched_collectives_are_rejected), cmocka_unit_test(a_stalled_rank_is_reported),
          cmocka_unit_test(out_of_range_options_are_rejected))
