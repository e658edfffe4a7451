/* Reverse-mode autodiff: one gradient rule per op kind, which emits that op's backward ops. */
#include "train/ir/emit.h"
#include "train/ir/gradient_accumulation.h"
#include "train/ir/scalar_math.h"

/* The state for differentiating one forward op. Where needs_grad[i] is set, a rule sets din[i] or accumulates
 * the gradient itself. */
typedef struct backward_context {
    sl_graph *graph;
    sl_gradient_accumulator *accumulator;
    size_t index;
    sl_op op;
    sl_tensor dy, din[SL_OP_INPUTS];
    bool needs_grad[SL_OP_INPUTS];
} backward_context;

/* Copies the forward op's attributes into an op of another kind. */
static sl_op derive_op(const backward_context *s, sl_op_kind kind, sl_tensor a, sl_tensor b, sl_tensor c)
{
    sl_op op = s->op;
    op.kind = kind;
    op.relu = false;
    for (int i = 0; i < SL_OP_INPUTS; i++)
        op.in[i] = i == 0 ? a : i == 1 ? b : i == 2 ? c : SL_NO_TENSOR;
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        op.out[i] = SL_NO_TENSOR;
    return op;
}

static sl_tensor emit_derived_op(const backward_context *s, sl_op_kind kind, sl_tensor a, sl_tensor b)
{
    return sl_graph_emit(s->graph, derive_op(s, kind, a, b, SL_NO_TENSOR));
}

static void differentiate_add(backward_context *s)
{
    for (int i = 0; i < 2; i++) {
        float factor = i ? s->op.add.beta : s->op.add.alpha;
        if (s->needs_grad[i])
            s->din[i] = factor == 1 ? s->dy : sl_emit_scaled(s->graph, s->dy, factor);
    }
}

static void differentiate_binary(backward_context *s)
{
    for (int i = 0; i < 2; i++) {
        sl_tensor operand = s->op.in[i], other = s->op.in[1 - i];
        sl_op op = s->op.binary.maximum ? derive_op(s, SL_OP_MAXIMUM_BACKWARD, s->dy, operand, other)
                                        : derive_op(s, SL_OP_BINARY, s->dy, other, SL_NO_TENSOR);
        op.binary.a_wins_ties ^= i;
        if (s->needs_grad[i])
            s->din[i] = sl_graph_emit(s->graph, op);
    }
}

static void differentiate_concat(backward_context *s)
{
    sl_slice part = {.outer = s->op.concat.outer};
    part.total = s->graph->tensors[s->op.out[0]].count / part.outer;
    for (int i = 0; i < SL_OP_INPUTS; i++, part.start += part.length) {
        part.length = s->op.concat.lengths[i];
        if (s->needs_grad[i])
            s->din[i] = sl_emit_slice(s->graph, s->dy, part);
    }
}

static void differentiate_slice(backward_context *s)
{
    sl_gradient_add_slice(s->accumulator, s->op.in[0], s->op.slice, s->dy);
}

static void differentiate_sum_or_tile(backward_context *s)
{
    s->din[0] = emit_derived_op(s, s->op.kind == SL_OP_SUM ? SL_OP_TILE : SL_OP_SUM, s->dy, SL_NO_TENSOR);
}

static void differentiate_gather_or_scatter(backward_context *s)
{
    s->din[0] =
        emit_derived_op(s, s->op.kind == SL_OP_GATHER ? SL_OP_SCATTER : SL_OP_GATHER, s->dy, s->op.in[1]);
}

/* In the forward op, operand a is x. */
static void differentiate_prelu(backward_context *s)
{
    sl_tensor x = s->op.in[0];
    if (s->needs_grad[2]) {
        sl_tensor negative_part = sl_emit_unary(s->graph, x, (sl_unary){.function = SL_CLIP, .a = -INFINITY});
        sl_affine affine = {
            .outer = s->op.rows.outer, .channels = s->op.rows.rows, .inner = s->op.rows.inner};
        s->din[2] = sl_graph_emit(
            s->graph, (sl_op){.kind = SL_OP_AFFINE_SUMS, .in = {s->dy, negative_part}, .affine = affine});
    }
    if (s->needs_grad[0])
        s->din[0] = sl_graph_emit(s->graph, derive_op(s, SL_OP_PRELU, s->dy, x, s->op.in[2]));
}

