/* Blocking collectives: all-reduce (sum), all-gather and broadcast. */
#include "train/comm/collectives.h"

#include <string.h>

#include "train/comm/all_to_all.h"
#include "train/comm/wait.h"

bool sl_comm_is_single_rank(const sl_comm *comm)
{
    return !comm || comm->rank_info.world_size == 1;
}

sl_rank_info sl_comm_get_rank_info(const sl_comm *comm)
{
    return comm ? comm->rank_info : (sl_rank_info){.world_size = 1, .local_world_size = 1};
}

static sl_status run_round(sl_comm *comm, sl_collective_tag tag, sl_send_mode send_mode, sl_error *err)
{
    SL_TRY(sl_all_to_all_start(comm, SL_CHANNEL_HOST, tag, send_mode, err));
    return sl_wait_until_done(comm, SL_CHANNEL_HOST, sl_all_to_all_test, err);
}

sl_status sl_all_gather_message(sl_comm *comm, sl_collective_tag tag, const void *data, size_t size,
                                sl_error *err)
{
    void *send_buffer = sl_get_send_buffer(comm, SL_CHANNEL_HOST, comm->rank_info.rank, size);
    if (size)
        memcpy(send_buffer, data, size);
    return run_round(comm, tag, SL_SEND_BROADCAST, err);
}

/* These arrays are short, so each rank sums all the parts itself, in one round. An empty sum acts as a
 * barrier. */
static sl_status all_reduce_sum(sl_comm *comm, double *values, size_t count, sl_error *err)
{
    size_t done = 0;
    do {
        size_t length = SL_MIN(count - done, comm->buffer_bytes / sizeof *values);
        double *total = length ? values + done : nullptr;
        SL_TRY(sl_all_gather_message(comm, (sl_collective_tag){SL_COLLECTIVE_ALL_REDUCE_SUM, count}, total,
                                     length * sizeof *total, err));
        for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
            const double *part = (const double *)sl_get_receive_buffer(comm, SL_CHANNEL_HOST, rank).data;
            for (size_t i = 0; i < length; i++)
                total[i] = rank ? total[i] + part[i] : part[i];
        }
        done += length;
    } while (done < count);
    return SL_OK;
}

sl_status sl_comm_all_reduce_sum(sl_comm *comm, double *values, size_t count, sl_error *err)
{
    if (sl_comm_is_single_rank(comm))
        return SL_OK;
    sl_status status = sl_comm_enter(comm, err);
    return sl_comm_leave(comm, status == SL_OK ? all_reduce_sum(comm, values, count, err) : status, err);
}

/* Continues for as long as any rank fills its buffer. */
static sl_status all_gather(sl_comm *comm, sl_bytes local, sl_buffer *gathered, sl_error *err)
{
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        SL_TRY(sl_buffer_resize(&gathered[rank], 0, err));
    for (size_t done = 0, max_size = comm->buffer_bytes; max_size == comm->buffer_bytes;) {
        size_t length = SL_MIN(local.size - done, comm->buffer_bytes);
        SL_TRY(sl_all_gather_message(comm, (sl_collective_tag){SL_COLLECTIVE_ALL_GATHER, 0},
                                     length ? local.data + done : nullptr, length, err));
        done += length;
        max_size = 0;
        for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
            sl_bytes part = sl_get_receive_buffer(comm, SL_CHANNEL_HOST, rank);
            SL_TRY(sl_buffer_append(&gathered[rank], part.data, part.size, err));
            max_size = SL_MAX(max_size, part.size);
        }
    }
    return SL_OK;
}

sl_status sl_comm_all_gather(sl_comm *comm, sl_bytes local, sl_buffer *gathered, sl_error *err)
{
    if (sl_comm_is_single_rank(comm)) {
        SL_TRY(sl_buffer_resize(gathered, 0, err));
        return sl_buffer_append(gathered, local.data, local.size, err);
    }
    sl_status status = sl_comm_enter(comm, err);
    return sl_comm_leave(comm, status == SL_OK ? all_gather(comm, local, gathered, err) : status, err);
}

/* Scatter from rank 0, then all-gather, so that the root's traffic does not grow with the number of ranks. */
static sl_status broadcast_chunk(sl_comm *comm, sl_collective_tag tag, float *values, size_t count,
                                 sl_error *err)
{
    bool is_root = comm->rank_info.rank == 0;
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        sl_rank_slice slice = sl_get_rank_slice(comm, is_root ? count : 0, rank);
        size_t bytes = slice.count * sizeof *values;
        void *send_buffer = sl_get_send_buffer(comm, SL_CHANNEL_HOST, rank, bytes);
        if (bytes)
            SL_TRY(sl_download(comm->device, send_buffer, values + slice.start, bytes, err));
    }
    SL_TRY(run_round(comm, tag, SL_SEND_SCATTER, err));
    sl_bytes scattered = sl_get_receive_buffer(comm, SL_CHANNEL_HOST, 0);
    SL_TRY(is_root ? run_round(comm, tag, SL_SEND_BROADCAST, err)
                   : sl_all_gather_message(comm, tag, scattered.data, scattered.size, err));
    for (int rank = 0; rank < comm->rank_info.world_size && !is_root; rank++) {
        sl_rank_slice slice = sl_get_rank_slice(comm, count, rank);
        sl_upload_parameters(comm->device, values + slice.start,
                             sl_get_receive_buffer(comm, SL_CHANNEL_HOST, rank).data,
                             slice.count * sizeof *values);
    }
    return SL_OK;
}

sl_status sl_comm_broadcast(sl_comm *comm, float *values, size_t count, sl_error *err)
{
    if (sl_comm_is_single_rank(comm))
        return SL_OK;
    size_t max_chunk_count = comm->buffer_bytes / sizeof *values * (size_t)comm->rank_info.world_size;
    sl_collective_tag tag = {SL_COLLECTIVE_BROADCAST, count};
    sl_status status = sl_comm_enter(comm, err);
    if (status == SL_OK && !comm->device)
        status = sl_fail(err, SL_INVALID, "a broadcast needs a device; call sl_comm_attach() first");
    for (size_t done = 0; done < count && status == SL_OK; done += max_chunk_count)
        status = broadcast_chunk(comm, tag, values + done, SL_MIN(count - done, max_chunk_count), err);
    return sl_comm_leave(comm, status, err);
}
