/* SSD's augmentation: geometry, pixels and the cache. */
#include <math.h>
#include <stdlib.h>

#include "common/image/resize.h"
#include "common/platform/cpu.h"
#include "tests/unit/train/loader/transform_fixture.h"

static void check_axis(const sl_axis_geometry *axis, bool expands)
{
    CHECK(axis->window >= 1 && axis->crop_start >= 0 && axis->crop_start + axis->output_size <= axis->padded);
    int max_padding = expands ? 3 * axis->source : 0;
    CHECK(axis->window_start >= -max_padding &&
          axis->window_start + axis->window <= axis->source + max_padding);
}

static void check_box(const sl_record_box *box, sl_rect original, const sl_geometry *geometry)
{
    sl_frame frame = {.source = sl_geometry_project_source(geometry)};
    sl_rect transformed = sl_rect_from_box(box), actual = sl_frame_to_source(&frame, transformed);
    sl_rect expected = sl_rect_intersect(original, sl_frame_to_source(&frame, (sl_rect){0, 0, 1, 1}));
    CHECK(transformed.x1 >= 0 && transformed.y1 >= 0 && transformed.x2 <= 1 && transformed.y2 <= 1 &&
          sl_rect_compute_area(transformed) > 0);
    CHECK(fabsf(actual.x1 - expected.x1) + fabsf(actual.x2 - expected.x2) + fabsf(actual.y1 - expected.y1) +
              fabsf(actual.y2 - expected.y2) <
          1e-4f);
}

TEST(random_crops_stay_in_bounds_and_boxes_map_back_to_the_source)
{
    for (int expands = 0; expands < 2; expands++) {
        transform_fixture fixture = open_transform_fixture(
            test_format_string("%s transform_param { mirror: true emit_constraint {} resize_param { "
                               "height: 30 width: 40 } %s }",
                               SAMPLERS, expands ? "expand_param { max_expand_ratio: 4 }" : ""),
            CAFFE__PHASE__TRAIN, (sl_image_shape){3, 9, 9});
        sl_random random = {.key = (uint64_t)expands};
        size_t kept_count = 0;
        for (int sample = 0; sample < 500000; sample++) {
            float x = sl_random_next_uniform(&random, 0, 0.6f), y = sl_random_next_uniform(&random, 0, 0.6f);
            sl_record_box box = {1,
                                 x,
                                 y,
                                 sl_random_next_uniform(&random, x + 0.3f, 1),
                                 sl_random_next_uniform(&random, y + 0.3f, 1),
                                 false,
                                 0};
            sl_rect original = sl_rect_from_box(&box);
            sl_box_list boxes = {&box, sample % 16 != 0};
            int max_side = sample % 2 ? 5 : 5000, height = 1 + (int)sl_random_next_below(&random, max_side),
                width = 1 + (int)sl_random_next_below(&random, max_side);
            sl_geometry geometry;
            CHECK_OK(sl_geometry_sample(&fixture.transform.geometry_settings, height, width, &boxes, &random,
                                        &geometry, &err));
            check_axis(&geometry.x, expands);
            check_axis(&geometry.y, expands);
            if (boxes.count)
                check_box(&box, original, &geometry);
            kept_count += boxes.count;
        }
        CHECK(kept_count > 250000);
        close_transform_fixture(&fixture);
    }
}

/* Pixels well inside the box are bright, and those well outside it are not. */
static void check_bright_region(const transform_fixture *fixture, sl_rect box)
{
    const float margin = 0.12f;
    int height = fixture->transform.output.height, width = fixture->transform.output.width;
    for (int i = 0; i < height * width; i++) {
        int row = i / width;
        float x = ((float)(i % width) + 0.5f) / (float)width, y = ((float)row + 0.5f) / (float)height;
        float depth = fminf(fminf(x - box.x1, box.x2 - x), fminf(y - box.y1, box.y2 - y));
        CHECK(fabsf(depth) < margin || (depth > 0) == (fixture->out[i] > 150));
    }
}

