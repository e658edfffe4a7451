/* Ranks on the simulated GPUs, which also check stream ordering and that nothing blocks on a failed rank. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/platform/thread.h"
#include "tests/support/test.h"
#include "tests/unit/train/backend/cuda/test_gpu.h"
#include "tests/unit/train/comm/scenarios.h"
#include "train/backend/cuda/collectives.h"
#include "train/runtime/device.h"

typedef struct gpu_scenario {
    int ranks;
    sl_device *devices[3];
    const char *description;
    size_t max_count;
    enum { NO_FAULT, FAILS, STALLS } fault; /* Of rank 1. */
    atomic_bool peer_returned;
} gpu_scenario;

static sl_status run_scenario_rank(sl_comm *comm, gpu_scenario *scenario, sl_device *device, sl_error *error)
{
    EXPECT(strcmp(sl_comm_get_description(comm), scenario->description) == 0);
    bool faulty = sl_comm_get_rank_info(comm).rank == 1;
    if (!scenario->fault)
        return test_all_reduce_and_broadcast(comm, device, scenario->max_count, error);
    while (faulty && scenario->fault == STALLS && !scenario->peer_returned)
        sl_thread_sleep(1e-3);
    if (faulty)
        return scenario->fault == FAILS ? sl_fail(error, SL_CORRUPT, "bad record") : SL_OK;
    void *values;
    SL_TRY(sl_device_alloc(device, 40, &values, error));
    sl_status status = sl_comm_start_all_reduce(comm, values, 10, SL_WIRE_BF16, error);
    if (status == SL_OK)
        status = sl_comm_wait_all_reduces(comm, error);
    scenario->peer_returned = true;
    sl_device_release(device, values, 40);
    return status;
}

static sl_status attach_and_run_rank(sl_comm *comm, void *context, sl_error *error)
{
    gpu_scenario *scenario = context;
    sl_device *device = scenario->devices[sl_comm_get_rank_info(comm).rank];
    SL_TRY(sl_comm_attach(comm, device, error));
    sl_status status = run_scenario_rank(comm, scenario, device, error);
    sl_comm_detach(comm);
    return status;
}

static sl_status run_scenario(gpu_scenario *scenario, double timeout)
{
    if (getenv("SHARDLINE_GPU"))
        skip();
    for (int rank = 0; rank < scenario->ranks; rank++)
        if (!scenario->devices[rank])
            scenario->devices[rank] = test_open_gpu((sl_device_options){.gpu = rank % 2});
    sl_status status =
        sl_job_run((sl_job_options){scenario->ranks, timeout}, attach_and_run_rank, scenario, &err);
    for (int rank = 0; rank < scenario->ranks; rank++)
        sl_device_close(scenario->devices[rank]);
    return status;
}

static const char nccl_description[] = "threads, with NCCL between GPUs",
                  host_description[] = "threads, through host memory";

TEST(nccl_all_reduce_matches_the_host)
{
    CHECK_OK(run_scenario(
        &(gpu_scenario){2, .description = nccl_description, .max_count = SL_GPU_COMM_VALUES + 3}, 120));
}

TEST(all_reduce_falls_back_to_host_memory_without_nccl)
{
    static char disable_nccl[] = "SHARDLINE_NO_NCCL=1", enable_nccl[] = "SHARDLINE_NO_NCCL=";
    CHECK(putenv(disable_nccl) == 0);
    sl_status status = run_scenario(
        &(gpu_scenario){2, .description = host_description, .max_count = SL_GPU_COMM_VALUES + 3}, 120);
    CHECK(putenv(enable_nccl) == 0);
    CHECK_OK(status);
}

TEST(ranks_that_share_a_gpu_do_not_use_nccl)
{
    CHECK_OK(run_scenario(&(gpu_scenario){3, .description = host_description, .max_count = 5000}, 120));
}

TEST(nccl_is_aborted_when_a_rank_fails)
{
    CHECK_FAILS(run_scenario(&(gpu_scenario){2, .description = nccl_description, .fault = FAILS}, 120),
                SL_CORRUPT, "rank 1: bad record");
}

TEST(nccl_is_aborted_when_a_rank_stalls)
{
    CHECK_FAILS(run_scenario(&(gpu_scenario){2, .description = nccl_description, .fault = STALLS}, 1), SL_IO,
                "rank 1 kept the others");
}

TEST(mixing_cpu_and_gpu_ranks_is_rejected)
{
    gpu_scenario scenario = {.ranks = 2};
    CHECK_OK(sl_device_open(&(sl_device_options){.backend = "ref"}, &scenario.devices[1], &err));
    CHECK_FAILS(run_scenario(&scenario, 120), SL_INVALID, "only one of rank 0 and rank 1 has a GPU");
}

TEST_MAIN(cmocka_unit_test(nccl_all_reduce_matches_the_host),
          cmocka_unit_test(all_reduce_falls_back_to_host_memory_without_nccl),
          cmocka_unit_test(ranks_that_share_a_gpu_do_not_use_nccl),
          cmocka_unit_test(nccl_is_aborted_when_a_rank_fails),
          cmocka_unit_test(nccl_is_aborted_when_a_rank_stalls),
          cmocka_unit_test(mixing_cpu_and_gpu_ranks_is_rejected))
