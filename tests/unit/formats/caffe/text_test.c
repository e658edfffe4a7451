#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/string_utils.h"
#include "tests/support/test.h"
#include "tests/unit/formats/caffe/prototxt.h"

static const char every_syntax[] =
    "# A comment, with \"quotes\" and { braces\n"
    "name: 'a\\t\"b\"' \"\\x41\\101\\u00e9\\ud83d\\ude00\\\\\"; force_backward: t, debug_info: False\n"
    "state: < phase: 0 level: - 0x10 stage: [] stage: [\"x\", 'y'] >\n"
    "layer [{ loss_weight: [1, .5, 2., 1e-3f, -3E+2, 0, -inf, 1e99] }, < top: \"t\" >]\n"
    "layer { pooling_param { pool: AVE pad: 010 stride: 4294967295 } propagate_down: [1, f, True] }\n"
    "layer: { blobs { shape { dim: -9223372036854775808 } double_data: 0.1 } clip_param { min: 0 max: 6 } "
    "}\n";

TEST(every_syntax_parses_as_in_protoc)
{
    /* From `protoc --encode=caffe.NetParameter`, version 3.21.12. */
    static const char recorded[] =
        "0a0e61092262224141c3a9f09f98805c28013213080010f0ffffffffffffffff011a01781a01793800a206282d000080"
        "3f2d0000003f2d000000402d6f12833a2d000096c32d000000002d000080ff2d0000807fa20603220174a20613580158"
        "005801ca070a080118ffffffff0f2008a206273a183a0c0a0a8080808080808080800142089a9999999999b93fa2090a"
        "0d00000000150000c040";
    assert_string_equal(prototxt_serialize_hex(prototxt_parse_net(every_syntax)), recorded);
}

TEST(byte_order_marks_line_endings_and_tabs_are_ignored)
{
    static const char *const texts[] = {
        "# c\nlayer {\n  name: 'a'\n}\n",
        "\xef\xbb\xbf# c\r\nlayer {\r\n\t\tname:\t'a'\r\n}\r\n",
        "# caf\xe9\rlayer {\r  name: 'a'\r}",
    };
    for (size_t i = 0; i < SL_COUNT(texts); i++) {
        const Caffe__NetParameter *net = prototxt_parse_net(texts[i]);
        assert_string_equal(prototxt_serialize_hex(net), "a206030a0161");
        assert_string_equal(sl_document_get_location(prototxt_get_document(), net->layer[0], "name").text,
                            "test.prototxt:3:3");
    }
}

TEST(a_source_location_falls_back_to_the_message_and_then_the_file)
{
    const Caffe__NetParameter *net = prototxt_parse_net("name: '\xc3\xa9' layer { top: 'a'\ntop: 'b' }");
    const sl_document *document = prototxt_get_document();
    assert_string_equal(sl_document_get_location(document, net->layer[0], "top").text, "test.prototxt:1:19");
    assert_string_equal(sl_document_get_location(document, net->layer[0], "type").text, "test.prototxt:1:11");
    assert_string_equal(sl_document_get_location(document, net->layer[0], nullptr).text,
                        "test.prototxt:1:11");
    assert_string_equal(sl_document_get_location(document, net, "state").text, "test.prototxt");
}

TEST(unescaped_windows_paths_are_preserved)
{
    static const char *const cases[][2] = {
        {"C:\\data\\new", "C:\\data\\new"},
        {"D:\\train", "D:\\train"},
        {"D:\\2017", "D:\\2017"},
        {"D:\\100\\x64", "D:\\100\\x64"},
        {"C:\\users\\x", "C:\\users\\x"},
        {"\\\\server\\share", "\\\\server\\share"},
        {"C:\\\\data\\\\new", "C:\\data\\new"},
        {"caf\\303\\251/it\\'s", "caf\xc3\xa9/it's"},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        assert_string_equal(prototxt_parse_solver(test_format_string("net: \"%s\"", cases[i][0]))->net,
                            cases[i][1]);
        const char *layer = test_format_string("layer { transform_param { mean_file: '%s' } }", cases[i][0]);
        assert_string_equal(prototxt_parse_net(layer)->layer[0]->transform_param->mean_file, cases[i][1]);
    }
}

