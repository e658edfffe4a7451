/* Each rank's exit report, and the job status that the reports imply. */
#include "train/comm/exit_status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "train/comm/all_to_all.h"
#include "train/comm/wait_state.h"

static sl_transfer *get_receive_transfer(const sl_comm *comm, int rank)
{
    return &comm->exit_transfers[comm->rank_info.world_size + rank];
}

sl_status sl_exit_status_init(sl_comm *comm, sl_error *err)
{
    comm->exit_reports = calloc((size_t)comm->rank_info.world_size, sizeof *comm->exit_reports);
    comm->exit_transfers = calloc(2 * (size_t)comm->rank_info.world_size, sizeof *comm->exit_transfers);
    if (!comm->exit_reports || !comm->exit_transfers)
        return sl_fail_memory(err);
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        if (rank != comm->rank_info.rank)
            SL_TRY(sl_transfer_start(comm, get_receive_transfer(comm, rank), SL_CHANNEL_EXIT_STATUS, rank,
                                     false, &comm->exit_reports[rank], sizeof(sl_exit_report), err));
    return SL_OK;
}

/* An unreachable rank sends no report, and is named as stalled. */
void sl_exit_status_poll(sl_comm *comm)
{
    sl_error ignored;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        if (rank == comm->rank_info.rank)
            continue;
        (void)sl_transfer_test(comm, get_receive_transfer(comm, rank), &ignored);
        if (sl_exit_status_was_sent(comm))
            (void)sl_transfer_test(comm, &comm->exit_transfers[rank], &ignored);
    }
}

void sl_exit_status_send(sl_comm *comm, sl_exit_kind kind, sl_status status, const sl_error *failure)
{
    if (sl_exit_status_was_sent(comm))
        return;
    int own_rank = comm->rank_info.rank;
    sl_exit_report *report = &comm->exit_reports[own_rank];
    report->kind = kind;
    report->status = status;
    report->wait_seconds = atomic_load(&comm->awaited_channels) ? sl_stopwatch_read(&comm->wait_timer) : 0;
    memcpy(report->completed_rounds, comm->completed_rounds, sizeof report->completed_rounds);
    if (kind == SL_EXIT_FAILED)
        sl_error_set(&report->failure, "%s", failure->message);
    sl_wait_reset_timeout(comm);
    atomic_store(&comm->exit_transfers[own_rank].done, true);
    atomic_store(&get_receive_transfer(comm, own_rank)->done, true);
    sl_error ignored;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        if (rank != own_rank)
            (void)sl_transfer_start(comm, &comm->exit_transfers[rank], SL_CHANNEL_EXIT_STATUS, rank, true,
                                    report, sizeof *report, &ignored);
}

bool sl_exit_status_is_complete(const sl_comm *comm)
{
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        if (!atomic_load(&comm->exit_transfers[rank].done))
            return false;
    return sl_exit_status_count(comm, SL_EXIT_UNREPORTED) == 0;
}

sl_exit_kind sl_exit_status_get_kind(const sl_comm *comm, int rank)
{
    return atomic_load(&get_receive_transfer(comm, rank)->done) ? comm->exit_reports[rank].kind
                                                                : SL_EXIT_UNREPORTED;
}

bool sl_exit_status_was_sent(const sl_comm *comm)
{
    return sl_exit_status_get_kind(comm, comm->rank_info.rank) != SL_EXIT_UNREPORTED;
}

int sl_exit_status_count(const sl_comm *comm, sl_exit_kind kind)
{
    int count = 0;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        count += sl_exit_status_get_kind(comm, rank) == kind;
    return count;
}

/* The lowest rank that failed with the same message as `rank`. */
static int find_first_same_error(const sl_comm *comm, int rank)
{
    int first = 0;
    while (sl_exit_status_get_kind(comm, first) != SL_EXIT_FAILED ||
           strcmp(comm->exit_reports[first].failure.message, comm->exit_reports[rank].failure.message) != 0)
        first++;
    return first;
}

/* One line per distinct error, as many as fit. */
static sl_status report_failures(const sl_comm *comm, sl_error *err)
{
    sl_status status = SL_OK;
    int same_as_root_count = 0;
    *err->message = 0;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        if (sl_exit_status_get_kind(comm, rank) != SL_EXIT_FAILED)
            continue;
        int first = find_first_same_error(comm, rank);
        same_as_root_count += first == 0;
        if (first != rank)
            continue;
        sl_error previous = *err;
        sl_error_set(err, "%s%srank %d: %s", previous.message, status == SL_OK ? "" : "\n", rank,
                     comm->exit_reports[rank].failure.message);
        status = status == SL_OK ? comm->exit_reports[rank].status : status;
    }
    if (same_as_root_count == comm->rank_info.world_size)
        *err = comm->exit_reports[0].failure;
    return status;
}

static sl_status report_stall(const sl_comm *comm, const char *rank_list, sl_error *err)
{
    return sl_fail(err, SL_IO,
                   "%s kept the others waiting for more than %g s; look for a stopped process, or a machine, "
                   "disk or network that hangs, or raise --rank-timeout",
                   rank_list, comm->timeout);
}

/* Lists the ranks that have not reported. False if there are none. */
static bool list_unreported_ranks(const sl_comm *comm, char *list, size_t capacity)
{
    enum { MAX_LISTED_RANKS = 16 };
    int count = 0, length = 0;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        if (sl_exit_status_get_kind(comm, rank) == SL_EXIT_UNREPORTED && count++ < MAX_LISTED_RANKS)
            length +=
                snprintf(list + length, capacity - (size_t)length, "%srank %d", length ? ", " : "", rank);
    if (count > MAX_LISTED_RANKS)
        snprintf(list + length, capacity - (size_t)length, " and %d more", count - MAX_LISTED_RANKS);
    return count > 0;
}

sl_status sl_exit_status_combine(const sl_comm *comm, sl_error *err)
{
    char rank_list[512];
    bool has_unreported = list_unreported_ranks(comm, rank_list, sizeof rank_list);
    if (sl_exit_status_count(comm, SL_EXIT_FAILED))
        return report_failures(comm, err);
    if (has_unreported)
        return report_stall(comm, rank_list, err);
    if (sl_exit_status_count(comm, SL_EXIT_FINISHED) == comm->rank_info.world_size)
        return SL_OK;
    int slowest_rank = 0;
    for (int rank = 1; rank < comm->rank_info.world_size; rank++)
        slowest_rank = comm->exit_reports[rank].wait_seconds < comm->exit_reports[slowest_rank].wait_seconds
                           ? rank
                           : slowest_rank;
    if (comm->exit_reports[slowest_rank].wait_seconds > comm->timeout / 2)
        return sl_fail(
            err, SL_IO,
            "all ranks waited for each other for %g s; check the network and the GPUs, and give all "
            "ranks the same options and files",
            comm->timeout);
    snprintf(rank_list, sizeof rank_list, "rank %d", slowest_rank);
    return report_stall(comm, rank_list, err);
}