static void differentiate_permute(backward_context *s)
{
    const sl_permute *forward = &s->op.permute;
    sl_op op = {.kind = SL_OP_PERMUTE, .in = {s->dy}, .permute = {.axes = forward->axes}};
    for (int axis = 0; axis < forward->axes; axis++) {
        op.permute.sizes[axis] = forward->sizes[forward->order[axis]];
        op.permute.order[forward->order[axis]] = axis;
    }
    s->din[0] = sl_graph_emit(s->graph, op);
}

static void differentiate_unary(backward_context *s)
{
    sl_tensor saved = sl_unary_saves_output(&s->op.unary) ? s->op.out[0] : s->op.in[0];
    s->din[0] = emit_derived_op(s, SL_OP_UNARY_BACKWARD, s->dy, saved);
}

static void differentiate_dropout(backward_context *s)
{
    s->din[0] = emit_derived_op(s, SL_OP_DROPOUT, s->dy, s->op.in[1]);
}

static void differentiate_matmul(backward_context *s)
{
    int m = s->op.matmul.m, n = s->op.matmul.n, k = s->op.matmul.k;
    bool ta = s->op.matmul.transpose_a, tb = s->op.matmul.transpose_b;
    sl_tensor a = s->op.in[0], b = s->op.in[1];
    if (s->needs_grad[1] && tb)
        sl_gradient_add_matmul(s->accumulator, b, s->dy, a, (sl_matmul){n, k, m, true, ta});
    else if (s->needs_grad[1])
        sl_gradient_add_matmul(s->accumulator, b, a, s->dy, (sl_matmul){k, n, m, !ta, false});
    if (s->needs_grad[2]) {
        sl_op sums = {.kind = SL_OP_AFFINE_SUMS, .in = {s->dy}, .out = {SL_NO_TENSOR, SL_NEW_TENSOR}};
        sums.affine = (sl_affine){.outer = (size_t)m, .channels = (size_t)n, .inner = 1};
        sl_graph_emit(s->graph, sums);
        s->din[2] = sl_graph_get_last_op(s->graph)->out[1];
    }
    if (s->needs_grad[0])
        s->din[0] = ta ? sl_emit_matmul(s->graph, b, s->dy, (sl_matmul){k, m, n, tb, true})
                       : sl_emit_matmul(s->graph, s->dy, b, (sl_matmul){m, k, n, false, !tb});
}

static void differentiate_conv(backward_context *s)
{
    if (s->needs_grad[1] || s->needs_grad[2]) {
        sl_op op = derive_op(s, SL_OP_CONV_BACKWARD_WEIGHTS, s->dy, s->op.in[0], SL_NO_TENSOR);
        op.out[0] = SL_NEW_TENSOR;
        op.out[1] = s->needs_grad[2] ? SL_NEW_TENSOR : SL_NO_TENSOR;
        s->din[1] = sl_graph_emit(s->graph, op);
        s->din[2] = sl_graph_get_last_op(s->graph)->out[1];
    }
    if (s->needs_grad[0])
        s->din[0] = emit_derived_op(s, SL_OP_CONV_BACKWARD_DATA, s->dy, s->op.in[1]);
}

/* A deconvolution. */
static void differentiate_deconv(backward_context *s)
{
    if (s->needs_grad[1])
        s->din[1] = emit_derived_op(s, SL_OP_CONV_BACKWARD_WEIGHTS, s->op.in[0], s->dy);
    if (s->needs_grad[0])
        s->din[0] = emit_derived_op(s, SL_OP_CONV, s->dy, s->op.in[1]);
}

static void differentiate_pool(backward_context *s)
{
    sl_tensor argmax = s->op.out[1];
    if (!s->op.pool.average && !argmax) {
        argmax = sl_graph_add_tensor(s->graph, s->graph->tensors[s->op.out[0]].count);
        s->graph->ops[s->index].out[1] = argmax;
    }
    s->din[0] = emit_derived_op(s, SL_OP_POOL_BACKWARD, s->dy, argmax);
}

static void differentiate_lrn(backward_context *s)
{
    s->din[0] = emit_derived_op(s, SL_OP_LRN_BACKWARD, s->dy, s->op.in[0]);
}

