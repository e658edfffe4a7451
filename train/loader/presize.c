#include "train/loader/presize.h"

#include "common/image/resize.h"
#include "formats/caffe/record_image.h"

void sl_presize_scratch_free(sl_presize_scratch *scratch)
{
    sl_image_decoder_free(&scratch->decoder);
    sl_image_free(&scratch->decoded);
    sl_image_free(&scratch->resized);
    sl_buffer_free(&scratch->planes);
}

static sl_status decode_and_resize(sl_image_shape shape, const sl_datum *datum, sl_presize_scratch *scratch,
                                   sl_error *err)
{
    if (!datum->data.size)
        return sl_fail(err, SL_UNSUPPORTED, "float_data cannot be resized; remove new_height and new_width");
    sl_decode_request request = {.channels = shape.channels};
    SL_TRY(sl_datum_decode_image(&scratch->decoder, datum, false, request, &scratch->decoded, err));
    return sl_image_resize(&scratch->decoded, shape.height, shape.width, &scratch->resized, err);
}

sl_status sl_presize_datum(sl_image_shape shape, sl_image_cache *cache, uint64_t record,
                           sl_presize_scratch *scratch, sl_datum *datum, sl_error *err)
{
    bool should_cache = false;
    const sl_image *image = cache ? sl_image_cache_find(cache, record, 1, &should_cache) : nullptr;
    if (!image) {
        SL_TRY(decode_and_resize(shape, datum, scratch, err));
        image = &scratch->resized;
        if (should_cache)
            sl_image_cache_insert(cache, record, 1, image);
    }
    SL_TRY(sl_buffer_resize(&scratch->planes, sl_image_get_size(image), err));
    sl_image_to_planes(image, scratch->planes.data);
    *datum = (sl_datum){.channels = image->channels,
                        .height = image->height,
                        .width = image->width,
                        .label = datum->label,
                        .data = sl_buffer_get_bytes(&scratch->planes)};
    return SL_OK;
}