TEST(a_transformed_box_matches_the_rendered_pixels)
{
    static const char *const modes[] = {"", "resize_mode: FIT_LARGE_SIZE_AND_PAD pad_value: 7"};
    sl_image image = create_noise_image(1, 90, 120, 1);
    for (int i = 0; i < 90 * 120; i++)
        image.pixels[i] = i % 120 >= 12 && i % 120 < 72 && i / 120 >= 36 && i / 120 < 81 ? 255 : 0;
    sl_datum datum = create_raw_datum(&image);
    for (size_t mode = 0; mode < SL_COUNT(modes); mode++) {
        transform_fixture fixture = open_transform_fixture(
            test_format_string("%s transform_param { mirror: true crop_h: 41 crop_w: 50 expand_param { "
                               "prob: 0.5 max_expand_ratio: 3 } "
                               "resize_param { height: 48 width: 56 %s " ALL_INTERPOLATIONS " } }",
                               SAMPLERS, modes[mode]),
            CAFFE__PHASE__TRAIN, (sl_image_shape){1, 90, 120});
        for (uint64_t sample = 0; sample < 150; sample++) {
            sl_record_box box = {1, 0.1f, 0.4f, 0.6f, 0.9f, false, 0};
            sl_transform_item item = {.datum = &datum, .boxes = {&box, 1}, .random.key = sample};
            apply_transform(&fixture, &item);
            if (item.boxes.count)
                check_bright_region(&fixture, sl_rect_from_box(&box));
        }
        close_transform_fixture(&fixture);
    }
}

TEST(every_renderer_matches_opencv_bilinear_resizing)
{
    sl_renderer *renderers[] = {sl_render_portable,
#ifdef __x86_64__
                                sl_cpu_has_avx2() ? sl_render_avx2 : nullptr,
                                sl_cpu_has_avx512() ? sl_render_avx512 : nullptr
#endif
    };
    sl_image expected = {0};
    for (int iteration = 0; iteration < 24; iteration++) {
        sl_image image =
            create_noise_image(iteration % 2 ? 3 : 1, 1 + iteration * 7 % 50, 1 + iteration * 11 % 70, 1);
        sl_datum datum = create_raw_datum(&image);
        int height = 1 + iteration * 13 % 40, width = 1 + iteration * 5 % 60;
        CHECK_OK(sl_image_resize(&image, height, width, &expected, &err));
        transform_fixture fixture = open_transform_fixture(
            test_format_string(
                "transform_param { mean_value: 100 scale: 0.5 resize_param { height: %d width: %d } }",
                height, width),
            CAFFE__PHASE__TEST, (sl_image_shape){image.channels, image.height, image.width});
        for (size_t i = 0; i < SL_COUNT(renderers) && (fixture.transform.render = renderers[i]); i++) {
            apply_transform(&fixture, &(sl_transform_item){.datum = &datum});
            for (size_t index = 0; index < fixture.count; index++)
                CHECK_NEAR(fixture.out[index], (expected.pixels[index] - 100) * 0.5, 0.5);
        }
        close_transform_fixture(&fixture);
    }
    sl_image_free(&expected);
}

TEST(partial_and_cached_decodes_give_the_same_batches)
{
    sl_image image = create_noise_image(3, 150, 203, 1);
    check_partial_decodes(encode_test_image(&image, SL_IMAGE_JPEG), 3, 300);
}

TEST(the_cache_admits_on_second_access_or_on_first_if_reuse_is_expected)
{
    sl_image_cache *cache;
    bool should_cache;
    CHECK_OK(sl_image_cache_open(2, 1 << 20, &cache, &err));
    CHECK(!sl_image_cache_find(cache, 0, 1, &should_cache) && !should_cache);
    CHECK(!sl_image_cache_find(cache, 0, 1, &should_cache) && should_cache);
    sl_image_cache_expect_reuse(cache);
    CHECK(!sl_image_cache_find(cache, 1, 1, &should_cache) && should_cache);
    sl_image_cache_close(cache);
}

TEST(invalid_settings_are_rejected)
{
    static const char *const cases[][2] = {
        {"resize_param { height: 4294967295 width: 4294967295 }", "from 1 to 16384"},
        {"random_resized_crop { size: 2147483648 }", "from 1 to 16384"},
        {"random_resized_crop { size: 8 min_area: nan }", "areas"},
        {"crop_size: 4294967295", "only 9 x 9"},
        {"crop_h: 2147483648 crop_w: 1", "only 9 x 9"},
        {"expand_param { max_expand_ratio: 1e30 }", "from 1 to 100"},
        {"distort_param { hue_delta: inf }", "hue_delta"},
        {"distort_param { contrast_prob: 0.5 }", "contrast_upper"},
        {"mean_value: nan", "finite"},
        {"resize_param { height: 4 width: 4 pad_value: [1, 2] }", "2 pad values"},
        {"} annotated_data_param { batch_sampler { max_trials: 4294967295 }", "max_trials"},
        {"} annotated_data_param { batch_sampler { sampler { min_scale: 0 } }", "scales"},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        transform_fixture fixture;
        CHECK_FAILS(try_open_transform_fixture(&fixture,
                                               test_format_string("transform_param { %s }", cases[i][0]),
                                               CAFFE__PHASE__TRAIN, (sl_image_shape){3, 9, 9}),
                    SL_INVALID, cases[i][1]);
        close_transform_fixture(&fixture);
    }
}

