/* The MPI transport. It is compiled twice: after an MPI's own header for the plug-in, and after our
 * declarations of MS-MPI. The plug-in cannot call the rest of the program, so neither does this. */
#ifndef SL_COMM_MPI_MPI_TRANSPORT_H
#define SL_COMM_MPI_MPI_TRANSPORT_H

#include <stdio.h>
#include <string.h>

#include "train/comm/transport/transport.h"

static_assert(sizeof(MPI_Request) <= sizeof(uint64_t), "a transfer holds a request");

static sl_status check_mpi_result(int code, sl_error *err)
{
    if (code == MPI_SUCCESS)
        return SL_OK;
    int length;
    char reason[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, reason, &length);
    snprintf(err->message, sizeof err->message,
             "MPI failed (%.1000s); check the other machines and the network", reason);
    return SL_IO;
}

static sl_status fail_unsupported(const char *message, sl_error *err)
{
    snprintf(err->message, sizeof err->message, "%s", message);
    return SL_UNSUPPORTED;
}

static sl_status query_rank_info(sl_rank_info *rank_info, sl_error *err)
{
    MPI_Comm node_comm;
    SL_TRY(check_mpi_result(MPI_Comm_rank(MPI_COMM_WORLD, &rank_info->rank), err));
    SL_TRY(check_mpi_result(MPI_Comm_size(MPI_COMM_WORLD, &rank_info->world_size), err));
    SL_TRY(check_mpi_result(
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_comm), err));
    SL_TRY(check_mpi_result(MPI_Comm_rank(node_comm, &rank_info->local_rank), err));
    SL_TRY(check_mpi_result(MPI_Comm_size(node_comm, &rank_info->local_world_size), err));
    return check_mpi_result(MPI_Comm_free(&node_comm), err);
}

static sl_status open_mpi(sl_rank_info *rank_info, void **state, sl_error *err)
{
    static bool initialized;
    if (initialized)
        return fail_unsupported("MPI starts only once in a process; launch each job by itself", err);
    initialized = true;
    *state = nullptr;
    int thread_level, expected_world_size = rank_info->world_size;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level) != MPI_SUCCESS)
        return fail_unsupported(
            "MPI did not start; use the launcher of the MPI that the plug-in was built with", err);
    if (thread_level < MPI_THREAD_SERIALIZED)
        return fail_unsupported(
            "this MPI takes calls from one thread only; use one with MPI_THREAD_SERIALIZED", err);
    SL_TRY(check_mpi_result(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), err));
    SL_TRY(query_rank_info(rank_info, err));
    if (rank_info->world_size >= expected_world_size)
        return SL_OK;
    MPI_Finalize();
    return fail_unsupported(
        "the launcher started several ranks, but MPI does not join them; use the launcher of the MPI "
        "that the plug-in was built with, or give srun --mpi=pmix or --mpi=pmi2",
        err);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow a request from one call to the next. */
static sl_status start_mpi(void *, sl_transfer *transfer, sl_error *err)
{
    MPI_Request request;
    int size = (int)transfer->size, tag = (int)transfer->channel;
    int code = transfer->is_send ? MPI_Isend(transfer->data, size, MPI_BYTE, transfer->destination_rank, tag,
                                             MPI_COMM_WORLD, &request)
                                 : MPI_Irecv(transfer->data, size, MPI_BYTE, transfer->source_rank, tag,
                                             MPI_COMM_WORLD, &request);
    memcpy(&transfer->request, &request, sizeof request);
    return check_mpi_result(code, err);
}

static sl_status test_mpi(sl_transfer *transfer, sl_error *err)
{
    int done = 0;
    MPI_Request request;
    memcpy(&request, &transfer->request, sizeof request);
    int code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done || code != MPI_SUCCESS)
        atomic_store(&transfer->done, true);
    return check_mpi_result(code, err);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void close_mpi(void *)
{
    MPI_Finalize();
}

static void abort_mpi(void)
{
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static const sl_transport mpi_transport = {.name = "MPI",
                                           .open = open_mpi,
                                           .start = start_mpi,
                                           .test = test_mpi,
                                           .close = close_mpi,
                                           .abort = abort_mpi};

#endif
