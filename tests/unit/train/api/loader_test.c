#include "tests/support/test.h"
#include "tests/unit/train/api/inputs.h"

enum { RECORD_COUNT = 23, MAX_BATCHES = 32 };

typedef struct epoch {
    sl_loader_shape shape;
    sl_image_batch *batches[MAX_BATCHES];
    size_t count;
} epoch;

static sl_status create_loader(sl_loader_settings settings, sl_loader **loader)
{
    settings.size = sizeof settings;
    return sl_loader_create(&settings, loader, &err);
}

/* Retains every batch, and closes the loader. */
static epoch read_epoch(sl_loader_settings settings, uint64_t epoch_index)
{
    sl_loader *loader;
    CHECK_OK(create_loader(settings, &loader));
    epoch result = {.shape = *sl_loader_describe(loader)};
    CHECK_OK(sl_loader_start_epoch(loader, epoch_index, &err));
    for (; result.count < result.shape.batches; result.count++)
        CHECK_OK(sl_loader_take(loader, &result.batches[result.count], &err));
    CHECK(sl_loader_take(loader, &(sl_image_batch *){0}, &err) == SL_END);
    sl_loader_close(loader);
    return result;
}

static void release_batches(epoch *result)
{
    while (result->count)
        sl_image_batch_release(result->batches[--result->count]);
}

TEST(retained_batches_outlive_later_ones_and_the_loader)
{
    epoch result =
        read_epoch((sl_loader_settings){.data = create_test_store((sl_writer_settings){0}, RECORD_COUNT),
                                        .batch_size = 2,
                                        .shuffle = true},
                   0);
    CHECK(result.count == 12 && result.batches[11]->count == 1);
    uint32_t seen = 0;
    for (size_t i = 0; i < RECORD_COUNT; i++) {
        const sl_image_batch *batch = result.batches[i / 2];
        uint64_t record = batch->records[i % 2];
        seen |= 1u << record;
        CHECK(batch->labels[i % 2] == (int64_t)(record % 3) && !batch->boxes &&
              (uintptr_t)batch->images % 64 == 0);
        for (size_t index = 0; index < INPUT_VALUES; index++)
            CHECK(batch->images[i % 2 * INPUT_VALUES + index] ==
                  get_test_pixel(record, index / 3 * 3 + 2 - index % 3));
    }
    assert_int_equal(seen, (1u << RECORD_COUNT) - 1);
    release_batches(&result);
}

TEST(images_have_the_requested_layout_and_normalization)
{
    const char *store = create_test_store((sl_writer_settings){.encoding = "png"}, 1);
    const float mean[] = {10, 20, 30}, std[] = {2};
    for (int channels_first = 0; channels_first < 2; channels_first++) {
        epoch result = read_epoch((sl_loader_settings){.data = store,
                                                       .channels_first = channels_first,
                                                       .rgb = true,
                                                       .mean = mean,
                                                       .mean_count = 3,
                                                       .std = std,
                                                       .std_count = 1},
                                  0);
        for (size_t index = 0; index < INPUT_VALUES; index++)
            CHECK(result.batches[0]
                      ->images[channels_first ? index % 3 * (INPUT_VALUES / 3) + index / 3 : index] ==
                  (get_test_pixel(0, index) - mean[index % 3]) / 2);
        release_batches(&result);
    }
}

TEST(an_epoch_depends_on_its_index_and_not_on_the_thread_count)
{
    sl_loader_settings settings = {
        .data = create_test_store((sl_writer_settings){.encoding = "jpg"}, RECORD_COUNT),
        .training = true,
        .shuffle = true,
        .batch_size = RECORD_COUNT,
        .threads = 1,
        .random_resized_crop = 4,
        .mirror = true};
    epoch first = read_epoch(settings, 1), other_epoch = read_epoch(settings, 2);
    settings.threads = 3;
    epoch repeated = read_epoch(settings, 1);
    size_t bytes = sizeof(float) * RECORD_COUNT * 4 * 4 * 3;
    CHECK(first.shape.height == 4 && first.shape.width == 4);
    assert_memory_equal(first.batches[0]->images, repeated.batches[0]->images, bytes);
    assert_memory_not_equal(first.batches[0]->records, other_epoch.batches[0]->records,
                            RECORD_COUNT * sizeof(uint64_t));
    release_batches(&first);
    release_batches(&other_epoch);
    release_batches(&repeated);
}

TEST(ranks_get_equally_many_full_batches_round_robin)
{
    sl_loader_settings settings = {.data = create_test_store((sl_writer_settings){0}, RECORD_COUNT),
                                   .batch_size = 5,
                                   .rank = 1,
                                   .ranks = 2};
    for (int drop_last = 0; drop_last < 2; drop_last++) {
        settings.drop_last = drop_last;
        epoch result = read_epoch(settings, 0);
        assert_int_equal(result.count, drop_last ? 2 : 3);
        for (size_t i = 0; i < result.count; i++)
            CHECK(result.batches[i]->count == 5 &&
                  result.batches[i]->records[0] == (i * 10 + 5) % RECORD_COUNT);
        release_batches(&result);
    }
}

