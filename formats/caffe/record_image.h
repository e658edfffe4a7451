/* Decodes the image in a Datum, whether encoded, raw bytes or floats. Errors do not name the record. */
#ifndef SL_CAFFE_RECORD_IMAGE_H
#define SL_CAFFE_RECORD_IMAGE_H

#include "common/image/decode.h"
#include "formats/caffe/record.h"

/* Raw pixels keep their channel count unless `request` sets one. `rgb` is the store's channel order: see
 * sl_store_summary. Floats in [0, 1], or else in [0, 255], map from black to white; other ranges are rescaled
 * to fit. */
sl_status sl_datum_decode_image(sl_image_decoder *decoder, const sl_datum *datum, bool rgb,
                                sl_decode_request request, sl_image *image, sl_error *err);

/* The stored shape or, where Caffe omitted it, the one in the image file's header. */
sl_status sl_datum_get_shape(const sl_datum *datum, sl_image_shape *shape, sl_error *err);

#endif
