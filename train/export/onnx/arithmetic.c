/* ONNX translation of activations, Eltwise, Reduction, InnerProduct, Parameter and Softmax. */
#include <assert.h>

#include "train/export/onnx/translation.h"

static sl_onnx_value emit_power(sl_translation *t, sl_onnx_value x, float power)
{
    return power == 1 ? x : SL_NODE(t, "Pow", x, sl_onnx_add_float(t->model, power));
}

static sl_onnx_value emit_clip(sl_translation *t, sl_onnx_value x, float low, float high)
{
    return SL_NODE(t, "Clip", x, sl_onnx_add_float(t->model, low), sl_onnx_add_float(t->model, high));
}

sl_onnx_value sl_node_unary(sl_translation *t, sl_onnx_value x, const sl_unary *function)
{
    float a = function->a, b = function->b, c = function->c;
    switch (function->function) {
    case SL_RELU:
        return a == 0 ? SL_NODE(t, "Relu", x)
                      : sl_onnx_set_float(t->model, SL_NODE(t, "LeakyRelu", x), "alpha", a);
    case SL_RELU6:
        return emit_clip(t, x, 0, 6);
    case SL_CLIP:
        return emit_clip(t, x, a, b);
    case SL_SIGMOID:
        return SL_NODE(t, "Sigmoid", x);
    case SL_TANH:
        return SL_NODE(t, "Tanh", x);
    case SL_ELU:
        return sl_onnx_set_float(t->model, SL_NODE(t, "Elu", x), "alpha", a);
    case SL_SWISH:
        return SL_NODE(t, "Mul", x, SL_NODE(t, "Sigmoid", sl_node_linear(t, x, a, 0)));
    case SL_ABS:
        return SL_NODE(t, "Abs", x);
    case SL_POWER:
        return emit_power(t, sl_node_linear(t, x, a, b), c);
    case SL_EXP:
        return SL_NODE(t, "Exp", sl_node_linear(t, x, a, b));
    case SL_LOG:
        return sl_node_linear(t, SL_NODE(t, "Log", sl_node_linear(t, x, a, b)), c, 0);
    case SL_SOFTPLUS:
        return SL_NODE(t, "Softplus", x);
    default: /* The others belong to losses. */
        assert(function->function == SL_STEP);
        return sl_node_cast(t, SL_NODE(t, "Greater", x, sl_onnx_add_float(t->model, a)), SL_ONNX_FLOAT);
    }
}

sl_status sl_translate_unary(sl_translation *t, sl_error *)
{
    return sl_translation_set_top(
        t, sl_node_unary(t, sl_translation_get_bottom(t, 0), &sl_translation_find_op(t, SL_OP_UNARY)->unary));
}

sl_status sl_translate_prelu(sl_translation *t, sl_error *err)
{
    sl_shape shape = sl_lowered_get_parameter(t->net, t->index, 0).shape;
    sl_onnx_value slopes;
    SL_TRY(sl_translation_get_parameter(
        t, 0, sl_dims_pad(sl_dims_from_shape(&shape), t->tops->array.dims.axes - 1), &slopes, err));
    return sl_translation_set_top(t, SL_NODE(t, "PRelu", sl_translation_get_bottom(t, 0), slopes));
}

sl_status sl_translate_eltwise(sl_translation *t, sl_error *)
{
    const Caffe__EltwiseParameter *s = t->layer.settings.eltwise_param;
    const char *type = s->operation == CAFFE__ELTWISE_PARAMETER__ELTWISE_OP__SUM   ? "Add"
                       : s->operation == CAFFE__ELTWISE_PARAMETER__ELTWISE_OP__MAX ? "Max"
                                                                                   : "Mul";
    sl_onnx_value y = SL_ONNX_NONE;
    for (size_t i = 0; i < t->layer.bottom_count; i++) {
        sl_onnx_value term =
            sl_node_linear(t, sl_translation_get_bottom(t, i), s->n_coeff ? s->coeff[i] : 1, 0);
        y = i ? SL_NODE(t, type, y, term) : term;
    }
    return sl_translation_set_top(t, y);
}

sl_status sl_translate_reduction(sl_translation *t, sl_error *)
{
    static const char *const types[] = {[CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__SUM] = "ReduceSum",
                                        [CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__ASUM] = "ReduceL1",
                                        [CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__SUMSQ] = "ReduceSumSquare",
                                        [CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__MEAN] = "ReduceMean"};
    const Caffe__ReductionParameter *s = t->layer.settings.reduction_param;
    sl_onnx_dims axes = sl_dims_make_range(t->tops->array.dims.axes, t->bottoms->array.dims.axes);
    sl_onnx_value y =
        s->operation == CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__SUM /* Its axes are an input. */
            ? SL_NODE(t, types[s->operation], sl_translation_get_bottom(t, 0),
                      sl_onnx_add_list(t->model, axes))
            : sl_onnx_set_list(t->model, SL_NODE(t, types[s->operation], sl_translation_get_bottom(t, 0)),
                               "axes", axes);
    return sl_translation_set_top(
        t, sl_node_linear(t, sl_onnx_set_integer(t->model, y, "keepdims", 0), s->coeff, 0));
}

sl_status sl_translate_inner_product(sl_translation *t, sl_error *err)
{
    const sl_op *op = sl_translation_find_op(t, SL_OP_MATMUL);
    sl_shape shape = sl_lowered_get_parameter(t->net, t->index, 0).shape;
    sl_onnx_value weights, bias = SL_ONNX_NONE;
    SL_TRY(sl_translation_get_parameter(t, 0, sl_dims_from_shape(&shape), &weights, err));
    if (op->in[2])
        SL_TRY(sl_translation_get_parameter(t, 1, SL_ONNX_DIMS(op->matmul.n), &bias, err));
    sl_onnx_dims top = t->tops->array.dims;
    int64_t rows = sl_dims_count(top, 0, top.axes - 1);
    sl_onnx_value x = sl_node_reshape(t, t->bottoms->array, SL_ONNX_DIMS(rows, op->matmul.k));
    sl_shaped_value y = {sl_node_gemm(t, x, weights, bias, &op->matmul), SL_ONNX_DIMS(rows, op->matmul.n)};
    return sl_translation_set_top(t, sl_node_reshape(t, y, top));
}

sl_status sl_translate_parameter(sl_translation *t, sl_error *err)
{
    return sl_translation_get_parameter(t, 0, t->tops->array.dims, &t->tops->array.value, err);
}

sl_status sl_translate_softmax(sl_translation *t, sl_error *)
{
    int axis = sl_translation_resolve_axis(t, t->layer.settings.softmax_param->axis);
    return sl_translation_set_top(
        t,
        sl_onnx_set_integer(t->model, SL_NODE(t, "Softmax", sl_translation_get_bottom(t, 0)), "axis", axis));
}
