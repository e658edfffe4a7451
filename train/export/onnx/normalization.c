/* ONNX translation of BatchNorm, MVN, Scale, Bias and Normalize. */
#include "train/export/onnx/translation.h"

/* Returns x minus its mean over `axes`, and sets *variance. */
static sl_onnx_value emit_center(sl_translation *t, sl_onnx_value x, sl_onnx_dims axes,
                                 sl_onnx_value *variance)
{
    x = SL_NODE(t, "Sub", x, sl_node_reduce_mean(t, x, axes));
    *variance = sl_node_reduce_mean(t, SL_NODE(t, "Mul", x, x), axes);
    return x;
}

static sl_onnx_value emit_divide_by_sqrt(sl_translation *t, sl_onnx_value x, sl_onnx_value squares,
                                         float epsilon)
{
    return SL_NODE(t, "Div", x, SL_NODE(t, "Sqrt", sl_node_linear(t, squares, 1, epsilon)));
}

static sl_onnx_value emit_batch_stats_norm(sl_translation *t, sl_shaped_value x, float epsilon)
{
    sl_onnx_dims axes = sl_dims_make_range(1, x.dims.axes);
    axes.sizes[0] = 0; /* All but the channels. */
    sl_onnx_value variance, y = emit_center(t, x.value, axes, &variance);
    return emit_divide_by_sqrt(t, y, variance, epsilon);
}

/* Caffe stores the mean and the variance as weighted sums, and a scale factor. */
static sl_status emit_global_stats_norm(sl_translation *t, const sl_affine *affine, sl_shaped_value *x,
                                        sl_error *err)
{
    enum { SCALE, SHIFT, MEAN, VARIANCE, OPERANDS };
    sl_onnx_value in[OPERANDS];
    float *values[OPERANDS], scale_factor;
    for (int i = 0; i < OPERANDS; i++)
        in[i] = sl_onnx_add_zeros(t->model, SL_ONNX_DIMS((int64_t)affine->channels), &values[i]);
    if (!values[VARIANCE])
        return SL_OK; /* The model records the error. */
    SL_TRY(sl_lowered_read_parameter(t->net, t->index, 0, values[MEAN], err));
    SL_TRY(sl_lowered_read_parameter(t->net, t->index, 1, values[VARIANCE], err));
    SL_TRY(sl_lowered_read_parameter(t->net, t->index, 2, &scale_factor, err));
    float normalizer = scale_factor == 0 ? 0 : 1 / scale_factor;
    for (size_t i = 0; i < affine->channels; i++) {
        values[SCALE][i] = 1;
        values[MEAN][i] *= normalizer;
        values[VARIANCE][i] *= normalizer;
    }
    x->value = SL_NODE(t, "BatchNormalization", x->value, in[SCALE], in[SHIFT], in[MEAN], in[VARIANCE]);
    sl_onnx_set_float(t->model, x->value, "epsilon", affine->epsilon);
    return SL_OK;
}

sl_status sl_translate_batch_norm(sl_translation *t, sl_error *err)
{
    const sl_affine *affine = &sl_translation_find_op(t, SL_OP_AFFINE)->affine;
    sl_shaped_value x = {.dims = sl_dims_pad(t->bottoms->array.dims, 2)};
    x.value = sl_node_reshape(t, t->bottoms->array, x.dims);
    if (affine->uses_batch_stats)
        x.value = emit_batch_stats_norm(t, x, affine->epsilon);
    else
        SL_TRY(emit_global_stats_norm(t, affine, &x, err));
    return sl_translation_set_top(t, sl_node_reshape(t, x, t->tops->array.dims));
}

sl_status sl_translate_mvn(sl_translation *t, sl_error *)
{
    const Caffe__MVNParameter *s = t->layer.settings.mvn_param;
    sl_onnx_value variance, x = sl_node_reshape(t, t->bottoms->array, t->tops->array.dims);
    x = emit_center(t, x, sl_dims_make_range(s->across_channels ? 1 : 2, 4), &variance);
    if (s->normalize_variance)
        x = SL_NODE(t, "Div", x, sl_node_linear(t, SL_NODE(t, "Sqrt", variance), 1, s->eps));
    return sl_translation_set_top(t, x);
}

/* ONNX aligns broadcast operands at their last axes, and Caffe at `axis`. */
static sl_onnx_dims align_for_broadcast(const sl_translation *t, sl_onnx_dims dims, int axis)
{
    return dims.axes ? sl_dims_pad(dims, t->bottoms->array.dims.axes - sl_translation_resolve_axis(t, axis))
                     : dims;
}

static sl_status apply_parameter(sl_translation *t, const char *type, size_t index, int axis,
                                 sl_onnx_value *x, sl_error *err)
{
    sl_shape shape = sl_lowered_get_parameter(t->net, t->index, index).shape;
    sl_onnx_value operand;
    SL_TRY(sl_translation_get_parameter(t, index, align_for_broadcast(t, sl_dims_from_shape(&shape), axis),
                                        &operand, err));
    *x = SL_NODE(t, type, *x, operand);
    return SL_OK;
}

/* Sets the top to the first bottom combined with the second or, without one, with the first parameter. */
static sl_status apply_operand(sl_translation *t, const char *type, int axis, sl_error *err)
{
    SL_TRY(sl_translation_set_top(t, sl_translation_get_bottom(t, 0)));
    if (t->layer.bottom_count == 1)
        return apply_parameter(t, type, 0, axis, &t->tops->array.value, err);
    sl_shaped_value operand = t->bottoms[1].array;
    return sl_translation_set_top(
        t, SL_NODE(t, type, sl_translation_get_bottom(t, 0),
                   sl_node_reshape(t, operand, align_for_broadcast(t, operand.dims, axis))));
}

sl_status sl_translate_scale(sl_translation *t, sl_error *err)
{
    const Caffe__ScaleParameter *s = t->layer.settings.scale_param;
    SL_TRY(apply_operand(t, "Mul", s->axis, err));
    size_t shift = t->layer.bottom_count == 1 ? 1 : 0;
    return s->bias_term ? apply_parameter(t, "Add", shift, s->axis, &t->tops->array.value, err) : SL_OK;
}

sl_status sl_translate_bias(sl_translation *t, sl_error *err)
{
    return apply_operand(t, "Add", t->layer.settings.bias_param->axis, err);
}

sl_status sl_translate_normalize(sl_translation *t, sl_error *err)
{
    const Caffe__NormalizeParameter *s = t->layer.settings.norm_param;
    sl_onnx_dims axes = sl_dims_make_range(1, s->across_spatial ? t->bottoms->array.dims.axes : 2);
    sl_onnx_value squares = sl_onnx_set_list(
        t->model, SL_NODE(t, "ReduceSumSquare", sl_translation_get_bottom(t, 0)), "axes", axes);
    SL_TRY(
        sl_translation_set_top(t, emit_divide_by_sqrt(t, sl_translation_get_bottom(t, 0), squares, s->eps)));
    return apply_parameter(t, "Mul", 0, 1, &t->tops->array.value, err);
}
