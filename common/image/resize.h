#ifndef SL_IMAGE_RESIZE_H
#define SL_IMAGE_RESIZE_H

#include "common/image/image.h"

/* Bilinear resize, bit-exact with OpenCV's INTER_LINEAR. The images must not alias. Thread-safe. */
sl_status sl_image_resize(const sl_image *src, int height, int width, sl_image *dst, sl_error *err);

#endif
