/* The thread transport: ranks as threads of one process. Whichever of the send and the receive is posted
 * second copies the message. */
#include <stdlib.h>
#include <string.h>

#include "common/base/checked_math.h"
#include "common/platform/process.h"
#include "train/comm/transport/transport.h"

typedef struct rendezvous_table {
    size_t world_size;
    _Atomic(sl_transfer *) pending[]; /* By sender, receiver and channel. */
} rendezvous_table;

static sl_status open_threads(sl_rank_info *rank_info, void **state, sl_error *err)
{
    size_t world_size = (size_t)rank_info->world_size;
    rendezvous_table *table =
        calloc(1, sizeof *table + world_size * world_size * SL_CHANNEL_COUNT * sizeof(sl_transfer *));
    if (!table)
        return sl_fail_memory(err);
    table->world_size = world_size;
    *rank_info =
        (sl_rank_info){.world_size = rank_info->world_size, .local_world_size = rank_info->world_size};
    *state = table;
    return SL_OK;
}

static sl_status start_transfer(void *state, sl_transfer *transfer, sl_error *)
{
    rendezvous_table *table = state;
    size_t pair = (size_t)transfer->source_rank * table->world_size + (size_t)transfer->destination_rank;
    _Atomic(sl_transfer *) *slot = &table->pending[pair * SL_CHANNEL_COUNT + transfer->channel];
    sl_transfer *peer_transfer = atomic_exchange(slot, transfer);
    if (!peer_transfer)
        return SL_OK;
    atomic_store(slot, nullptr);
    sl_transfer *sender = transfer->is_send ? transfer : peer_transfer,
                *receiver = transfer->is_send ? peer_transfer : transfer;
    memcpy(receiver->data, sender->data, SL_MIN(sender->size, receiver->size));
    atomic_store(&peer_transfer->done, true);
    atomic_store(&transfer->done, true);
    return SL_OK;
}

static void abort_threads(void)
{
    sl_process_exit(1);
}

const sl_transport sl_thread_transport = {.name = "threads",
                                          .in_one_process = true,
                                          .open = open_threads,
                                          .start = start_transfer,
                                          .close = free,
                                          .abort = abort_threads};
