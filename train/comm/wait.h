/* Blocking on other ranks with a timeout, and the background progress thread. */
#ifndef SL_COMM_WAIT_H
#define SL_COMM_WAIT_H

#include "train/comm/state.h"

/* These bracket every public call. The first takes the lock, even if it fails. The second reports a failure
 * to the other ranks, makes it sticky, and releases the lock. */
sl_status sl_comm_enter(sl_comm *comm, sl_error *err);
sl_status sl_comm_leave(sl_comm *comm, sl_status status, sl_error *err);

typedef sl_status sl_poll_function(sl_comm *comm, sl_channel channel, bool *done, sl_error *err);
/* Polls until done or aborted, releasing the lock between polls. */
sl_status sl_wait_until_done(sl_comm *comm, sl_channel channel, sl_poll_function *poll, sl_error *err);

/* These two need no lock. The second sends the rank's exit report, and waits for the others' without a
 * timeout. */
sl_status sl_comm_start_background_thread(sl_comm *comm, sl_error *err);
void sl_comm_finalize(sl_comm *comm, sl_status status, const sl_error *failure);

#endif
