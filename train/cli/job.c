#include "train/cli/job.h"

#include <string.h>

#include "common/platform/cpu.h"
#include "train/cli/caffe_flags.h"

typedef struct job {
    const shared_options *shared;
    rank_main_fn *rank_main;
    const void *request;
} job;

static bool core_sets_intersect(const sl_cpu_affinity *a, const sl_cpu_affinity *b)
{
    bool shared = false;
    for (size_t i = 0; i < sizeof a->core_mask; i++)
        shared |= (a->core_mask[i] & b->core_mask[i]) != 0;
    return shared && strcmp(a->hostname, b->hostname) == 0;
}

/* A launcher may have pinned each rank to its own cores, or left them all the same affinity. */
static sl_status divide_cores(const sl_process_group *group, int *threads, sl_error *err)
{
    sl_cpu_affinity local_cores = sl_cpu_get_affinity();
    sl_buffer *gathered;
    sl_status status = sl_process_group_all_gather(
        group, (sl_bytes){(const uint8_t *)&local_cores, sizeof local_cores}, &gathered, err);
    int sharing_ranks = 1;
    for (int rank = 0; status == SL_OK && rank < sl_process_group_get_size(group); rank++)
        sharing_ranks += rank != sl_process_group_get_rank(group) &&
                         gathered[rank].size == sizeof local_cores &&
                         core_sets_intersect(&local_cores, (const sl_cpu_affinity *)gathered[rank].data);
    sl_process_group_free_gathered(group, gathered);
    sharing_ranks = SL_MIN(sharing_ranks, sl_comm_get_rank_info(group->comm).local_world_size);
    if (!*threads)
        *threads = SL_MAX(sl_cpu_get_core_count() / sharing_ranks, 1);
    return status;
}

static sl_status run_rank(sl_comm *comm, void *context, sl_error *err)
{
    const job *parent = context;
    sl_process_group group = {.comm = comm};
    shared_options rank_options = *parent->shared;
    rank_options.group = &group;
    /* A scheduler may expose only one GPU to each rank, so a short list wraps around. */
    if (rank_options.gpu_count)
        rank_options.device.gpu =
            rank_options.gpus[sl_comm_get_rank_info(comm).local_rank % rank_options.gpu_count];
    if (sl_process_group_is_root(&group))
        SL_TRY(open_caffe_log(err));
    if (sl_process_group_get_size(&group) > 1)
        SL_TRY(divide_cores(&group, &rank_options.device.threads, err));
    return parent->rank_main(parent->request, &rank_options, err);
}

sl_status run_job(const shared_options *shared, rank_main_fn *rank_main, const void *request, sl_error *err)
{
    return sl_job_run(shared->job, run_rank, &(job){shared, rank_main, request}, err);
}

sl_replica_sync_options get_replica_sync_options(replica_sync_args request)
{
    bool is_bf16 = request.format && sl_equals_ignore_case(request.format, "bf16");
    return (sl_replica_sync_options){is_bf16 ? SL_WIRE_BF16 : SL_WIRE_FP32,
                                     (int)SL_MAX(request.local_steps, 1)};
}
