#include "common/base/files.h"
#include "common/platform/clock.h"
#include "tests/support/test.h"
#include "tests/unit/train/loader/image_store.h"

enum { RECORD_COUNT = 103 };
static const image_store sharded = {.records = RECORD_COUNT, 3, 16, 16, .shard_size = 40000};
static const image_store tiny = {.records = RECORD_COUNT, 1, 2, 2};

typedef struct sample_stream {
    uint64_t *records;
    float *images;
    size_t image_floats;
} sample_stream;

static sample_stream read_stream(const char *settings, sl_loader_options options, uint64_t position,
                                 size_t count)
{
    sl_loader *loader;
    CHECK_OK(image_store_open_loader(settings, options, &loader));
    const sl_loader_info *info = sl_loader_get_info(loader);
    sample_stream actual = {.image_floats = (size_t)info->channels * info->height * info->width};
    actual.records = test_alloc(count, sizeof *actual.records);
    actual.images = test_alloc(count * actual.image_floats, sizeof *actual.images);
    CHECK_OK(sl_loader_start(loader, position, count, &err));
    const sl_batch *batch;
    for (size_t read_count = 0; read_count < count; read_count += (size_t)batch->count) {
        CHECK_OK(sl_loader_next(loader, &batch, &err));
        assert_int_equal(batch->position, position + read_count);
        assert_int_equal(batch->count, SL_MIN((size_t)info->batch_size, count - read_count));
        for (int row = 0; row < info->batch_size; row++) {
            CHECK(batch->labels[row] == (float)(batch->records[row] % 10));
            assert_int_equal(batch->records[row], batch->records[row % batch->count]);
        }
        memcpy(actual.records + read_count, batch->records, batch->count * sizeof *actual.records);
        memcpy(actual.images + read_count * actual.image_floats, batch->images,
               batch->count * actual.image_floats * sizeof(float));
    }
    CHECK(sl_loader_next(loader, &batch, &err) == SL_END);
    CHECK(sl_loader_next(loader, &batch, &err) == SL_END);
    sl_loader_close(loader);
    return actual;
}

TEST(a_loader_describes_its_data)
{
    const char *path = image_store_write(&sharded);
    sl_loader *loader;
    CHECK_OK(image_store_open_loader(test_format_string("data_param { source: '%s' batch_size: 7 }", path),
                                     (sl_loader_options){0}, &loader));
    const sl_loader_info *info = sl_loader_get_info(loader);
    CHECK(info->records == RECORD_COUNT && info->batch_size == 7 && info->channels == 3 && info->width == 16);
    CHECK(info->has_label_range && info->min_label == 0 && info->max_label == 9 && info->class_count == 2);
    assert_string_equal(info->class_names[1], "one");
    assert_string_equal(sl_loader_get_key(loader, 42).text, "00000042");
    sl_loader_close(loader);
}

TEST(key_order_wraps_around_in_mid_batch)
{
    const char *sources[] = {image_store_write(&sharded), image_store_write_bare(&tiny)};
    for (size_t s = 0; s < SL_COUNT(sources); s++) {
        sample_stream actual =
            read_stream("", (sl_loader_options){.source = sources[s], .batch_size = 25}, 90, 260);
        for (size_t i = 0; i < 260; i++) {
            assert_int_equal(actual.records[i], (90 + i) % RECORD_COUNT);
            CHECK(actual.images[i * actual.image_floats] ==
                  image_store_get_pixel(&tiny, actual.records[i], 0));
        }
    }
}

