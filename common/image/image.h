/* In-memory 8-bit images, with layout and channel conversions. */
#ifndef SL_IMAGE_IMAGE_H
#define SL_IMAGE_IMAGE_H

#include "common/base/buffer.h"

/* 268 megapixels. A file that declares more is rejected before any allocation. */
enum { SL_IMAGE_MAX_PIXELS = 1 << 28, SL_IMAGE_MAX_SIDE = 1000000 };

/* SIMD code may read this many bytes past the last pixel of an image that owns its memory. */
enum { SL_IMAGE_PADDING = 128 };

/* Top-down rows without padding, with interleaved channels in Caffe's order: gray or BGR. A zeroed sl_image
 * is empty. Functions that write an image reuse its allocation. An image with pixels and no capacity is a
 * read-only borrowed view. */
typedef struct sl_image {
    int channels, height, width;
    uint8_t *pixels;
    size_t capacity;
} sl_image;

static inline size_t sl_image_get_row_size(const sl_image *image)
{
    return (size_t)image->width * (size_t)image->channels;
}

static inline size_t sl_image_get_size(const sl_image *image)
{
    return sl_image_get_row_size(image) * (size_t)image->height;
}

static inline uint8_t *sl_image_get_row(const sl_image *image, int y)
{
    return image->pixels + (size_t)y * sl_image_get_row_size(image);
}

/* Rejects a `height` or `width` below 1, and a size over the limits. */
sl_status sl_image_check_size(int64_t height, int64_t width, sl_error *err);

/* Sets the shape and leaves the pixels undefined. On failure the image is still safe to free. */
sl_status sl_image_reshape(sl_image *image, int channels, int height, int width, sl_error *err);
void sl_image_free(sl_image *image);

/* Convert to and from the planar (CHW) layout of a raw Datum, which takes sl_image_get_size() bytes. Set the
 * shape first. `rgb` means that the first three planes are in RGB order, as CIFAR's are. */
void sl_image_to_planes(const sl_image *image, uint8_t *planes);
void sl_image_from_planes(sl_image *image, const uint8_t *planes, bool rgb);

/* Converts 1 to 4 channels to 1 or 3, with OpenCV's grayscale weights. A second or fourth channel is treated
 * as alpha, and dropped. The images must not alias. */
sl_status sl_image_convert(const sl_image *src, int channels, sl_image *dst, sl_error *err);
/* Converts all of `src` into the rows of `dst` that start at `y`. */
void sl_image_convert_rows(const sl_image *src, sl_image *dst, int y);

/* Does nothing unless the image has three channels. */
void sl_image_swap_red_blue(sl_image *image);

#endif
