/* Values that OpenCV 4 gives for create_noise_image(3, 37, 53, 1), evenly spaced from its first to its last.
 * OpenCV rounds between steps, most coarsely in its 8-bit HSV, hence the tolerances. */
#include <stdlib.h>

#include "tests/unit/train/loader/transform_fixture.h"

#define PAD_MODE "resize_mode: FIT_LARGE_SIZE_AND_PAD pad_mode: "

enum { SAMPLE_COUNT = 8 };

static const struct {
    const char *settings;
    int tolerance, expected[SAMPLE_COUNT];
} recorded[] = {
    {"resize_param { height: 46 width: 15 interp_mode: LINEAR }", 1, {52, 144, 173, 122, 156, 174, 119, 125}},
    {"resize_param { height: 10 width: 31 interp_mode: AREA }", 1, {147, 114, 135, 137, 119, 152, 110, 141}},
    {"resize_param { height: 58 width: 107 interp_mode: AREA }", 1, {193, 117, 231, 209, 55, 79, 220, 128}},
    {"resize_param { height: 46 width: 15 interp_mode: AREA }", 1, {63, 178, 182, 174, 155, 189, 132, 158}},
    {"resize_param { height: 46 width: 15 interp_mode: NEAREST }", 1, {193, 172, 2, 95, 45, 36, 110, 190}},
    {"resize_param { height: 46 width: 15 interp_mode: CUBIC }", 1, {20, 143, 217, 114, 158, 182, 113, 122}},
    {"resize_param { height: 46 width: 15 interp_mode: LANCZOS4 }",
     1,
     {20, 141, 234, 117, 164, 175, 107, 116}},
    {"resize_param { height: 61 width: 20 " PAD_MODE "CONSTANT pad_value: 9 }",
     1,
     {9, 9, 9, 177, 116, 9, 9, 9}},
    {"resize_param { height: 61 width: 20 " PAD_MODE "MIRRORED }",
     1,
     {139, 171, 133, 177, 116, 175, 102, 126}},
    {"resize_param { height: 61 width: 20 " PAD_MODE "REPEAT_NEAREST }",
     1,
     {139, 156, 97, 177, 116, 88, 182, 126}},
    {"noise_param { decolorize: true }", 1, {111, 173, 41, 195, 89, 85, 181, 167}},
    {"noise_param { gauss_blur: true }", 1, {135, 125, 149, 127, 116, 141, 140, 136}},
    {"noise_param { hist_eq: true }", 1, {180, 255, 200, 221, 53, 46, 190, 157}},
    {"noise_param { clahe: true }", 1, {177, 255, 210, 208, 61, 44, 184, 155}},
    {"noise_param { erode: true }", 1, {11, 43, 122, 49, 39, 57, 80, 115}},
    {"noise_param { convert_to_hsv: true }", 1, {117, 139, 123, 67, 137, 221, 80, 195}},
    {"noise_param { convert_to_lab: true }", 1, {120, 176, 77, 206, 141, 178, 163, 156}},
    {"distort_param { saturation_prob: 1 saturation_lower: 1.4 saturation_upper: 1.4 }",
     2,
     {193, 246, 231, 171, 65, 50, 126, 99}},
    {"distort_param { hue_prob: 1 hue_delta: 18 }", 1, {193, 246, 231, 193, 99, 33, 154, 127}},
};

TEST(resizing_padding_noise_and_color_match_opencv)
{
    sl_image image = create_noise_image(3, 37, 53, 1);
    sl_datum datum = create_raw_datum(&image);
    for (size_t i = 0; i < SL_COUNT(recorded); i++) {
        transform_fixture fixture =
            open_transform_fixture(test_format_string("transform_param { %s }", recorded[i].settings),
                                   CAFFE__PHASE__TRAIN, (sl_image_shape){3, 37, 53});
        apply_transform(&fixture, &(sl_transform_item){.datum = &datum, .random.key = 2});
        for (size_t sample = 0; sample < SAMPLE_COUNT; sample++) {
            int actual = (int)fixture.out[sample * (fixture.count - 1) / (SAMPLE_COUNT - 1)],
                expected = recorded[i].expected[sample];
            if (abs(actual - expected) > recorded[i].tolerance)
                FAIL("%s: sample %zu is %d, not %d", recorded[i].settings, sample, actual, expected);
        }
        close_transform_fixture(&fixture);
    }
}

TEST_MAIN(cmocka_unit_test(resizing_padding_noise_and_color_match_opencv))
