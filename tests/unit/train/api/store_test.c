#include <math.h>

#include "tests/support/test.h"
#include "tests/unit/train/api/inputs.h"
#include "tests/unit/train/loader/image_store.h"

static const char *const names[] = {"zéro", "one", "two"};
static const char red_pixel[] = "P6 1 1 255\n\xff\x01\x02";

static sl_example *read_example(const char *path, uint64_t record)
{
    sl_store *store;
    sl_example *example;
    CHECK_OK(sl_store_open(path, &store, &err));
    CHECK_OK(sl_store_get(store, record, &example, &err));
    sl_store_close(store);
    return example;
}

static bool can_open_store(const char *path)
{
    sl_store *store = nullptr;
    sl_status status = sl_store_open(path, &store, &err);
    sl_store_close(store);
    return status == SL_OK;
}

TEST(pixels_round_trip)
{
    const sl_writer_settings kinds[] = {{0}, {.encoding = "png"}, {.backend = "leveldb"}};
    for (size_t kind = 0; kind < SL_COUNT(kinds); kind++) {
        sl_example *example = read_example(create_test_store(kinds[kind], 6), 5);
        assert_string_equal(example->key, "0000000005");
        assert_string_equal(example->source, "a/b.png");
        CHECK(example->label == 2 && example->height == INPUT_HEIGHT && example->width == INPUT_WIDTH);
        CHECK(example->channels == 3 && !example->floats && !example->box_count);
        for (size_t i = 0; i < INPUT_VALUES; i++)
            assert_int_equal(example->pixels[i], get_test_pixel(5, i));
        sl_example_release(example);
    }
}

TEST(a_store_reports_its_record_count_and_classes)
{
    sl_store *store;
    CHECK_OK(sl_store_open(create_test_store((sl_writer_settings){.class_names = names, .class_count = 3}, 4),
                           &store, &err));
    CHECK(sl_store_record_count(store) == 4 && sl_store_class_count(store) == 3);
    assert_string_equal(sl_store_class_name(store, 0), "zéro");
    CHECK(!sl_store_class_name(store, 3) && !sl_store_class_name(store, -1));
    sl_example *example;
    CHECK_FAILS(sl_store_get(store, 4, &example, &err), SL_INVALID, "has no record 4");
    sl_store_close(store);
}

TEST(boxes_round_trip)
{
    sl_example *example = read_example(
        create_test_store((sl_writer_settings){.class_names = names, .class_count = 3, .detection = true}, 3),
        2);
    CHECK(example->label == -1 && example->box_count == 2);
    assert_memory_equal(&example->boxes[1], (&(sl_box){2, 0.5f, 0, 1, 1, 1}), sizeof(sl_box));
    sl_example_release(example);
}

TEST(a_bare_database_converts_planar_data_to_pixels_or_floats)
{
    for (int floats = 0; floats < 2; floats++) {
        image_store images = {.records = 2, 3, 2, 4, .floats = floats};
        sl_example *example = read_example(image_store_write_bare(&images), 1);
        CHECK(example->key_size == 8 &&
              (floats ? example->floats && !example->pixels : example->pixels && !example->floats));
        for (size_t i = 0; i < 24; i++)
            CHECK(floats ? example->floats[i] == image_store_get_pixel(&images, 1, i % 3 * 8 + i / 3)
                         : example->pixels[i] == image_store_get_pixel(&images, 1, (2 - i % 3) * 8 + i / 3));
        sl_example_release(example);
    }
}

static sl_status add_red_file(sl_writer *writer, size_t size, int32_t label)
{
    return sl_writer_add(
        writer,
        &(sl_new_example){sizeof(sl_new_example), .file = red_pixel, .file_size = size, .label = label},
        &err);
}

