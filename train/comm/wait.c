/* Waiting for other ranks, with timeouts.
 *
 * A rank that times out sends its exit report. Those that are also waiting respond immediately, so the
 * stalled ranks are those without a report. The background thread advances all-reduces while the rank
 * computes, and responds for it while it is blocked inside NCCL. */
#include "train/comm/wait.h"

#include "common/platform/clock.h"
#include "train/comm/all_reduce.h"
#include "train/comm/exit_status.h"
#include "train/comm/wait_state.h"

/* In seconds. */
static const double spin_time = 2e-3, min_sleep = 1e-4, max_sleep = 2e-3, idle_sleep = 0.1,
                    response_timeout = 1;

static bool is_waiting_on(const sl_comm *comm, sl_channel channel)
{
    return atomic_load(&comm->awaited_channels) >> channel & 1;
}

/* Most waits are short, and only yield the core. Longer ones sleep for a fraction of the time waited. */
static void pause_unlocked(sl_comm *comm, double wait_seconds)
{
    sl_mutex_unlock(&comm->lock);
    if (wait_seconds < spin_time)
        sl_thread_yield();
    else
        sl_thread_sleep(SL_MIN(wait_seconds / 32, max_sleep));
    sl_mutex_lock(&comm->lock);
}

/* Rounds that a rank completed before its exit report still complete here, so all ranks get as far as it
 * did. */
static bool has_exited_early(const sl_comm *comm, int rank)
{
    for (sl_channel channel = 0;
         channel < SL_CHANNEL_EXIT_STATUS && sl_exit_status_get_kind(comm, rank) != SL_EXIT_UNREPORTED;
         channel++)
        if (is_waiting_on(comm, channel) &&
            comm->exit_reports[rank].completed_rounds[channel] <= comm->completed_rounds[channel])
            return true;
    return false;
}

static void abort_if_blocked(sl_comm *comm)
{
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        sl_exit_kind kind = sl_exit_status_get_kind(comm, rank);
        if (kind == SL_EXIT_FINISHED && has_exited_early(comm, rank)) {
            sl_error cause;
            sl_error_set(&cause,
                         "rank %d finished before the others; give all ranks the same options and files",
                         rank);
            sl_exit_status_send(comm, SL_EXIT_FAILED, SL_INVALID, &cause);
        } else if (kind == SL_EXIT_TIMED_OUT || has_exited_early(comm, rank)) {
            sl_exit_status_send(comm, SL_EXIT_ABORTED, SL_OK, nullptr);
        }
    }
    if (sl_stopwatch_read(&comm->wait_timer) > comm->timeout)
        sl_exit_status_send(comm, SL_EXIT_TIMED_OUT, SL_OK, nullptr);
}

/* Once the rank has sent its exit report, every call fails, with the job status after the others have
 * responded. */
static sl_status check_job_status(sl_comm *comm, sl_error *err)
{
    if (!sl_exit_status_was_sent(comm))
        return SL_OK;
    if (comm->status == SL_OK) {
        for (sl_stopwatch stopwatch = sl_stopwatch_start();
             sl_stopwatch_read(&stopwatch) < response_timeout &&
             sl_exit_status_count(comm, SL_EXIT_UNREPORTED) && !sl_exit_status_count(comm, SL_EXIT_FAILED);) {
            pause_unlocked(comm, stopwatch.elapsed);
            sl_exit_status_poll(comm);
        }
        comm->status = sl_exit_status_combine(comm, &comm->failure);
    }
    *err = comm->failure;
    return comm->status;
}

sl_status sl_comm_enter(sl_comm *comm, sl_error *err)
{
    sl_mutex_lock(&comm->lock);
    return check_job_status(comm, err);
}

sl_status sl_comm_leave(sl_comm *comm, sl_status status, sl_error *err)
{
    if (status != SL_OK) {
        sl_exit_status_send(comm, SL_EXIT_FAILED, status, err);
        status = check_job_status(comm, err);
        sl_all_reduce_abort(comm);
    }
    sl_mutex_unlock(&comm->lock);
    return status;
}

sl_status sl_wait_until_done(sl_comm *comm, sl_channel channel, sl_poll_function *poll, sl_error *err)
{
    sl_status status;
    sl_wait_begin(comm, channel);
    for (bool done = false; (status = check_job_status(comm, err)) == SL_OK;) {
        status = poll(comm, channel, &done, err);
        if (status != SL_OK || done)
            break;
        double wait_seconds = sl_stopwatch_read(&comm->wait_timer);
        if (wait_seconds >= spin_time) {
            sl_exit_status_poll(comm);
            abort_if_blocked(comm);
        }
        pause_unlocked(comm, wait_seconds);
    }
    sl_wait_end(comm, channel);
    return status;
}

/* Returns whether work remains. A rank that waits for its all-reduces advances them itself. */
static bool advance_all_reduces(sl_comm *comm)
{
    if (is_waiting_on(comm, SL_CHANNEL_ALL_REDUCE) || sl_exit_status_was_sent(comm))
        return false;
    bool done;
    sl_error cause;
    sl_status status = sl_all_reduce_advance(comm, SL_CHANNEL_ALL_REDUCE, &done, &cause);
    if (status != SL_OK)
        sl_exit_status_send(comm, SL_EXIT_FAILED, status, &cause);
    return status == SL_OK && !done;
}

/* It never spins, since it may share a core with the rank. */
static void run_background_thread(void *context)
{
    sl_comm *comm = context;
    double sleep_seconds = min_sleep, last_poll_time = 0;
    sl_mutex_lock(&comm->lock);
    while (!comm->closing) {
        uint64_t rounds = comm->completed_rounds[SL_CHANNEL_ALL_REDUCE];
        bool busy = advance_all_reduces(comm);
        sleep_seconds = busy && rounds == comm->completed_rounds[SL_CHANNEL_ALL_REDUCE]
                            ? SL_MIN(2 * sleep_seconds, max_sleep)
                            : min_sleep;
        if (sl_clock_get_seconds() - last_poll_time > idle_sleep / 2) {
            last_poll_time = sl_clock_get_seconds();
            sl_exit_status_poll(comm);
            if (atomic_load(&comm->awaited_channels) &&
                sl_stopwatch_read(&comm->wait_timer) > response_timeout / 2)
                abort_if_blocked(comm);
        }
        if (busy) {
            sl_mutex_unlock(&comm->lock);
            sl_thread_sleep(sleep_seconds);
            sl_mutex_lock(&comm->lock);
        } else {
            sl_condition_wait_for(&comm->wake, &comm->lock, idle_sleep);
        }
    }
    sl_mutex_unlock(&comm->lock);
}

sl_status sl_comm_start_background_thread(sl_comm *comm, sl_error *err)
{
    return sl_thread_start(run_background_thread, comm, &comm->background_thread, err);
}

void sl_comm_finalize(sl_comm *comm, sl_status status, const sl_error *failure)
{
    sl_mutex_lock(&comm->lock);
    comm->closing = true;
    sl_condition_signal(&comm->wake);
    sl_exit_status_send(comm, status == SL_OK || status == SL_END ? SL_EXIT_FINISHED : SL_EXIT_FAILED, status,
                        failure);
    for (sl_stopwatch stopwatch = sl_stopwatch_start(); !sl_exit_status_is_complete(comm);
         sl_exit_status_poll(comm))
        pause_unlocked(comm, sl_stopwatch_read(&stopwatch));
    sl_mutex_unlock(&comm->lock);
    sl_thread_join(comm->background_thread);
}
