/* Data-parallel replica synchronization: all-reduces gradient buckets during the backward pass or, with local
 * SGD, averages the weights every few steps. With one rank it only runs the backward pass. */
#ifndef SL_SOLVER_REPLICA_SYNC_H
#define SL_SOLVER_REPLICA_SYNC_H

#include "train/model/model.h"
#include "train/solver/optimizer.h"

typedef struct sl_replica_sync_options {
    sl_wire_format format; /* Of gradients. */
    int local_steps;       /* If above 1, the steps that each rank takes on its local gradients. */
} sl_replica_sync_options;

/* A zeroed struct is safe to close. The fields are private. */
typedef struct sl_replica_sync {
    sl_replica_sync_options options;
    sl_model *model;
    sl_optimizer *optimizer;
    sl_comm *comm;       /* NULL for one rank. */
    bool weights_differ; /* The ranks have taken steps since their weights were last averaged. */
} sl_replica_sync;

/* Broadcasts the root rank's weights. Close `replica_sync` before the model and optimizer, even after a
 * failure. */
sl_status sl_replica_sync_open(sl_replica_sync *replica_sync, sl_model *model, sl_optimizer *optimizer,
                               sl_replica_sync_options options, sl_error *err);
void sl_replica_sync_close(sl_replica_sync *replica_sync);

/* Replaces sl_net_backward() and sl_optimizer_accumulate(). */
sl_status sl_replica_sync_backward(sl_replica_sync *replica_sync, int pass, sl_error *err);
/* Call after each update; `steps` includes that update. */
sl_status sl_replica_sync_end_step(sl_replica_sync *replica_sync, int64_t steps, sl_error *err);
/* Afterwards all ranks have the same weights. */
sl_status sl_replica_sync_average_weights(sl_replica_sync *replica_sync, sl_error *err);

#endif
