#include "train/export/onnx/translation.h"

#include <assert.h>
#include <string.h>

sl_onnx_dims sl_dims_from_shape(const sl_shape *shape)
{
    sl_onnx_dims dims = {.axes = shape->axes};
    for (int axis = 0; axis < shape->axes; axis++)
        dims.sizes[axis] = shape->sizes[axis];
    return dims;
}

bool sl_dims_equal(sl_onnx_dims a, sl_onnx_dims b)
{
    return a.axes == b.axes && memcmp(a.sizes, b.sizes, a.axes * sizeof *a.sizes) == 0;
}

int64_t sl_dims_count(sl_onnx_dims dims, int first, int end)
{
    int64_t count = 1;
    for (int axis = first; axis < SL_MIN(end, dims.axes); axis++)
        count *= dims.sizes[axis];
    return count < 0 ? SL_ONNX_DYNAMIC_DIM : count;
}

sl_onnx_dims sl_dims_make_range(int first, int end)
{
    sl_onnx_dims axes = {0};
    while (first < end)
        axes.sizes[axes.axes++] = first++;
    return axes;
}

sl_onnx_dims sl_dims_pad(sl_onnx_dims dims, int axes)
{
    while (dims.axes < axes)
        dims.sizes[dims.axes++] = 1;
    return dims;
}

const sl_op *sl_translation_find_op(const sl_translation *t, sl_op_kind kind)
{
    const sl_op *op = t->ops;
    while (op < t->end_ops && op->kind != kind)
        op++;
    assert(op < t->end_ops);
    return op;
}

int sl_translation_resolve_axis(const sl_translation *t, int axis)
{
    return axis < 0 ? axis + t->bottoms[0].array.dims.axes : axis;
}

static bool has_initializer(const sl_translation *t, sl_tensor tensor, sl_onnx_dims dims)
{
    return t->initializers[tensor].value && sl_dims_equal(t->initializers[tensor].dims, dims);
}

sl_status sl_translation_get_parameter(sl_translation *t, size_t index, sl_onnx_dims dims,
                                       sl_onnx_value *value, sl_error *err)
{
    sl_tensor tensor = sl_lowered_get_parameter(t->net, t->index, index).tensor;
    float *values = nullptr;
    if (!has_initializer(t, tensor, dims))
        t->initializers[tensor] = (sl_shaped_value){sl_onnx_add_zeros(t->model, dims, &values), dims};
    *value = t->initializers[tensor].value;
    return values ? sl_lowered_read_parameter(t->net, t->index, index, values, err) : SL_OK;
}

sl_onnx_value sl_translation_get_constant(sl_translation *t, sl_tensor tensor, sl_onnx_dims dims)
{
    if (!has_initializer(t, tensor, dims))
        t->initializers[tensor] = (sl_shaped_value){
            sl_onnx_add_floats(t->model, dims, sl_lowered_get_constant(t->net, tensor)), dims};
    return t->initializers[tensor].value;
}

sl_onnx_value sl_node_reshape(sl_translation *t, sl_shaped_value x, sl_onnx_dims dims)
{
    return sl_dims_equal(x.dims, dims) ? x.value
                                       : SL_NODE(t, "Reshape", x.value, sl_onnx_add_list(t->model, dims));
}

sl_onnx_value sl_node_linear(sl_translation *t, sl_onnx_value x, float scale, float shift)
{
    if (scale != 1)
        x = SL_NODE(t, "Mul", x, sl_onnx_add_float(t->model, scale));
    return shift != 0 ? SL_NODE(t, "Add", x, sl_onnx_add_float(t->model, shift)) : x;
}

sl_onnx_value sl_node_cast(sl_translation *t, sl_onnx_value x, sl_onnx_type type)
{
    return sl_onnx_set_integer(t->model, SL_NODE(t, "Cast", x), "to", type);
}

sl_onnx_value sl_node_transpose(sl_translation *t, sl_onnx_value x, sl_onnx_dims order)
{
    return order.axes < 2 ? x : sl_onnx_set_list(t->model, SL_NODE(t, "Transpose", x), "perm", order);
}

sl_onnx_value sl_node_slice(sl_translation *t, sl_onnx_value x, int axis, int64_t start, int64_t length)
{
    return SL_NODE(t, "Slice", x, SL_LIST(t, start), SL_LIST(t, start + length), SL_LIST(t, axis));
}

sl_onnx_value sl_node_concat(sl_translation *t, int axis, const sl_onnx_value *inputs, size_t count)
{
    return sl_onnx_set_integer(t->model, sl_onnx_add_node(t->model, "Concat", inputs, count), "axis", axis);
}

sl_onnx_value sl_node_pad(sl_translation *t, sl_onnx_value x, sl_onnx_dims counts, sl_onnx_value pad_value)
{
    int64_t pads[2 * SL_ONNX_MAX_AXES] = {0}, total = 0;
    for (int axis = 0; axis < counts.axes; axis++)
        total += pads[counts.axes + axis] = counts.sizes[axis];
    return total ? SL_NODE(t, "Pad", x, sl_onnx_add_integers(t->model, SL_ONNX_DIMS(2 * counts.axes), pads),
                           pad_value)
                 : x;
}

sl_onnx_value sl_node_reduce_mean(sl_translation *t, sl_onnx_value x, sl_onnx_dims axes)
{
    return sl_onnx_set_list(t->model, SL_NODE(t, "ReduceMean", x), "axes", axes);
}

sl_onnx_value sl_node_gemm(sl_translation *t, sl_onnx_value a, sl_onnx_value b, sl_onnx_value bias,
                           const sl_matmul *matmul)
{
    sl_onnx_value y =
        sl_onnx_set_integer(t->model, SL_NODE(t, "Gemm", a, b, bias), "transA", matmul->transpose_a);
    return sl_onnx_set_integer(t->model, y, "transB", matmul->transpose_b);
}
