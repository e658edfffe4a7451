/* JPEG and PNG encoding. Each call overwrites *file, and is thread-safe. */
#ifndef SL_IMAGE_ENCODE_H
#define SL_IMAGE_ENCODE_H

#include "common/image/image.h"

/* The default of OpenCV, and so of Caffe. */
enum { SL_JPEG_QUALITY = 95 };

/* Takes 1 or 3 channels, and a quality from 1 to 100. */
sl_status sl_jpeg_encode(const sl_image *image, int quality, sl_buffer *file, sl_error *err);

/* Takes 1 to 4 channels; a second or fourth is alpha. */
sl_status sl_png_encode(const sl_image *image, sl_buffer *file, sl_error *err);

#endif
