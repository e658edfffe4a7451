/* InnerProduct. */
#include "train/layers/registry.h"

sl_status sl_lower_inner_product(sl_layer *layer, sl_error *err)
{
    const Caffe__InnerProductParameter *settings = layer->settings.inner_product_param;
    int outputs, axis;
    SL_TRY(
        sl_layer_read_int(layer, settings, "num_output", settings->num_output, 1, INT32_MAX, &outputs, err));
    SL_TRY(sl_layer_read_axis(layer, settings, settings->axis, &axis, err));

    sl_view x = sl_view_convert_layout(layer->graph, layer->bottoms[0], false);
    int rows = (int)sl_shape_count_between(&x.shape, 0, axis);
    int inputs = (int)sl_shape_count_between(&x.shape, axis, x.shape.axes);
    sl_op op = {.kind = SL_OP_MATMUL,
                .in = {x.tensor},
                .matmul = {.m = rows, .n = outputs, .k = inputs, .transpose_b = !settings->transpose}};

    sl_parameter_request weights = {.filler = settings->weight_filler};
    weights.shape = settings->transpose ? (sl_shape){2, {inputs, outputs}} : (sl_shape){2, {outputs, inputs}};
    sl_parameter_request bias = {.shape = {1, {outputs}}, .filler = settings->bias_filler};
    SL_TRY(layer->host->add_parameter(layer, weights, &op.in[1], err));
    if (settings->bias_term)
        SL_TRY(layer->host->add_parameter(layer, bias, &op.in[2], err));

    sl_view y = {.shape = sl_shape_slice(&x.shape, 0, axis + 1)};
    y.shape.sizes[axis] = outputs;
    layer->tops[0] = sl_view_emit(layer->graph, y, op);
    return SL_OK;
}