static void differentiate_affine(backward_context *s)
{
    sl_tensor x = s->op.in[0], moments = s->op.in[1];
    /* A channel with one element has zero gradient. Its terms would cancel only up to rounding error, which
     * Adam would amplify. */
    s->needs_grad[0] &= !s->op.affine.uses_batch_stats || s->op.affine.outer * s->op.affine.inner > 1;
    bool through_moments = s->needs_grad[0] && s->op.affine.uses_batch_stats;
    bool dscale = through_moments || s->needs_grad[2], dshift = through_moments || s->needs_grad[3];
    if (dscale || dshift) {
        sl_op op = derive_op(s, SL_OP_AFFINE_SUMS, s->dy, dscale ? x : SL_NO_TENSOR,
                             dscale ? moments : SL_NO_TENSOR);
        op.out[0] = dscale ? SL_NEW_TENSOR : SL_NO_TENSOR;
        op.out[1] = dshift ? SL_NEW_TENSOR : SL_NO_TENSOR;
        s->din[2] = sl_graph_emit(s->graph, op);
        s->din[3] = sl_graph_get_last_op(s->graph)->out[1];
    }
    if (s->needs_grad[0]) {
        sl_op op = derive_op(s, SL_OP_AFFINE_BACKWARD, s->dy, through_moments ? x : SL_NO_TENSOR, moments);
        op.in[3] = s->op.in[2];
        op.in[4] = through_moments ? s->din[2] : SL_NO_TENSOR;
        op.in[5] = through_moments ? s->din[3] : SL_NO_TENSOR;
        s->din[0] = sl_graph_emit(s->graph, op);
    }
}

static void differentiate_normalize(backward_context *s)
{
    s->din[0] = emit_derived_op(s, SL_OP_NORMALIZE_BACKWARD, s->dy, s->op.in[0]);
}

static void differentiate_softmax(backward_context *s)
{
    s->din[0] = emit_derived_op(s, SL_OP_SOFTMAX_BACKWARD, s->dy, s->op.out[0]);
}

static void differentiate_softmax_loss(backward_context *s)
{
    s->din[0] =
        sl_graph_emit(s->graph, derive_op(s, SL_OP_SOFTMAX_LOSS_BACKWARD, s->dy, s->op.in[0], s->op.in[1]));
}

static void differentiate_multibox_loss(backward_context *s)
{
    sl_op op = s->op;
    op.kind = SL_OP_MULTIBOX_LOSS_BACKWARD;
    op.in[5] = s->dy;
    for (int i = 0; i < 2; i++)
        op.out[i] = s->needs_grad[i] ? SL_NEW_TENSOR : SL_NO_TENSOR;
    s->din[0] = sl_graph_emit(s->graph, op);
    s->din[1] = sl_graph_get_last_op(s->graph)->out[1];
}

/* `inputs` is a bitmask of the inputs that out[0] is differentiable in. Unlisted ops propagate no
 * gradient. */
static const struct gradient_rule {
    void (*apply)(backward_context *s);
    unsigned inputs;
} gradient_rules[SL_OP_COUNT] = {
    [SL_OP_ADD] = {differentiate_add, 0x3},
    [SL_OP_PERMUTE] = {differentiate_permute, 0x1},
    [SL_OP_BINARY] = {differentiate_binary, 0x3},
    [SL_OP_CONCAT] = {differentiate_concat, 0x3f},
    [SL_OP_NORMALIZE] = {differentiate_normalize, 0x1},
    [SL_OP_MULTIBOX_LOSS] = {differentiate_multibox_loss, 0x3},
    [SL_OP_UNARY] = {differentiate_unary, 0x1},
    [SL_OP_DROPOUT] = {differentiate_dropout, 0x1},
    [SL_OP_MATMUL] = {differentiate_matmul, 0x7},
    [SL_OP_CONV] = {differentiate_conv, 0x7},
    [SL_OP_CONV_BACKWARD_DATA] = {differentiate_deconv, 0x3},
    [SL_OP_SLICE] = {differentiate_slice, 0x1},
    [SL_OP_SUM] = {differentiate_sum_or_tile, 0x1},
    [SL_OP_TILE] = {differentiate_sum_or_tile, 0x1},
    [SL_OP_GATHER] = {differentiate_gather_or_scatter, 0x1},
    [SL_OP_SCATTER] = {differentiate_gather_or_scatter, 0x1},
    [SL_OP_PRELU] = {differentiate_prelu, 0x5},
    [SL_OP_POOL] = {differentiate_pool, 0x1},
    [SL_OP_STOCHASTIC_POOL] = {differentiate_pool, 0x1},
    [SL_OP_LRN] = {differentiate_lrn, 0x1},
    [SL_OP_AFFINE] = {differentiate_affine, 0xd},
    [SL_OP_SOFTMAX] = {differentiate_softmax, 0x1},
    [SL_OP_SOFTMAX_LOSS] = {differentiate_softmax_loss, 0x1},
};

