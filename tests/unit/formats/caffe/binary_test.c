#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/upgrade.h"
#include "formats/caffe/wire.h"
#include "tests/support/test.h"
#include "tests/unit/formats/caffe/prototxt.h"

static sl_status read_model(const void *bytes, size_t size, sl_document **document)
{
    return sl_document_read_binary(test_write_file("x.caffemodel", bytes, size), PROTOTXT_NET, document,
                                   &err);
}

static void check_model(const char *bytes, size_t size, const char *expected)
{
    sl_document *document;
    CHECK_OK(read_model(bytes, size, &document));
    assert_string_equal(prototxt_serialize_hex(sl_document_get_root(document)),
                        prototxt_serialize_hex(prototxt_parse_net(expected)));
    sl_document_close(document);
}

#define CHECK_MODEL(literal, expected) check_model(literal, sizeof(literal) - 1, expected)
#define NAME_W "\x0a\x01w"
#define BLOB_OF_ONE "\x06\x2a\x04\x00\x00\x80\x3f" /* Without its tag. */

TEST(a_message_round_trips)
{
    const Caffe__NetParameter *net =
        prototxt_parse_net("name: 'n' layer { name: 'a' blobs { data: [1, 2] } }");
    const char *path = test_create_temp_path("x.caffemodel");
    CHECK_OK(sl_message_write(path, &net->base, &err));
    sl_document *document;
    CHECK_OK(sl_document_read_binary(path, PROTOTXT_NET, &document, &err));
    assert_string_equal(prototxt_serialize_hex(sl_document_get_root(document)), prototxt_serialize_hex(net));
    assert_string_equal(sl_document_get_location(document, sl_document_get_root(document), "name").text,
                        path);
    sl_document_close(document);
}

TEST(weights_load_from_every_schema_version_and_fork)
{
    const char *expected = "layer { name: 'w' blobs { data: 1 } }";
    /* V0, V1, and a fork in which field 145 of a layer is a number. */
    CHECK_MODEL("\x12\x0e\x0a\x0c" NAME_W "\x92\x03" BLOB_OF_ONE, expected);
    CHECK_MODEL("\x12\x0b\x22\x01w\x32" BLOB_OF_ONE, expected);
    CHECK_MODEL("\xa2\x06\x0e" NAME_W "\x3a" BLOB_OF_ONE "\x88\x09\x01", expected);
}

TEST(other_file_types_are_diagnosed)
{
    static const char *const cases[][2] = {
        {"", "it is empty"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"\x89HDF\r\n\x1a\n", "HDF5"},
        {"<!DOCTYPE html>", "web page"},
        {"name: \"LeNet\"\n", "not a valid .caffemodel"},
        {"\xa2\x06\x7f" NAME_W, "truncated"},
    };
    sl_document *document;
    for (size_t i = 0; i < SL_COUNT(cases); i++)
        CHECK_FAILS(read_model(cases[i][0], strlen(cases[i][0]), &document), SL_CORRUPT, cases[i][1]);
}

TEST(memory_amplification_is_bounded)
{
    enum { SIZE = 2 << 20 };
    uint8_t *empty_layers = test_alloc(SIZE, 1);
    for (size_t i = 0; i < SIZE; i += 2)
        empty_layers[i] = 0x12;
    sl_document *document;
    CHECK_FAILS(read_model(empty_layers, SIZE, &document), SL_CORRUPT, "corrupt");
}

TEST(corrupt_models_parse_or_are_rejected)
{
    const Caffe__NetParameter *net = prototxt_parse_net(
        "layer { name: 'a' type: 'Convolution' top: 'b' param { lr_mult: 1 } convolution_param { pad: 1 "
        "weight_filler { type: 'x' } } blobs { shape { dim: [1, 2] } data: [1, 2] } blobs { num: 1 } }");
    uint8_t valid[256] = "\x12\x0d\x22\x01w\x28\x05\x32" BLOB_OF_ONE "\x1a\x01x\x20\x01";
    size_t size = 20 + protobuf_c_message_pack(&net->base, valid + 20);
    sl_random random = {.key = 2};
    int rejected_count = 0;
    for (int iteration = 0; iteration < 20000; iteration++) {
        uint8_t corrupted[sizeof valid];
        memcpy(corrupted, valid, sizeof valid);
        for (int edit = 0; edit <= iteration % 3; edit++)
            corrupted[sl_random_next_below(&random, size)] = (uint8_t)sl_random_next_bits(&random);
        sl_document document = {.path = "x"};
        sl_status status = sl_wire_parse(&document, (sl_bytes){corrupted, size}, PROTOTXT_NET, &err);
        CHECK(status == SL_CORRUPT || sl_upgrade_document(&document, SL_PROTO_BINARY, &err) == SL_OK);
        rejected_count += status != SL_OK;
        sl_arena_free(&document.arena);
    }
    CHECK(rejected_count > 0 && rejected_count < 20000);
}

static const Caffe__BlobProto *parse_blob(const char *text)
{
    return prototxt_parse_net(test_format_string("layer { blobs { %s } }", text))->layer[0]->blobs[0];
}

