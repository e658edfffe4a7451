/* Convolution and Deconvolution. */
#include "formats/caffe/data_layer.h"
#include "train/export/onnx/window.h"

static int get_axis_value(const uint32_t *values, size_t count, int axis, int fallback)
{
    return count ? (int)values[axis % count] : fallback;
}

/* Returns one batch axis, the channel axis, and at least two spatial axes. */
static sl_onnx_dims to_image_dims(sl_onnx_dims dims, int axis)
{
    sl_onnx_dims images = SL_ONNX_DIMS(sl_dims_count(dims, 0, axis), dims.sizes[axis]);
    images = sl_dims_pad(images, 4 - (dims.axes - axis - 1));
    while (++axis < dims.axes)
        images.sizes[images.axes++] = dims.sizes[axis];
    return images;
}

sl_status sl_translate_convolution(sl_translation *t, sl_error *err)
{
    const Caffe__ConvolutionParameter *s = t->layer.settings.convolution_param;
    bool transposed = sl_layer_has_type(t->layer.definition, "Deconvolution");
    const sl_conv *conv =
        &sl_translation_find_op(t, transposed ? SL_OP_CONV_BACKWARD_DATA : SL_OP_CONV)->conv;
    sl_shape shape = sl_lowered_get_parameter(t->net, t->index, 0).shape;
    int axis = sl_translation_resolve_axis(t, s->axis);
    sl_onnx_dims filters = to_image_dims(sl_dims_from_shape(&shape), 1),
                 top = to_image_dims(t->tops->array.dims, axis);
    int axes = filters.axes - 2;
    sl_window windows[SL_MAX_AXES];
    for (int i = 0; i < axes - 2; i++) /* The op holds only the last two axes. */
        windows[i] = (sl_window){.kernel = (int)filters.sizes[2 + i],
                                 .stride = get_axis_value(s->stride, s->n_stride, i, 1),
                                 .pad = get_axis_value(s->pad, s->n_pad, i, 0),
                                 .dilation = get_axis_value(s->dilation, s->n_dilation, i, 1)};
    windows[axes - 2] = conv->h;
    windows[axes - 1] = conv->w;

    sl_onnx_value weights, bias = SL_ONNX_NONE;
    SL_TRY(sl_translation_get_parameter(t, 0, filters, &weights, err));
    if (s->bias_term)
        SL_TRY(sl_translation_get_parameter(t, 1, SL_ONNX_DIMS(top.sizes[1]), &bias, err));
    for (size_t i = 0; i < t->layer.bottom_count; i++) {
        sl_onnx_dims bottom = t->bottoms[i].array.dims;
        if (sl_dims_count(bottom, axis, bottom.axes) == SL_ONNX_DYNAMIC_DIM)
            return SL_END;
        sl_onnx_value x = sl_node_reshape(t, t->bottoms[i].array, to_image_dims(bottom, axis));
        sl_onnx_value y = SL_NODE(t, transposed ? "ConvTranspose" : "Conv", x, weights, bias);
        sl_onnx_set_integer(t->model, sl_set_window_attributes(t, y, windows, axes, nullptr), "group",
                            conv->groups);
        t->tops[i].array.value = sl_node_reshape(t, (sl_shaped_value){y, top}, t->tops[i].array.dims);
    }
    return SL_OK;
}
