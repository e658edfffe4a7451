/* Process group: collective operations on status codes and host buffers. Every rank must make these calls at
 * the same point. All accept a NULL group, which means a single rank. */
#ifndef SL_COMM_PROCESS_GROUP_H
#define SL_COMM_PROCESS_GROUP_H

#include "train/comm/comm.h"

typedef struct sl_process_group {
    sl_comm *comm;
    bool failure_synced; /* All ranks have returned the same failure, and so are still in sync. */
} sl_process_group;

static inline sl_comm *sl_process_group_get_comm(const sl_process_group *group)
{
    return group ? group->comm : nullptr;
}

static inline int sl_process_group_get_rank(const sl_process_group *group)
{
    return sl_comm_get_rank_info(sl_process_group_get_comm(group)).rank;
}

static inline int sl_process_group_get_size(const sl_process_group *group)
{
    return sl_comm_get_rank_info(sl_process_group_get_comm(group)).world_size;
}

/* Whether this is the root rank, which writes files and prints results. */
static inline bool sl_process_group_is_root(const sl_process_group *group)
{
    return sl_process_group_get_rank(group) == 0;
}

/* If any rank passes a failure, all return that of the lowest such rank. Its message is prefixed with the
 * rank, unless it is an interruption or the same on all ranks. *total, if not NULL, is summed in the same
 * all-reduce. */
sl_status sl_process_group_sync_status(sl_process_group *group, sl_status local_status, double *total,
                                       sl_error *err);

/* Sets *gathered to one buffer per rank, holding that rank's `local`. Free it even after a failure. */
sl_status sl_process_group_all_gather(const sl_process_group *group, sl_bytes local, sl_buffer **gathered,
                                      sl_error *err);
void sl_process_group_free_gathered(const sl_process_group *group, sl_buffer *gathered);

/* Copies the root rank's `data` to every rank. */
sl_status sl_process_group_broadcast(const sl_process_group *group, void *data, size_t size, sl_error *err);

#endif
