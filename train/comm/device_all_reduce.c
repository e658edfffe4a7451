/* All-reduce of device memory: directly on the host, by NCCL, or from a GPU staged through the host. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "train/comm/all_reduce.h"
#include "train/comm/all_to_all.h"
#include "train/comm/collectives.h"
#include "train/comm/wait.h"
#include "train/comm/wait_state.h"

/* The device information that ranks exchange. */
typedef struct device_info {
    bool is_gpu;
    sl_gpu_uuid uuid;
    char nccl_error[512]; /* Why NCCL is unavailable, or empty. */
} device_info;

static const sl_collective_tag handshake_tag = {SL_COLLECTIVE_ALL_GATHER, 1};

static const device_info *get_device_info(const sl_comm *comm, int rank)
{
    return (const device_info *)sl_get_receive_buffer(comm, SL_CHANNEL_HOST, rank).data;
}

static sl_status exchange_device_info(sl_comm *comm, sl_error *err)
{
    device_info local = {.is_gpu = comm->collectives != nullptr};
    if (local.is_gpu) {
        sl_error cause = {"SHARDLINE_NO_NCCL is set"};
        const char *disabled = getenv("SHARDLINE_NO_NCCL");
        SL_TRY(comm->collectives->open(comm->device, &comm->gpu_comm, &local.uuid, err));
        if ((disabled && *disabled) || comm->collectives->load_nccl(comm->gpu_comm, &cause) != SL_OK)
            snprintf(local.nccl_error, sizeof local.nccl_error, "%.500s", cause.message);
    }
    SL_TRY(sl_all_gather_message(comm, handshake_tag, &local, sizeof local, err));
    for (int rank = 1; rank < comm->rank_info.world_size; rank++)
        if (get_device_info(comm, rank)->is_gpu != get_device_info(comm, 0)->is_gpu)
            return sl_fail(err, SL_INVALID, "only one of rank 0 and rank %d has a GPU; give all one, or none",
                           rank);
    return SL_OK;
}

static bool can_all_use_nccl(const sl_comm *comm)
{
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        const device_info *info = get_device_info(comm, rank);
        if (*info->nccl_error) {
            sl_log("Continuing without NCCL, which is slower: rank %d: %s", rank, info->nccl_error);
            return false;
        }
        for (int other = 0; other < rank; other++)
            if (memcmp(&info->uuid, &get_device_info(comm, other)->uuid, sizeof info->uuid) == 0) {
                sl_log("Continuing without NCCL, which is slower: ranks %d and %d share a GPU", other, rank);
                return false;
            }
    }
    return true;
}

static void end_nccl_round(sl_comm *comm)
{
    comm->completed_rounds[SL_CHANNEL_NCCL]++;
    sl_wait_end(comm, SL_CHANNEL_NCCL);
}

/* NCCL's calls may block on the other ranks, so they are made without the lock. */
static sl_status init_nccl(sl_comm *comm, sl_error *err)
{
    sl_nccl_id id = {0};
    if (comm->rank_info.rank == 0)
        SL_TRY(comm->collectives->create_nccl_id(comm->gpu_comm, &id, err));
    SL_TRY(sl_all_gather_message(comm, handshake_tag, &id, sizeof id, err));
    memcpy(&id, sl_get_receive_buffer(comm, SL_CHANNEL_HOST, 0).data, sizeof id);
    sl_wait_begin(comm, SL_CHANNEL_NCCL);
    sl_mutex_unlock(&comm->lock);
    sl_status status = comm->collectives->init_nccl_rank(comm->gpu_comm, &id, comm->rank_info.rank,
                                                         comm->rank_info.world_size, err);
    sl_mutex_lock(&comm->lock);
    if (status == SL_OK)
        end_nccl_round(comm);
    return status;
}

static sl_status attach_device(sl_comm *comm, sl_device *device, sl_error *err)
{
    comm->device = device;
    comm->collectives = device->backend->collectives;
    SL_TRY(exchange_device_info(comm, err));
    comm->uses_nccl = comm->gpu_comm && can_all_use_nccl(comm);
    snprintf(comm->description, sizeof comm->description, "%s%s", comm->transport->name,
             comm->uses_nccl  ? ", with NCCL between GPUs"
             : comm->gpu_comm ? ", through host memory"
                              : "");
    return comm->uses_nccl ? init_nccl(comm, err) : SL_OK;
}

sl_status sl_comm_attach(sl_comm *comm, sl_device *device, sl_error *err)
{
    if (sl_comm_is_single_rank(comm))
        return SL_OK;
    sl_status status = sl_comm_enter(comm, err);
    status = sl_comm_leave(comm, status == SL_OK ? attach_device(comm, device, err) : status, err);
    if (status != SL_OK)
        sl_comm_detach(comm);
    return status;
}

void sl_comm_detach(sl_comm *comm)
{
    if (sl_comm_is_single_rank(comm))
        return;
    sl_mutex_lock(&comm->lock);
    sl_all_reduce_abort(comm);
    sl_mutex_unlock(&comm->lock);
    if (comm->gpu_comm)
        comm->collectives->close(comm->gpu_comm);
    comm->gpu_comm = nullptr;
    comm->collectives = nullptr;
    comm->device = nullptr;
    comm->uses_nccl = false;
}

