#include <string.h>

#include "common/base/random.h"
#include "common/image/encode.h"
#include "tests/unit/common/image/test_images.h"

static const sl_decode_request default_request = {0};

/* A file header that puts the pixels at `offset`, and an info header, for 3 by 2 pixels. */
#define BMP(offset, height, bits, compression)                                                               \
    "BM\0\0\0\0\0\0\0\0" offset "\0\0\0\x28\0\0\0\3\0\0\0" height "\1\0" bits "\0" compression "\0\0\0"      \
    "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define BOTTOM_UP "\2\0\0\0"
#define TOP_DOWN "\xfe\xff\xff\xff"
#define BLACK_AND_RED "\0\0\0\0\0\0\xf8\0"

/* Each encodes the rows 1 0 1 and 0 1 1, where 1 is `foreground` and 0 is black. */
static const struct sample {
    const char *data;
    size_t size;
    uint8_t foreground[3];
} samples[] = {
#define SAMPLE(literal, ...)                                                                                 \
    {                                                                                                        \
        literal, sizeof(literal) - 1,                                                                        \
        {                                                                                                    \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }
    SAMPLE("P1 # note\n3 2\n010\n1 00", 255, 255, 255),
    SAMPLE("P2\r\n3\t2\r\n15\r\n5 0 5\r\n\r\n0 5 5", 85, 85, 85),
    SAMPLE("P3 3 2 255 1 2 3 0 0 0 1 2 3 0 0 0 1 2 3 1 2 3", 3, 2, 1),
    SAMPLE("P4 3 2\n\x40\x80", 255, 255, 255),
    SAMPLE("P5 3 2 255\n\n\0\n\0\n\n", 10, 10, 10),
    SAMPLE("P5\r\n3 2\r\n255\r\n\7\0\7\0\7\7", 7, 7, 7),
    SAMPLE("P5 3 2 65535\n\7\xff\0\0\7\xff\0\0\7\xff\7\xff", 7, 7, 7),
    SAMPLE("P6 3 2 255\n\1\2\3\0\0\0\1\2\3\0\0\0\1\2\3\1\2\3", 3, 2, 1),
    SAMPLE(BMP("\x3e", BOTTOM_UP, "\1", "\0") BLACK_AND_RED "\x60\0\0\0\xa0", 0, 0, 248),
    SAMPLE(BMP("\x3e", TOP_DOWN, "\4", "\0") BLACK_AND_RED "\x10\x10\0\0\x01\x10", 0, 0, 248),
    SAMPLE(BMP("\x3e", BOTTOM_UP, "\x08", "\1") BLACK_AND_RED "\0\2\1\0\2\1\0\0\0\3\1\0\1\0", 0, 0, 248),
    SAMPLE(BMP("\x3e", BOTTOM_UP, "\4", "\2") BLACK_AND_RED "\0\3\x01\x10\0\0\3\x10", 0, 0, 248),
    SAMPLE(BMP("\x36", BOTTOM_UP, "\x10", "\0") "\0\0\0\x7c\0\x7c\0\0\0\x7c\0\0\0\x7c", 0, 0, 248),
    SAMPLE(BMP("\x42", BOTTOM_UP, "\x10",
               "\3") "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0\0\0\xe0\7\xe0\7\0\0\xe0\7\0\0\xe0\7",
           0, 252, 0),
    SAMPLE(BMP("\x36", BOTTOM_UP, "\x18", "\0") "\0\0\0\1\2\3\1\2\3\0\0\0\1\2\3\0\0\0\1\2\3", 1, 2, 3),
    SAMPLE(BMP("\x36", TOP_DOWN, "\x20", "\0") "\1\2\3\4\0\0\0\4\1\2\3\4\0\0\0\4\1\2\3\4\1\2\3\4", 1, 2, 3),
    SAMPLE("BM\0\0\0\0\0\0\0\0\x20\0\0\0\x0c\0\0\0\3\0\2\0\1\0\1\0\0\0\0\7\7\7\x60\0\0\0\xa0", 7, 7, 7),
};

static sl_bytes get_sample_file(size_t index)
{
    return (sl_bytes){(const uint8_t *)samples[index].data, samples[index].size};
}

static sl_bytes encode_noise_image(sl_image_format format, int height, int width)
{
    sl_image image = create_noise_image(3, height, width, 1);
    return encode_test_image(&image, format);
}

TEST(every_bmp_and_pnm_variant_decodes)
{
    for (size_t i = 0; i < SL_COUNT(samples); i++) {
        sl_image image = decode_test_image(get_sample_file(i), (sl_decode_request){.channels = 3});
        CHECK(image.height == 2 && image.width == 3);
        const uint8_t *foreground = samples[i].foreground;
        for (int offset = 0; offset < 18; offset++)
            if (image.pixels[offset] != ("101011"[offset / 3] == '1' ? foreground[offset % 3] : 0))
                FAIL("sample %zu has %d at %d", i, image.pixels[offset], offset);
        CHECK(decode_test_image(get_sample_file(i), default_request).channels ==
              (foreground[0] == foreground[1] && foreground[1] == foreground[2] ? 1 : 3));
        CHECK(validate_and_decode((sl_bytes){get_sample_file(i).data, samples[i].size - 2}) == SL_CORRUPT);
    }
}

TEST(png_is_lossless_and_drops_alpha)
{
    for (int channels = 1; channels <= 4; channels++) {
        sl_image image = create_noise_image(channels, 9, 13, 2), expected = {0};
        for (int requested_channels = 1; requested_channels <= 3; requested_channels += 2) {
            sl_image actual = decode_test_image(encode_test_image(&image, SL_IMAGE_PNG),
                                                (sl_decode_request){.channels = requested_channels});
            CHECK_OK(sl_image_convert(&image, requested_channels, &expected, &err));
            CHECK_NEAR(compute_mean_abs_difference(&actual, &expected), 0,
                       requested_channels == 1 && channels >= 3 ? 1 : 0);
        }
        sl_image_free(&expected);
    }
}

TEST(jpeg_preserves_channel_order)
{
    sl_image image = create_noise_image(3, 20, 30, 0);
    for (size_t i = 0; i < sl_image_get_size(&image); i++)
        image.pixels[i] = (uint8_t)(20 + i % 3 * 100);
    sl_image actual = decode_test_image(encode_test_image(&image, SL_IMAGE_JPEG), default_request);
    CHECK_NEAR(compute_mean_abs_difference(&actual, &image), 0, 1.5);
    /* Several times the encoder's initial buffer size. */
    sl_image gray = create_noise_image(1, 500, 500, 0);
    actual = decode_test_image(encode_test_image(&gray, SL_IMAGE_JPEG), default_request);
    CHECK_NEAR(compute_mean_abs_difference(&actual, &gray), 0, 2);
}

static sl_bytes add_exif_orientation(sl_bytes jpeg, int orientation, bool big_endian)
{
    sl_bytes exif = big_endian ? BYTES("\xff\xe1\0\x22"
                                       "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\0\0\0\0\0\0\0")
                               : BYTES("\xff\xe1\0\x22"
                                       "Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\0\0\0\0\0\0\0\0");
    uint8_t value = (uint8_t)orientation;
    return splice_bytes(jpeg, 2, 0, splice_bytes(exif, 28 + big_endian, 1, (sl_bytes){&value, 1}));
}

TEST(boxes_track_pixels_in_all_exif_orientations)
{
    /* The displayed position of the stored top left corner, per EXIF: bit 0 is right, bit 1 is bottom. */
    static const int corners[] = {0, 1, 3, 2, 0, 1, 3, 2};
    sl_image stored = create_noise_image(1, 32, 80, 0);
    for (int offset = 0; offset < 32 * 80; offset++)
        stored.pixels[offset] = offset / 80 < 8 && offset % 80 < 24 ? 255 : 0;
    for (int orientation = 1; orientation <= 8; orientation++) {
        sl_bytes file =
            add_exif_orientation(encode_test_image(&stored, SL_IMAGE_JPEG), orientation, orientation % 2);
        CHECK_OK(validate_and_decode(file));
        sl_image image = decode_test_image(file, (sl_decode_request){.channels = orientation % 3 ? 3 : 1});
        CHECK(image.width == (orientation < 5 ? 80 : 32));
        sl_image_box box =
            sl_box_apply_orientation((sl_image_box){0, 0, 0.3f, 0.25f}, (sl_orientation)orientation);
        CHECK((box.xmax == 1) + 2 * (box.ymax == 1) == corners[orientation - 1]);
        for (int offset = 0; offset < 32 * 80; offset++) {
            int row = offset / image.width;
            double x = (offset % image.width + 0.5) / image.width, y = (row + 0.5) / image.height;
            bool inside = x > box.xmin && x < box.xmax && y > box.ymin && y < box.ymax;
            CHECK(inside == (image.pixels[offset * image.channels] > 128));
        }
    }
}

TEST(a_downscaled_jpeg_is_never_smaller_than_requested)
{
    sl_bytes file = add_exif_orientation(encode_noise_image(SL_IMAGE_JPEG, 64, 160), SL_ROTATE_90_CW, true);
    static const int cases[][3] = {{20, 8, 8},  {21, 8, 16},    {80, 1, 32},
                                   {1, 33, 64}, {999, 999, 64}, {8, 0, 64}};
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        sl_image image = decode_test_image(file, (sl_decode_request){3, cases[i][0], cases[i][1], nullptr});
        CHECK(image.width == cases[i][2] && image.height * 2 == image.width * 5);
    }
}

