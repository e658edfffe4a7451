#include "common/image/orientation.h"

#include <string.h>

#include "common/image/codec.h"

/* Each orientation reverses none, one or both of the stored axes, and then perhaps swaps them. */
static bool reverses_x(sl_orientation orientation)
{
    return orientation == SL_MIRROR || orientation == SL_ROTATE_180 || orientation == SL_TRANSVERSE ||
           orientation == SL_ROTATE_90_CCW;
}

static bool reverses_y(sl_orientation orientation)
{
    return orientation == SL_FLIP || orientation == SL_ROTATE_180 || orientation == SL_TRANSVERSE ||
           orientation == SL_ROTATE_90_CW;
}

sl_image_box sl_box_apply_orientation(sl_image_box stored, sl_orientation orientation)
{
    sl_image_box box = stored;
    if (reverses_x(orientation)) {
        box.xmin = 1 - stored.xmax;
        box.xmax = 1 - stored.xmin;
    }
    if (reverses_y(orientation)) {
        box.ymin = 1 - stored.ymax;
        box.ymax = 1 - stored.ymin;
    }
    return sl_orientation_swaps_axes(orientation) ? (sl_image_box){box.ymin, box.xmin, box.ymax, box.xmax}
                                                  : box;
}

static void gather_pixels(const uint8_t *src, ptrdiff_t stride, int count, int channels, uint8_t *dst)
{
    if (channels == 3) {
        for (int x = 0; x < count; x++)
            memcpy(dst + x * 3, src + x * stride, 3);
        return;
    }
    for (int channel = 0; channel < channels; channel++)
        for (int x = 0; x < count; x++)
            dst[x * channels + channel] = src[x * stride + channel];
}

sl_status sl_image_apply_orientation(const sl_image *stored, sl_orientation orientation, sl_image *upright,
                                     sl_error *err)
{
    bool swapped = sl_orientation_swaps_axes(orientation);
    int channels = stored->channels;
    SL_TRY(sl_image_reshape(upright, channels, swapped ? stored->width : stored->height,
                            swapped ? stored->height : stored->width, err));
    const uint8_t *origin = stored->pixels;
    ptrdiff_t x_stride = channels, y_stride = (ptrdiff_t)sl_image_get_row_size(stored);
    if (reverses_x(orientation)) {
        origin += (stored->width - 1) * x_stride;
        x_stride = -x_stride;
    }
    if (reverses_y(orientation)) {
        origin += (stored->height - 1) * y_stride;
        y_stride = -y_stride;
    }
    ptrdiff_t column_stride = swapped ? y_stride : x_stride, row_stride = swapped ? x_stride : y_stride;
    /* Narrow strips keep the source rows of a rotation in the cache. */
    int strip_width = swapped ? 64 : upright->width;
    for (int x = 0; x < upright->width; x += strip_width)
        for (int y = 0; y < upright->height; y++)
            gather_pixels(origin + y * row_stride + x * column_stride, column_stride,
                          SL_MIN(strip_width, upright->width - x), channels,
                          sl_image_get_row(upright, y) + x * channels);
    return SL_OK;
}

sl_orientation sl_exif_parse_orientation(sl_bytes exif)
{
    enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };
    if (exif.size < HEADER_SIZE || (memcmp(exif.data, "II*\0", 4) != 0 && memcmp(exif.data, "MM\0*", 4) != 0))
        return SL_UPRIGHT;
    bool big_endian = exif.data[0] == 'M';
    size_t ifd_offset = sl_unpack_uint(exif.data + 4, 4, big_endian);
    if (ifd_offset > exif.size - 2)
        return SL_UPRIGHT;
    size_t count = sl_unpack_uint(exif.data + ifd_offset, 2, big_endian);
    count = SL_MIN(count, (exif.size - ifd_offset - 2) / ENTRY_SIZE);
    for (const uint8_t *entry = exif.data + ifd_offset + 2; count--; entry += ENTRY_SIZE) {
        if (sl_unpack_uint(entry, 2, big_endian) != ORIENTATION_TAG)
            continue;
        size_t size = sl_unpack_uint(entry + 2, 2, big_endian) == TYPE_LONG ? 4 : 2;
        uint32_t value = sl_unpack_uint(entry + 8, size, big_endian);
        return value >= SL_UPRIGHT && value <= SL_ROTATE_90_CCW ? (sl_orientation)value : SL_UPRIGHT;
    }
    return SL_UPRIGHT;
}
