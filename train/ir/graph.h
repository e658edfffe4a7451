/* The computation graph: a list of ops in execution order, in SSA form (each tensor is assigned once).
 *
 * Errors are sticky: after a failure every call does nothing and returns SL_NO_TENSOR, and sl_graph_check()
 * reports the cause. A zeroed struct is an empty graph. */
#ifndef SL_IR_GRAPH_H
#define SL_IR_GRAPH_H

#include "common/base/error.h"
#include "train/ir/op.h"

#define SL_MAX_TENSOR_VALUES INT32_MAX

typedef struct sl_tensor_info {
    size_t count;
    void *memory;      /* Device memory that the graph's owner supplies, or NULL to allocate in the arena. */
    bool kept;         /* Read after a run, so it is neither fused away nor overwritten. */
    bool is_constant;  /* Depends only on the parameters. Set by constant folding. */
    bool trainable;    /* Its gradient is computed. */
    float loss_weight; /* The objective's direct gradient in each element, added to what is backpropagated. */
    sl_tensor gradient; /* Set by sl_graph_differentiate(), for a trainable tensor that the objective uses. */
    sl_tensor gradient_factors; /* If present, the total gradient is multiplied by these elementwise. */
} sl_tensor_info;

typedef struct sl_graph {
    sl_op *ops;
    size_t op_count, op_capacity;
    sl_tensor_info *tensors; /* Indexed by sl_tensor. Reallocated as the graph grows. */
    size_t tensor_count, tensor_capacity;
    int layer;            /* Assigned to the ops that are emitted next. */
    size_t forward_count; /* Ops before this index are the forward pass; set by sl_graph_differentiate(). */
    sl_status status;
} sl_graph;

/* Adds a tensor that no op produces. Give it `memory` or, for an input that is written before each run, set
 * `kept`. */
sl_tensor sl_graph_add_tensor(sl_graph *graph, size_t count);

/* Appends `op` with a new out[0], which it returns. To choose the outputs, set each to SL_NEW_TENSOR and read
 * them from sl_graph_get_last_op(). Ops that update in place name their outputs; so may an op that writes to
 * a tensor with external memory, which can also be its in[0] if the op works in place. */
sl_tensor sl_graph_emit(sl_graph *graph, sl_op op);
#define SL_NEW_TENSOR (-1)
/* The op just emitted or, after a failure, one without operands. */
const sl_op *sl_graph_get_last_op(const sl_graph *graph);

/* For passes: allocates a zeroed array indexed by tensor, which the caller frees. NULL after a failure. */
void *sl_graph_alloc_per_tensor(sl_graph *graph, size_t item_size);

sl_status sl_graph_check(const sl_graph *graph, sl_error *err);
void sl_graph_free(sl_graph *graph);

/* Appends the backward pass. Each trainable tensor gets a separate gradient tensor, which is kept and may be
 * given memory. */
void sl_graph_differentiate(sl_graph *graph);

#endif
