/* Convolution fusion: moves memory-bound ops into the prologue or epilogue of an adjacent convolution, which
 * has the same values in cache. */
#include <stdlib.h>

#include "train/ir/use_def.h"
#include "train/passes/passes.h"

typedef struct fusion_context {
    sl_graph *graph;
    sl_use *uses;
    size_t *producer_number; /* For each tensor, one plus the index of the op that writes it, or 0. */
} fusion_context;

static bool is_computed_before(const fusion_context *fusion, sl_tensor tensor, const sl_op *op)
{
    return fusion->producer_number[tensor] <= (size_t)(op - fusion->graph->ops);
}

static void move_output(fusion_context *fusion, sl_tensor tensor, sl_op *to, int slot)
{
    to->out[slot] = tensor;
    if (tensor)
        fusion->producer_number[tensor] = (size_t)(to - fusion->graph->ops) + 1;
}

static void merge_into_producer(fusion_context *fusion, sl_op *producer, sl_op *consumer)
{
    sl_merge_into_producer(producer, consumer, fusion->uses);
    move_output(fusion, producer->out[0], producer, 0);
}

static bool supports_residual(const sl_op *op)
{
    bool has_relu_mask = op->kind == SL_OP_CONV_BACKWARD_DATA && op->in[SL_RELU_MASK_INPUT];
    return (op->kind == SL_OP_CONV || op->kind == SL_OP_CONV_BACKWARD_DATA || op->kind == SL_OP_AFFINE) &&
           !has_relu_mask && !op->relu && !op->in[SL_RESIDUAL_INPUT];
}

static void fuse_residual_add(fusion_context *fusion, sl_op *sum)
{
    for (int i = 0; i < 2 && sum->in[1] && sum->add.alpha == 1 && sum->add.beta == 1; i++) {
        sl_op *producer = sl_get_single_use_producer(fusion->graph, fusion->uses, sum->in[i]);
        if (!producer || !supports_residual(producer) ||
            !is_computed_before(fusion, sum->in[1 - i], producer) ||
            (sum->relu && !sl_op_traits_table[producer->kind].supports_relu))
            continue;
        producer->in[SL_RESIDUAL_INPUT] = sum->in[1 - i];
        producer->relu = sum->relu;
        merge_into_producer(fusion, producer, sum);
        return;
    }
}

static void fuse_relu_mask(fusion_context *fusion, sl_op *relu_backward)
{
    sl_op *conv = sl_get_single_use_producer(fusion->graph, fusion->uses, relu_backward->in[0]);
    if (conv && conv->kind == SL_OP_CONV_BACKWARD_DATA && !conv->in[SL_RELU_MASK_INPUT]) {
        conv->in[SL_RELU_MASK_INPUT] = relu_backward->in[1];
        merge_into_producer(fusion, conv, relu_backward);
    }
}

static void fuse_moments(fusion_context *fusion, sl_op *moments)
{
    sl_op *conv = fusion->uses[moments->in[0]].producer;
    if (conv && conv->kind == SL_OP_CONV && !conv->out[1] &&
        sl_affine_is_channels_last(moments, conv->conv.out_channels)) {
        move_output(fusion, moments->out[0], conv, 1);
        moments->kind = SL_OP_REMOVED;
    }
}

/* The input of a convolution that a prologue applies to, or -1. */
static int get_prologue_operand(const sl_op *op)
{
    return op->kind == SL_OP_CONV                    ? 0
           : op->kind == SL_OP_CONV_BACKWARD_WEIGHTS ? 1
           : op->kind == SL_OP_CONV_BACKWARD_DATA    ? SL_RELU_MASK_INPUT
                                                     : -1;
}

/* The affine + ReLU op that could become the prologue of `op`, or NULL. */
static sl_op *find_prologue_candidate(const fusion_context *fusion, const sl_op *op)
{
    sl_op *affine =
        get_prologue_operand(op) < 0 ? nullptr : fusion->uses[op->in[get_prologue_operand(op)]].producer;
    bool matches = affine && affine->kind == SL_OP_AFFINE && affine->relu && !affine->in[SL_RESIDUAL_INPUT] &&
                   sl_affine_is_channels_last(affine, op->conv.channels) &&
                   sl_tensor_is_internal(fusion->graph, affine->out[0]);
    return matches ? affine : nullptr;
}