TEST(common_jpeg_deviations_are_tolerated)
{
    sl_bytes file = encode_noise_image(SL_IMAGE_JPEG, 24, 24);
    sl_image expected = decode_test_image(file, default_request);
    const sl_bytes variants[] = {
        splice_bytes(file, file.size - 2, 0, BYTES("padding before the end marker")),
        splice_bytes(file, file.size, 0, BYTES("a video after it")),
        splice_bytes(file, file.size - 2, 2, BYTES("")),
        splice_bytes(file, 11, 1, BYTES("\2")), /* The JFIF version. */
        add_exif_orientation(file, 0, false),
    };
    for (size_t i = 0; i < SL_COUNT(variants); i++) {
        CHECK_OK(validate_and_decode(variants[i]));
        sl_image actual = decode_test_image(variants[i], default_request);
        CHECK(compute_mean_abs_difference(&actual, &expected) == 0);
    }
}

TEST(truncated_pixel_data_is_rejected)
{
    sl_bytes jpeg = encode_noise_image(SL_IMAGE_JPEG, 24, 24), png = encode_noise_image(SL_IMAGE_PNG, 9, 9);
    for (size_t size = 2; size < jpeg.size - 3; size++)
        CHECK_FAILS(validate_and_decode((sl_bytes){jpeg.data, size}), SL_CORRUPT, "truncated");
    for (size_t size = 2; size < png.size; size++)
        CHECK_FAILS(validate_and_decode((sl_bytes){png.data, size}), SL_CORRUPT, "truncated");
    CHECK_FAILS(validate_and_decode(splice_bytes(jpeg, jpeg.size - 300, 298, BYTES(""))), SL_CORRUPT,
                "corrupt");
    sl_bytes zeros = {test_alloc(3000, 1), 3000};
    CHECK_FAILS(validate_and_decode(splice_bytes(jpeg, jpeg.size - 300, 300, zeros)), SL_CORRUPT,
                "truncated");
}

