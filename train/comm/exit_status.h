/* Exchanges the ranks' exit statuses, and derives the job's from them. */
#ifndef SL_COMM_EXIT_STATUS_H
#define SL_COMM_EXIT_STATUS_H

#include "train/comm/state.h"

sl_status sl_exit_status_init(sl_comm *comm, sl_error *err);
void sl_exit_status_poll(sl_comm *comm);
/* Only a rank's first report counts. `failure` is for SL_EXIT_FAILED. */
void sl_exit_status_send(sl_comm *comm, sl_exit_kind kind, sl_status status, const sl_error *failure);
/* Whether all reports have been sent and received. */
bool sl_exit_status_is_complete(const sl_comm *comm);

/* The rest need no lock. */
sl_exit_kind sl_exit_status_get_kind(const sl_comm *comm, int rank);
bool sl_exit_status_was_sent(const sl_comm *comm);
int sl_exit_status_count(const sl_comm *comm, sl_exit_kind kind);
/* The job's status, from the reports so far. */
sl_status sl_exit_status_combine(const sl_comm *comm, sl_error *err);

#endif
