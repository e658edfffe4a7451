/* Netpbm decoder: PBM, PGM and PPM, in ASCII and binary. */
#include <string.h>

#include "common/image/codec.h"

typedef struct pixmap {
    const uint8_t *cursor, *end;
    bool is_ascii, bilevel;
    int channels, height, width;
    uint32_t max_value;
} pixmap;

static bool is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

static void skip_comment(pixmap *pnm)
{
    if (pnm->cursor < pnm->end && *pnm->cursor == '#')
        while (pnm->cursor < pnm->end && *pnm->cursor != '\n' && *pnm->cursor != '\r')
            pnm->cursor++;
}

static sl_status read_number(pixmap *pnm, int max_digits, uint32_t *value, sl_error *err)
{
    for (;; pnm->cursor++) {
        skip_comment(pnm);
        if (pnm->cursor == pnm->end)
            return sl_fail_truncated_image(err, "PPM");
        if (is_digit(*pnm->cursor))
            break;
        if (*pnm->cursor != ' ' && (*pnm->cursor < '\t' || *pnm->cursor > '\r'))
            return sl_fail_corrupt_image(err, "PPM", "text in place of a number");
    }
    uint64_t number = 0;
    for (; max_digits-- && pnm->cursor < pnm->end && is_digit(*pnm->cursor); pnm->cursor++)
        number = SL_MIN(number * 10 + (*pnm->cursor - '0'), UINT32_MAX);
    *value = (uint32_t)number;
    return SL_OK;
}

static size_t compute_binary_row_size(const pixmap *pnm)
{
    size_t samples = (size_t)pnm->width * (size_t)pnm->channels;
    return pnm->bilevel ? SL_DIV_UP(samples, 8) : pnm->max_value > 255 ? samples * 2 : samples;
}

/* One whitespace byte ends the header. A header with CRLF has two, which the remaining size reveals. */
static sl_status find_binary_pixels(pixmap *pnm, sl_error *err)
{
    skip_comment(pnm);
    size_t required_size = compute_binary_row_size(pnm) * (size_t)pnm->height,
           remaining = (size_t)(pnm->end - pnm->cursor);
    if (remaining <= required_size)
        return sl_fail_truncated_image(err, "PPM");
    pnm->cursor += remaining > required_size + 1 && !memcmp(pnm->cursor, "\r\n", 2) ? 2 : 1;
    return SL_OK;
}

static sl_status read_header(sl_bytes file, pixmap *pnm, sl_error *err)
{
    int kind = file.data[1] - '1';
    *pnm = (pixmap){.cursor = file.data + 2,
                    .end = file.data + file.size,
                    .is_ascii = kind < 3,
                    .bilevel = kind % 3 == 0,
                    .channels = kind % 3 == 2 ? 3 : 1,
                    .max_value = 1};
    uint32_t width, height;
    SL_TRY(read_number(pnm, INT32_MAX, &width, err));
    SL_TRY(read_number(pnm, INT32_MAX, &height, err));
    if (!pnm->bilevel)
        SL_TRY(read_number(pnm, INT32_MAX, &pnm->max_value, err));
    if (pnm->max_value < 1 || pnm->max_value > UINT16_MAX)
        return sl_fail_corrupt_image(err, "PPM", "the largest sample is not from 1 to 65535");
    SL_TRY(sl_image_check_size(height, width, err));
    pnm->height = (int)height;
    pnm->width = (int)width;
    return pnm->is_ascii ? SL_OK : find_binary_pixels(pnm, err);
}

static uint8_t scale_sample(const pixmap *pnm, uint32_t sample)
{
    sample = SL_MIN(sample, pnm->max_value);
    if (pnm->bilevel)
        return sample ? 0 : 255;
    return (uint8_t)(pnm->max_value == UINT16_MAX ? sample >> 8 : sample * 255 / pnm->max_value);
}

static uint32_t read_binary_sample(const pixmap *pnm, size_t index)
{
    if (pnm->bilevel)
        return pnm->cursor[index / 8] >> (7 - index % 8) & 1;
    return pnm->max_value > 255 ? sl_unpack_uint(pnm->cursor + index * 2, 2, true) : pnm->cursor[index];
}

static sl_status read_samples(pixmap *pnm, uint8_t *samples, size_t count, sl_error *err)
{
    if (pnm->is_ascii) {
        for (size_t i = 0; i < count; i++) {
            uint32_t sample;
            SL_TRY(read_number(pnm, pnm->bilevel ? 1 : INT32_MAX, &sample, err));
            samples[i] = scale_sample(pnm, sample);
        }
        return SL_OK;
    }
    if (pnm->max_value == 255)
        memcpy(samples, pnm->cursor, count);
    else
        for (size_t i = 0; i < count; i++)
            samples[i] = scale_sample(pnm, read_binary_sample(pnm, i));
    pnm->cursor += compute_binary_row_size(pnm);
    return SL_OK;
}

static sl_status probe_pnm(sl_bytes file, sl_image_info *info, sl_error *err)
{
    pixmap pnm;
    SL_TRY(read_header(file, &pnm, err));
    info->extension = pnm.bilevel ? "pbm" : pnm.channels == 1 ? "pgm" : "ppm";
    info->channels = pnm.channels;
    info->stored_height = pnm.height;
    info->stored_width = pnm.width;
    return SL_OK;
}

static sl_status read_pnm(sl_bytes file, sl_read_request request, sl_image *row, sl_image *image,
                          sl_error *err)
{
    pixmap pnm;
    SL_TRY(read_header(file, &pnm, err));
    if (pnm.is_ascii &&
        (size_t)(pnm.end - pnm.cursor) < (size_t)pnm.height * (size_t)pnm.width * (size_t)pnm.channels)
        return sl_fail_truncated_image(err, "PPM");
    SL_TRY(sl_image_reshape(row, pnm.channels, 1, pnm.width, err));
    SL_TRY(sl_image_reshape(image, request.channels, pnm.height, pnm.width, err));
    for (int y = 0; y < pnm.height; y++) {
        SL_TRY(read_samples(&pnm, row->pixels, sl_image_get_size(row), err));
        if (pnm.channels == 3)
            sl_image_swap_red_blue(row);
        sl_image_convert_rows(row, image, y);
    }
    return SL_OK;
}

const sl_image_codec sl_pnm_codec = {.probe = probe_pnm, .read = read_pnm};