TEST(each_epoch_reshuffles_across_all_shards)
{
    sl_loader_options options = {.source = image_store_write(&sharded), .batch_size = 10, .shuffle = true};
    CHECK(sl_file_get_kind(test_format_string("%s/shard-00002", options.source)) == SL_DIRECTORY);
    const uint64_t *order = read_stream("", options, 0, 3 * RECORD_COUNT).records;
    options.seed = 1;
    const uint64_t *reseeded = read_stream("", options, 0, RECORD_COUNT).records;
    int seen[RECORD_COUNT] = {0}, repeats = 0, from_second_half = 0;
    for (int i = 0; i < 3 * RECORD_COUNT; i++)
        assert_int_equal(seen[order[i]]++, i / RECORD_COUNT);
    for (int i = 0; i < RECORD_COUNT; i++) {
        repeats += (order[i] == order[RECORD_COUNT + i]) + (order[i] == reseeded[i]);
        from_second_half += i < 50 && order[i] >= 50;
    }
    CHECK(repeats < 10);
    assert_in_range(from_second_half, 15, 35);
}

TEST(the_stream_is_independent_of_batch_size_threads_and_start_position)
{
    const char *augment = "transform_param { crop_size: 60 mirror: true }";
    sl_loader_options options = {.source = image_store_write(&(image_store){.records = 31, 3, 64, 64}),
                                 .batch_size = 1,
                                 .shuffle = true,
                                 .seed = 9};
    sample_stream full_stream = read_stream(augment, options, 0, 400);
    static const int cases[][3] = {{7, 1, 13}, {64, 2, 200}, {300, 4, 1}}; /* Batch, threads, position. */
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        options.batch_size = cases[i][0];
        options.threads = cases[i][1];
        size_t position = (size_t)cases[i][2], count = 400 - position;
        sample_stream suffix_stream = read_stream(augment, options, position, count);
        CHECK(memcmp(suffix_stream.records, full_stream.records + position,
                     count * sizeof *suffix_stream.records) == 0);
        CHECK(memcmp((void *)suffix_stream.images, full_stream.images + position * full_stream.image_floats,
                     count * full_stream.image_floats * sizeof(float)) == 0);
    }
}

TEST(iteration_can_restart_at_any_point)
{
    double start = sl_clock_get_seconds();
    sl_loader *loader;
    CHECK_OK(image_store_open_loader(
        "", (sl_loader_options){.source = image_store_write(&tiny), .batch_size = 3}, &loader));
    const sl_batch *batch;
    CHECK_OK(sl_loader_start(loader, 0, 0, &err));
    CHECK(sl_loader_next(loader, &batch, &err) == SL_END);
    for (uint64_t iteration = 0; iteration < 100; iteration++) {
        CHECK_OK(sl_loader_start(loader, iteration, SL_UNBOUNDED, &err));
        for (uint64_t step = 0; step < iteration % 20; step++) {
            CHECK_OK(sl_loader_next(loader, &batch, &err));
            assert_int_equal(batch->records[0], (iteration + 3 * step) % RECORD_COUNT);
        }
    }
    double waited = sl_loader_get_wait_seconds(loader);
    CHECK(waited > 0 && waited <= sl_clock_get_seconds() - start);
    sl_loader_close(loader);
}

static sl_loader *open_loader_with_batch_10(const char *source)
{
    sl_loader *loader;
    CHECK_OK(image_store_open_loader("", (sl_loader_options){.source = source, .batch_size = 10}, &loader));
    return loader;
}

/* Record 57 is invalid. Closes the loader. */
static void check_sixth_batch_fails(sl_loader *loader, sl_status status, const char *expected_text)
{
    const sl_batch *batch;
    CHECK_OK(sl_loader_start(loader, 0, SL_UNBOUNDED, &err));
    for (int i = 0; i < 5; i++)
        CHECK_OK(sl_loader_next(loader, &batch, &err));
    for (int attempt = 0; attempt < 3; attempt++)
        CHECK_FAILS(sl_loader_next(loader, &batch, &err), status, expected_text);
    CHECK_OK(sl_loader_start(loader, 60, 10, &err));
    CHECK_OK(sl_loader_next(loader, &batch, &err));
    sl_loader_close(loader);
}

static void reshape_record_57(uint64_t record, sl_datum *datum)
{
    if (record == 57) {
        datum->height = 1;
        datum->width = 4;
    }
}

static void mark_record_57_encoded(uint64_t record, sl_datum *datum)
{
    datum->encoded = record == 57;
}

