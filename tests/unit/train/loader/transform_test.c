#include "common/base/random.h"
#include "formats/caffe/blob.h"
#include "tests/support/test.h"
#include "tests/unit/train/loader/image_store.h"
#include "train/loader/pixels.h"

/* Caffe's arithmetic, value by value. */
static bool matches_crop(const image_store *images, uint64_t record, sl_crop crop,
                         sl_normalization normalization, const float *actual)
{
    for (int y = 0; y < crop.height; y++) {
        for (int x = 0; x < crop.width; x++) {
            int column = crop.left + (crop.mirror ? crop.width - 1 - x : x);
            for (int c = 0; c < images->channels; c++) {
                size_t index = ((size_t)c * images->height + crop.top + y) * images->width + column;
                float mean =
                    normalization.mean_image ? normalization.mean_image[index] : normalization.mean_values[c];
                if (*actual++ != (image_store_get_pixel(images, record, index) - mean) * normalization.scale)
                    return false;
            }
        }
    }
    return true;
}

static int draw_positive_int(sl_random *random, int max)
{
    return 1 + (int)sl_random_next_below(random, (uint64_t)max);
}

static float *draw_floats(sl_random *random, size_t count)
{
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = sl_random_next_uniform(random, 0, 255);
    return values;
}

TEST(any_crop_converts_as_in_caffe)
{
    sl_random random = {.key = 3};
    for (int iteration = 0; iteration < 600; iteration++) {
        image_store images = {.channels = draw_positive_int(&random, 4),
                              .height = draw_positive_int(&random, 4)};
        images.width = draw_positive_int(&random, iteration % 8 ? 50 : 2500);
        size_t count = (size_t)images.channels * images.height * images.width;
        uint8_t *bytes = test_alloc(count, 1);
        for (size_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)image_store_get_pixel(&images, 0, i);
        sl_crop crop = {.height = draw_positive_int(&random, images.height),
                        .mirror = sl_random_next_below(&random, 2)};
        crop.width = iteration % 3 ? draw_positive_int(&random, images.width) : images.width;
        crop.top = draw_positive_int(&random, images.height - crop.height + 1) - 1;
        crop.left = draw_positive_int(&random, images.width - crop.width + 1) - 1;
        const float *means = draw_floats(&random, count);
        sl_normalization normalization = {sl_random_next_below(&random, 2) ? means : nullptr, means, 0.017f};

        size_t output_count = (size_t)images.channels * crop.height * crop.width;
        float *out = test_alloc(output_count + 1, sizeof *out);
        sl_datum datum = {images.channels, images.height, images.width, .data = {bytes, count}};
        sl_pixels_convert(&datum, &crop, &normalization, out);
        CHECK(matches_crop(&images, 0, crop, normalization, out));
        CHECK(out[output_count] == 0);
    }
}

enum { CROP_SIZE = 4, SAMPLE_COUNT = 600 };
static const float zero_means[3];

/* Counts, by [mirror][top][left], the crops that a loader takes from 7 x 6 images. */
static void count_crops(bool floats, const char *settings, Caffe__Phase phase, sl_normalization normalization,
                        int histogram[2][4][3])
{
    const image_store images = {.records = 5, .channels = 3, .height = 7, .width = 6, .floats = floats};
    sl_loader *loader;
    sl_loader_options options = {.source = image_store_write(&images), .batch_size = 1, .phase = phase};
    CHECK_OK(image_store_open_loader(
        test_format_string("transform_param { crop_size: %d %s }", CROP_SIZE, settings), options, &loader));
    CHECK(sl_loader_get_info(loader)->height == CROP_SIZE && sl_loader_get_info(loader)->width == CROP_SIZE);
    CHECK_OK(sl_loader_start(loader, 0, SAMPLE_COUNT, &err));
    for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
        const sl_batch *batch;
        CHECK_OK(sl_loader_next(loader, &batch, &err));
        int matches = 0;
        for (int i = 0; i < 24; i++) {
            sl_crop crop = {i / 3 % 4, i % 3, CROP_SIZE, CROP_SIZE, i / 12};
            bool match = matches_crop(&images, batch->records[0], crop, normalization, batch->images);
            histogram[crop.mirror][crop.top][crop.left] += match;
            matches += match;
        }
        assert_int_equal(matches, 1);
    }
    sl_loader_close(loader);
}

