/* Starts and joins the ranks of this process. The first runs on the caller's thread. */
#include "train/comm/job.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "train/comm/all_to_all.h"
#include "train/comm/exit_status.h"
#include "train/comm/mpi/launch.h"
#include "train/comm/wait.h"

enum { MAX_THREAD_RANKS = 256 };

static void set_stage(sl_job *job, sl_job_stage stage)
{
    sl_mutex_lock(&job->lock);
    job->stage = stage;
    sl_condition_signal(&job->stage_changed);
    sl_mutex_unlock(&job->lock);
}

static sl_status create_ranks(sl_job *job, sl_rank_info rank_info, void *transport_state, sl_error *err)
{
    int count = job->transport->in_one_process ? rank_info.world_size : 1;
    job->ranks = calloc((size_t)count, sizeof *job->ranks);
    if (!job->ranks)
        return sl_fail_memory(err);
    for (; job->rank_count < count; rank_info.rank++, rank_info.local_rank++) {
        sl_job_rank *rank = &job->ranks[job->rank_count++];
        rank->job = job;
        rank->comm = (sl_comm){.transport = job->transport,
                               .transport_state = transport_state,
                               .rank_info = rank_info,
                               .timeout = job->timeout,
                               .lock = SL_MUTEX_INIT,
                               .wake = SL_CONDITION_INIT};
        SL_TRY(sl_all_to_all_alloc(&rank->comm, err));
        SL_TRY(sl_exit_status_init(&rank->comm, err));
    }
    return SL_OK;
}

static void free_ranks(sl_job *job)
{
    for (int i = 0; i < job->rank_count; i++) {
        sl_comm *comm = &job->ranks[i].comm;
        sl_all_to_all_free(comm);
        free(comm->exit_reports);
        free(comm->exit_transfers);
    }
    free(job->ranks);
}

static void run_rank(void *context)
{
    sl_job_rank *rank = context;
    sl_error err = {""};
    bool was_muted = sl_log_set_muted(true);
    sl_log_set_muted(was_muted || rank->comm.rank_info.rank != 0);
    sl_status status = sl_comm_start_background_thread(&rank->comm, &err);
    if (status == SL_OK)
        status = rank->job->rank_main(&rank->comm, rank->job->context, &err);
    sl_comm_finalize(&rank->comm, status, &err);
    sl_log_set_muted(was_muted);
}

static sl_status run_ranks(sl_job *job, sl_error *err)
{
    for (sl_job_rank *rank = job->ranks + 1; rank < job->ranks + job->rank_count; rank++) {
        sl_status status = sl_thread_start(run_rank, rank, &rank->thread, err);
        if (status != SL_OK)
            sl_exit_status_send(&rank->comm, SL_EXIT_FAILED, status, err);
    }
    run_rank(job->ranks);
    for (int i = 1; i < job->rank_count; i++)
        sl_thread_join(job->ranks[i].thread);
    const sl_comm *first = &job->ranks->comm;
    sl_status status = sl_exit_status_combine(first, err);
    if (status == SL_OK)
        return first->exit_reports[first->rank_info.rank].status;
    /* A launcher kills the rest when one process fails, possibly before rank 0 has logged the error. */
    return first->rank_info.rank == 0 ? status : SL_END;
}

static sl_status run_job(sl_job *job, sl_error *err)
{
    void *state;
    sl_rank_info rank_info = job->expected;
    SL_TRY(job->transport->open(&rank_info, &state, err));
    sl_status status = create_ranks(job, rank_info, state, err);
    if (status == SL_OK) {
        set_stage(job, SL_JOB_RUNNING);
        status = run_ranks(job, err);
        set_stage(job, SL_JOB_CLOSING);
    } else if (!job->transport->in_one_process) {
        return status; /* Closing would block on ranks that are unaware of the error. The launcher kills them.
                        */
    }
    job->transport->close(state);
    return status;
}

bool sl_job_is_launched(void)
{
    sl_rank_info rank_info;
    return sl_detect_launcher(&rank_info);
}

sl_status sl_job_run(sl_job_options options, sl_rank_main *rank_main, void *context, sl_error *err)
{
    sl_job job = {.transport = &sl_thread_transport,
                  .timeout = options.timeout,
                  .rank_main = rank_main,
                  .context = context,
                  .lock = SL_MUTEX_INIT,
                  .stage_changed = SL_CONDITION_INIT};
    if (sl_detect_launcher(&job.expected))
        SL_TRY(sl_mpi_load(&job.transport, err));
    else if (options.thread_ranks <= 1)
        return rank_main(nullptr, context, err);
    else if (options.thread_ranks > MAX_THREAD_RANKS)
        return sl_fail(err, SL_USAGE, "one process runs at most %d ranks; use mpirun", MAX_THREAD_RANKS);
    else
        job.expected = (sl_rank_info){.world_size = options.thread_ranks};
    if (!(options.timeout > 0))
        return sl_fail(err, SL_USAGE, "--rank-timeout must be above 0 seconds");
    sl_thread *watchdog;
    SL_TRY(sl_thread_start(sl_watchdog_run, &job, &watchdog, err));
    sl_status status = run_job(&job, err);
    set_stage(&job, SL_JOB_DONE);
    sl_thread_join(watchdog);
    free_ranks(&job);
    return status;
}
