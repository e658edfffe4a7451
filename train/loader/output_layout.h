/* Converts images to the layout that another framework expects: CHW, RGB, and mean/std normalization. */
#ifndef SL_LOADER_OUTPUT_LAYOUT_H
#define SL_LOADER_OUTPUT_LAYOUT_H

#include "common/store/summary.h"

/* A zeroed layout is the identity. */
typedef struct sl_output_layout {
    bool needs_conversion;
    size_t channels, pixel_count;
    bool channels_first;
    struct sl_output_channel *by_channel;
} sl_output_layout;

/* Reads the last group of `settings`. `source_is_rgb` is the channel order of the input. */
sl_status sl_output_layout_init(sl_output_layout *layout, const sl_loader_settings *settings,
                                sl_image_shape shape, bool source_is_rgb, sl_error *err);
void sl_output_layout_free(sl_output_layout *layout);

/* `src` is [height][width][channels]. */
void sl_output_layout_apply(const sl_output_layout *layout, const float *src, float *dst);

#endif
