#include "train/export/onnx/window.h"

sl_onnx_value sl_set_window_attributes(sl_translation *t, sl_onnx_value node, const sl_window *windows,
                                       int axes, const int64_t *end_pads)
{
    sl_onnx_dims kernels = {.axes = axes}, strides = kernels, dilations = kernels, pads = {.axes = 2 * axes};
    bool dilated = false;
    for (int i = 0; i < axes; i++) {
        kernels.sizes[i] = windows[i].kernel;
        strides.sizes[i] = windows[i].stride;
        dilations.sizes[i] = windows[i].dilation;
        pads.sizes[i] = windows[i].pad;
        pads.sizes[axes + i] = end_pads ? end_pads[i] : windows[i].pad;
        dilated |= windows[i].dilation > 1;
    }
    if (dilated)
        sl_onnx_set_list(t->model, node, "dilations", dilations);
    sl_onnx_set_list(t->model, node, "pads", pads);
    sl_onnx_set_list(t->model, node, "strides", strides);
    return sl_onnx_set_list(t->model, node, "kernel_shape", kernels);
}

sl_status sl_check_fixed_image_size(const sl_translation *t)
{
    return sl_dims_count(t->bottoms->array.dims, 1, 4) == SL_ONNX_DYNAMIC_DIM ? SL_END : SL_OK;
}
