/* Constant folding, for inference: what depends only on the parameters is computed when they change, not in
 * every pass. */
#include <stdlib.h>

#include "train/ir/emit.h"
#include "train/ir/use_def.h"
#include "train/passes/passes.h"

/* Returns a flag per tensor, which the caller frees. An absent operand counts as constant. */
static bool *find_constant_tensors(sl_graph *graph)
{
    bool *is_constant = sl_graph_alloc_per_tensor(graph, sizeof *is_constant);
    if (!is_constant)
        return nullptr;
    const sl_op *end = graph->ops + graph->op_count;
    for (size_t tensor = 1; tensor < graph->tensor_count; tensor++)
        is_constant[tensor] = graph->tensors[tensor].memory != nullptr;
    for (const sl_op *op = graph->ops; op < end; op++)
        for (int i = 0; i < SL_OP_OUTPUTS; i++)
            is_constant[op->out[i]] = false;
    is_constant[SL_NO_TENSOR] = true;
    for (const sl_op *op = graph->ops; op < end; op++) {
        bool all_constant = !sl_op_traits_table[op->kind].updates;
        for (int i = 0; i < SL_OP_INPUTS; i++)
            all_constant &= is_constant[op->in[i]];
        for (int i = 0; i < SL_OP_OUTPUTS; i++)
            is_constant[op->out[i]] |= all_constant;
    }
    return is_constant;
}

void sl_graph_mark_constants(sl_graph *graph)
{
    bool *is_constant = find_constant_tensors(graph);
    for (size_t i = 0; is_constant && i < graph->op_count; i++) {
        sl_op *op = &graph->ops[i];
        op->constant_weights = op->in[1] && is_constant[op->in[1]];
        for (int j = 0; j < SL_OP_OUTPUTS; j++)
            if (op->out[j] && is_constant[op->out[j]])
                graph->tensors[op->out[j]].is_constant = graph->tensors[op->out[j]].kept = true;
    }
    free(is_constant);
}

/* The convolution that `op` can be folded into, or NULL. */
static sl_op *find_foldable_conv(const sl_graph *graph, const sl_use *uses, const bool *is_constant,
                                 const sl_op *op)
{
    sl_op *conv = op->kind == SL_OP_AFFINE ? sl_get_single_use_producer(graph, uses, op->in[0]) : nullptr;
    bool matches = conv && conv->kind == SL_OP_CONV && !conv->relu &&
                   sl_affine_is_channels_last(op, conv->conv.out_channels);
    return matches && is_constant[conv->in[1]] && is_constant[conv->in[2]] && is_constant[op->in[1]] &&
                   is_constant[op->in[2]] && is_constant[op->in[3]]
               ? conv
               : nullptr;
}

static void emit_folded_conv(sl_graph *graph, sl_op conv, sl_op affine)
{
    size_t channels = affine.affine.channels;
    conv.relu = affine.relu;
    conv.out[0] = affine.out[0];
    affine.relu = false;
    affine.out[0] = SL_NO_TENSOR;
    affine.affine.outer = 1;

    sl_op prologue = affine;
    prologue.kind = SL_OP_PROLOGUE;
    prologue.in[0] = SL_NO_TENSOR;
    sl_slice row = {1, SL_PROLOGUE_ROWS * channels, SL_PROLOGUE_SCALE * channels, channels};
    sl_tensor scales = sl_emit_slice(graph, sl_graph_emit(graph, prologue), row);
    sl_affine filters = {
        .outer = 1, .channels = channels, .inner = sl_graph_get_element_count(graph, conv.in[1]) / channels};
    conv.in[1] = sl_graph_emit(
        graph, (sl_op){.kind = SL_OP_AFFINE, .in = {conv.in[1], [2] = scales}, .affine = filters});

    affine.in[0] =
        conv.in[2] ? conv.in[2] : sl_graph_emit(graph, (sl_op){.kind = SL_OP_FILL, .fill.count = channels});
    conv.in[2] = sl_graph_emit(graph, affine);
    sl_graph_emit(graph, conv);
}

/* Emits every op again. Dead code elimination removes the convolutions that this replaces. */
void sl_graph_fold_batch_norm(sl_graph *graph)
{
    sl_use *uses = sl_graph_compute_uses(graph);
    bool *is_constant = find_constant_tensors(graph);
    if (uses && is_constant && graph->op_count) {
        sl_op *ops = graph->ops, *end = ops + graph->op_count;
        graph->ops = nullptr;
        graph->op_count = graph->op_capacity = 0;
        for (const sl_op *op = ops; op < end; op++) {
            const sl_op *conv = find_foldable_conv(graph, uses, is_constant, op);
            graph->layer = conv ? conv->layer : op->layer;
            if (conv)
                emit_folded_conv(graph, *conv, *op);
            else
                sl_graph_emit(graph, *op);
        }
        free(ops);
    }
    free(uses);
    free(is_constant);
}
