/* Parses the kernel, stride, pad and dilation settings that Convolution and Pooling share. */
#ifndef SL_LAYERS_WINDOW_H
#define SL_LAYERS_WINDOW_H

#include "train/layers/layer.h"

/* With these limits, no position that a kernel computes can overflow an int. */
enum { SL_MAX_WINDOW_SETTING = 1 << 14, SL_MAX_IMAGE_SIDE = 1 << 30 };

/* A setting with a value for each spatial axis. Caffe takes it as one value, as a list, or as two fields. */
typedef struct sl_window_setting {
    const char *name, *split_names[2];
    const uint32_t *values;
    size_t count;
    bool has_split[2];
    uint32_t split[2];
    int min, fallback;
    size_t member; /* Its offset in sl_window. */
} sl_window_setting;

#define SL_SPLIT_FIELDS(settings, stem)                                                                      \
    .split_names = {#stem "_h", #stem "_w"}, .member = offsetof(sl_window, stem),                            \
    .has_split = {(settings)->has_##stem##_h, (settings)->has_##stem##_w},                                   \
    .split = {(settings)->stem##_h, (settings)->stem##_w}
#define SL_LIST_FIELD(settings, field)                                                                       \
    .name = #field, .values = (settings)->field, .count = (settings)->n_##field
#define SL_SINGLE_FIELD(settings, field)                                                                     \
    .name = #field, .values = &(settings)->field, .count = (settings)->has_##field

/* Sets one member of each of `axes` windows. */
sl_status sl_window_read(const sl_layer *layer, const void *settings, sl_window_setting s, sl_window *windows,
                         int axes, sl_error *err);
/* The padded input size minus the dilated kernel size: negative if the kernel does not fit. */
int64_t sl_window_get_slide_range(const sl_window *window);
sl_status sl_window_check_fit(const sl_layer *layer, const sl_window *windows, int axes, sl_error *err);

#endif
