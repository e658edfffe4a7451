/* Eltwise and Reduction: layers that combine values. */
#include "train/layers/registry.h"

/* In the layout of the first bottom. */
static sl_tensor get_bottom_tensor(const sl_layer *layer, size_t bottom)
{
    return sl_view_convert_layout(layer->graph, layer->bottoms[bottom], layer->bottoms[0].channels_last)
        .tensor;
}

sl_status sl_lower_eltwise(sl_layer *layer, sl_error *err)
{
    const Caffe__EltwiseParameter *settings = layer->settings.eltwise_param;
    bool is_sum = settings->operation == CAFFE__ELTWISE_PARAMETER__ELTWISE_OP__SUM;
    bool maximum = settings->operation == CAFFE__ELTWISE_PARAMETER__ELTWISE_OP__MAX;
    SL_TRY(sl_layer_check_same_shapes(layer, err));
    if (settings->n_coeff && (!is_sum || settings->n_coeff != layer->bottom_count))
        return sl_layer_fail_invalid(layer, settings, "coeff", err,
                                     "give no coeff or, for SUM only, one for each bottom (%zu)",
                                     layer->bottom_count);
    sl_view y = layer->bottoms[0];
    size_t count = sl_shape_count_elements(&y.shape);
    for (size_t i = 1; i < layer->bottom_count; i++) {
        sl_op op = {.kind = is_sum ? SL_OP_ADD : SL_OP_BINARY, .in = {y.tensor, get_bottom_tensor(layer, i)}};
        if (is_sum)
            op.add = (sl_add){count, settings->n_coeff && i == 1 ? settings->coeff[0] : 1,
                              settings->n_coeff ? settings->coeff[i] : 1};
        else /* In Caffe, the second bottom wins a tie with the first, and later ones win none. */
            op.binary = (sl_binary){count, maximum, .a_wins_ties = i > 1};
        y = sl_view_emit(layer->graph, y, op);
    }
    layer->tops[0] = y;
    return SL_OK;
}

sl_status sl_lower_reduction(sl_layer *layer, sl_error *err)
{
    const Caffe__ReductionParameter *settings = layer->settings.reduction_param;
    sl_view x = layer->bottoms[0];
    int axis;
    SL_TRY(sl_layer_read_axis(layer, settings, settings->axis, &axis, err));
    sl_tensor terms = axis < 2 ? x.tensor : sl_layer_get_nchw_bottom(layer, 0);
    float factor = settings->coeff;
    if (settings->operation == CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__ASUM)
        terms = sl_emit_function(layer->graph, terms, SL_ABS);
    else if (settings->operation == CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__SUMSQ)
        terms = sl_emit_power(layer->graph, terms, 1, 0, 2);
    else if (settings->operation == CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__MEAN)
        factor /= (float)sl_shape_count_between(&x.shape, axis, x.shape.axes);
    sl_view *y = &layer->tops[0];
    y->shape = sl_shape_slice(&x.shape, 0, axis);
    y->tensor = sl_emit_segment_sums(layer->graph, terms, sl_shape_count_elements(&y->shape), factor);
    if (axis <= layer->batch_axis.axis)
        sl_layer_set_reduction(
            layer, settings->operation == CAFFE__REDUCTION_PARAMETER__REDUCTION_OP__MEAN ? SL_MAX_AXES : 0);
    return SL_OK;
}
