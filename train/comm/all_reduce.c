/* All-reduce (mean) on the host, one chunk at a time, as a reduce-scatter and an all-gather. Each rank
 * receives one slice from all the others, sums the parts in rank order, and sends the result back to all. Two
 * ranks exchange whole chunks instead, which moves the same bytes in one round. */
#include "train/comm/all_reduce.h"

#include <string.h>

#include "common/platform/cpu.h"
#include "train/comm/all_to_all.h"
#include "train/comm/wait_state.h"
#include "train/ir/scalar_math.h"

static bool exchanges_whole_chunks(const sl_comm *comm)
{
    return comm->rank_info.world_size == 2;
}

static sl_rank_slice get_slice(const sl_comm *comm, const sl_all_reduce_op *chunk, int rank)
{
    return exchanges_whole_chunks(comm) ? (sl_rank_slice){0, chunk->count}
                                        : sl_get_rank_slice(comm, chunk->count, rank);
}

static void pack_slice(sl_comm *comm, const sl_all_reduce_op *chunk, int rank)
{
    sl_rank_slice slice = get_slice(comm, chunk, rank);
    const float *src = chunk->values + slice.start;
    void *send_buffer = sl_get_send_buffer(comm, SL_CHANNEL_ALL_REDUCE, rank,
                                           slice.count * sl_wire_get_value_size(chunk->format));
    if (chunk->format == SL_WIRE_FP32)
        memcpy(send_buffer, src, slice.count * sizeof *src);
    else
        for (size_t i = 0; i < slice.count; i++)
            ((uint16_t *)send_buffer)[i] = sl_to_bfloat16(src[i]);
}

static void unpack_values(float *restrict dst, const void *restrict src, size_t count, sl_wire_format format)
{
    if (format == SL_WIRE_FP32)
        memcpy(dst, src, count * sizeof *dst);
    else
        for (size_t i = 0; i < count; i++)
            dst[i] = sl_from_bfloat16(((const uint16_t *)src)[i]);
}

static void accumulate_values(float *restrict dst, const void *restrict src, size_t count,
                              sl_wire_format format)
{
    if (format == SL_WIRE_FP32)
        for (size_t i = 0; i < count; i++)
            dst[i] += ((const float *)src)[i];
    else
        for (size_t i = 0; i < count; i++)
            dst[i] += sl_from_bfloat16(((const uint16_t *)src)[i]);
}

static void reduce_slice(sl_comm *comm, const sl_all_reduce_op *chunk)
{
    /* Either of the rank's threads may run this, and both must use the same floating-point mode. */
    unsigned mode = sl_cpu_flush_denormals();
    sl_rank_slice slice = get_slice(comm, chunk, comm->rank_info.rank);
    float *total = chunk->values + slice.start, ranks = (float)comm->rank_info.world_size;
    unpack_values(total, sl_get_receive_buffer(comm, SL_CHANNEL_ALL_REDUCE, 0).data, slice.count,
                  chunk->format);
    for (int rank = 1; rank < comm->rank_info.world_size; rank++)
        accumulate_values(total, sl_get_receive_buffer(comm, SL_CHANNEL_ALL_REDUCE, rank).data, slice.count,
                          chunk->format);
    for (size_t i = 0; i < slice.count; i++)
        total[i] /= ranks;
    if (chunk->format == SL_WIRE_BF16)
        for (size_t i = 0; i < slice.count; i++)
            total[i] = sl_from_bfloat16(sl_to_bfloat16(total[i]));
    sl_cpu_restore_mode(mode);
}

static void unpack_gathered_slices(sl_comm *comm, const sl_all_reduce_op *chunk)
{
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        sl_rank_slice slice = get_slice(comm, chunk, rank);
        if (rank != comm->rank_info.rank)
            unpack_values(chunk->values + slice.start,
                          sl_get_receive_buffer(comm, SL_CHANNEL_ALL_REDUCE, rank).data, slice.count,
                          chunk->format);
    }
}

static sl_status send_slices(sl_comm *comm, const sl_all_reduce_op *chunk, sl_send_mode send_mode,
                             sl_error *err)
{
    const sl_all_reduce_op *op = &comm->host_queue.ops[comm->host_queue.first];
    sl_collective_tag tag = {
        chunk->format == SL_WIRE_BF16 ? SL_COLLECTIVE_ALL_REDUCE_BF16 : SL_COLLECTIVE_ALL_REDUCE, op->count};
    for (int rank = 0; rank < comm->rank_info.world_size; rank++)
        if (send_mode == SL_SEND_SCATTER || rank == comm->rank_info.rank)
            pack_slice(comm, chunk, rank);
    return sl_all_to_all_start(comm, SL_CHANNEL_ALL_REDUCE, tag, send_mode, err);
}

/* Processes the completed round, and starts the next. */
static sl_status advance_phase(sl_comm *comm, sl_all_reduce_queue *queue, sl_error *err)
{
    const sl_all_reduce_op *op = &queue->ops[queue->first];
    size_t slices = exchanges_whole_chunks(comm) ? 1 : (size_t)comm->rank_info.world_size;
    size_t max_chunk_count = comm->buffer_bytes / sl_wire_get_value_size(op->format) * slices;
    sl_all_reduce_op chunk = {op->values + queue->done, SL_MIN(op->count - queue->done, max_chunk_count),
                              op->format};
    if (queue->phase == SL_PHASE_IDLE) {
        queue->phase = SL_PHASE_REDUCE_SCATTER;
        return send_slices(comm, &chunk, exchanges_whole_chunks(comm) ? SL_SEND_BROADCAST : SL_SEND_SCATTER,
                           err);
    }
    if (queue->phase == SL_PHASE_ALL_GATHER) {
        unpack_gathered_slices(comm, &chunk);
    } else {
        reduce_slice(comm, &chunk);
        queue->phase = SL_PHASE_ALL_GATHER;
        if (!exchanges_whole_chunks(comm))
            return send_slices(comm, &chunk, SL_SEND_BROADCAST, err);
    }
    queue->phase = SL_PHASE_IDLE;
    queue->done += chunk.count;
    if (queue->done == op->count) {
        queue->done = 0;
        queue->first++;
    }
    return SL_OK;
}

sl_status sl_all_reduce_advance(sl_comm *comm, sl_channel channel, bool *done, sl_error *err)
{
    sl_all_reduce_queue *queue = &comm->host_queue;
    *done = true;
    while (queue->first < queue->count) {
        if (queue->phase != SL_PHASE_IDLE)
            SL_TRY(sl_all_to_all_test(comm, channel, done, err));
        if (!*done)
            break;
        SL_TRY(advance_phase(comm, queue, err));
    }
    return SL_OK;
}

void sl_clear_all_reduce_queue(sl_all_reduce_queue *queue)
{
    queue->count = queue->first = queue->done = 0;
    queue->phase = SL_PHASE_IDLE;
}

void sl_all_reduce_abort(sl_comm *comm)
{
    comm->has_aborted_all_reduces |= comm->host_queue.count || comm->gpu_queue.count;
    sl_clear_all_reduce_queue(&comm->host_queue);
    sl_clear_all_reduce_queue(&comm->gpu_queue);
    sl_wait_end(comm, SL_CHANNEL_NCCL);
    sl_wait_begin(comm, SL_CHANNEL_EXIT_STATUS); /* It has no rounds, so only the timeout applies. */
    sl_mutex_unlock(&comm->lock);
    if (comm->gpu_comm)
        comm->collectives->abort_nccl(comm->gpu_comm);
    sl_mutex_lock(&comm->lock);
    sl_wait_end(comm, SL_CHANNEL_EXIT_STATUS);
}
