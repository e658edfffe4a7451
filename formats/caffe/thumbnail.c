#include "formats/caffe/thumbnail.h"

#include <math.h>

#include "common/image/encode.h"
#include "common/image/resize.h"

/* Images up to MAX_LOSSLESS_SIDE are displayed enlarged, where JPEG artifacts would look like image
 * content. */
enum { MAX_LOSSLESS_SIDE = 64, JPEG_QUALITY = 75 };

/* Bilinear resizing skips pixels beyond a factor of two, so this halves repeatedly. */
static sl_status downscale_image(sl_thumbnail *thumbnail, int height, int width, sl_error *err)
{
    while (thumbnail->image.height > height || thumbnail->image.width > width) {
        sl_image source = thumbnail->image;
        SL_TRY(sl_image_resize(&source, SL_MAX(source.height / 2, height), SL_MAX(source.width / 2, width),
                               &thumbnail->resized, err));
        thumbnail->image = thumbnail->resized;
        thumbnail->resized = source;
    }
    return SL_OK;
}

static sl_status append_base64(sl_buffer *text, sl_bytes bytes, sl_error *err)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t offset = text->size;
    SL_TRY(sl_buffer_resize(text, offset + SL_DIV_UP(bytes.size, 3) * 4, err));
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t count = SL_MIN(bytes.size - i, 3);
        uint32_t group = 0;
        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)bytes.data[i + j] << (16 - 8 * j);
        for (size_t j = 0; j < 4; j++)
            text->data[offset++] = j <= count ? digits[group >> (18 - 6 * j) & 63] : '=';
    }
    return SL_OK;
}

sl_status sl_thumbnail_encode(sl_thumbnail *thumbnail, const sl_datum *datum, sl_image_shape shape, bool rgb,
                              int max_side, sl_error *err)
{
    int side = SL_MAX(SL_MAX(shape.height, shape.width), 1);
    double scale = fmin(1, (double)max_side / side);
    sl_decode_request request = {shape.channels == 1 ? 1 : 3, (int)ceil(shape.height * scale - 1e-9),
                                 (int)ceil(shape.width * scale - 1e-9), nullptr};
    SL_TRY(sl_datum_decode_image(&thumbnail->decoder, datum, rgb, request, &thumbnail->image, err));
    SL_TRY(downscale_image(thumbnail, request.min_height, request.min_width, err));
    bool lossless = side <= MAX_LOSSLESS_SIDE;
    SL_TRY(lossless ? sl_png_encode(&thumbnail->image, &thumbnail->encoded, err)
                    : sl_jpeg_encode(&thumbnail->image, JPEG_QUALITY, &thumbnail->encoded, err));
    thumbnail->url.size = 0;
    SL_TRY(sl_buffer_printf(&thumbnail->url, err, "data:image/%s;base64,", lossless ? "png" : "jpeg"));
    return append_base64(&thumbnail->url, sl_buffer_get_bytes(&thumbnail->encoded), err);
}

void sl_thumbnail_free(sl_thumbnail *thumbnail)
{
    sl_buffer_free(&thumbnail->url);
    sl_buffer_free(&thumbnail->encoded);
    sl_image_decoder_free(&thumbnail->decoder);
    sl_image_free(&thumbnail->image);
    sl_image_free(&thumbnail->resized);
}