static sl_status wait_on_host(sl_comm *comm, sl_error *err)
{
    SL_TRY(sl_wait_until_done(comm, SL_CHANNEL_ALL_REDUCE, sl_all_reduce_advance, err));
    sl_clear_all_reduce_queue(&comm->host_queue);
    return SL_OK;
}

/* The host runs ahead of the GPU, so the first all-reduces overlap with the kernels that produce the later
 * ones. */
static sl_status all_reduce_through_host(sl_comm *comm, sl_error *err)
{
    for (size_t event_index = 0; event_index < comm->gpu_queue.count; event_index++) {
        sl_all_reduce_op op = comm->gpu_queue.ops[event_index];
        for (size_t done = 0; done < op.count; done += SL_GPU_COMM_VALUES) {
            sl_all_reduce_op chunk = {nullptr, SL_MIN(op.count - done, SL_GPU_COMM_VALUES), op.format};
            SL_TRY(comm->collectives->download(comm->gpu_comm, event_index, op.values + done, chunk.count,
                                               &chunk.values, err));
            comm->host_queue.ops[comm->host_queue.count++] = chunk;
            SL_TRY(wait_on_host(comm, err));
            comm->collectives->start_upload(comm->gpu_comm, op.values + done, chunk.count);
        }
    }
    return comm->collectives->synchronize(comm->gpu_comm, err);
}

static sl_status poll_nccl(sl_comm *comm, sl_channel, bool *done, sl_error *err)
{
    return comm->collectives->test_all_reduce(comm->gpu_comm, done, err);
}

/* The host waits even for NCCL. If only the GPU did, a lost rank would block some later driver call
 * forever. */
static sl_status wait_all_reduces(sl_comm *comm, sl_error *err)
{
    if (!comm->gpu_queue.count)
        return wait_on_host(comm, err);
    if (comm->uses_nccl) {
        SL_TRY(sl_wait_until_done(comm, SL_CHANNEL_NCCL, poll_nccl, err));
        end_nccl_round(comm);
    } else {
        SL_TRY(all_reduce_through_host(comm, err));
    }
    sl_clear_all_reduce_queue(&comm->gpu_queue);
    return SL_OK;
}

/* The rank counts as waiting until the all-reduces finish, since NCCL's kernels can block any driver call. */
static sl_status start_nccl_all_reduce(sl_comm *comm, size_t event_index, sl_all_reduce_op op, sl_error *err)
{
    uint64_t world_size = (uint64_t)comm->rank_info.world_size;
    comm->bytes_sent += 2 * (world_size - 1) * op.count * sl_wire_get_value_size(op.format) / world_size;
    sl_wait_begin(comm, SL_CHANNEL_NCCL);
    sl_mutex_unlock(&comm->lock);
    sl_status status = comm->collectives->start_all_reduce(comm->gpu_comm, event_index, op.values, op.count,
                                                           op.format == SL_WIRE_BF16, err);
    sl_mutex_lock(&comm->lock);
    return status;
}

static sl_status start_all_reduce(sl_comm *comm, sl_all_reduce_op op, sl_error *err)
{
    sl_all_reduce_queue *queue = comm->gpu_comm ? &comm->gpu_queue : &comm->host_queue;
    if (comm->has_aborted_all_reduces)
        return sl_fail(err, SL_INVALID,
                       "earlier all-reduces were aborted; wait for them before sl_comm_detach()");
    if (queue->count == SL_COUNT(queue->ops))
        SL_TRY(wait_all_reduces(comm, err));
    size_t event_index = queue->count++;
    queue->ops[event_index] = op;
    if (comm->gpu_comm)
        comm->collectives->record_event(comm->gpu_comm, event_index);
    return comm->uses_nccl ? start_nccl_all_reduce(comm, event_index, op, err) : SL_OK;
}

sl_status sl_comm_start_all_reduce(sl_comm *comm, float *values, size_t count, sl_wire_format format,
                                   sl_error *err)
{
    if (sl_comm_is_single_rank(comm))
        return SL_OK;
    sl_status status = sl_comm_enter(comm, err);
    if (status == SL_OK && count)
        status = start_all_reduce(comm, (sl_all_reduce_op){values, count, format}, err);
    SL_TRY(sl_comm_leave(comm, status, err));
    if (!comm->gpu_comm)
        sl_condition_signal(&comm->wake);
    return SL_OK;
}

sl_status sl_comm_wait_all_reduces(sl_comm *comm, sl_error *err)
{
    if (sl_comm_is_single_rank(comm))
        return SL_OK;
    sl_status status = sl_comm_enter(comm, err);
    return sl_comm_leave(comm, status == SL_OK ? wait_all_reduces(comm, err) : status, err);
}

uint64_t sl_comm_get_bytes_sent(const sl_comm *comm)
{
    return comm ? atomic_load(&comm->bytes_sent) : 0;
}

const char *sl_comm_get_description(const sl_comm *comm)
{
    return !comm ? "a single process" : *comm->description ? comm->description : comm->transport->name;
}
