#include "common/image/decode.h"

#include <string.h>

#include "common/image/codec.h"

static const sl_image_codec *const codecs[] = {
    [SL_IMAGE_JPEG] = &sl_jpeg_codec,
    [SL_IMAGE_PNG] = &sl_png_codec,
    [SL_IMAGE_BMP] = &sl_bmp_codec,
    [SL_IMAGE_PNM] = &sl_pnm_codec,
};

typedef struct signature {
    size_t offset;
    const char *bytes;
    size_t size;
} signature;

#define SIGNATURE(offset, bytes) {offset, bytes, sizeof(bytes) - 1}

static bool has_signature(sl_bytes file, signature magic)
{
    return file.size >= magic.offset + magic.size &&
           !memcmp(file.data + magic.offset, magic.bytes, magic.size);
}

static sl_status fail_unsupported_format(sl_bytes file, sl_error *err)
{
    static const struct {
        signature magic;
        const char *name;
    } unsupported_formats[] = {
        {SIGNATURE(0, "GIF8"), "GIF"},       {SIGNATURE(8, "WEBP"), "WebP"},
        {SIGNATURE(0, "II*\0"), "TIFF"},     {SIGNATURE(0, "MM\0*"), "TIFF"},
        {SIGNATURE(0, "II+\0"), "TIFF"},     {SIGNATURE(4, "ftyphe"), "HEIC"},
        {SIGNATURE(4, "ftypmif1"), "HEIC"},  {SIGNATURE(4, "ftypavi"), "AVIF"},
        {SIGNATURE(4, "jP  "), "JPEG 2000"}, {SIGNATURE(0, "\xff\x4f\xff\x51"), "JPEG 2000"},
        {SIGNATURE(4, "JXL "), "JPEG XL"},   {SIGNATURE(0, "\xff\x0a"), "JPEG XL"},
        {SIGNATURE(0, "8BPS"), "Photoshop"}, {SIGNATURE(128, "DICM"), "DICOM"},
    };
    if (!file.size)
        return sl_fail(err, SL_INVALID, "the file is empty; copy or download it again");
    for (size_t i = 0; i < SL_COUNT(unsupported_formats); i++)
        if (has_signature(file, unsupported_formats[i].magic))
            return sl_fail(err, SL_UNSUPPORTED, "%s images are not supported; convert it to JPEG or PNG",
                           unsupported_formats[i].name);
    if (has_signature(file, (signature)SIGNATURE(0, "version https://git-lfs")))
        return sl_fail(err, SL_INVALID, "the file is a Git LFS pointer, not an image; run 'git lfs pull'");
    return sl_fail(err, SL_INVALID, "the file is not a JPEG, PNG, BMP or PPM image; replace or remove it");
}

static sl_status detect_format(sl_bytes file, sl_image_format *format, sl_error *err)
{
    /* Either part of the PNG signature matches, so that corruption of the rest is reported as such. */
    static const struct {
        signature magic;
        sl_image_format format;
    } supported_formats[] = {
        {SIGNATURE(0, "\xff\xd8"), SL_IMAGE_JPEG},
        {SIGNATURE(1, "PNG"), SL_IMAGE_PNG},
        {SIGNATURE(0, "\x89P"), SL_IMAGE_PNG},
        {SIGNATURE(0, "BM"), SL_IMAGE_BMP},
    };
    for (size_t i = 0; i < SL_COUNT(supported_formats); i++) {
        *format = supported_formats[i].format;
        if (has_signature(file, supported_formats[i].magic))
            return SL_OK;
    }
    *format = SL_IMAGE_PNM;
    if (file.size > 2 && file.data[0] == 'P' && file.data[1] >= '1' && file.data[1] <= '6')
        return SL_OK;
    return fail_unsupported_format(file, err);
}

sl_status sl_image_probe(sl_bytes file, sl_image_info *info, sl_error *err)
{
    *info = (sl_image_info){.orientation = SL_UPRIGHT};
    SL_TRY(detect_format(file, &info->format, err));
    SL_TRY(codecs[info->format]->probe(file, info, err));
    bool swapped = sl_orientation_swaps_axes(info->orientation);
    info->height = swapped ? info->stored_width : info->stored_height;
    info->width = swapped ? info->stored_height : info->stored_width;
    return SL_OK;
}

void sl_image_decoder_free(sl_image_decoder *decoder)
{
    sl_image_free(&decoder->stored);
    sl_image_free(&decoder->row);
}

sl_status sl_image_check(sl_image_decoder *decoder, sl_bytes file, sl_image_info *info, sl_error *err)
{
    SL_TRY(sl_image_probe(file, info, err));
    const sl_image_codec *codec = codecs[info->format];
    if (codec->check)
        return codec->check(file, &decoder->row, err);
    sl_read_request request = {.channels = info->channels, .reduction = 1};
    return codec->read(file, request, &decoder->row, &decoder->stored, err);
}

/* Only these scales have SIMD code. */
int sl_image_compute_reduction(const sl_image_info *info, int min_height, int min_width)
{
    if (info->format != SL_IMAGE_JPEG || min_height < 1 || min_width < 1)
        return 1;
    int max_reduction = SL_MIN(info->height / min_height, info->width / min_width);
    return max_reduction >= 8 ? 8 : max_reduction >= 4 ? 4 : max_reduction >= 2 ? 2 : 1;
}

sl_status sl_image_decode(sl_image_decoder *decoder, sl_bytes file, sl_decode_request request,
                          sl_image *image, sl_error *err)
{
    sl_image_info info;
    SL_TRY(sl_image_probe(file, &info, err));
    sl_read_request codec_request = {
        .channels = request.channels ? request.channels : info.channels,
        .reduction = sl_image_compute_reduction(&info, request.min_height, request.min_width)};
    if (codec_request.channels != 1 && codec_request.channels != 3)
        return sl_fail(err, SL_UNSUPPORTED, "an image file gives 1 or 3 channels, not %d",
                       codec_request.channels);
    if (request.region && info.format == SL_IMAGE_JPEG && info.orientation == SL_UPRIGHT)
        codec_request.region = request.region;
    else if (request.region)
        *request.region = (sl_region){0, 0, SL_DIV_UP(info.width, codec_request.reduction),
                                      SL_DIV_UP(info.height, codec_request.reduction)};
    const sl_image_codec *codec = codecs[info.format];
    if (info.orientation == SL_UPRIGHT)
        return codec->read(file, codec_request, &decoder->row, image, err);
    SL_TRY(codec->read(file, codec_request, &decoder->row, &decoder->stored, err));
    return sl_image_apply_orientation(&decoder->stored, info.orientation, image, err);
}
