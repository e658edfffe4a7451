/* A job that tests/integration/test_comm.py starts, with or without a launcher. It is a separate program
 * because its ranks can terminate the process. */
#include <stdlib.h>
#include <string.h>

#include "common/base/command.h"
#include "common/base/log.h"
#include "common/platform/thread.h"
#include "tests/unit/train/comm/scenarios.h"

enum { THREAD_RANKS = 3 };

static sl_status run_collectives(sl_comm *comm, void *, sl_error *error)
{
    sl_rank_info rank_info = sl_comm_get_rank_info(comm);
    sl_log("rank %d of %d, %d here, by %s", rank_info.rank, rank_info.world_size, rank_info.local_world_size,
           sl_comm_get_description(comm));
    return test_collectives_on_cpu(comm, error);
}

/* One rank fails or hangs, during a large all-reduce or after the last collective. */
static sl_status run_with_fault(sl_comm *comm, void *context, sl_error *error)
{
    enum { COUNT = 1 << 19 };
    static float values[THREAD_RANKS][COUNT];
    char **arguments = context;
    int rank = sl_comm_get_rank_info(comm).rank;
    EXPECT(rank < THREAD_RANKS);
    SL_TRY(sl_comm_all_reduce_sum(comm, nullptr, 0, error));
    while (rank == strtol(arguments[1], nullptr, 10)) {
        if (strcmp(arguments[0], "fail") == 0)
            return sl_fail(error, SL_IO, "the disk is full");
        sl_thread_sleep(1);
    }
    if (strcmp(arguments[0], "linger") == 0)
        return SL_OK;
    SL_TRY(sl_comm_start_all_reduce(comm, values[rank], COUNT, SL_WIRE_FP32, error));
    return sl_comm_wait_all_reduces(comm, error);
}

static sl_status run_job(int argc, char **argv, sl_error *err)
{
    if (argc != 1 && argc != 3)
        return sl_fail(err, SL_USAGE, "give TIMEOUT [fail|stall|linger RANK]");
    sl_job_options options = {THREAD_RANKS, strtod(argv[0], nullptr)};
    return sl_job_run(options, argc == 1 ? run_collectives : run_with_fault, argv + 1, err);
}

int main(int argc, char **argv)
{
    static const sl_command commands[] = {{.name = "run", .summary = "runs the job", .run = run_job}, {0}};
    return sl_command_main(
        &(sl_command_set){.program = "train", .description = "", .examples = "", .commands = commands}, argc,
        argv);
}
