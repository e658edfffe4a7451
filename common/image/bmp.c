/* BMP decoder for Windows and OS/2 bitmaps: 1 to 32 bits per pixel, with palettes, bit fields or RLE. */
#include <string.h>

#include "common/image/codec.h"

enum { FILE_HEADER_SIZE = 14, CORE_HEADER_SIZE = 12, INFO_HEADER_SIZE = 40, MASKS_OFFSET = 54 };
enum { UNCOMPRESSED, RLE8, RLE4, BIT_FIELDS, ALPHA_BIT_FIELDS = 6 };

typedef struct bitmap {
    int height, width, bits;
    bool top_down, is_gray;
    uint32_t compression;
    uint32_t masks[3]; /* Blue, green, red. */
    uint8_t palette[256][3];
    size_t stride;
    sl_bytes data;
} bitmap;

static uint32_t read_uint(sl_bytes file, size_t offset, size_t size)
{
    return sl_unpack_uint(file.data + offset, size, false);
}

static bool is_rle(const bitmap *bmp)
{
    return bmp->compression == RLE8 || bmp->compression == RLE4;
}

static bool has_masks(const bitmap *bmp)
{
    return bmp->compression == BIT_FIELDS || bmp->compression == ALPHA_BIT_FIELDS;
}

static bool is_supported_format(const bitmap *bmp)
{
    int bits = bmp->bits;
    if (is_rle(bmp))
        return bits == (bmp->compression == RLE8 ? 8 : 4);
    if (has_masks(bmp))
        return bits == 16 || bits == 32;
    return bmp->compression == UNCOMPRESSED &&
           (bits == 24 || (bits >= 1 && bits <= 32 && !(bits & (bits - 1))));
}

static sl_status read_masks(sl_bytes file, bitmap *bmp, sl_error *err)
{
    if (has_masks(bmp) && file.size < MASKS_OFFSET + sizeof bmp->masks)
        return sl_fail_truncated_image(err, "BMP");
    int default_bits = bmp->bits == 16 ? 5 : 8;
    for (int i = 0; i < 3; i++)
        bmp->masks[i] = has_masks(bmp) ? read_uint(file, MASKS_OFFSET + 4 * (2 - i), 4)
                                       : ((1u << default_bits) - 1) << i * default_bits;
    return SL_OK;
}

/* Colors missing from the palette are black. */
static void read_palette(sl_bytes entries, size_t entry_size, bitmap *bmp)
{
    bmp->is_gray = true;
    for (size_t i = 0; i < SL_MIN(entries.size / entry_size, (size_t)1 << bmp->bits); i++) {
        const uint8_t *color = memcpy(bmp->palette[i], entries.data + i * entry_size, 3);
        bmp->is_gray &= color[0] == color[1] && color[1] == color[2];
    }
}

static sl_status read_header(sl_bytes file, bitmap *bmp, sl_error *err)
{
    if (file.size < FILE_HEADER_SIZE + CORE_HEADER_SIZE)
        return sl_fail_truncated_image(err, "BMP");
    size_t data_offset = read_uint(file, 10, 4), header_size = read_uint(file, FILE_HEADER_SIZE, 4);
    size_t palette_offset = FILE_HEADER_SIZE + header_size;
    bool is_core_header = header_size == CORE_HEADER_SIZE;
    if ((!is_core_header && header_size < INFO_HEADER_SIZE) || data_offset < palette_offset)
        return sl_fail_corrupt_image(err, "BMP", "bad header size");
    if (data_offset > file.size)
        return sl_fail_truncated_image(err, "BMP");
    int64_t width = (int32_t)read_uint(file, 18, is_core_header ? 2 : 4);
    int64_t height = (int32_t)(is_core_header ? read_uint(file, 20, 2) : read_uint(file, 22, 4));
    SL_TRY(sl_image_check_size(SL_MAX(height, -height), width, err));
    *bmp = (bitmap){.height = (int)SL_MAX(height, -height),
                    .width = (int)width,
                    .top_down = height < 0,
                    .bits = (int)read_uint(file, is_core_header ? 24 : 28, 2),
                    .compression = is_core_header ? UNCOMPRESSED : read_uint(file, 30, 4),
                    .data = {file.data + data_offset, file.size - data_offset}};
    if (!is_supported_format(bmp))
        return sl_fail(err, SL_UNSUPPORTED,
                       "BMP files of %d bits with compression %u are not supported; convert it to PNG",
                       bmp->bits, (unsigned)bmp->compression);
    size_t row_bits = (size_t)bmp->width * (size_t)bmp->bits;
    bmp->stride = SL_DIV_UP(row_bits, 32) * 4;
    if (!is_rle(bmp) && bmp->data.size < bmp->stride * (size_t)(bmp->height - 1) + SL_DIV_UP(row_bits, 8))
        return sl_fail_truncated_image(err, "BMP");
    if (bmp->bits > 8)
        return read_masks(file, bmp, err);
    read_palette((sl_bytes){file.data + palette_offset, data_offset - palette_offset}, is_core_header ? 3 : 4,
                 bmp);
    return SL_OK;
}

static unsigned read_palette_index(const uint8_t *data, size_t index, int bits)
{
    size_t bit = index * (size_t)bits;
    return data[bit / 8] >> (8 - bits - (int)(bit % 8)) & ((1u << bits) - 1);
}

