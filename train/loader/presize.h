/* ImageData's new_height and new_width. Like Caffe, this resizes to 8-bit pixels before the transform,
 * whereas a resize_param would keep fractions and might decode a JPEG at reduced scale. */
#ifndef SL_LOADER_PRESIZE_H
#define SL_LOADER_PRESIZE_H

#include "common/image/decode.h"
#include "formats/caffe/record.h"
#include "train/loader/image_cache.h"

/* Per-thread scratch memory. Zero it before first use. */
typedef struct sl_presize_scratch {
    sl_image_decoder decoder;
    sl_image decoded, resized;
    sl_buffer planes;
} sl_presize_scratch;

void sl_presize_scratch_free(sl_presize_scratch *scratch);

/* Replaces *datum with raw pixels of `shape`, stored in `scratch`. `cache`, which may be NULL, stores the
 * resized image. The message does not name the record. */
sl_status sl_presize_datum(sl_image_shape shape, sl_image_cache *cache, uint64_t record,
                           sl_presize_scratch *scratch, sl_datum *datum, sl_error *err);

#endif