TEST(an_invalid_record_fails_its_own_batch)
{
    image_store images = tiny;
    images.edit = reshape_record_57;
    check_sixth_batch_fails(open_loader_with_batch_10(image_store_write_bare(&images)), SL_INVALID,
                            "record 57 (key 00000057): its shape is 1 x 1 x 4");
    images.edit = mark_record_57_encoded;
    check_sixth_batch_fails(open_loader_with_batch_10(image_store_write(&images)), SL_INVALID, "not a JPEG");
}

TEST(shard_corruption_propagates_to_the_caller)
{
    const char *source = image_store_write(&tiny),
               *path = test_format_string("%s/shard-00000/data.mdb", source);
    sl_buffer file = {0};
    CHECK_OK(sl_read_file(path, 1 << 20, &file, &err));
    uint8_t pixels[4];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)image_store_get_pixel(&tiny, 57, i);
    for (size_t i = 0; i + sizeof pixels <= file.size; i++)
        file.data[i] ^= memcmp(file.data + i, pixels, sizeof pixels) == 0;
    CHECK_OK(sl_write_file(path, sl_buffer_get_bytes(&file), &err));
    sl_buffer_free(&file);
    check_sixth_batch_fails(open_loader_with_batch_10(source), SL_CORRUPT, "57");
}

static void mislabel_record_57(uint64_t record, sl_datum *datum)
{
    datum->label = record == 57 ? 255 : datum->label;
}

TEST(labels_are_validated_before_and_during_iteration)
{
    image_store images = tiny;
    images.edit = mislabel_record_57;
    const char *sources[] = {image_store_write(&images), image_store_write_bare(&images)};
    const char *expected_text = "record 57 (key 00000057): its label is 255, but layer 'loss' has 10 classes";
    for (size_t s = 0; s < SL_COUNT(sources); s++) {
        sl_loader *loader = open_loader_with_batch_10(sources[s]);
        sl_label_rule rule = {
            .classes = 10, .has_ignored_label = true, .ignored_label = 255, .layer = "loss"};
        CHECK_OK(sl_loader_require_labels(loader, &rule, &err));
        rule.has_ignored_label = false;
        CHECK_FAILS(sl_loader_require_labels(loader, &rule, &err), SL_INVALID, expected_text);
        check_sixth_batch_fails(loader, SL_INVALID, expected_text);
    }
}

TEST(an_invalid_data_layer_is_rejected_on_open)
{
    sl_loader *loader;
    sl_loader_options options = {0};
    CHECK_FAILS(image_store_open_loader("data_param { source: 'absent_lmdb' }", options, &loader),
                SL_NOT_FOUND, "test.prototxt:2:14: cannot find the directory 'absent_lmdb'");
    CHECK_FAILS(image_store_open_loader("", options, &loader), SL_NOT_FOUND, "--train-data");
    options.source = image_store_write(&tiny);
    CHECK_FAILS(image_store_open_loader("", options, &loader), SL_INVALID, "batch_size must be at least 1");
    CHECK_FAILS(image_store_open_loader("data_param { batch_size: 4000000000 }", options, &loader),
                SL_INVALID, "exceeds the limit");
    image_store mixed = tiny;
    mixed.edit = reshape_record_57;
    options.source = image_store_write(&mixed);
    CHECK_FAILS(image_store_open_loader("", options, &loader), SL_INVALID, "differ in shape");
}

TEST_MAIN(cmocka_unit_test(a_loader_describes_its_data),
          cmocka_unit_test(key_order_wraps_around_in_mid_batch),
          cmocka_unit_test(each_epoch_reshuffles_across_all_shards),
          cmocka_unit_test(the_stream_is_independent_of_batch_size_threads_and_start_position),
          cmocka_unit_test(iteration_can_restart_at_any_point),
          cmocka_unit_test(an_invalid_record_fails_its_own_batch),
          cmocka_unit_test(shard_corruption_propagates_to_the_caller),
          cmocka_unit_test(labels_are_validated_before_and_during_iteration),
          cmocka_unit_test(an_invalid_data_layer_is_rejected_on_open))
