/* What the layers that slide a window share. */
#ifndef SL_EXPORT_ONNX_WINDOW_H
#define SL_EXPORT_ONNX_WINDOW_H

#include "train/export/onnx/translation.h"

/* `end_pads` is the trailing padding, or NULL for symmetric padding. */
sl_onnx_value sl_set_window_attributes(sl_translation *t, sl_onnx_value node, const sl_window *windows,
                                       int axes, const int64_t *end_pads);

/* Returns SL_END if the channels, height or width of the first bottom are variable. */
sl_status sl_check_fixed_image_size(const sl_translation *t);

#endif