TEST(training_samples_every_crop_and_indexes_the_mean_by_source_pixel)
{
    sl_mean mean = {3, 7, 6, draw_floats(&(sl_random){.key = 4}, 3 * 7 * 6)};
    const char *path = test_create_temp_path("mean.binaryproto");
    CHECK_OK(sl_mean_write(path, &mean, &err));
    int histogram[2][4][3] = {0};
    count_crops(false, test_format_string("mirror: true scale: 0.3 mean_file: '%s'", path),
                CAFFE__PHASE__TRAIN, (sl_normalization){mean.values, nullptr, 0.3f}, histogram);
    for (int i = 0; i < 24; i++)
        assert_in_range(histogram[i / 12][i / 3 % 4][i % 3], 8, 50);
}

TEST(testing_uses_the_center_crop_and_still_mirrors)
{
    int histogram[2][4][3] = {0};
    count_crops(false, "mirror: true mean_value: [1, 2, 3]", CAFFE__PHASE__TEST,
                (sl_normalization){nullptr, (float[]){1, 2, 3}, 1}, histogram);
    assert_int_equal(histogram[0][1][1] + histogram[1][1][1], SAMPLE_COUNT);
    assert_in_range(histogram[1][1][1], 250, 350);
}

TEST(the_layer_phase_overrides_the_net_phase_for_cropping)
{
    int histogram[2][4][3] = {0};
    count_crops(false, "} phase: TEST include {", CAFFE__PHASE__TRAIN,
                (sl_normalization){nullptr, zero_means, 1}, histogram);
    assert_int_equal(histogram[0][1][1], SAMPLE_COUNT);
}

TEST(float_records_are_transformed_too)
{
    int histogram[2][4][3] = {0};
    count_crops(true, "mean_value: 5", CAFFE__PHASE__TEST, (sl_normalization){nullptr, (float[]){5, 5, 5}, 1},
                histogram);
    count_crops(true, "scale: 2", CAFFE__PHASE__TEST, (sl_normalization){nullptr, zero_means, 2}, histogram);
    assert_int_equal(histogram[0][1][1], 2 * SAMPLE_COUNT);
}

TEST(invalid_settings_are_rejected_with_their_location)
{
    const char *mean = test_create_temp_path("mean.binaryproto");
    CHECK_OK(sl_mean_write(mean, &(sl_mean){1, 1, 1, (float[]){0}}, &err));
    const struct {
        const char *settings, *expected_text;
        sl_status status;
    } cases[] = {
        {"crop_size: 5", "test.prototxt:3:1: crop_size is 5, but the image is only 4 x 6", SL_INVALID},
        {"mean_value: [1, 2]", "3:1: 2 mean values for images of 1 channel;", SL_INVALID},
        {"mean_value: 1 mean_file: 'x'", "remove one", SL_INVALID},
        {"mean_file: 'absent/mean.binaryproto'", "'dbtool mean TRAINING_STORE mean.binaryproto'", SL_INVALID},
        {test_format_string("mean_file: '%s'", mean), "is 1 x 1 x 1, but the record is 1 x 4 x 6",
         SL_INVALID},
        {"scale: nan", "finite", SL_INVALID},
        {"resize_param { }", "3:1: give resize_param a height", SL_INVALID},
        {"crop_h: 2", "both crop_h and crop_w", SL_INVALID},
        {"expand_param { max_expand_ratio: 0.5 }", "from 1 to 100", SL_INVALID},
    };
    sl_loader_options options = {.source = image_store_write(&(image_store){.records = 1, 1, 4, 6}),
                                 .batch_size = 1};
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        sl_loader *loader;
        CHECK_FAILS(image_store_open_loader(test_format_string("transform_param {\n%s }", cases[i].settings),
                                            options, &loader),
                    cases[i].status, cases[i].expected_text);
    }
}

TEST_MAIN(cmocka_unit_test(any_crop_converts_as_in_caffe),
          cmocka_unit_test(training_samples_every_crop_and_indexes_the_mean_by_source_pixel),
          cmocka_unit_test(the_layer_phase_overrides_the_net_phase_for_cropping),
          cmocka_unit_test(testing_uses_the_center_crop_and_still_mirrors),
          cmocka_unit_test(float_records_are_transformed_too),
          cmocka_unit_test(invalid_settings_are_rejected_with_their_location))
