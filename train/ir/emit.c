#include "train/ir/emit.h"

size_t sl_graph_get_element_count(const sl_graph *graph, sl_tensor tensor)
{
    return graph->status == SL_OK ? graph->tensors[tensor].count : 1;
}

static sl_op make_add_op(const sl_graph *graph, sl_tensor a, float alpha, sl_tensor b, float beta)
{
    return (sl_op){
        .kind = SL_OP_ADD, .in = {a, b}, .add = {sl_graph_get_element_count(graph, a), alpha, beta}};
}

sl_tensor sl_emit_detach(sl_graph *graph, sl_tensor x)
{
    sl_op copy = make_add_op(graph, x, 1, SL_NO_TENSOR, 0);
    copy.detached = true;
    return sl_graph_emit(graph, copy);
}

sl_tensor sl_emit_unary(sl_graph *graph, sl_tensor x, sl_unary unary)
{
    unary.count = sl_graph_get_element_count(graph, x);
    bool non_differentiable = unary.function >= SL_STEP;
    return sl_graph_emit(
        graph, (sl_op){.kind = SL_OP_UNARY, .in = {x}, .detached = non_differentiable, .unary = unary});
}

sl_tensor sl_emit_function(sl_graph *graph, sl_tensor x, sl_function function)
{
    return sl_emit_unary(graph, x, (sl_unary){.function = function});
}

sl_tensor sl_emit_power(sl_graph *graph, sl_tensor x, float scale, float shift, float power)
{
    return sl_emit_unary(graph, x, (sl_unary){.function = SL_POWER, .a = scale, .b = shift, .c = power});
}

sl_tensor sl_emit_scaled(sl_graph *graph, sl_tensor x, float factor)
{
    return sl_graph_emit(graph, make_add_op(graph, x, factor, SL_NO_TENSOR, 0));
}

sl_tensor sl_emit_add(sl_graph *graph, sl_tensor a, sl_tensor b)
{
    return sl_graph_emit(graph, make_add_op(graph, a, 1, b, 1));
}

sl_tensor sl_emit_subtract(sl_graph *graph, sl_tensor a, sl_tensor b)
{
    return sl_graph_emit(graph, make_add_op(graph, a, 1, b, -1));
}

sl_tensor sl_emit_multiply(sl_graph *graph, sl_tensor a, sl_tensor b)
{
    return sl_graph_emit(
        graph,
        (sl_op){.kind = SL_OP_BINARY, .in = {a, b}, .binary.count = sl_graph_get_element_count(graph, a)});
}

sl_tensor sl_emit_matmul(sl_graph *graph, sl_tensor a, sl_tensor b, sl_matmul matmul)
{
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_MATMUL, .in = {a, b}, .matmul = matmul});
}

sl_tensor sl_emit_segment_sums(sl_graph *graph, sl_tensor x, size_t segment_count, float factor)
{
    sl_rows rows = {.outer = segment_count,
                    .rows = sl_graph_get_element_count(graph, x) / segment_count,
                    .inner = 1,
                    .factor = factor};
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_SUM, .in = {x}, .rows = rows});
}

sl_tensor sl_emit_repeat(sl_graph *graph, sl_tensor x, size_t repeat_count)
{
    sl_rows rows = {
        .outer = sl_graph_get_element_count(graph, x), .rows = repeat_count, .inner = 1, .factor = 1};
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_TILE, .in = {x}, .rows = rows});
}

sl_tensor sl_emit_gather(sl_graph *graph, sl_tensor x, size_t outer, size_t rows, sl_tensor indices)
{
    sl_rows table = {outer, rows, sl_graph_get_element_count(graph, x) / outer / rows,
                     .index_count = sl_graph_get_element_count(graph, indices)};
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_GATHER, .in = {x, indices}, .rows = table});
}

sl_tensor sl_emit_bias(sl_graph *graph, sl_tensor x, sl_tensor bias)
{
    size_t channels = sl_graph_get_element_count(graph, bias);
    sl_affine affine = {
        .outer = sl_graph_get_element_count(graph, x) / channels, .channels = channels, .inner = 1};
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_AFFINE, .in = {x, [3] = bias}, .affine = affine});
}

sl_tensor sl_emit_slice(sl_graph *graph, sl_tensor x, sl_slice slice)
{
    if (slice.length == slice.total)
        return x;
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_SLICE, .in = {x}, .slice = slice});
}

static sl_concat_part emit_concat_op(sl_graph *graph, size_t outer, const sl_concat_part *parts, size_t count)
{
    if (count == 1)
        return parts[0];
    sl_op op = {.kind = SL_OP_CONCAT, .concat.outer = outer};
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        op.in[i] = parts[i].tensor;
        total += op.concat.lengths[i] = parts[i].length;
    }
    return (sl_concat_part){sl_graph_emit(graph, op), total};
}

/* An op has at most SL_OP_INPUTS inputs, so the concats form a tree. */
sl_tensor sl_emit_concat(sl_graph *graph, size_t outer, sl_concat_part *parts, size_t count)
{
    for (; count > 1; count = (count - 1) / SL_OP_INPUTS + 1)
        for (size_t i = 0; i < count; i += SL_OP_INPUTS)
            parts[i / SL_OP_INPUTS] =
                emit_concat_op(graph, outer, parts + i, count - i < SL_OP_INPUTS ? count - i : SL_OP_INPUTS);
    return parts[0].tensor;
}