TEST(syntax_errors_report_a_location_and_a_cause)
{
    static const char *const cases[][2] = {
        {"layer {\n  botom: 'a' }",
         "test.prototxt:2:3: unknown field 'botom' in layer; did you mean 'bottom'?"},
        {"layer { type: 'InnerProduct' num_output: 3 }", "belongs inside inner_product_param { }"},
        {"layer { kernel_size: 3 }", "inside convolution_param { } or pooling_param { }"},
        {"layer { name: 'a'\nlayer { } }", "outside the 'layer' of line 1: is a '}' missing?"},
        {"layer { blobs_lr: 1 }", "old 'layers' syntax"},
        {"base_lr: 1", "belongs in a solver"},
        {"layer { roi_pooling_settings { } }", "another fork"},
        {"layer { pooling_param { pool: AVG } }",
         "1:31: expected a known value for 'pool', found 'AVG'; did you mean 'AVE'?"},
        {"state { phase: 'TEST' }", "it takes no quotes"},
        {"state { phase: 7 }", "use one of TRAIN, TEST"},
        {"layer { type: RELU }", "expected a quoted string for 'type'"},
        {"name: 'a'\nname: 'b'", "2:1: 'name' is already set on line 1"},
        {"name: ['a']", "not a list"},
        {"name = 'a'", "expected ':'"},
        {"layer: 3", "expected '{'"},
        {"\nlayer { name: 'a'", "2:1: this 'layer' is never closed"},
        {"layer { } }", "one '}' too many"},
        {"layer { >", "found '>'"},
        {"// note", "comments start with '#'"},
        {"layer { loss_weight: 0,5 }", "takes one number"},
        {"layer { loss_weight: 1.2.3 }", "a decimal number"},
        {"layer { loss_weight: 0x10 }", "a decimal number"},
        {"layer { loss_weight: [1 2] }", "expected ',' or ']'"},
        {"layer { loss_weight:", "the file ends"},
        {"state { level: 1.0 }", "an integer"},
        {"state { level: '1' }", "remove the quotes"},
        {"state { level: 2147483648 }", "from -2147483648 to 2147483647"},
        {"layer { data_param { batch_size: -1 } }", "from 0 to 4294967295, not -1"},
        {"force_backward: yes", "true or false"},
        {"layer { clip_param { min: 0 } }", "needs 'max'"},
        {"name: 'a\nb'", "no closing quote"},
        {"name: 'a\\d'", "'\\d' is not an escape"},
        {"name: 'a\\0'", "NUL byte"},
        {"name: \"C:\\data\\\"", "escapes its closing quote"},
        {"name: \xe2\x80\x9cx\xe2\x80\x9d", "1:7: found a curly quote"},
        {"name: \"x\xe2\x80\x9d", "curly quote"},
        {"name:\xc2\xa0'x'", "no-break space"},
        {"\xff\xfen", "UTF-16"},
        {"\n\x05LeNet", "not text"},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++)
        CHECK_FAILS(prototxt_parse(PROTOTXT_NET, cases[i][0]), SL_INVALID, cases[i][1]);
}

static const char *repeat_string(const char *fragment, size_t count)
{
    size_t length = strlen(fragment);
    char *text = test_alloc(length * count + 1, 1);
    for (size_t i = 0; i < length * count; i++)
        text[i] = fragment[i % length];
    return text;
}

TEST(long_files_are_read_up_to_the_limits)
{
    assert_int_equal(prototxt_parse_solver(repeat_string("stepvalue: 1 ", 300000))->n_stepvalue, 300000);
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, repeat_string("input_shape{}", 250001)), SL_INVALID,
                "250000 blocks");
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, repeat_string("layer{", 100000)), SL_INVALID, "1:7");
    CHECK_FAILS(prototxt_parse(PROTOTXT_NET, repeat_string(" ", 16000001)), SL_INVALID, "16.0 MB");
}

TEST(corrupt_text_parses_or_is_rejected_with_a_location)
{
    sl_random random = {.key = 1};
    int rejected_count = 0;
    for (int iteration = 0; iteration < 20000; iteration++) {
        /* Exactly sized, so that a sanitizer sees a read past the end. */
        size_t size = 1 + sl_random_next_below(&random, sizeof every_syntax - 1);
        uint8_t *text = malloc(size);
        CHECK(text);
        memcpy(text, every_syntax, size);
        for (int edit = 0; edit < 2; edit++)
            text[sl_random_next_below(&random, size)] =
                iteration % 4 ? (uint8_t)every_syntax[sl_random_next_below(&random, sizeof every_syntax)]
                              : (uint8_t)sl_random_next_bits(&random);
        sl_document *document = nullptr;
        sl_status status = sl_document_parse_text("x", (sl_bytes){text, size}, PROTOTXT_NET, &document, &err);
        free(text);
        sl_document_close(document);
        CHECK(status == SL_OK ||
              (status == SL_INVALID && strncmp(err.message, "x:", 2) == 0 && err.message[2] != ' '));
        rejected_count += status != SL_OK;
    }
    CHECK(rejected_count > 0 && rejected_count < 20000);
}

static int parse_prototxts_recursively(const char *directory)
{
    sl_directory_listing listing;
    CHECK_OK(sl_list_directory(directory, &listing, &err));
    int count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name, *path = test_format_string("%s/%s", directory, name);
        if (listing.entries[i].kind == SL_DIRECTORY)
            count += parse_prototxts_recursively(path);
        if (!sl_ends_with_ignore_case(name, ".prototxt"))
            continue;
        const ProtobufCMessageDescriptor *type = strstr(name, "solver") ? PROTOTXT_SOLVER : PROTOTXT_NET;
        sl_document *document;
        CHECK_OK(sl_document_read_text(path, strstr(name, "labelmap") ? &caffe__label_map__descriptor : type,
                                       &document, &err));
        sl_document_close(document);
        count++;
    }
    sl_directory_listing_free(&listing);
    return count;
}

TEST(published_nets_and_solvers_are_read)
{
    CHECK(parse_prototxts_recursively(test_require_data_file("nets/bvlc")) > 40);
    CHECK(parse_prototxts_recursively(test_require_data_file("nets/bvlc-v1-syntax")) > 20);
    CHECK(parse_prototxts_recursively(test_require_data_file("nets/ssd300")) > 4);
}

TEST_MAIN(cmocka_unit_test(every_syntax_parses_as_in_protoc),
          cmocka_unit_test(byte_order_marks_line_endings_and_tabs_are_ignored),
          cmocka_unit_test(a_source_location_falls_back_to_the_message_and_then_the_file),
          cmocka_unit_test(unescaped_windows_paths_are_preserved),
          cmocka_unit_test(syntax_errors_report_a_location_and_a_cause),
          cmocka_unit_test(long_files_are_read_up_to_the_limits),
          cmocka_unit_test(corrupt_text_parses_or_is_rejected_with_a_location),
          cmocka_unit_test(published_nets_and_solvers_are_read))
