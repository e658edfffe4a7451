/* The queues of asynchronous all-reduces. */
#ifndef SL_COMM_ALL_REDUCE_H
#define SL_COMM_ALL_REDUCE_H

#include "train/comm/state.h"

/* Advances the host all-reduces as far as possible without blocking. */
sl_status sl_all_reduce_advance(sl_comm *comm, sl_channel channel, bool *done, sl_error *err);

void sl_clear_all_reduce_queue(sl_all_reduce_queue *queue);

/* Aborts the all-reduces in flight. Their memory is not accessed again. */
void sl_all_reduce_abort(sl_comm *comm);

#endif
