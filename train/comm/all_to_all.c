#include "train/comm/all_to_all.h"

#include <inttypes.h>
#include <stdlib.h>

#include "train/comm/wait_state.h"

/* All-to-all exchange rounds. A round moves about as much as fits in cache, unless that would make its
 * messages too small. */
enum { ROUND_BYTES = 1 << 20, MIN_BUFFER_BYTES = 32 << 10, HEADER_BYTES = 64 };

typedef struct message_header {
    sl_collective_tag tag;
    uint64_t size;
} message_header;

static message_header *get_buffer(const sl_comm *comm, sl_channel channel, int index)
{
    return (message_header *)(comm->all_to_all[channel].buffers +
                              (size_t)index * (HEADER_BYTES + comm->buffer_bytes));
}

sl_status sl_all_to_all_alloc(sl_comm *comm, sl_error *err)
{
    size_t world_size = (size_t)comm->rank_info.world_size;
    comm->buffer_bytes = SL_MAX(SL_ROUND_UP(ROUND_BYTES / world_size, HEADER_BYTES), MIN_BUFFER_BYTES);
    for (sl_all_to_all *round = comm->all_to_all; round < comm->all_to_all + SL_COUNT(comm->all_to_all);
         round++) {
        round->buffers = calloc(2 * world_size, HEADER_BYTES + comm->buffer_bytes);
        round->transfers = calloc(2 * world_size, sizeof *round->transfers);
        if (!round->buffers || !round->transfers)
            return sl_fail_memory(err);
    }
    return SL_OK;
}

void sl_all_to_all_free(sl_comm *comm)
{
    for (sl_all_to_all *round = comm->all_to_all; round < comm->all_to_all + SL_COUNT(comm->all_to_all);
         round++) {
        free(round->buffers);
        free(round->transfers);
    }
}

static sl_status prefix_error_with_peer(const sl_transfer *transfer, sl_status status, sl_error *err)
{
    if (status == SL_OK)
        return SL_OK;
    return sl_fail_with_prefix(err, status, "cannot reach rank %d",
                               transfer->is_send ? transfer->destination_rank : transfer->source_rank);
}

sl_status sl_transfer_start(sl_comm *comm, sl_transfer *transfer, sl_channel channel, int peer, bool is_send,
                            void *data, size_t size, sl_error *err)
{
    transfer->source_rank = is_send ? comm->rank_info.rank : peer;
    transfer->destination_rank = is_send ? peer : comm->rank_info.rank;
    transfer->channel = channel;
    transfer->is_send = is_send;
    transfer->data = data;
    transfer->size = size;
    atomic_store(&transfer->done, false);
    sl_status status = comm->transport->start(comm->transport_state, transfer, err);
    if (status != SL_OK)
        atomic_store(&transfer->done, true); /* There is nothing to test. */
    return prefix_error_with_peer(transfer, status, err);
}

sl_status sl_transfer_test(sl_comm *comm, sl_transfer *transfer, sl_error *err)
{
    if (atomic_load(&transfer->done) || !comm->transport->test)
        return SL_OK;
    return prefix_error_with_peer(transfer, comm->transport->test(transfer, err), err);
}

void *sl_get_send_buffer(sl_comm *comm, sl_channel channel, int rank, size_t size)
{
    message_header *send_buffer = get_buffer(comm, channel, rank);
    send_buffer->size = size;
    return (uint8_t *)send_buffer + HEADER_BYTES;
}

sl_bytes sl_get_receive_buffer(const sl_comm *comm, sl_channel channel, int rank)
{
    const message_header *receive_buffer =
        get_buffer(comm, channel, rank == comm->rank_info.rank ? rank : comm->rank_info.world_size + rank);
    return (sl_bytes){(const uint8_t *)receive_buffer + HEADER_BYTES, receive_buffer->size};
}

