/* The graph optimization passes. Each affects only speed and rounding, and can be disabled. */
#ifndef SL_PASSES_PASSES_H
#define SL_PASSES_PASSES_H

#include "train/ir/graph.h"

typedef enum sl_pass {
    SL_PASS_ELEMENTWISE_FUSION = 1, /* Fuses ReLU into its producer, and Scale into BatchNorm. */
    SL_PASS_MEMORY_REUSE = 2,       /* Reuses a dead tensor's memory for later ones. */
    SL_PASS_CONV_FUSION = 4,        /* Fuses BatchNorm, residual adds and ReLU masks into convolutions. */
    SL_PASS_CONSTANT_FOLDING =
        8, /* Without a backward pass: precomputes what depends only on the parameters. */
    SL_ALL_PASSES = 15,
} sl_pass;

/* Call these in this order, after emitting the forward ops and marking the tensors. */

void sl_graph_fuse_elementwise(sl_graph *graph);
/* Folds constant BatchNorm and Scale into the preceding convolution's weights. */
void sl_graph_fold_batch_norm(sl_graph *graph);

/* Call these in this order, after sl_graph_differentiate(). */

/* Removes the ops that no kept tensor and no external memory depends on. */
void sl_graph_eliminate_dead_code(sl_graph *graph);
void sl_graph_fuse_convolutions(sl_graph *graph);
/* Marks as constant, and keeps, the tensors that depend only on external memory that the graph does not
 * write. */
void sl_graph_mark_constants(sl_graph *graph);

#endif
