/* Op-by-op ONNX translation of layers with no ONNX equivalent, including recurrent ones. Ops have only static
 * shapes. */
#include <assert.h>

#include "train/export/onnx/translation.h"

#define SIZES(...) make_dims((size_t[]){__VA_ARGS__}, SL_COUNT(((size_t[]){__VA_ARGS__})))

static sl_onnx_dims make_dims(const size_t *sizes, size_t count)
{
    sl_onnx_dims dims = {0};
    while (count--)
        dims.sizes[dims.axes++] = (int64_t)*sizes++;
    return dims;
}

/* A tensor that no op of the layer produced is a constant. */
static sl_onnx_value get_operand(sl_translation *t, sl_tensor tensor, sl_onnx_dims dims)
{
    if (!tensor)
        return SL_ONNX_NONE;
    return t->results[tensor].value ? sl_node_reshape(t, t->results[tensor], dims)
                                    : sl_translation_get_constant(t, tensor, dims);
}

static sl_shaped_value translate_elementwise(sl_translation *t, const sl_op *op)
{
    sl_shaped_value a = t->results[op->in[0]];
    if (!a.value)
        a.dims = SIZES(sl_op_get_sizes(op).in[0]);
    sl_onnx_value x = get_operand(t, op->in[0], a.dims), y = get_operand(t, op->in[1], a.dims);
    if (op->kind == SL_OP_UNARY)
        return (sl_shaped_value){sl_node_unary(t, x, &op->unary), a.dims};
    if (op->kind == SL_OP_BINARY)
        return (sl_shaped_value){SL_NODE(t, op->binary.maximum ? "Max" : "Mul", x, y), a.dims};
    x = sl_node_linear(t, x, op->add.alpha, 0);
    return (sl_shaped_value){y ? SL_NODE(t, "Add", x, sl_node_linear(t, y, op->add.beta, 0)) : x, a.dims};
}

static sl_shaped_value translate_matmul(sl_translation *t, const sl_op *op)
{
    const sl_matmul *m = &op->matmul;
    sl_onnx_value a = get_operand(t, op->in[0], m->transpose_a ? SIZES(m->k, m->m) : SIZES(m->m, m->k));
    sl_onnx_value b = get_operand(t, op->in[1], m->transpose_b ? SIZES(m->n, m->k) : SIZES(m->k, m->n));
    return (sl_shaped_value){sl_node_gemm(t, a, b, get_operand(t, op->in[2], SIZES(m->n)), m),
                             SIZES(m->m, m->n)};
}

static sl_shaped_value translate_concat(sl_translation *t, const sl_op *op)
{
    sl_onnx_value inputs[SL_OP_INPUTS];
    size_t count = 0, total = 0;
    for (; count < SL_OP_INPUTS && op->in[count]; total += op->concat.lengths[count++])
        inputs[count] = get_operand(t, op->in[count], SIZES(op->concat.outer, op->concat.lengths[count]));
    return (sl_shaped_value){sl_node_concat(t, 1, inputs, count), SIZES(op->concat.outer, total)};
}

static sl_shaped_value translate_permute(sl_translation *t, const sl_op *op)
{
    sl_onnx_dims sizes = {.axes = op->permute.axes}, order = sizes, result = sizes;
    for (int axis = 0; axis < sizes.axes; axis++) {
        sizes.sizes[axis] = op->permute.sizes[axis];
        order.sizes[axis] = op->permute.order[axis];
        result.sizes[axis] = op->permute.sizes[order.sizes[axis]];
    }
    return (sl_shaped_value){sl_node_transpose(t, get_operand(t, op->in[0], sizes), order), result};
}

/* An index of -1 yields zeros, but the last row in ONNX, so a zero row is appended. */
static sl_shaped_value translate_gather(sl_translation *t, const sl_op *op)
{
    const sl_rows *r = &op->rows;
    sl_onnx_value table = get_operand(t, op->in[0], SIZES(r->outer, r->rows, r->inner));
    table = sl_node_pad(t, table, SIZES(0, 1, 0), sl_onnx_add_float(t->model, 0));
    sl_onnx_value y = SL_NODE(
        t, "Gather", table, sl_node_cast(t, get_operand(t, op->in[1], SIZES(r->index_count)), SL_ONNX_INT64));
    return (sl_shaped_value){sl_onnx_set_integer(t->model, y, "axis", 1),
                             SIZES(r->outer, r->index_count, r->inner)};
}

