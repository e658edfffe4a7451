/* Point-to-point transfers, and the all-to-all exchange that every collective is built on. */
#ifndef SL_COMM_ALL_TO_ALL_H
#define SL_COMM_ALL_TO_ALL_H

#include "train/comm/state.h"

/* These two need no lock. Freeing accepts a partly initialized communicator. */
sl_status sl_all_to_all_alloc(sl_comm *comm, sl_error *err);
void sl_all_to_all_free(sl_comm *comm);
/* Starts a transfer to or from `peer`. */
sl_status sl_transfer_start(sl_comm *comm, sl_transfer *transfer, sl_channel channel, int peer, bool is_send,
                            void *data, size_t size, sl_error *err);
sl_status sl_transfer_test(sl_comm *comm, sl_transfer *transfer, sl_error *err);

/* The buffer for sending `size` bytes to `rank`. */
void *sl_get_send_buffer(sl_comm *comm, sl_channel channel, int rank, size_t size);
/* What `rank` sent in the last round. For this rank, that is its own send buffer. */
sl_bytes sl_get_receive_buffer(const sl_comm *comm, sl_channel channel, int rank);
typedef enum sl_send_mode {
    SL_SEND_SCATTER,
    SL_SEND_BROADCAST /* From this rank's send buffer. */
} sl_send_mode;
sl_status sl_all_to_all_start(sl_comm *comm, sl_channel channel, sl_collective_tag tag,
                              sl_send_mode send_mode, sl_error *err);
/* Do not call it again once it has set *done. */
sl_status sl_all_to_all_test(sl_comm *comm, sl_channel channel, bool *done, sl_error *err);

typedef struct sl_rank_slice {
    size_t start, count;
} sl_rank_slice;

/* The slice of `count` values that belongs to `rank`. */
sl_rank_slice sl_get_rank_slice(const sl_comm *comm, size_t count, int rank);

#endif