TEST(validation_and_decoding_agree_on_corrupt_files)
{
    sl_bytes jpeg = add_exif_orientation(encode_noise_image(SL_IMAGE_JPEG, 17, 17), SL_ROTATE_90_CCW, false);
    sl_bytes png = encode_noise_image(SL_IMAGE_PNG, 9, 9);
    sl_random random = {.key = 3};
    int rejected_count = 0;
    for (int i = 0; i < 4000; i++) {
        sl_bytes file = i % 4 == 0   ? jpeg
                        : i % 4 == 1 ? png
                                     : get_sample_file(sl_random_next_below(&random, SL_COUNT(samples)));
        size_t offset = sl_random_next_below(&random, file.size);
        uint8_t flipped = file.data[offset] ^ 1 << sl_random_next_below(&random, 8);
        rejected_count +=
            validate_and_decode(splice_bytes(file, offset, 1, (sl_bytes){&flipped, 1})) != SL_OK;
    }
    CHECK(rejected_count > 1000 && rejected_count < 3500);
}

TEST(unsupported_formats_and_oversized_images_are_diagnosed)
{
    CHECK_FAILS(validate_and_decode(BYTES("")), SL_INVALID, "empty");
    CHECK_FAILS(validate_and_decode(BYTES("<html>Not found")), SL_INVALID, "not a JPEG");
    CHECK_FAILS(validate_and_decode(BYTES("GIF89a")), SL_UNSUPPORTED, "GIF");
    CHECK_FAILS(validate_and_decode(BYTES("RIFF\0\0\0\0WEBPVP8 ")), SL_UNSUPPORTED, "WebP");
    CHECK_FAILS(validate_and_decode(BYTES("II*\0")), SL_UNSUPPORTED, "TIFF");
    CHECK_FAILS(validate_and_decode(BYTES("\0\0\0\030ftypheic")), SL_UNSUPPORTED, "HEIC");
    CHECK_FAILS(validate_and_decode(BYTES("P5 16385 16384 255\n")), SL_INVALID, "past the limit");
    sl_bytes jpeg = encode_noise_image(SL_IMAGE_JPEG, 8, 8);
    size_t frame = 0;
    while (memcmp(jpeg.data + frame, "\xff\xc0", 2) != 0)
        frame++;
    CHECK_FAILS(validate_and_decode(splice_bytes(jpeg, frame + 5, 4, BYTES("\xf0\0\xf0\0"))), SL_INVALID,
                "past the limit");
}

TEST_MAIN(cmocka_unit_test(every_bmp_and_pnm_variant_decodes),
          cmocka_unit_test(png_is_lossless_and_drops_alpha), cmocka_unit_test(jpeg_preserves_channel_order),
          cmocka_unit_test(boxes_track_pixels_in_all_exif_orientations),
          cmocka_unit_test(a_downscaled_jpeg_is_never_smaller_than_requested),
          cmocka_unit_test(common_jpeg_deviations_are_tolerated),
          cmocka_unit_test(truncated_pixel_data_is_rejected),
          cmocka_unit_test(validation_and_decoding_agree_on_corrupt_files),
          cmocka_unit_test(unsupported_formats_and_oversized_images_are_diagnosed))
