/* Use-def information for passes: each tensor's producer and consumer count. */
#ifndef SL_IR_USE_DEF_H
#define SL_IR_USE_DEF_H

#include "train/ir/graph.h"

typedef struct sl_use {
    sl_op *producer; /* The op whose out[0] it is. */
    int consumer_count;
} sl_use;

/* An array indexed by tensor, which the caller frees; NULL after a failure. Emitting an op invalidates it. */
sl_use *sl_graph_compute_uses(sl_graph *graph);
/* Whether only ops access the tensor. */
bool sl_tensor_is_internal(const sl_graph *graph, sl_tensor tensor);
/* The op that produces `tensor`, if the tensor is internal and has exactly one consumer. */
sl_op *sl_get_single_use_producer(const sl_graph *graph, const sl_use *uses, sl_tensor tensor);

/* Moves the output of `consumer` to `producer`, and marks `consumer` as removed. */
void sl_merge_into_producer(sl_op *producer, sl_op *consumer, sl_use *uses);
#define SL_OP_REMOVED SL_OP_COUNT
void sl_graph_erase_removed_ops(sl_graph *graph);

/* `kind` is SL_OP_UNARY or SL_OP_UNARY_BACKWARD. */
static inline bool sl_is_plain_relu(const sl_op *op, sl_op_kind kind)
{
    return op->kind == kind && op->unary.function == SL_RELU && op->unary.a == 0;
}

/* Whether an .affine op is channels-last, with `channels` channels. */
static inline bool sl_affine_is_channels_last(const sl_op *op, int channels)
{
    return op->affine.inner == 1 && op->affine.channels == (size_t)channels;
}

#endif
