/* Encodes an image in the format that its file extension selects. */
#ifndef SL_IMAGE_SAVE_H
#define SL_IMAGE_SAVE_H

#include "common/image/image.h"

/* JPEG if `name` ends in .jpg or .jpeg, otherwise PNG. Overwrites *file. */
sl_status sl_image_encode_by_extension(const char *name, const sl_image *image, sl_buffer *file,
                                       sl_error *err);

#endif
