#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "common/image/draw.h"
#include "common/image/font.h"
#include "common/image/resize.h"
#include "tests/unit/common/image/test_images.h"

TEST(resizing_matches_opencv)
{
    static const uint8_t expected[] = {0, 102, 255, 112, 17, 100, 111, 129, 86, 58, 200, 121, 3, 61, 99};
    sl_image source = {1, 2, 3, (uint8_t[]){0, 255, 17, 200, 3, 99}, 0}, resized = {0};
    CHECK_OK(sl_image_resize(&source, 3, 5, &resized, &err));
    assert_memory_equal(resized.pixels, expected, sizeof expected);
    sl_image_free(&resized);
}

static double sample_bilinear(const sl_image *image, double y, double x, int channel)
{
    y = fmin(fmax(y, 0), image->height - 1);
    x = fmin(fmax(x, 0), image->width - 1);
    double sum = 0;
    for (int row = (int)y; row <= (int)ceil(y); row++)
        for (int column = (int)x; column <= (int)ceil(x); column++)
            sum += (1 - fabs(y - row)) * (1 - fabs(x - column)) *
                   sl_image_get_row(image, row)[column * image->channels + channel];
    return sum;
}

TEST(resizing_is_bilinear_at_any_size)
{
    sl_random random = {.key = 5};
    sl_image source = {0}, resized = {0};
    for (int iteration = 0; iteration < 300; iteration++) {
        int sides[4], channels = 1 + iteration % 4;
        for (int i = 0; i < 4; i++)
            sides[i] = 1 + (int)sl_random_next_below(&random, 24);
        sl_image noise = create_noise_image(channels, sides[0], sides[1], (uint64_t)iteration);
        sl_image_free(&source); /* Forces an exact-size allocation, for the sanitizer. */
        CHECK_OK(sl_image_resize(&noise, sides[0], sides[1], &source, &err));
        CHECK_OK(sl_image_resize(&source, sides[2], sides[3], &resized, &err));
        for (int y = 0; y < resized.height; y++) {
            for (int offset = 0; offset < resized.width * channels; offset++) {
                int x = offset / channels;
                double expected =
                    sample_bilinear(&noise, (y + 0.5) * source.height / resized.height - 0.5,
                                    (x + 0.5) * source.width / resized.width - 0.5, offset % channels);
                CHECK(fabs(sl_image_get_row(&resized, y)[offset] - expected) < 1);
            }
        }
    }
    sl_image_free(&source);
    sl_image_free(&resized);
}

TEST(planar_conversion_round_trips)
{
    sl_image image = create_noise_image(3, 4, 5, 1), restored = create_noise_image(3, 4, 5, 2);
    uint8_t planes[60];
    sl_image_to_planes(&image, planes);
    CHECK(planes[2 * 20 + 7] == image.pixels[7 * 3 + 2]);
    sl_image_from_planes(&restored, planes, false);
    CHECK(compute_mean_abs_difference(&restored, &image) == 0);
    sl_image_from_planes(&restored, planes, true);
    CHECK(restored.pixels[0] == image.pixels[2] && restored.pixels[1] == image.pixels[1]);
}

TEST(an_outline_lies_on_the_edge_of_its_box)
{
    sl_image image = {3, 10, 20, test_alloc(600, 1), 0};
    sl_draw_outline(&image, (sl_image_box){0.25f, 0.2f, 0.5f, 0.9f}, 0xff0000);
    for (int offset = 0; offset < 200; offset++) {
        int x = offset % 20, y = offset / 20;
        bool in_box = x >= 5 && x <= 9 && y >= 2 && y <= 8, in_interior = x > 5 && x < 9 && y > 2 && y < 8;
        CHECK(image.pixels[offset * 3] == 0 &&
              image.pixels[offset * 3 + 2] == (in_box && !in_interior ? 255 : 0));
    }
}

TEST(drawing_never_writes_out_of_bounds)
{
    static const float corners[] = {-1e30f, -0.5f, 0, 0.5f, 1, 7, INFINITY, NAN};
    enum { MARGIN = 4096, SIZE = 3 * 7 * 9 };
    uint8_t *memory = test_alloc(2 * MARGIN + SIZE, 1);
    sl_image image = {3, 7, 9, memory + MARGIN, 0};
    for (int i = 0; i < 8 * 8 * 8 * 8; i++) {
        sl_image_box box = {corners[i % 8], corners[i / 8 % 8], corners[i / 64 % 8], corners[i / 512]};
        sl_draw_outline(&image, box, sl_get_label_color(i - 5));
        sl_draw_caption(&image, box, 0xffffff, "caf\xc3\xa9\n~");
    }
    for (int i = 0; i < MARGIN; i++)
        CHECK(!memory[i] && !memory[MARGIN + SIZE + i]);
}

TEST(glyphs_are_distinct)
{
    uint64_t glyphs[128] = {0};
    for (int character = ' '; character <= '~'; character++) {
        for (int offset = 0; offset < SL_GLYPH_WIDTH * SL_GLYPH_HEIGHT; offset++)
            glyphs[character] |=
                (uint64_t)sl_glyph_is_pixel_set((unsigned char)character, offset % SL_GLYPH_WIDTH,
                                                offset / SL_GLYPH_WIDTH)
                << offset;
        for (int other = ' '; other < character; other++)
            CHECK(glyphs[other] != glyphs[character]);
    }
}

TEST_MAIN(cmocka_unit_test(resizing_matches_opencv), cmocka_unit_test(resizing_is_bilinear_at_any_size),
          cmocka_unit_test(planar_conversion_round_trips),
          cmocka_unit_test(an_outline_lies_on_the_edge_of_its_box),
          cmocka_unit_test(drawing_never_writes_out_of_bounds), cmocka_unit_test(glyphs_are_distinct))