TEST(legacy_shapes_are_padded_on_the_left)
{
    const Caffe__BlobProto *blob = parse_blob("num: 1 channels: 1 height: 3 width: 2 shape { dim: 6 }");
    CHECK_OK(sl_blob_check_shape(blob, (int[]){3, 2}, 2, &err));
    CHECK_OK(sl_blob_check_shape(blob, (int[]){1, 1, 3, 2}, 4, &err));
    CHECK_FAILS(sl_blob_check_shape(blob, (int[]){6}, 1, &err), SL_INVALID,
                "1 x 1 x 3 x 2, but the net needs 6");
    CHECK_FAILS(sl_blob_check_shape(blob, (int[]){1, 1, 1, 3, 2}, 5, &err), SL_INVALID, "needs");
    blob = parse_blob("shape { dim: [1, 3, 2] }");
    CHECK_OK(sl_blob_check_shape(blob, (int[]){1, 3, 2}, 3, &err));
    CHECK_FAILS(sl_blob_check_shape(blob, (int[]){3, 2}, 2, &err), SL_INVALID, "needs 3 x 2");
}

TEST(invalid_shapes_are_rejected)
{
    sl_blob_shape shape;
    CHECK_FAILS(sl_blob_read_shape(parse_blob("shape { dim: -1 }"), &shape, &err), SL_CORRUPT, "negative");
    CHECK_FAILS(sl_blob_read_shape(parse_blob("shape { dim: [65536, 65536] }"), &shape, &err), SL_CORRUPT,
                "too large");
}

TEST(double_data_takes_precedence_and_the_count_must_match)
{
    float values[2];
    CHECK_OK(sl_blob_read_values(parse_blob("data: 9 double_data: [1, 2]"), values, 2, &err));
    CHECK(values[0] == 1 && values[1] == 2);
    CHECK_FAILS(sl_blob_read_values(parse_blob("data: 9"), values, 2, &err), SL_CORRUPT, "holds 1 values");
}

TEST(blob_serialization_matches_caffe)
{
    sl_blob blob;
    const Caffe__BlobProto *filled = sl_blob_fill(&blob, (int[]){1, 2}, 2, (float[]){3, 4});
    assert_string_equal(prototxt_serialize_hex(filled),
                        prototxt_serialize_hex(parse_blob("shape { dim: [1, 2] } data: [3, 4]")));
}

TEST(a_mean_round_trips_and_must_be_one_image)
{
    const char *path = test_create_temp_path("mean.binaryproto");
    float values[] = {1, 2, 3, 4, 5, 6};
    sl_mean mean;
    CHECK_OK(sl_mean_write(path, &(sl_mean){3, 1, 2, values}, &err));
    CHECK_OK(sl_mean_read(path, &mean, &err));
    CHECK(mean.channels == 3 && mean.height == 1 && mean.width == 2);
    assert_memory_equal(mean.values, values, sizeof values);
    free(mean.values);

    CHECK_OK(sl_message_write(path, &parse_blob("shape { dim: [2, 1, 1, 1] } data: [1, 2]")->base, &err));
    CHECK_FAILS(sl_mean_read(path, &mean, &err), SL_INVALID, "not that of one image");
    CHECK_OK(sl_message_write(path, &parse_blob("shape { dim: [3, 20000, 20000] } data: 1")->base, &err));
    CHECK_FAILS(sl_mean_read(path, &mean, &err), SL_CORRUPT, "mean.binaryproto: a blob holds 1");
}

TEST(files_that_caffe_wrote_are_read)
{
    const char *state_path = test_require_data_file("weights/lenet_iter_10000.solverstate");
    sl_document *document;
    CHECK_OK(sl_document_read_binary(state_path, &caffe__solver_state__descriptor, &document, &err));
    const Caffe__SolverState *saved = sl_document_get_root(document);
    CHECK(saved->iter == 10000 && saved->n_history == 8);
    sl_document_close(document);
    CHECK_FAILS(sl_document_read_binary(state_path, PROTOTXT_NET, &document, &err), SL_CORRUPT,
                "another file type");

    CHECK_OK(sl_document_read_binary(test_require_data_file("weights/lenet_iter_10000.caffemodel"),
                                     PROTOTXT_NET, &document, &err));
    const Caffe__LayerParameter *conv1 = ((Caffe__NetParameter *)sl_document_get_root(document))->layer[1];
    assert_string_equal(conv1->type, "Convolution");
    CHECK_OK(sl_blob_check_shape(conv1->blobs[0], (int[]){20, 1, 5, 5}, 4, &err));
    CHECK_OK(sl_blob_check_shape(conv1->blobs[1], (int[]){20}, 1, &err));
    sl_document_close(document);
}

TEST_MAIN(cmocka_unit_test(a_message_round_trips),
          cmocka_unit_test(weights_load_from_every_schema_version_and_fork),
          cmocka_unit_test(other_file_types_are_diagnosed), cmocka_unit_test(memory_amplification_is_bounded),
          cmocka_unit_test(corrupt_models_parse_or_are_rejected),
          cmocka_unit_test(legacy_shapes_are_padded_on_the_left),
          cmocka_unit_test(invalid_shapes_are_rejected),
          cmocka_unit_test(double_data_takes_precedence_and_the_count_must_match),
          cmocka_unit_test(blob_serialization_matches_caffe),
          cmocka_unit_test(a_mean_round_trips_and_must_be_one_image),
          cmocka_unit_test(files_that_caffe_wrote_are_read))
