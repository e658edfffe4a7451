#include "train/layers/window.h"

#include <string.h>

sl_status sl_window_read(const sl_layer *layer, const void *settings, sl_window_setting s, sl_window *windows,
                         int axes, sl_error *err)
{
    bool split = s.has_split[0] || s.has_split[1];
    if (split && axes != 2)
        return sl_layer_fail_invalid(layer, settings, s.split_names[!s.has_split[0]], err,
                                     "%s and %s are for two spatial axes, not %d; use %s", s.split_names[0],
                                     s.split_names[1], axes, s.name);
    if (split ? s.count > 0 : !s.count && s.fallback < s.min)
        return sl_layer_fail_invalid(layer, settings, s.name, err, "give either %s, or %s and %s", s.name,
                                     s.split_names[0], s.split_names[1]);
    if (s.count > 1 && s.count != (size_t)axes)
        return sl_layer_fail_invalid(layer, settings, s.name, err,
                                     "%s has %zu values; give one, or one each for the %d spatial axes",
                                     s.name, s.count, axes);
    for (int axis = 0; axis < axes; axis++) {
        int64_t raw_value = split ? s.split[axis] : s.count ? s.values[axis % s.count] : (uint32_t)s.fallback;
        int value;
        SL_TRY(sl_layer_read_int(layer, settings, split ? s.split_names[axis] : s.name, raw_value, s.min,
                                 SL_MAX_WINDOW_SETTING, &value, err));
        memcpy((char *)&windows[axis] + s.member, &value, sizeof value);
    }
    return SL_OK;
}

int64_t sl_window_get_slide_range(const sl_window *window)
{
    return (int64_t)window->in + 2 * window->pad - ((int64_t)window->dilation * (window->kernel - 1) + 1);
}

sl_status sl_window_check_fit(const sl_layer *layer, const sl_window *windows, int axes, sl_error *err)
{
    sl_shape input = {.axes = axes}, kernel = {.axes = axes};
    bool too_large = false, fits = true;
    for (int axis = 0; axis < axes; axis++) {
        input.sizes[axis] = windows[axis].in;
        kernel.sizes[axis] = windows[axis].kernel;
        too_large |= windows[axis].in > SL_MAX_IMAGE_SIDE;
        fits &= windows[axis].out > 0;
    }
    if (too_large)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its input is %s; keep each side within %d",
                                     sl_shape_format(&input).text, SL_MAX_IMAGE_SIDE);
    if (!fits)
        return sl_layer_fail_invalid(layer, nullptr, nullptr, err,
                                     "its %s kernel does not fit an input of %s; use larger images, more "
                                     "padding, or a smaller kernel or dilation",
                                     sl_shape_format(&kernel).text, sl_shape_format(&input).text);
    return SL_OK;
}
