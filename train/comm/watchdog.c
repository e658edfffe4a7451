/* The watchdog. A thread cannot be killed from outside, so the only way out of a stalled rank, or of an MPI
 * or NCCL call that never returns, is to terminate the process. */
#include "common/base/log.h"
#include "common/platform/process.h"
#include "train/comm/exit_status.h"
#include "train/comm/job.h"

/* In seconds. The grace period is for ranks to respond and to clean up. */
static const double poll_interval = 0.1, grace_period = 3, abort_timeout = 2;

/* Each measures how long its condition has held. */
typedef struct watchdog_timers {
    sl_stopwatch in_stage, since_first_report, since_first_timeout;
} watchdog_timers;

static bool has_lasted(sl_stopwatch *stopwatch, bool condition, double seconds)
{
    if (!condition)
        *stopwatch = sl_stopwatch_start();
    return sl_stopwatch_read(stopwatch) > seconds;
}

/* A rank in one of our own waits would have timed out by now, and returned. */
static const sl_comm *find_hung_rank(sl_job *job)
{
    for (sl_job_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        double limit = sl_exit_status_was_sent(&rank->comm) ? grace_period : job->timeout + grace_period;
        unsigned heartbeat = atomic_load(&rank->comm.heartbeat);
        bool same_wait = heartbeat == rank->heartbeat && atomic_load(&rank->comm.awaited_channels);
        rank->heartbeat = heartbeat;
        if (has_lasted(&rank->heartbeat_timer, same_wait, limit))
            return &rank->comm;
    }
    return nullptr;
}

static bool have_ranks_timed_out(sl_job *job, watchdog_timers *timers)
{
    const sl_comm *first = &job->ranks->comm, *hung = find_hung_rank(job);
    bool any_reported = sl_exit_status_count(first, SL_EXIT_UNREPORTED) < first->rank_info.world_size;
    bool timed_out = sl_exit_status_count(first, SL_EXIT_TIMED_OUT) > 0;
    bool overdue = has_lasted(&timers->since_first_report, any_reported, job->timeout + grace_period);
    if (!has_lasted(&timers->since_first_timeout, timed_out, grace_period) && !overdue && !hung)
        return false;
    if (hung && !any_reported)
        sl_error_set(&job->last_message,
                     "rank %d has been blocked inside %s for more than %g s; check the network",
                     hung->rank_info.rank, job->transport->name, job->timeout);
    else if (sl_exit_status_combine(first, &job->last_message) == SL_OK)
        return false; /* All ranks have finished. */
    return true;
}

/* Nothing can be sent before MPI has started or once it is closing, so each rank logs its own error. */
static bool has_transport_timed_out(sl_job *job, watchdog_timers *timers)
{
    if (sl_stopwatch_read(&timers->in_stage) <= job->timeout + grace_period)
        return false;
    bool starting = job->stage == SL_JOB_STARTING;
    if (starting || sl_exit_status_combine(&job->ranks->comm, &job->last_message) == SL_OK)
        sl_error_set(&job->last_message,
                     "rank %d waited more than %g s for the others to %s %s; a rank that does not say so has "
                     "stalled or died",
                     job->expected.rank, job->timeout, starting ? "start" : "leave", job->transport->name);
    return true;
}

/* The lowest rank that has responded logs the error for all. */
static bool is_reporting_rank(const sl_job *job)
{
    if (job->stage != SL_JOB_RUNNING || job->transport->in_one_process)
        return true;
    const sl_comm *comm = &job->ranks->comm;
    for (int rank = 0; rank < comm->rank_info.rank; rank++)
        if (sl_exit_status_get_kind(comm, rank) != SL_EXIT_UNREPORTED)
            return false;
    return sl_exit_status_was_sent(comm);
}

static void report_and_abort(void *context)
{
    sl_job *job = context;
    sl_log_set_status_line("");
    sl_log("train: error: %s", job->last_message.message);
    if (job->stage != SL_JOB_RUNNING)
        return;
    if (!job->transport->in_one_process)
        sl_mutex_lock(&job->ranks->comm.lock); /* MPI calls must be serialized. */
    job->transport->abort();
}

static void sleep_at_least(double seconds)
{
    for (sl_stopwatch stopwatch = sl_stopwatch_start(); sl_stopwatch_read(&stopwatch) < seconds;)
        sl_thread_sleep(poll_interval);
}

/* Even logging may block, so it runs on its own thread. */
static _Noreturn void abort_job(sl_job *job)
{
    sl_error ignored;
    sl_thread *reporter;
    if (!is_reporting_rank(job))
        sleep_at_least(grace_period);
    if (sl_thread_start(report_and_abort, job, &reporter, &ignored) != SL_OK)
        report_and_abort(job);
    sleep_at_least(abort_timeout);
    sl_process_exit(1);
}

void sl_watchdog_run(void *context)
{
    sl_job *job = context;
    sl_stopwatch now = sl_stopwatch_start();
    watchdog_timers timers = {now, now, now};
    sl_mutex_lock(&job->lock);
    for (sl_job_stage stage = SL_JOB_STARTING; job->stage != SL_JOB_DONE;) {
        if (stage != job->stage) {
            now = sl_stopwatch_start();
            timers = (watchdog_timers){now, now, now};
            stage = job->stage;
        }
        if (stage == SL_JOB_RUNNING ? have_ranks_timed_out(job, &timers)
                                    : has_transport_timed_out(job, &timers))
            abort_job(job);
        sl_condition_wait_for(&job->stage_changed, &job->lock, poll_interval);
    }
    sl_mutex_unlock(&job->lock);
}
