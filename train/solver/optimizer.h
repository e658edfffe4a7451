/* The optimizer (SGD, Adam and others): applies a net's gradients to its weights, as a small program on the
 * net's device. */
#ifndef SL_SOLVER_OPTIMIZER_H
#define SL_SOLVER_OPTIMIZER_H

#include "train/model/net.h"
#include "train/runtime/program.h"

typedef struct sl_optimizer_config {
    float momentum, weight_decay;
    bool l1;
    float clip_norm; /* The maximum L2 norm of the accumulated gradients; negative for no limit. */
    sl_update_method method;
    float square_decay, delta;
    int iter_size; /* Backward passes accumulated per update. */
} sl_optimizer_config;

/* Optimizer state (momentum, second moments), in flat buffers with the layout of the net's weights. */
typedef struct sl_optimizer_history {
    float *buffers[2];
    size_t count;
} sl_optimizer_history;

/* A zeroed struct is safe to free. It must not be moved after initialization. */
typedef struct sl_optimizer {
    sl_optimizer_history history;
    sl_optimizer_config config;
    float *gradients; /* The flat buffer that an update reads. The other fields are private. */
    float *accumulated_gradients;
    size_t bytes, first_update_op;
    sl_device *device;
    sl_graph graph;
    sl_program *program;
    sl_tensor learning_rate;
} sl_optimizer;

/* The net must have gradients, and outlive the optimizer. A failure leaves the optimizer zeroed. */
sl_status sl_optimizer_init(sl_optimizer *optimizer, const sl_net *net, sl_device *device,
                            const sl_optimizer_config *config, sl_error *err);
void sl_optimizer_free(sl_optimizer *optimizer);

/* After each backward pass; `pass` counts from 0 for each update. */
sl_status sl_optimizer_accumulate(sl_optimizer *optimizer, int pass, sl_error *err);
/* The same for one of the net's buckets, in the last pass. */
sl_status sl_optimizer_accumulate_bucket(sl_optimizer *optimizer, size_t bucket, sl_error *err);
sl_status sl_optimizer_step(sl_optimizer *optimizer, int iteration, float learning_rate, sl_error *err);

#endif
