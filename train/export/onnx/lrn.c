/* Local response normalisation. */
#include "train/export/onnx/window.h"

/* The mean of the squares in each window. For cross-channel LRN, the channels become the rows of one
 * plane. */
static sl_onnx_value emit_mean_squares(sl_translation *t, const sl_lrn *lrn)
{
    const sl_window wide = {.kernel = lrn->size, .stride = 1, .pad = lrn->size / 2},
                    one = {.kernel = 1, .stride = 1};
    sl_shaped_value x = t->bottoms->array;
    sl_shaped_value y = {.dims = lrn->within_channel ? x.dims
                                                     : SL_ONNX_DIMS(x.dims.sizes[0], 1, lrn->channels,
                                                                    (int64_t)lrn->h * lrn->w)};
    x.value = SL_NODE(t, "Mul", x.value, x.value);
    y.value = SL_NODE(t, "AveragePool", sl_node_reshape(t, x, y.dims));
    sl_set_window_attributes(t, y.value, (sl_window[]){wide, lrn->within_channel ? wide : one}, 2, nullptr);
    sl_onnx_set_integer(t->model, y.value, "count_include_pad", 1);
    return sl_node_reshape(t, y, x.dims);
}

sl_status sl_translate_lrn(sl_translation *t, sl_error *)
{
    SL_TRY(sl_check_fixed_image_size(t));
    const sl_lrn *lrn = &sl_translation_find_op(t, SL_OP_LRN)->lrn;
    if (lrn->within_channel ||
        !(lrn->alpha > 0 && lrn->beta > 0)) { /* ONNX Runtime's LRN supports none of these. */
        sl_unary factor = {.function = SL_POWER, .a = lrn->alpha, .b = lrn->k, .c = -lrn->beta};
        return sl_translation_set_top(t, SL_NODE(t, "Mul", sl_translation_get_bottom(t, 0),
                                                 sl_node_unary(t, emit_mean_squares(t, lrn), &factor)));
    }
    sl_onnx_value y =
        sl_onnx_set_integer(t->model, SL_NODE(t, "LRN", sl_translation_get_bottom(t, 0)), "size", lrn->size);
    sl_onnx_set_float(t->model, y, "alpha", lrn->alpha);
    sl_onnx_set_float(t->model, y, "beta", lrn->beta);
    return sl_translation_set_top(t, sl_onnx_set_float(t->model, y, "bias", lrn->k));
}