/* Fills `needs_grad`, and returns whether any entry is set. */
static bool propagates_gradient(const sl_op *op, const sl_gradient_accumulator *accumulator,
                                bool needs_grad[SL_OP_INPUTS])
{
    bool any = false;
    for (int i = 0; i < SL_OP_INPUTS; i++) {
        needs_grad[i] = !op->detached && (gradient_rules[op->kind].inputs >> i & 1) &&
                        accumulator->entries[op->in[i]].requires_grad;
        any |= needs_grad[i];
    }
    return any;
}

/* Returns the total gradient of `tensor`. Call it after all consumers have contributed. */
static sl_tensor finalize_gradient(sl_gradient_accumulator *accumulator, sl_tensor tensor)
{
    sl_graph *graph = accumulator->graph;
    sl_fill weight = {graph->tensors[tensor].count, graph->tensors[tensor].loss_weight};
    if (weight.value != 0)
        sl_gradient_add(accumulator, tensor,
                        sl_graph_emit(graph, (sl_op){.kind = SL_OP_FILL, .fill = weight}));
    accumulator->entries[tensor].requires_grad = false;
    sl_tensor gradient = sl_gradient_emit_total(accumulator, tensor);
    if (gradient && graph->tensors[tensor].gradient_factors)
        gradient = sl_emit_multiply(graph, gradient, graph->tensors[tensor].gradient_factors);
    if (gradient && graph->tensors[tensor].trainable) {
        sl_tensor output = graph->tensors[gradient].kept ? sl_emit_scaled(graph, gradient, 1) : gradient;
        graph->tensors[output].kept = true;
        graph->tensors[tensor].gradient = output;
    }
    return gradient;
}

static void differentiate_op(sl_gradient_accumulator *accumulator, size_t index)
{
    sl_graph *graph = accumulator->graph;
    backward_context s = {
        .graph = graph, .accumulator = accumulator, .index = index, .op = graph->ops[index]};
    sl_tensor y = s.op.out[0];
    if (!propagates_gradient(&s.op, accumulator, s.needs_grad))
        return;
    graph->layer = s.op.layer;
    s.dy = finalize_gradient(accumulator, y);
    if (!s.dy)
        return;
    if (s.op.relu) {
        sl_unary relu = {.count = graph->tensors[y].count, .function = SL_RELU};
        s.dy = sl_graph_emit(graph, (sl_op){.kind = SL_OP_UNARY_BACKWARD, .in = {s.dy, y}, .unary = relu});
    }
    gradient_rules[s.op.kind].apply(&s);
    for (int i = 0; i < SL_OP_INPUTS; i++)
        if (s.needs_grad[i] && s.din[i])
            sl_gradient_add(accumulator, s.op.in[i], s.din[i]);
}

void sl_graph_differentiate(sl_graph *graph)
{
    graph->forward_count = graph->op_count;
    sl_tensor tensors = (sl_tensor)graph->tensor_count;
    sl_gradient_accumulator accumulator = {
        .graph = graph, .entries = sl_graph_alloc_per_tensor(graph, sizeof(sl_gradient_entry))};
    if (!accumulator.entries)
        return;
    for (sl_tensor tensor = 1; tensor < tensors; tensor++)
        accumulator.entries[tensor].requires_grad = graph->tensors[tensor].trainable;
    for (const sl_op *op = graph->ops; op < graph->ops + graph->forward_count; op++) {
        bool needs_grad[SL_OP_INPUTS];
        if (propagates_gradient(op, &accumulator, needs_grad))
            accumulator.entries[op->out[0]].requires_grad = true;
        accumulator.entries[op->in[1]].remaining_matmuls += op->kind == SL_OP_MATMUL && needs_grad[1];
    }
    for (size_t i = graph->forward_count; i-- > 0 && graph->status == SL_OK;)
        differentiate_op(&accumulator, i);
    for (sl_tensor tensor = 1; tensor < tensors; tensor++)
        if (accumulator.entries[tensor].requires_grad)
            finalize_gradient(&accumulator, tensor);
    sl_gradient_accumulator_free(&accumulator);
}
