#include "formats/caffe/text/printer.h"

#include <string.h>

#include "formats/caffe/document.h"
#include "formats/caffe/schema/net.pb-c.h"
#include "tests/support/test.h"

static void check_printed(const ProtobufCMessageDescriptor *type, const char *input, const char *expected)
{
    sl_document *document;
    sl_buffer text = {0};
    CHECK_OK(sl_document_parse_text("given", (sl_bytes){(const uint8_t *)input, strlen(input)}, type,
                                    &document, &err));
    CHECK_OK(sl_text_format_print(sl_document_get_root(document), &text, &err));
    assert_string_equal((const char *)text.data, expected);
    sl_buffer_free(&text);
    sl_document_close(document);
}

/* Also checks that printing is idempotent. */
static void check_round_trip(const ProtobufCMessageDescriptor *type, const char *input, const char *expected)
{
    check_printed(type, input, expected);
    check_printed(type, expected, expected);
}

TEST(only_fields_that_are_set_are_printed_even_at_their_defaults)
{
    check_round_trip(
        &caffe__layer_parameter__descriptor,
        "pooling_param { stride: 1 pool: MAX global_pooling: false pad: 4294967295 } top: ['a', ''] "
        "param {} reshape_param { axis: -2 shape { dim: -9223372036854775808 } }",
        "top: \"a\"\ntop: \"\"\nparam {\n}\n"
        "pooling_param {\n  pool: MAX\n  stride: 1\n  pad: 4294967295\n  global_pooling: false\n}\n"
        "reshape_param {\n  shape {\n    dim: -9223372036854775808\n  }\n  axis: -2\n}\n");
}

TEST(floats_print_with_the_shortest_round_trip_digits)
{
    check_round_trip(
        &caffe__blob_proto__descriptor,
        "data: [0.1, 0.00390625, 16777215, 1e-30, -inf, nan] double_data: [0.1, 0.30000000000000004]",
        "data: 0.1\ndata: 0.00390625\ndata: 16777215\ndata: 1e-30\ndata: -inf\ndata: nan\n"
        "double_data: 0.1\ndouble_data: 0.30000000000000004\n");
}

TEST(arbitrary_bytes_are_escaped)
{
    check_round_trip(&caffe__datum__descriptor, "data: '\"\\\\\\n\\0001\\xff }'",
                     "data: \"\\\"\\\\\\012\\0001\\377 }\"\n");
}

TEST_MAIN(cmocka_unit_test(only_fields_that_are_set_are_printed_even_at_their_defaults),
          cmocka_unit_test(floats_print_with_the_shortest_round_trip_digits),
          cmocka_unit_test(arbitrary_bytes_are_escaped))
