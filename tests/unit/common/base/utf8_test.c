#include <jansson.h>

#include "common/base/utf8.h"
#include "tests/support/test.h"

/* Validated names go into manifests, which Jansson serializes. */
TEST(validation_matches_jansson_at_every_range_boundary)
{
    static const uint8_t boundary_bytes[] = {0,    0x41, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xc1,
                                             0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5, 0xf8, 0xff};
    const size_t count = SL_COUNT(boundary_bytes);
    for (size_t i = 0; i < count * count * count * count; i++) {
        uint8_t text[5] = {0};
        for (size_t position = 0, rest = i; position < 4; position++, rest /= count)
            text[position] = boundary_bytes[rest % count];
        json_t *string = json_string((const char *)text);
        CHECK(sl_is_utf8((const char *)text) == (string != nullptr));
        json_decref(string);
    }
}

TEST(only_a_complete_leading_byte_order_mark_is_skipped)
{
    const uint8_t text[] = "\xef\xbb\xbf\xef\xbb\xbf";
    for (size_t size = 0; size < sizeof text; size++)
        assert_int_equal(sl_get_byte_order_mark_size((sl_bytes){text, size}), size < 3 ? 0 : 3);
    assert_int_equal(sl_get_byte_order_mark_size((sl_bytes){text + 1, 5}), 0);
    assert_int_equal(sl_get_byte_order_mark_size(sl_string_to_bytes("\xef\xbb\xbe")), 0);
    assert_int_equal(sl_get_byte_order_mark_size((sl_bytes){0}), 0);
}

TEST_MAIN(cmocka_unit_test(validation_matches_jansson_at_every_range_boundary),
          cmocka_unit_test(only_a_complete_leading_byte_order_mark_is_skipped))
