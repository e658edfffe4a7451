/* What the blocking collectives on the host share with device_all_reduce.c. */
#ifndef SL_COMM_COLLECTIVES_H
#define SL_COMM_COLLECTIVES_H

#include "train/comm/state.h"

/* Whether the job has one rank. Accepts NULL, and needs no lock. */
bool sl_comm_is_single_rank(const sl_comm *comm);
/* All-gathers a small message, and returns with each rank's in the receive buffers of SL_CHANNEL_HOST. */
sl_status sl_all_gather_message(sl_comm *comm, sl_collective_tag tag, const void *data, size_t size,
                                sl_error *err);

#endif
