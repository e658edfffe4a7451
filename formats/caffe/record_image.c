#include "formats/caffe/record_image.h"

#include <math.h>

static void quantize_floats(const sl_datum *datum, uint8_t *planes)
{
    double low = 0, high = 1;
    for (size_t i = 0; i < datum->float_count; i++) {
        float value = sl_datum_get_float(datum, i);
        if (isfinite(value)) {
            low = fmin(low, value);
            high = fmax(high, value);
        }
    }
    if (low == 0 && high > 1)
        high = fmax(high, 255);
    for (size_t i = 0; i < datum->float_count; i++)
        planes[i] =
            (uint8_t)lround(255 * fmin(fmax((sl_datum_get_float(datum, i) - low) / (high - low), 0), 1));
}

static sl_status interleave_planes(const sl_datum *datum, bool rgb, sl_image *image, sl_error *err)
{
    SL_TRY(sl_image_reshape(image, datum->channels, datum->height, datum->width, err));
    sl_buffer planes = {0};
    if (!datum->data.size) {
        SL_TRY(sl_buffer_resize(&planes, datum->float_count, err));
        quantize_floats(datum, planes.data);
    }
    sl_image_from_planes(image, datum->data.size ? datum->data.data : planes.data, rgb);
    sl_buffer_free(&planes);
    return SL_OK;
}

sl_status sl_datum_decode_image(sl_image_decoder *decoder, const sl_datum *datum, bool rgb,
                                sl_decode_request request, sl_image *image, sl_error *err)
{
    if (datum->encoded)
        return sl_image_decode(decoder, datum->data, request, image, err);
    if (!request.channels || request.channels == datum->channels)
        return interleave_planes(datum, rgb, image, err);
    if (datum->channels > 4)
        return sl_fail(err, SL_UNSUPPORTED, "it has %d channels, so it is not an image", datum->channels);
    SL_TRY(interleave_planes(datum, rgb, &decoder->stored, err));
    return sl_image_convert(&decoder->stored, request.channels, image, err);
}

sl_status sl_datum_get_shape(const sl_datum *datum, sl_image_shape *shape, sl_error *err)
{
    *shape = (sl_image_shape){datum->channels, datum->height, datum->width};
    if (shape->channels > 0 && shape->height > 0 && shape->width > 0)
        return SL_OK;
    *shape = (sl_image_shape){0};
    sl_image_info info;
    SL_TRY(sl_image_probe(datum->data, &info, err));
    *shape = (sl_image_shape){info.channels, info.height, info.width};
    return SL_OK;
}