TEST(boxes_are_padded_and_stay_normalized_under_ssd_augmentation)
{
    sl_loader_settings settings = {
        .data = create_test_store((sl_writer_settings){.detection = true}, RECORD_COUNT),
        .batch_size = RECORD_COUNT,
        .ssd_augmentation = true,
        .resize_height = 8,
        .resize_width = 6};
    epoch unaugmented = read_epoch(settings, 0);
    const sl_image_batch *batch = unaugmented.batches[0];
    CHECK(unaugmented.shape.most_boxes == 2 && unaugmented.shape.height == 8 && unaugmented.shape.width == 6);
    assert_memory_equal(batch->box_counts, ((int32_t[]){0, 1, 2}), 3 * sizeof(int32_t));
    assert_memory_equal(batch->labels, ((int64_t[]){-1, -1, 1, -1, 1, 2}), 6 * sizeof(int64_t));
    assert_memory_equal(batch->boxes + 8, ((float[]){0.125f, 0.25f, 0.5f, 0.75f}), 4 * sizeof(float));
    CHECK(batch->difficult[5] && !batch->difficult[4]);
    settings.training = true;
    epoch augmented = read_epoch(settings, 0);
    assert_memory_not_equal(augmented.batches[0]->boxes, batch->boxes, sizeof(float) * RECORD_COUNT * 8);
    for (size_t i = 0; i < (size_t)RECORD_COUNT * 8; i++)
        CHECK(augmented.batches[0]->boxes[i] >= 0 && augmented.batches[0]->boxes[i] <= 1);
    release_batches(&unaugmented);
    release_batches(&augmented);
}

TEST(a_models_data_layer_is_chosen_by_phase)
{
    sl_loader_settings settings = {
        .data = create_test_store((sl_writer_settings){0}, RECORD_COUNT),
        .model = write_test_text_file(
            "net.prototxt",
            "layer { type: 'Data' top: 'x' include { phase: TRAIN } data_param { batch_size: 4 } "
            "transform_param { crop_size: 3 } }"
            "layer { type: 'Data' top: 'x' include { phase: TEST } data_param { batch_size: 9 } }")};
    for (int training = 0; training < 2; training++) {
        settings.training = training;
        epoch result = read_epoch(settings, 0);
        CHECK(result.shape.batch_size == (training ? 4 : 9) &&
              result.shape.width == (training ? 3 : INPUT_WIDTH));
        release_batches(&result);
    }
    settings.mirror = true;
    CHECK_FAILS(create_loader(settings, &(sl_loader *){0}), SL_USAGE, "decides the transform");
}

TEST(misuse_is_an_error)
{
    const char *store = create_test_store((sl_writer_settings){0}, 2);
    const struct {
        sl_loader_settings settings;
        sl_status status;
        const char *expected_text;
    } cases[] = {
        {{0}, SL_USAGE, "a store or a model"},
        {{.data = "absent"}, SL_NOT_FOUND, "absent"},
        {{.data = store, .batch_size = -1}, SL_USAGE, "batch_size must be"},
        {{.data = store, .rank = 2, .ranks = 2}, SL_USAGE, "rank must be from 0 to 1"},
        {{.data = store, .transform = "mirorr: true"}, SL_INVALID, "did you mean 'mirror'"},
        {{.data = store, .resize_height = 4}, SL_INVALID, "a height and a width"},
        {{.data = store, .std = (float[]){0}, .std_count = 1}, SL_USAGE, "other than 0"},
        {{.data = store, .mean = (float[]){1, 2}, .mean_count = 2}, SL_USAGE, "one for each"},
        {{.model = write_test_text_file("net.prototxt", "name: 'empty'")}, SL_INVALID, "no data layer"},
    };
    sl_loader *loader;
    for (size_t i = 0; i < SL_COUNT(cases); i++)
        CHECK_FAILS(create_loader(cases[i].settings, &loader), cases[i].status, cases[i].expected_text);
    CHECK_OK(create_loader((sl_loader_settings){.data = store}, &loader));
    CHECK_FAILS(sl_loader_take(loader, &(sl_image_batch *){0}, &err), SL_USAGE, "start an epoch");
    CHECK_FAILS(sl_loader_start_epoch(loader, UINT64_MAX, &err), SL_USAGE, "is too large");
    sl_loader_close(loader);
}

TEST_MAIN(cmocka_unit_test(retained_batches_outlive_later_ones_and_the_loader),
          cmocka_unit_test(images_have_the_requested_layout_and_normalization),
          cmocka_unit_test(an_epoch_depends_on_its_index_and_not_on_the_thread_count),
          cmocka_unit_test(ranks_get_equally_many_full_batches_round_robin),
          cmocka_unit_test(boxes_are_padded_and_stay_normalized_under_ssd_augmentation),
          cmocka_unit_test(a_models_data_layer_is_chosen_by_phase), cmocka_unit_test(misuse_is_an_error))
