/* Byte batches, for a GPU, represent the same values as float batches. */
#include <math.h>

#include "tests/support/test.h"
#include "tests/unit/train/loader/image_store.h"
#include "tests/unit/train/loader/transform_fixture.h"

enum { RECORD_COUNT = 11, BATCH_SIZE = 4, HEIGHT = 13, WIDTH = 22 };
#define TRAIN CAFFE__PHASE__TRAIN
#define TEST_PHASE CAFFE__PHASE__TEST

typedef struct epoch_data {
    float values[RECORD_COUNT * HEIGHT * WIDTH * 4], labels[RECORD_COUNT];
    bool as_bytes;
} epoch_data;

static const epoch_data *read_epoch(const char *transform, sl_loader_options options)
{
    sl_loader *loader;
    CHECK_OK(
        image_store_open_loader(test_format_string("transform_param { %s }", transform), options, &loader));
    const sl_loader_info *info = sl_loader_get_info(loader);
    sl_byte_normalization normalization = info->byte_normalization;
    size_t values_per_image = (size_t)info->channels * info->height * info->width;
    epoch_data *actual = test_alloc(1, sizeof *actual);
    actual->as_bytes = normalization.mean != nullptr;
    CHECK_OK(sl_loader_start(loader, 0, RECORD_COUNT, &err));
    for (size_t position = 0; position < RECORD_COUNT; position += BATCH_SIZE) {
        const sl_batch *batch;
        CHECK_OK(sl_loader_next(loader, &batch, &err));
        CHECK(!batch->images == actual->as_bytes && !batch->bytes != actual->as_bytes);
        for (size_t i = 0; i < batch->count * values_per_image; i++)
            actual->values[position * values_per_image + i] =
                normalization.mean ? ((float)batch->bytes[i] - normalization.mean[i % normalization.period]) *
                                         normalization.scale
                                   : batch->images[i];
        memcpy(actual->labels + position, batch->labels, batch->count * sizeof(float));
    }
    sl_loader_close(loader);
    return actual;
}

/* Returns whether the loader produced bytes when they were requested. */
static bool compare_bytes_with_floats(const char *store, const char *transform, Caffe__Phase phase,
                                      float tolerance)
{
    sl_loader_options options = {.source = store, .batch_size = BATCH_SIZE, .phase = phase, .shuffle = true};
    const epoch_data *floats = read_epoch(transform, options);
    options.bytes = true;
    const epoch_data *bytes = read_epoch(transform, options);
    CHECK(!floats->as_bytes);
    assert_memory_equal(floats->labels, bytes->labels, sizeof floats->labels);
    for (size_t i = 0; i < SL_COUNT(floats->values); i++)
        CHECK(fabsf(floats->values[i] - bytes->values[i]) <= tolerance);
    return bytes->as_bytes;
}

static const char *create_store(int channels, bool floats)
{
    return image_store_write(&(image_store){RECORD_COUNT, channels, HEIGHT, WIDTH, .floats = floats});
}

static const char *add_mean_file(const char *transform)
{
    float values[3 * HEIGHT * WIDTH];
    sl_random random = {.key = 3};
    for (size_t i = 0; i < SL_COUNT(values); i++)
        values[i] = sl_random_next_uniform(&random, 0, 255);
    const char *path = test_create_temp_path("mean.binaryproto");
    CHECK_OK(sl_mean_write(path, &(sl_mean){3, HEIGHT, WIDTH, values}, &err));
    return test_format_string("mean_file: '%s' scale: 0.3 %s", path, transform);
}

TEST(raw_records_give_exactly_the_same_values)
{
    for (int channels = 1; channels <= 4; channels++) {
        const char *store = create_store(channels, false);
        CHECK(compare_bytes_with_floats(store, "scale: 0.00390625", TRAIN, 0));
        CHECK(compare_bytes_with_floats(
            store, "crop_h: 5 crop_w: 17 mirror: true mean_value: 33.3 scale: 0.017", TRAIN, 0));
    }
    const char *store = create_store(3, false);
    CHECK(compare_bytes_with_floats(store, "crop_size: 8 mirror: true mean_value: [104, 117.5, 123]",
                                    TEST_PHASE, 0));
    CHECK(compare_bytes_with_floats(store, add_mean_file(""), TRAIN, 0));
    CHECK(compare_bytes_with_floats(store, add_mean_file("crop_h: 8 crop_w: 11"), TEST_PHASE, 0));
}

TEST(resampled_records_differ_by_at_most_half_a_quantization_step)
{
    const char *store = create_store(3, false);
    CHECK(compare_bytes_with_floats(
        store,
        "resize_param { height: 15 width: 17 " ALL_INTERPOLATIONS " } mirror: true scale: 0.1 "
        "mean_value: [104, 117.5, 123] expand_param { prob: 0.5 max_expand_ratio: 2 } "
        "distort_param { brightness_prob: 0.5 brightness_delta: 200 hue_prob: 0.5 hue_delta: 18 }",
        TRAIN, 0.1f * 0.501f));
    CHECK(compare_bytes_with_floats(
        store, add_mean_file("distort_param { brightness_prob: 1 brightness_delta: 32 }"), TRAIN,
        0.3f * 0.501f));
    CHECK(compare_bytes_with_floats(store, "noise_param { prob: 1 inverse: true } mean_value: 7", TRAIN, 0));
    CHECK(compare_bytes_with_floats(store, "force_gray: true", TRAIN, 0));
}

TEST(transforms_that_bytes_cannot_represent_fall_back_to_floats)
{
    const char *store = create_store(3, false);
    CHECK(!compare_bytes_with_floats(store, add_mean_file("crop_size: 8"), TRAIN, 0));
    CHECK(!compare_bytes_with_floats(store, add_mean_file("mirror: true"), TEST_PHASE, 0));
    CHECK(!compare_bytes_with_floats(create_store(3, true), "mean_value: 2", TRAIN, 0));
}

TEST_MAIN(cmocka_unit_test(raw_records_give_exactly_the_same_values),
          cmocka_unit_test(resampled_records_differ_by_at_most_half_a_quantization_step),
          cmocka_unit_test(transforms_that_bytes_cannot_represent_fall_back_to_floats))
