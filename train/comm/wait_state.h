/* Which channels a rank is waiting on, and since when. The watchdog reads this. */
#ifndef SL_COMM_WAIT_STATE_H
#define SL_COMM_WAIT_STATE_H

#include "train/comm/state.h"

/* From here the rank counts as waiting for the others, even while it is blocked inside a library. */
void sl_wait_begin(sl_comm *comm, sl_channel channel);
void sl_wait_end(sl_comm *comm, sl_channel channel);
/* Restarts the timeout. */
void sl_wait_reset_timeout(sl_comm *comm);

#endif