/* Shifts the masked bits to the top of the byte, as OpenCV does. */
static uint8_t extract_bit_field(uint32_t pixel, uint32_t mask)
{
    return mask ? (uint8_t)((pixel & mask) << __builtin_clz(mask) >> 24) : 0;
}

static void unpack_row(const bitmap *bmp, const uint8_t *data, uint8_t *bgr)
{
    size_t width = (size_t)bmp->width, pixel_size = (size_t)bmp->bits / 8;
    if (bmp->bits == 24) {
        memcpy(bgr, data, width * 3);
    } else if (bmp->bits <= 8) {
        for (size_t x = 0; x < width; x++)
            memcpy(bgr + x * 3, bmp->palette[read_palette_index(data, x, bmp->bits)], 3);
    } else {
        for (size_t x = 0; x < width; x++) {
            uint32_t pixel = sl_unpack_uint(data + x * pixel_size, pixel_size, false);
            for (int i = 0; i < 3; i++)
                bgr[x * 3 + i] = extract_bit_field(pixel, bmp->masks[i]);
        }
    }
}

/* The position of the next RLE run. Runs may skip pixels and rows, which keep the palette's first color. */
typedef struct rle_cursor {
    size_t offset, x;
    int y;
} rle_cursor;

static void write_run(const bitmap *bmp, const uint8_t *data, size_t count, bool repeated, size_t x,
                      uint8_t *bgr)
{
    size_t pixels_per_byte = 8 / (size_t)bmp->bits;
    for (size_t i = 0; i < count && x + i < (size_t)bmp->width; i++)
        memcpy(bgr + (x + i) * 3,
               bmp->palette[read_palette_index(data, repeated ? i % pixels_per_byte : i, bmp->bits)], 3);
}

/* Returns false on truncated data. If `bgr` is NULL, only skips the row. */
static bool decode_rle_row(const bitmap *bmp, int y, rle_cursor *cursor, uint8_t *bgr)
{
    enum { END_OF_ROW, END_OF_IMAGE, DELTA };
    for (int x = 0; bgr && x < bmp->width; x++)
        memcpy(bgr + x * 3, bmp->palette[0], 3);
    while (cursor->y == y) {
        const uint8_t *code = bmp->data.data + cursor->offset;
        size_t remaining = bmp->data.size - cursor->offset;
        if (remaining < 2)
            return y == bmp->height - 1 && cursor->x >= (size_t)bmp->width;
        size_t size = 2;
        if (!code[0] && code[1] >= DELTA)
            size += code[1] == DELTA ? 2 : SL_DIV_UP((size_t)code[1] * (size_t)bmp->bits, 16) * 2;
        if (size > remaining)
            return false;
        cursor->offset += size;
        if (code[0] || code[1] > DELTA) {
            size_t count = code[0] ? code[0] : code[1];
            if (bgr)
                write_run(bmp, code + (code[0] ? 1 : 2), count, code[0], cursor->x, bgr);
            cursor->x += count;
        } else if (code[1] == DELTA) {
            cursor->x += code[2];
            cursor->y += code[3];
        } else {
            cursor->x = 0;
            cursor->y = code[1] == END_OF_ROW ? y + 1 : bmp->height;
        }
    }
    return true;
}

static sl_status probe_bmp(sl_bytes file, sl_image_info *info, sl_error *err)
{
    bitmap bmp;
    SL_TRY(read_header(file, &bmp, err));
    info->extension = "bmp";
    info->channels = bmp.is_gray ? 1 : 3;
    info->stored_height = bmp.height;
    info->stored_width = bmp.width;
    return SL_OK;
}

static sl_status read_bmp(sl_bytes file, sl_read_request request, sl_image *row, sl_image *image,
                          sl_error *err)
{
    bitmap bmp;
    SL_TRY(read_header(file, &bmp, err));
    SL_TRY(sl_image_reshape(row, 3, 1, bmp.width, err));
    SL_TRY(sl_image_reshape(image, request.channels, bmp.height, bmp.width, err));
    rle_cursor cursor = {0};
    for (int y = 0; y < bmp.height; y++) {
        if (!is_rle(&bmp))
            unpack_row(&bmp, bmp.data.data + (size_t)y * bmp.stride, row->pixels);
        else if (!decode_rle_row(&bmp, y, &cursor, row->pixels))
            return sl_fail_truncated_image(err, "BMP");
        sl_image_convert_rows(row, image, bmp.top_down ? y : bmp.height - 1 - y);
    }
    return SL_OK;
}

/* A few bytes of RLE can encode the largest image, so this allocates no pixels. */
static sl_status check_bmp(sl_bytes file, sl_image *, sl_error *err)
{
    bitmap bmp;
    SL_TRY(read_header(file, &bmp, err));
    rle_cursor cursor = {0};
    for (int y = 0; is_rle(&bmp) && y < bmp.height; y++)
        if (!decode_rle_row(&bmp, y, &cursor, nullptr))
            return sl_fail_truncated_image(err, "BMP");
    return SL_OK;
}

const sl_image_codec sl_bmp_codec = {probe_bmp, read_bmp, check_bmp};