TEST(noise_rejects_an_oversized_resized_image)
{
    sl_image thin_image = create_noise_image(1, 1, 60000, 1);
    sl_datum datum = create_raw_datum(&thin_image);
    transform_fixture fixture =
        open_transform_fixture("transform_param { crop_size: 8 noise_param { inverse: true } "
                               "resize_param { height: 999 width: 999 resize_mode: FIT_SMALL_SIZE } }",
                               CAFFE__PHASE__TEST, (sl_image_shape){1, 9, 9});
    CHECK_FAILS(sl_transform_apply(&fixture.transform, &(sl_transform_item){.datum = &datum},
                                   &fixture.scratch, fixture.out, &err),
                SL_INVALID, "noise_param");
    close_transform_fixture(&fixture);
}

static const float *transform_pixel(const char *settings, uint64_t sample)
{
    static const uint8_t orange[] = {40, 120, 200};
    sl_datum datum = {3, 1, 1, .data = {orange, 3}};
    transform_fixture fixture = open_transform_fixture(test_format_string("transform_param { %s }", settings),
                                                       CAFFE__PHASE__TRAIN, (sl_image_shape){3, 1, 1});
    apply_transform(&fixture, &(sl_transform_item){.datum = &datum, .random.key = sample});
    close_transform_fixture(&fixture);
    return fixture.out;
}

TEST(color_operations_match_their_definitions)
{
    static const struct {
        const char *settings;
        float expected[3];
    } cases[] = {
        {"distort_param { contrast_prob: 1 contrast_lower: 1.5 contrast_upper: 1.5 }", {60, 180, 255}},
        {"distort_param { saturation_prob: 1 saturation_lower: 0.5 saturation_upper: 0.5 }", {120, 160, 200}},
        {"distort_param { saturation_prob: 1 saturation_lower: 2 saturation_upper: 2 }", {0, 100, 200}},
        {"noise_param { posterize: true inverse: true }", {223, 159, 31}},
        {"noise_param { decolorize: true gauss_blur: true erode: true }", {135, 135, 135}},
        {"noise_param { convert_to_hsv: true }", {15, 204, 200}},
        {"noise_param { saltpepper: true saltpepper_param { fraction: 1 value: 9 } } mean_value: 1",
         {8, 8, 8}},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++)
        assert_memory_equal(transform_pixel(cases[i].settings, i), cases[i].expected,
                            sizeof cases[i].expected);
}

TEST(hue_wraps_around_below_zero)
{
    int magenta_count = 0;
    for (uint64_t sample = 0; sample < 100; sample++) {
        const float *pixel = transform_pixel("distort_param { hue_prob: 1 hue_delta: 40 }", sample);
        CHECK(fmaxf(fmaxf(pixel[0], pixel[1]), pixel[2]) == 200 &&
              fminf(fminf(pixel[0], pixel[1]), pixel[2]) == 40);
        magenta_count += pixel[0] > pixel[1];
    }
    CHECK(magenta_count > 15 && magenta_count < 50); /* 50 of the 160 degrees lie below red. */
}

TEST_MAIN(cmocka_unit_test(random_crops_stay_in_bounds_and_boxes_map_back_to_the_source),
          cmocka_unit_test(a_transformed_box_matches_the_rendered_pixels),
          cmocka_unit_test(every_renderer_matches_opencv_bilinear_resizing),
          cmocka_unit_test(partial_and_cached_decodes_give_the_same_batches),
          cmocka_unit_test(the_cache_admits_on_second_access_or_on_first_if_reuse_is_expected),
          cmocka_unit_test(invalid_settings_are_rejected),
          cmocka_unit_test(noise_rejects_an_oversized_resized_image),
          cmocka_unit_test(color_operations_match_their_definitions),
          cmocka_unit_test(hue_wraps_around_below_zero))