sl_status sl_all_to_all_start(sl_comm *comm, sl_channel channel, sl_collective_tag tag,
                              sl_send_mode send_mode, sl_error *err)
{
    int own_rank = comm->rank_info.rank, world_size = comm->rank_info.world_size;
    sl_transfer *transfers = comm->all_to_all[channel].transfers;
    for (int rank = 0; rank < world_size; rank++)
        get_buffer(comm, channel, rank)->tag = tag;
    /* Each rank starts with its neighbor, so that they do not all send to one rank at once. */
    for (int step = 1; step < world_size; step++) {
        int from = (own_rank + world_size - step) % world_size, to = (own_rank + step) % world_size;
        message_header *send_buffer =
            get_buffer(comm, channel, send_mode == SL_SEND_BROADCAST ? own_rank : to);
        SL_TRY(sl_transfer_start(comm, &transfers[world_size + from], channel, from, false,
                                 get_buffer(comm, channel, world_size + from),
                                 HEADER_BYTES + comm->buffer_bytes, err));
        SL_TRY(sl_transfer_start(comm, &transfers[to], channel, to, true, send_buffer,
                                 HEADER_BYTES + send_buffer->size, err));
        if (channel == SL_CHANNEL_ALL_REDUCE)
            comm->bytes_sent += send_buffer->size;
    }
    return SL_OK;
}

/* Compares with rank 0, so that all ranks report the same message. */
static sl_status check_tags(const sl_comm *comm, sl_channel channel, sl_error *err)
{
    static const char *const collective_names[] = {[SL_COLLECTIVE_ALL_REDUCE_SUM] = "a sum",
                                                   [SL_COLLECTIVE_ALL_GATHER] = "an all-gather",
                                                   [SL_COLLECTIVE_BROADCAST] = "a broadcast",
                                                   [SL_COLLECTIVE_ALL_REDUCE] = "an all-reduce",
                                                   [SL_COLLECTIVE_ALL_REDUCE_BF16] = "a bf16 all-reduce"};
    sl_collective_tag root_tag = {0};
    for (int rank = 0; rank < comm->rank_info.world_size; rank++) {
        sl_collective_tag rank_tag =
            ((const message_header *)(sl_get_receive_buffer(comm, channel, rank).data - HEADER_BYTES))->tag;
        if (rank_tag.collective >= SL_COUNT(collective_names))
            return sl_fail(err, SL_INVALID, "rank %d runs another version; give all ranks the same program",
                           rank);
        root_tag = rank ? root_tag : rank_tag;
        if (rank_tag.collective != root_tag.collective || rank_tag.count != root_tag.count)
            return sl_fail(err, SL_INVALID,
                           "rank %d is at %s of %" PRIu64 " values, but rank 0 at %s of %" PRIu64
                           "; give all ranks the same options and files",
                           rank, collective_names[rank_tag.collective], rank_tag.count,
                           collective_names[root_tag.collective], root_tag.count);
    }
    return SL_OK;
}

sl_status sl_all_to_all_test(sl_comm *comm, sl_channel channel, bool *done, sl_error *err)
{
    *done = false;
    for (int i = 0; i < 2 * comm->rank_info.world_size; i++) {
        sl_transfer *transfer = &comm->all_to_all[channel].transfers[i];
        if (i % comm->rank_info.world_size == comm->rank_info.rank)
            continue;
        SL_TRY(sl_transfer_test(comm, transfer, err));
        if (!atomic_load(&transfer->done))
            return SL_OK;
    }
    *done = true;
    comm->completed_rounds[channel]++;
    sl_wait_reset_timeout(comm);
    return check_tags(comm, channel, err);
}

sl_rank_slice sl_get_rank_slice(const sl_comm *comm, size_t count, int rank)
{
    size_t world_size = (size_t)comm->rank_info.world_size, start = count * (size_t)rank / world_size;
    return (sl_rank_slice){start, count * (size_t)(rank + 1) / world_size - start};
}
