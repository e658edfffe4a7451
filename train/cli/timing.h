/* Benchmarks training steps, and the loader alone. */
#ifndef SL_CLI_TIMING_H
#define SL_CLI_TIMING_H

#include "common/base/arena.h"
#include "train/solver/replica_sync.h"

/* In seconds. */
typedef struct sl_timing {
    /* Medians. A step starts by fetching and uploading its input, which counts as part of the forward pass.
     * On a GPU or with local steps, `step` is instead the mean of further steps, pipelined as in training.
     * With several ranks, the figures are averaged over the ranks. */
    double forward, backward, update, step;
    double images_per_second; /* Of all ranks together. */
    /* Means by layer, from separate steps that synchronize after each op. */
    double *layer_forward, *layer_backward;
} sl_timing;

/* The model needs a backward pass. Its weights are unchanged. The results are allocated in `arena`. */
sl_status sl_time_steps(sl_model *model, int iterations, sl_replica_sync_options sync_options,
                        sl_arena *arena, sl_timing *timing, sl_error *err);

/* Times `iterations` batches from a cold start, with none prefetched. The rate is summed over the ranks. */
sl_status sl_time_loader(sl_model *model, int iterations, double *images_per_second, sl_error *err);

#endif
