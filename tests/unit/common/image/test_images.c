#include "tests/unit/common/image/test_images.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "common/image/encode.h"

sl_image create_noise_image(int channels, int height, int width, uint64_t seed)
{
    sl_image image = {.channels = channels, .height = height, .width = width};
    image.pixels = test_alloc(sl_image_get_size(&image), 1);
    for (size_t i = 0; i < sl_image_get_size(&image); i++)
        image.pixels[i] = (uint8_t)sl_random_hash(seed, i);
    return image;
}

sl_image decode_test_image(sl_bytes file, sl_decode_request request)
{
    sl_image_decoder decoder = {0};
    sl_image image = {0};
    CHECK_OK(sl_image_decode(&decoder, file, request, &image, &err));
    sl_image copy = {image.channels, image.height, image.width, test_alloc(sl_image_get_size(&image), 1), 0};
    memcpy(copy.pixels, image.pixels, sl_image_get_size(&image));
    sl_image_free(&image);
    sl_image_decoder_free(&decoder);
    return copy;
}

sl_bytes encode_test_image(const sl_image *image, sl_image_format format)
{
    sl_buffer file = {0};
    CHECK_OK(format == SL_IMAGE_PNG ? sl_png_encode(image, &file, &err)
                                    : sl_jpeg_encode(image, SL_JPEG_QUALITY, &file, &err));
    sl_bytes copy = splice_bytes(sl_buffer_get_bytes(&file), 0, 0, BYTES(""));
    sl_buffer_free(&file);
    return copy;
}

sl_bytes splice_bytes(sl_bytes file, size_t offset, size_t removed, sl_bytes inserted)
{
    size_t size = file.size - removed + inserted.size;
    uint8_t *data = test_alloc(size + 1, 1);
    memcpy(data, file.data, offset);
    memcpy(data + offset, inserted.data, inserted.size);
    memcpy(data + offset + inserted.size, file.data + offset + removed, file.size - offset - removed);
    return (sl_bytes){data, size};
}

sl_status validate_and_decode(sl_bytes file)
{
    /* An exact-size allocation lets the sanitizer detect any read past the end. */
    uint8_t *copy = malloc(SL_MAX(file.size, 1));
    CHECK(copy);
    sl_bytes exact = {memcpy(copy, file.data, file.size), file.size};
    sl_image_decoder decoder = {0};
    sl_image image = {0};
    sl_image_info info;
    sl_status validate_status = sl_image_check(&decoder, exact, &info, &err);
    sl_status decode_status = sl_image_decode(&decoder, exact, (sl_decode_request){0}, &image, &err);
    bool matches_header =
        image.channels == info.channels && image.height == info.height && image.width == info.width;
    sl_image_free(&image);
    sl_image_decoder_free(&decoder);
    free(copy);
    CHECK(validate_status == decode_status && (decode_status != SL_OK || matches_header));
    return decode_status;
}

double compute_mean_abs_difference(const sl_image *a, const sl_image *b)
{
    CHECK(a->channels == b->channels && a->height == b->height && a->width == b->width);
    double sum = 0;
    for (size_t i = 0; i < sl_image_get_size(a); i++)
        sum += abs(a->pixels[i] - b->pixels[i]);
    return sum / (double)sl_image_get_size(a);
}
