#include "train/loader/output_layout.h"

#include <math.h>
#include <stdlib.h>

typedef struct sl_output_channel {
    size_t source;
    float mean, factor;
} output_channel;

static sl_status check_values(const char *name, const float *values, size_t count, size_t channels,
                              bool is_divisor, sl_error *err)
{
    if ((count > 1 && count != channels) || (count && !values))
        return sl_fail(err, SL_USAGE,
                       "%s has %zu values for images of %zu channels; give one, or one for each", name,
                       values ? count : 0, channels);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]) || (is_divisor && !isfinite(1 / values[i])))
            return sl_fail(err, SL_USAGE, "%s holds %g; give finite values%s", name, values[i],
                           is_divisor ? " other than 0" : "");
    return SL_OK;
}

sl_status sl_output_layout_init(sl_output_layout *layout, const sl_loader_settings *settings,
                                sl_image_shape shape, bool source_is_rgb, sl_error *err)
{
    size_t channels = (size_t)shape.channels, mean_count = settings->mean_count,
           std_count = settings->std_count;
    SL_TRY(check_values("mean", settings->mean, mean_count, channels, false, err));
    SL_TRY(check_values("std", settings->std, std_count, channels, true, err));
    bool swaps_red_blue = settings->rgb && !source_is_rgb && channels == 3,
         channels_first = settings->channels_first && channels > 1;
    *layout = (sl_output_layout){swaps_red_blue || channels_first || mean_count || std_count, channels,
                                 (size_t)shape.height * (size_t)shape.width, channels_first,
                                 calloc(channels, sizeof *layout->by_channel)};
    if (!layout->by_channel)
        return sl_fail_memory(err);
    for (size_t c = 0; c < channels; c++)
        layout->by_channel[c] =
            (output_channel){swaps_red_blue ? 2 - c : c, mean_count ? settings->mean[c % mean_count] : 0,
                             std_count ? 1 / settings->std[c % std_count] : 1};
    return SL_OK;
}

void sl_output_layout_free(sl_output_layout *layout)
{
    free(layout->by_channel);
}

/* A fixed block length, which the compiler vectorizes once the strides are constants too. */
enum { BLOCK_PIXELS = 16 };

static inline void convert_block(output_channel c, const float *restrict src, size_t src_stride,
                                 float *restrict dst, size_t dst_stride, size_t count)
{
    for (size_t i = 0; i < count; i++)
        dst[i * dst_stride] = (src[i * src_stride + c.source] - c.mean) * c.factor;
}

void sl_output_layout_apply(const sl_output_layout *layout, const float *src, float *dst)
{
    size_t channels = layout->channels, stride = layout->channels_first ? 1 : channels;
    for (size_t offset = 0; offset < layout->pixel_count; offset += BLOCK_PIXELS) {
        const float *pixels = src + offset * channels;
        size_t count = SL_MIN(BLOCK_PIXELS, layout->pixel_count - offset);
        for (size_t c = 0; c < channels; c++) {
            float *block = dst + offset * stride + c * (layout->channels_first ? layout->pixel_count : 1);
            if (count == BLOCK_PIXELS && channels == 1)
                convert_block(layout->by_channel[c], pixels, 1, block, 1, BLOCK_PIXELS);
            else if (count == BLOCK_PIXELS && channels == 3 && layout->channels_first)
                convert_block(layout->by_channel[c], pixels, 3, block, 1, BLOCK_PIXELS);
            else
                convert_block(layout->by_channel[c], pixels, channels, block, stride, count);
        }
    }
}
