#include "common/base/random.h"
#include "formats/caffe/labelmap.h"
#include "formats/caffe/record.h"
#include "formats/caffe/schema/data.pb-c.h"
#include "tests/support/test.h"

TEST(datum_serialization_matches_protobuf)
{
    sl_random random = {.key = 1};
    uint8_t pixels[600], expected[4000];
    float floats[600];
    for (size_t i = 0; i < SL_COUNT(pixels); i++)
        floats[i] = (float)(pixels[i] = (uint8_t)sl_random_next_bits(&random)) / 8;
    sl_buffer packed = {0};
    for (int iteration = 0; iteration < 200; iteration++) {
        Caffe__Datum message = CAFFE__DATUM__INIT;
        message.has_channels = message.has_height = message.has_width = message.has_label = true;
        message.channels = 3;
        message.height = 1;
        message.width = iteration + 1;
        message.label = (int32_t)sl_random_next_bits(&random) >> iteration % 32;
        message.has_data = iteration % 3 != 0;
        message.has_encoded = message.encoded = iteration % 3 == 1;
        message.data = (ProtobufCBinaryData){3 * (size_t)message.width, pixels};
        message.float_data = floats;
        message.n_float_data = message.has_data ? 0 : message.data.len;
        size_t size = caffe__datum__pack(&message, expected);

        sl_datum datum;
        CHECK_OK(sl_datum_view((sl_bytes){expected, size}, &datum, &err));
        CHECK(datum.label == message.label && datum.width == message.width);
        CHECK(message.has_data || sl_datum_get_float(&datum, iteration) == floats[iteration]);
        CHECK_OK(sl_datum_pack(&datum, &packed, &err));
        CHECK(packed.size == size && memcmp(packed.data, expected, size) == 0);
        CHECK(sl_datum_view((sl_bytes){expected, sl_random_next_below(&random, 9)}, &datum, &err) ==
              SL_INVALID);
    }
    sl_buffer_free(&packed);
}

TEST(a_datum_with_mismatched_shape_and_data_is_rejected)
{
    static const uint8_t record[] = {0x08, 1, 0x10, 2, 0x18, 2, 0x22, 3, 7, 7, 7};
    sl_datum datum;
    CHECK_FAILS(sl_datum_view((sl_bytes){record, sizeof record}, &datum, &err), SL_INVALID, "3 values");
}

static void check_groups(const Caffe__AnnotatedDatum *message, const sl_record_box *boxes, size_t count)
{
    size_t total = 0, previous_group_start = 0;
    for (size_t g = 0; g < message->n_annotation_group; g++) {
        const Caffe__AnnotationGroup *group = message->annotation_group[g];
        for (size_t i = 0, seen = 0; i < count; i++) {
            if (boxes[i].label != group->group_label)
                continue;
            CHECK(seen < group->n_annotation && (seen || i >= previous_group_start));
            previous_group_start = seen ? previous_group_start : i;
            const Caffe__Annotation *annotation = group->annotation[seen];
            CHECK(annotation->instance_id == (int32_t)seen++ && annotation->bbox->xmin == boxes[i].xmin);
        }
        total += group->n_annotation;
    }
    CHECK(total == count);
}

TEST(boxes_are_grouped_by_first_label_occurrence_and_match_protobuf)
{
    sl_random random = {.key = 2};
    sl_datum datum = {3, 20, 30, .label = -1, .encoded = true, .data = {(const uint8_t *)"image", 5}};
    sl_record_box boxes[200];
    uint8_t repacked[10000];
    sl_buffer packed = {0};
    sl_record record = {0};
    for (size_t count = 0; count < SL_COUNT(boxes); count++) {
        for (size_t i = 0; i < count; i++)
            boxes[i] =
                (sl_record_box){.label = (int32_t)sl_random_next_below(&random, 4) * 100, .xmin = (float)i};
        CHECK_OK(sl_annotated_pack(&datum, boxes, count, &packed, &err));
        Caffe__AnnotatedDatum *message = caffe__annotated_datum__unpack(nullptr, packed.size, packed.data);
        CHECK(message && message->has_type);
        check_groups(message, boxes, count);
        CHECK(caffe__annotated_datum__pack(message, repacked) == packed.size &&
              memcmp(repacked, packed.data, packed.size) == 0);
        caffe__annotated_datum__free_unpacked(message, nullptr);

        CHECK_OK(sl_record_view(sl_buffer_get_bytes(&packed), &record, &err));
        CHECK_OK(sl_boxes_group(boxes, count, &err));
        CHECK(record.detection && record.box_count == count && record.datum.width == 30);
        for (size_t i = 0; i < count; i++)
            CHECK(record.boxes[i].label == boxes[i].label && record.boxes[i].xmin == boxes[i].xmin);
        CHECK(sl_record_view((sl_bytes){packed.data, packed.size - 1}, &record, &err) == SL_INVALID);
    }
    sl_record_free(&record);
    sl_buffer_free(&packed);
}

TEST(a_label_map_round_trips_any_name_and_fills_gaps)
{
    const char *const names[] = {"background", "a \"b\" \\ #c", "line\n7", "猫"};
    const char *path = test_create_temp_path(SL_LABELMAP_FILE);
    sl_labelmap map;
    CHECK_OK(sl_labelmap_write(path, names, SL_COUNT(names), &err));
    CHECK_OK(sl_labelmap_read(path, &map, &err));
    CHECK(map.count == SL_COUNT(names));
    for (size_t i = 0; i < SL_COUNT(names); i++)
        assert_string_equal(map.names[i], names[i]);
    sl_labelmap_free(&map);

    static const char sparse[] = "\xef\xbb\xbfitem {\r\n\tname: '9' label: 2 display_name: 'cat'\r\n}\r\n";
    CHECK_OK(sl_labelmap_read(test_write_file("sparse", sparse, sizeof sparse - 1), &map, &err));
    CHECK(map.count == 3 && strcmp(map.names[1], "1") == 0 && strcmp(map.display_names[2], "cat") == 0);
    sl_labelmap_free(&map);
}

TEST_MAIN(cmocka_unit_test(boxes_are_grouped_by_first_label_occurrence_and_match_protobuf),
          cmocka_unit_test(a_label_map_round_trips_any_name_and_fills_gaps),
          cmocka_unit_test(datum_serialization_matches_protobuf),
          cmocka_unit_test(a_datum_with_mismatched_shape_and_data_is_rejected))
