/* A rank's index in its job and on its machine. */
#ifndef SL_COMM_TRANSPORT_RANK_INFO_H
#define SL_COMM_TRANSPORT_RANK_INFO_H

typedef struct sl_rank_info {
    int rank, world_size;
    int local_rank, local_world_size; /* Among the ranks on this node. */
} sl_rank_info;

#endif
