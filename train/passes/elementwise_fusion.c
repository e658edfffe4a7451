/* Elementwise fusion: merges ReLU and Scale into adjacent ops. */
#include <stdlib.h>

#include "train/ir/use_def.h"
#include "train/passes/passes.h"

static bool is_batch_norm_then_scale(const sl_op *first, const sl_op *second)
{
    return first->kind == SL_OP_AFFINE && !first->in[2] && !first->in[3] && !first->relu &&
           second->kind == SL_OP_AFFINE && !second->in[1] && first->affine.outer == second->affine.outer &&
           first->affine.channels == second->affine.channels;
}

static void fuse_with_producer(sl_op *producer, sl_op *op, sl_use *uses)
{
    if (sl_is_plain_relu(op, SL_OP_UNARY) && sl_op_traits_table[producer->kind].supports_relu) {
        producer->relu = true;
        sl_merge_into_producer(producer, op, uses);
    } else if (op->kind == SL_OP_POOL && !op->pool.average && !op->out[1] && producer->relu) {
        /* ReLU commutes with max pooling. Applied after it, the backward pass needs only the smaller
         * tensor. */
        producer->relu = false;
        op->relu = true;
    } else if (is_batch_norm_then_scale(producer, op)) {
        op->in[0] = producer->in[0];
        op->in[1] = producer->in[1];
        op->affine = producer->affine;
        op->layer = producer->layer;
        producer->kind = SL_OP_REMOVED;
    }
}

/* ReLU also commutes with concat: the backward pass then needs only the output, which it keeps anyway. */
static void move_relu_after_concat(const sl_graph *graph, const sl_use *uses, sl_op *op)
{
    for (int i = 0; i < SL_OP_INPUTS; i++) {
        const sl_op *part = sl_get_single_use_producer(graph, uses, op->in[i]);
        if (op->in[i] && !(part && part->relu && part->kind != SL_OP_AFFINE))
            return;
    }
    for (int i = 0; i < SL_OP_INPUTS; i++)
        if (op->in[i])
            uses[op->in[i]].producer->relu = false;
    op->relu = true;
}

void sl_graph_fuse_elementwise(sl_graph *graph)
{
    sl_use *uses = sl_graph_compute_uses(graph);
    if (!uses)
        return;
    for (sl_op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        sl_op *producer = op->detached ? nullptr : sl_get_single_use_producer(graph, uses, op->in[0]);
        if (producer && op->kind == SL_OP_CONCAT)
            move_relu_after_concat(graph, uses, op);
        else if (producer)
            fuse_with_producer(producer, op, uses);
    }
    free(uses);
    sl_graph_erase_removed_ops(graph);
}