/* A result that only convolutions read is never stored. Invalidates the consumer counts. */
/* NOLINTBEGIN(clang-analyzer-security.ArrayBound): the operand index is valid if there is a candidate. */
static void fuse_prologues(fusion_context *fusion)
{
    sl_op *end = fusion->graph->ops + fusion->graph->op_count;
    for (sl_op *op = fusion->graph->ops; op < end; op++)
        if (find_prologue_candidate(fusion, op))
            fusion->uses[op->in[get_prologue_operand(op)]].consumer_count--;
    for (sl_op *op = fusion->graph->ops; op < end; op++) {
        const sl_op *affine = find_prologue_candidate(fusion, op);
        if (affine && fusion->uses[affine->out[0]].consumer_count == 0) {
            op->in[SL_PROLOGUE_INPUT] = affine->out[0];
            op->in[get_prologue_operand(op)] = affine->in[0];
        }
    }
    for (sl_op *op = fusion->graph->ops; op < end; op++) {
        if (op->kind != SL_OP_AFFINE || fusion->uses[op->out[0]].consumer_count ||
            !sl_tensor_is_internal(fusion->graph, op->out[0]))
            continue;
        op->kind = SL_OP_PROLOGUE;
        op->relu = false;
        op->in[0] = SL_NO_TENSOR;
        fusion->graph->tensors[op->out[0]].count = sl_op_get_sizes(op).out[0];
    }
}
/* NOLINTEND(clang-analyzer-security.ArrayBound) */

static void fuse_affine_sums(fusion_context *fusion, sl_op *sums)
{
    sl_op *conv = fusion->uses[sums->in[0]].producer;
    if (!conv || conv->kind != SL_OP_CONV_BACKWARD_DATA || !conv->in[SL_PROLOGUE_INPUT] || conv->out[1] ||
        conv->out[2])
        return;
    const sl_op *prologue = fusion->uses[conv->in[SL_PROLOGUE_INPUT]].producer;
    bool same_normalization = sums->in[1] == conv->in[SL_RELU_MASK_INPUT] && sums->in[2] == prologue->in[1];
    if (sl_affine_is_channels_last(sums, conv->conv.channels) && (same_normalization || !sums->out[0])) {
        move_output(fusion, sums->out[0], conv, 1);
        move_output(fusion, sums->out[1], conv, 2);
        sums->kind = SL_OP_REMOVED;
    }
}

static void apply_fusions(fusion_context *fusion)
{
    sl_op *ops = fusion->graph->ops, *end = ops + fusion->graph->op_count;
    for (sl_op *op = ops; op < end; op++)
        for (int i = 0; i < SL_OP_OUTPUTS; i++)
            move_output(fusion, op->out[i], op, i);
    for (sl_op *op = ops; op < end; op++) {
        if (op->kind == SL_OP_ADD)
            fuse_residual_add(fusion, op);
        else if (sl_is_plain_relu(op, SL_OP_UNARY_BACKWARD))
            fuse_relu_mask(fusion, op);
        else if (op->kind == SL_OP_MOMENTS)
            fuse_moments(fusion, op);
    }
    fuse_prologues(fusion);
    for (sl_op *op = ops; op < end; op++)
        if (op->kind == SL_OP_AFFINE_SUMS)
            fuse_affine_sums(fusion, op);
}

void sl_graph_fuse_convolutions(sl_graph *graph)
{
    fusion_context fusion = {graph, sl_graph_compute_uses(graph),
                             sl_graph_alloc_per_tensor(graph, sizeof(size_t))};
    if (fusion.uses && fusion.producer_number) {
        apply_fusions(&fusion);
        sl_graph_erase_removed_ops(graph);
    }
    free(fusion.uses);
    free(fusion.producer_number);
}
