/* The transport interface: nonblocking point-to-point messages between ranks. All collectives are built on
 * it. */
#ifndef SL_COMM_TRANSPORT_TRANSPORT_H
#define SL_COMM_TRANSPORT_TRANSPORT_H

#include <stdatomic.h>

#include "common/base/error.h"
#include "train/comm/transport/rank_info.h"

/* Channels do not block each other. SL_CHANNEL_NCCL never uses a transport. */
typedef enum sl_channel {
    SL_CHANNEL_HOST,
    SL_CHANNEL_ALL_REDUCE,
    SL_CHANNEL_NCCL,
    SL_CHANNEL_EXIT_STATUS,
    SL_CHANNEL_COUNT
} sl_channel;

/* A send or a receive. On each channel, a rank has at most one in flight to each other rank, and one from it.
 * None can be canceled: it and its data must stay valid until it is done or the transport has closed. */
typedef struct sl_transfer {
    int source_rank, destination_rank;
    sl_channel channel;
    bool is_send;
    void *data;
    size_t size; /* For the receiver, the buffer's capacity. Below 2 GB. */
    atomic_bool done;
    uint64_t request; /* Private to the transport. */
} sl_transfer;

/* Only `open` and `close` block. A rank makes one call at a time, from any thread. */
typedef struct sl_transport {
    const char *name;
    bool in_one_process; /* If not, each rank is a process. */
    /* `rank_info` holds the expected values on entry and the actual ones on return, for this process's first
     * rank. */
    sl_status (*open)(sl_rank_info *rank_info, void **state, sl_error *err);
    sl_status (*start)(void *state, sl_transfer *transfer, sl_error *err);
    /* Makes progress on an unfinished transfer. NULL if transfers need no polling. */
    sl_status (*test)(sl_transfer *transfer, sl_error *err);
    void (*close)(void *state);
    /* Terminates all the job's processes with status 1. */
    void (*abort)(void);
} sl_transport;

extern const sl_transport sl_thread_transport;

#endif