static sl_shaped_value translate_tile(sl_translation *t, const sl_op *op)
{
    const sl_rows *r = &op->rows;
    sl_onnx_dims dims = SIZES(r->outer, r->rows, r->inner);
    sl_onnx_value x =
        sl_node_linear(t, get_operand(t, op->in[0], SIZES(r->outer, 1, r->inner)), r->factor, 0);
    return (sl_shaped_value){SL_NODE(t, "Expand", x, sl_onnx_add_list(t->model, dims)), dims};
}

static sl_shaped_value translate_slice(sl_translation *t, const sl_op *op)
{
    const sl_slice *s = &op->slice;
    sl_onnx_value x = get_operand(t, op->in[0], SIZES(s->outer, s->total));
    return (sl_shaped_value){sl_node_slice(t, x, 1, (int64_t)s->start, (int64_t)s->length),
                             SIZES(s->outer, s->length)};
}

static sl_shaped_value translate_shift(sl_translation *t, const sl_op *op)
{
    assert(!op->in[1] && !op->in[2]);
    sl_onnx_dims dims = SIZES(op->affine.outer, op->affine.channels, op->affine.inner);
    sl_onnx_value x = get_operand(t, op->in[0], dims);
    return (sl_shaped_value){SL_NODE(t, "Add", x, get_operand(t, op->in[3], SIZES(op->affine.channels, 1))),
                             dims};
}

static sl_shaped_value (*const translators[SL_OP_COUNT])(sl_translation *t, const sl_op *op) = {
    [SL_OP_ADD] = translate_elementwise,   [SL_OP_BINARY] = translate_elementwise,
    [SL_OP_UNARY] = translate_elementwise, [SL_OP_MATMUL] = translate_matmul,
    [SL_OP_CONCAT] = translate_concat,     [SL_OP_PERMUTE] = translate_permute,
    [SL_OP_GATHER] = translate_gather,     [SL_OP_TILE] = translate_tile,
    [SL_OP_SLICE] = translate_slice,       [SL_OP_AFFINE] = translate_shift,
};

/* Transposes the bottom to the memory layout that the layer's ops expect. */
static sl_shaped_value emit_memory_layout(sl_translation *t, const sl_exported_blob *blob)
{
    sl_shaped_value x = {.dims = blob->array.dims};
    if (!blob->view.channels_last)
        return blob->array;
    sl_onnx_dims order = x.dims;
    for (int axis = 0; axis < order.axes; axis++) {
        int memory_axis = order.axes > 2 ? sl_view_get_physical_axis(&blob->view, axis) : axis;
        order.sizes[memory_axis] = axis;
        x.dims.sizes[memory_axis] = blob->array.dims.sizes[axis];
    }
    x.value = sl_node_transpose(t, blob->array.value, order);
    return x;
}

/* The layer's parameters and tops must be in Caffe's layout. */
sl_status sl_translate_by_ops(sl_translation *t, sl_error *err)
{
    for (const sl_exported_blob *bottom = t->bottoms; bottom < t->bottoms + t->layer.bottom_count; bottom++) {
        if (sl_dims_count(bottom->array.dims, 0, SL_MAX_AXES) == SL_ONNX_DYNAMIC_DIM)
            return SL_END;
        t->results[bottom->view.tensor] = emit_memory_layout(t, bottom);
    }
    sl_view view;
    for (size_t i = 0; (view = sl_lowered_get_parameter(t->net, t->index, i)).tensor; i++) {
        sl_shaped_value *parameter = &t->results[view.tensor];
        parameter->dims = sl_dims_from_shape(&view.shape);
        SL_TRY(sl_translation_get_parameter(t, i, parameter->dims, &parameter->value, err));
    }
    for (const sl_op *op = t->ops; op < t->end_ops && t->model->status == SL_OK; op++)
        if (op->kind != SL_OP_SAVE_STATE)
            t->results[op->out[0]] = translators[op->kind](t, op);
    for (sl_exported_blob *top = t->tops; top < t->tops + t->layer.top_count; top++)
        top->array.value = get_operand(t, top->view.tensor, top->array.dims);
    return SL_OK;
}
