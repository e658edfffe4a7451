/* Scale and Bias. */
#include "train/layers/registry.h"

/* The axes of the first bottom that Scale's factors or Bias's terms span. */
static sl_status find_scaled_axes(const sl_layer *layer, const void *settings, int axis, int num_axes,
                                  int *first, int *count, sl_error *err)
{
    const sl_shape *x = &layer->bottoms[0].shape;
    bool learned = layer->bottom_count == 1;
    *first = *count = 0;
    if (learned ? num_axes == 0 : layer->bottoms[1].shape.axes == 0)
        return SL_OK;
    SL_TRY(sl_layer_read_axis(layer, settings, axis, first, err));
    int remaining_axes = x->axes - *first;
    if (learned)
        return sl_layer_read_int(layer, settings, "num_axes", num_axes == -1 ? remaining_axes : num_axes, -1,
                                 remaining_axes, count, err);
    const sl_shape *operand_shape = &layer->bottoms[1].shape;
    *count = SL_MIN(operand_shape->axes, remaining_axes);
    sl_shape expected = sl_shape_slice(x, *first, *first + *count);
    if (!sl_shape_equal(operand_shape, &expected))
        return sl_layer_fail_invalid(
            layer, settings, "axis", err,
            "its second bottom is %s, which does not match its first, %s, from axis %d; set "
            "axis to where they match",
            sl_shape_format(operand_shape).text, sl_shape_format(x).text, *first);
    return SL_OK;
}

/* Makes the second bottom, or else a new parameter, the op's operand `slot`. Sets request->shape. */
static sl_status make_affine_op(sl_layer *layer, const void *settings, int axis, int num_axes, int slot,
                                sl_parameter_request *request, sl_op *op, sl_error *err)
{
    int first, count;
    SL_TRY(find_scaled_axes(layer, settings, axis, num_axes, &first, &count, err));
    sl_view *y = &layer->tops[0];
    *y = layer->bottoms[0];
    *op =
        (sl_op){.kind = SL_OP_AFFINE, .affine = sl_view_split_affine(layer->graph, y, first, first + count)};
    op->in[0] = y->tensor;
    request->shape = sl_shape_slice(&y->shape, first, first + count);
    if (layer->bottom_count == 1)
        return layer->host->add_parameter(layer, *request, &op->in[slot], err);
    op->in[slot] = sl_layer_get_nchw_bottom(layer, 1);
    return SL_OK;
}

sl_status sl_lower_scale(sl_layer *layer, sl_error *err)
{
    const Caffe__ScaleParameter *s = layer->settings.scale_param;
    sl_parameter_request scale = {.filler = s->filler, .value = 1};
    sl_op op;
    SL_TRY(make_affine_op(layer, s, s->axis, s->num_axes, 2, &scale, &op, err));
    sl_parameter_request shift = {.shape = scale.shape, .filler = s->bias_filler};
    if (s->bias_term)
        SL_TRY(layer->host->add_parameter(layer, shift, &op.in[3], err));
    layer->tops[0].tensor = sl_graph_emit(layer->graph, op);
    return SL_OK;
}

sl_status sl_lower_bias(sl_layer *layer, sl_error *err)
{
    const Caffe__BiasParameter *s = layer->settings.bias_param;
    sl_op op;
    SL_TRY(make_affine_op(layer, s, s->axis, s->num_axes, 3, &(sl_parameter_request){.filler = s->filler},
                          &op, err));
    layer->tops[0].tensor = sl_graph_emit(layer->graph, op);
    return SL_OK;
}