TEST(an_invalid_example_is_rejected_and_the_writer_stays_usable)
{
    const char *path = test_create_temp_path("store");
    sl_writer *writer;
    CHECK_OK(sl_writer_open(
        path, &(sl_writer_settings){sizeof(sl_writer_settings), .class_names = names, .class_count = 3},
        &writer, &err));
    CHECK_FAILS(add_red_file(writer, sizeof red_pixel - 3, 0), SL_CORRUPT, "record 0");
    CHECK_FAILS(add_red_file(writer, sizeof red_pixel - 1, 3), SL_INVALID, "past the last class");
    CHECK_FAILS(add_red_file(writer, sizeof red_pixel - 1, -1), SL_INVALID, "negative");
    sl_new_example example = {.size = sizeof example};
    CHECK_FAILS(sl_writer_add(writer, &example, &err), SL_USAGE, "either pixels or a file");
    example = (sl_new_example){sizeof example, .pixels = (const uint8_t *)"ab", 1, 1, 2};
    CHECK_FAILS(sl_writer_add(writer, &example, &err), SL_INVALID, "2 channels");
    example = (sl_new_example){sizeof example, .pixels = (const uint8_t *)"a", -1, 1, 1};
    CHECK_FAILS(sl_writer_add(writer, &example, &err), SL_INVALID, "record 0");
    example =
        (sl_new_example){sizeof example, .pixels = (const uint8_t *)"a", 1, 1, 1, .boxes = &(sl_box){0}, 1};
    CHECK_FAILS(sl_writer_add(writer, &example, &err), SL_USAGE, "for detection");

    CHECK_OK(add_red_file(writer, sizeof red_pixel - 1, 1));
    CHECK(!can_open_store(path));
    CHECK_OK(sl_writer_finish(writer, &err));
    CHECK_FAILS(add_red_file(writer, sizeof red_pixel - 1, 1), SL_USAGE, "has finished");
    CHECK_FAILS(sl_writer_finish(writer, &err), SL_USAGE, "has finished");
    sl_writer_close(writer);
    sl_example *written = read_example(path, 0);
    assert_memory_equal(written->pixels, "\xff\x01\x02", 3);
    sl_example_release(written);
}

TEST(boxes_must_lie_in_the_image)
{
    sl_writer *writer;
    CHECK_OK(sl_writer_open(test_create_temp_path("store"),
                            &(sl_writer_settings){sizeof(sl_writer_settings), .detection = true}, &writer,
                            &err));
    const sl_box boxes[] = {{1, 10, 10, 50, 50, 0}, {1, 0.5f, 0, 0.5f, 1, 0}, {1, 0, NAN, 1, 1, 0}};
    for (size_t i = 0; i < SL_COUNT(boxes); i++) {
        sl_new_example example = {
            sizeof example, .pixels = (const uint8_t *)"a", 1, 1, 1, .boxes = &boxes[i], 1};
        CHECK_FAILS(sl_writer_add(writer, &example, &err), SL_INVALID, "fractions from 0 to 1");
    }
    CHECK_FAILS(sl_writer_finish(writer, &err), SL_INVALID, "no records");
    sl_writer_close(writer);
}

TEST(overwriting_is_explicit_and_atomic)
{
    const char *path = create_test_store((sl_writer_settings){0}, 3);
    sl_writer *writer;
    CHECK_FAILS(sl_writer_open(path, nullptr, &writer, &err), SL_EXISTS, "store");
    for (int finishes = 0; finishes < 2; finishes++) {
        CHECK_OK(sl_writer_open(path, &(sl_writer_settings){sizeof(sl_writer_settings), .overwrite = true},
                                &writer, &err));
        CHECK_OK(add_red_file(writer, sizeof red_pixel - 1, 7));
        if (finishes)
            CHECK_OK(sl_writer_finish(writer, &err));
        sl_writer_close(writer);
        sl_example *first = read_example(path, 0);
        assert_int_equal(first->label, finishes ? 7 : 0);
        sl_example_release(first);
    }
}

TEST(settings_structs_of_other_abi_versions_are_accepted_if_compatible)
{
    struct {
        sl_writer_settings known;
        int64_t future_field;
    } extended = {.known.size = sizeof extended};
    const char *path = test_create_temp_path("store");
    sl_writer *writer;
    CHECK_OK(sl_writer_open(path, &extended.known, &writer, &err));
    sl_writer_close(writer);
    extended.future_field = 1;
    CHECK_FAILS(sl_writer_open(path, &extended.known, &writer, &err), SL_UNSUPPORTED, "later library");
    extended.known = (sl_writer_settings){.encoding = "gif"};
    CHECK_FAILS(sl_writer_open(path, &extended.known, &writer, &err), SL_USAGE, "sizeof(sl_writer_settings)");
    extended.known.size = sizeof extended.known;
    CHECK_FAILS(sl_writer_open(path, &extended.known, &writer, &err), SL_USAGE, "no encoding 'gif'");
    extended.known.size = offsetof(sl_writer_settings, encoding);
    CHECK_OK(sl_writer_open(path, &extended.known, &writer, &err));
    sl_writer_close(writer);
    CHECK_FAILS(sl_store_open(path, &(sl_store *){0}, &err), SL_NOT_FOUND, "no such store");
}

TEST_MAIN(cmocka_unit_test(pixels_round_trip), cmocka_unit_test(a_store_reports_its_record_count_and_classes),
          cmocka_unit_test(boxes_round_trip),
          cmocka_unit_test(a_bare_database_converts_planar_data_to_pixels_or_floats),
          cmocka_unit_test(an_invalid_example_is_rejected_and_the_writer_stays_usable),
          cmocka_unit_test(boxes_must_lie_in_the_image), cmocka_unit_test(overwriting_is_explicit_and_atomic),
          cmocka_unit_test(settings_structs_of_other_abi_versions_are_accepted_if_compatible))
