#include "train/comm/process_group.h"

#include <stdlib.h>
#include <string.h>

typedef struct rank_status {
    sl_status status;
    sl_error error;
} rank_status;

sl_status sl_process_group_all_gather(const sl_process_group *group, sl_bytes local, sl_buffer **gathered,
                                      sl_error *err)
{
    *gathered = calloc((size_t)sl_process_group_get_size(group), sizeof **gathered);
    return *gathered ? sl_comm_all_gather(sl_process_group_get_comm(group), local, *gathered, err)
                     : sl_fail_memory(err);
}

void sl_process_group_free_gathered(const sl_process_group *group, sl_buffer *gathered)
{
    for (int rank = 0; gathered && rank < sl_process_group_get_size(group); rank++)
        sl_buffer_free(&gathered[rank]);
    free(gathered);
}

sl_status sl_process_group_broadcast(const sl_process_group *group, void *data, size_t size, sl_error *err)
{
    sl_buffer *gathered;
    sl_status status = sl_process_group_all_gather(
        group, (sl_bytes){data, sl_process_group_is_root(group) ? size : 0}, &gathered, err);
    if (status == SL_OK)
        memcpy(data, gathered->data, SL_MIN(size, gathered->size));
    sl_process_group_free_gathered(group, gathered);
    return status;
}

/* `gathered` holds a rank_status for each rank that failed. */
static sl_status get_first_failure(const sl_buffer *gathered, int ranks, sl_error *err)
{
    int first = 0, identical_count = 0;
    while (!gathered[first].size)
        first++;
    for (int rank = 0; rank < ranks; rank++)
        identical_count += gathered[rank].size &&
                           memcmp(gathered[rank].data, gathered[first].data, sizeof(rank_status)) == 0;
    const rank_status *failure = (const rank_status *)gathered[first].data;
    *err = failure->error;
    if (identical_count < ranks && failure->status != SL_INTERRUPTED)
        sl_error_add_prefix(err, "rank %d", first);
    return failure->status;
}

sl_status sl_process_group_sync_status(sl_process_group *group, sl_status local_status, double *total,
                                       sl_error *err)
{
    if (sl_process_group_get_size(group) == 1)
        return local_status;
    rank_status message = {.status = local_status};
    if (local_status != SL_OK)
        sl_error_set(&message.error, "%s", err->message);
    double sums[] = {local_status != SL_OK, total ? *total : 0};
    group->failure_synced = false;
    SL_TRY(sl_comm_all_reduce_sum(group->comm, sums, SL_COUNT(sums), err));
    if (total)
        *total = sums[1];
    if (sums[0] == 0)
        return SL_OK;
    sl_buffer *gathered;
    sl_status status = sl_process_group_all_gather(
        group, (sl_bytes){(const uint8_t *)&message, local_status != SL_OK ? sizeof message : 0}, &gathered,
        err);
    group->failure_synced = status == SL_OK;
    if (status == SL_OK)
        status = get_first_failure(gathered, sl_process_group_get_size(group), err);
    sl_process_group_free_gathered(group, gathered);
    return status;
}
