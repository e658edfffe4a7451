#include "train/comm/wait_state.h"

void sl_wait_reset_timeout(sl_comm *comm)
{
    comm->wait_timer = sl_stopwatch_start();
    atomic_fetch_add(&comm->heartbeat, 1);
}

void sl_wait_begin(sl_comm *comm, sl_channel channel)
{
    sl_wait_reset_timeout(comm);
    atomic_fetch_or(&comm->awaited_channels, 1u << channel);
}

void sl_wait_end(sl_comm *comm, sl_channel channel)
{
    atomic_fetch_and(&comm->awaited_channels, ~(1u << channel));
}
