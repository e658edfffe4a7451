/* Encodes a record's image as a thumbnail data URL for HTML pages. */
#ifndef SL_CAFFE_THUMBNAIL_H
#define SL_CAFFE_THUMBNAIL_H

#include "formats/caffe/record_image.h"

/* Zero-initialize it. Its buffers are reused between images. */
typedef struct sl_thumbnail {
    sl_buffer url; /* The result, as text. */
    sl_buffer encoded;
    sl_image_decoder decoder;
    sl_image image, resized;
} sl_thumbnail;

/* Neither side exceeds `max_side`. `shape` is the datum's, and `rgb` the store's channel order. */
sl_status sl_thumbnail_encode(sl_thumbnail *thumbnail, const sl_datum *datum, sl_image_shape shape, bool rgb,
                              int max_side, sl_error *err);
void sl_thumbnail_free(sl_thumbnail *thumbnail);

#endif
