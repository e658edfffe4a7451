#include "common/image/image.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

sl_status sl_image_check_size(int64_t height, int64_t width, sl_error *err)
{
    if (height < 1 || width < 1)
        return sl_fail(err, SL_INVALID, "an image of %" PRId64 "x%" PRId64 " has no pixels", width, height);
    if (SL_MAX(height, width) > SL_IMAGE_MAX_SIDE || height * width > SL_IMAGE_MAX_PIXELS)
        return sl_fail(err, SL_INVALID,
                       "an image of %" PRId64 "x%" PRId64
                       " is past the limit of %d pixels, or %d a side; scale it down",
                       width, height, SL_IMAGE_MAX_PIXELS, SL_IMAGE_MAX_SIDE);
    return SL_OK;
}

sl_status sl_image_reshape(sl_image *image, int channels, int height, int width, sl_error *err)
{
    SL_TRY(sl_image_check_size(height, width, err));
    if (channels < 1)
        return sl_fail(err, SL_INVALID, "an image cannot have %d channels", channels);
    size_t size = (size_t)channels * (size_t)height * (size_t)width;
    if (size > image->capacity) {
        sl_image_free(image);
        image->pixels = malloc(size + SL_IMAGE_PADDING);
        if (!image->pixels)
            return sl_fail_memory(err);
        image->capacity = size;
    }
    image->channels = channels;
    image->height = height;
    image->width = width;
    return SL_OK;
}

void sl_image_free(sl_image *image)
{
    if (image->capacity)
        free(image->pixels);
    *image = (sl_image){0};
}

void sl_image_to_planes(const sl_image *image, uint8_t *planes)
{
    size_t channels = (size_t)image->channels, area = (size_t)image->height * (size_t)image->width;
    for (size_t channel = 0; channel < channels; channel++) {
        const uint8_t *src = image->pixels + channel;
        uint8_t *dst = planes + channel * area;
#pragma GCC unroll 8
        for (size_t i = 0; i < area; i++)
            dst[i] = src[i * channels];
    }
}

void sl_image_from_planes(sl_image *image, const uint8_t *planes, bool rgb)
{
    size_t channels = (size_t)image->channels, area = (size_t)image->height * (size_t)image->width;
    for (size_t channel = 0; channel < channels; channel++) {
        size_t plane = rgb && channels >= 3 && channel < 3 ? 2 - channel : channel;
        const uint8_t *src = planes + plane * area;
        uint8_t *dst = image->pixels + channel;
#pragma GCC unroll 8
        for (size_t i = 0; i < area; i++)
            dst[i * channels] = src[i];
    }
}

/* 0.114 blue + 0.587 green + 0.299 red, in 14-bit fixed point. */
static uint8_t convert_bgr_to_gray(const uint8_t *bgr)
{
    return (uint8_t)((bgr[0] * 1868 + bgr[1] * 9617 + bgr[2] * 4899 + (1 << 13)) >> 14);
}

void sl_image_convert_rows(const sl_image *src, sl_image *dst, int y)
{
    const uint8_t *in = src->pixels, *end = in + sl_image_get_size(src);
    uint8_t *out = sl_image_get_row(dst, y);
    int in_stride = src->channels, out_stride = dst->channels;
    if (in_stride == out_stride) {
        memcpy(out, in, sl_image_get_size(src));
        return;
    }
    for (; in < end; in += in_stride, out += out_stride) {
        if (out_stride == 1)
            *out = in_stride >= 3 ? convert_bgr_to_gray(in) : *in;
        else if (in_stride >= 3)
            memcpy(out, in, 3);
        else
            memset(out, *in, 3);
    }
}

sl_status sl_image_convert(const sl_image *src, int channels, sl_image *dst, sl_error *err)
{
    if (src->channels > 4 || (channels != 1 && channels != 3))
        return sl_fail(err, SL_UNSUPPORTED, "cannot turn an image of %d channels into one of %d",
                       src->channels, channels);
    SL_TRY(sl_image_reshape(dst, channels, src->height, src->width, err));
    sl_image_convert_rows(src, dst, 0);
    return SL_OK;
}

void sl_image_swap_red_blue(sl_image *image)
{
    if (image->channels != 3)
        return;
    for (uint8_t *pixel = image->pixels, *end = pixel + sl_image_get_size(image); pixel < end; pixel += 3) {
        uint8_t blue = pixel[0];
        pixel[0] = pixel[2];
        pixel[2] = blue;
    }
}
