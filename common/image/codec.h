/* The codec interface that each image format implements for decode.c. */
#ifndef SL_IMAGE_CODEC_H
#define SL_IMAGE_CODEC_H

#include "common/image/decode.h"

/* Only the JPEG codec receives a `reduction` or a `region`. */
typedef struct sl_read_request {
    int channels; /* 1 or 3. */
    int reduction;
    sl_region *region;
} sl_read_request;

/* Ignores the EXIF orientation. `row` is scratch space. */
typedef struct sl_image_codec {
    /* Sets the extension, the channels, the stored size and any orientation, and validates the size. */
    sl_status (*probe)(sl_bytes file, sl_image_info *info, sl_error *err);
    sl_status (*read)(sl_bytes file, sl_read_request request, sl_image *row, sl_image *image, sl_error *err);
    /* NULL if validation is no faster than `read`. */
    sl_status (*check)(sl_bytes file, sl_image *row, sl_error *err);
} sl_image_codec;

extern const sl_image_codec sl_jpeg_codec, sl_png_codec, sl_bmp_codec, sl_pnm_codec;

#define sl_fail_truncated_image(err, format)                                                                 \
    sl_fail(err, SL_CORRUPT, "the " format " file is truncated; copy or download it again")
#define sl_fail_corrupt_image(err, format, reason)                                                           \
    sl_fail(err, SL_CORRUPT, "the " format " file is corrupt (%s); replace it with a good copy", reason)

/* Reads an unsigned integer of up to four bytes. */
static inline uint32_t sl_unpack_uint(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[big_endian ? i : size - 1 - i];
    return value;
}

#endif
