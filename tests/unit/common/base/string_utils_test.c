#include "common/base/string_utils.h"

#include "tests/support/test.h"

TEST(sizes_and_durations_round_into_the_next_unit)
{
    assert_string_equal(sl_format_size(999).text, "999 B");
    assert_string_equal(sl_format_size(999960).text, "1.0 MB");
    assert_string_equal(sl_format_size(UINT64_MAX).text, "18.4 EB");
    assert_string_equal(sl_format_duration(4.21).text, "4.2 s");
    assert_string_equal(sl_format_duration(59.96).text, "1m 00s");
    assert_string_equal(sl_format_duration(3599.6).text, "1h 00m");
}

TEST(human_readable_sizes_parse)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } valid[] = {{"4096", 4096}, {"2GB", 2000000000}, {"1.5 GiB", 3u << 29}, {"500m", 500000000}, {"7b", 7}};
    static const char *const invalid[] = {"", "GB", "-1", "1,5GB", "2GBs", "1e30", "nan", "0x1B"};
    uint64_t bytes;
    for (size_t i = 0; i < SL_COUNT(valid); i++)
        CHECK(sl_parse_size(valid[i].text, &bytes) && bytes == valid[i].bytes);
    for (size_t i = 0; i < SL_COUNT(invalid); i++)
        if (sl_parse_size(invalid[i], &bytes))
            FAIL("'%s' was accepted as a size", invalid[i]);
}

TEST(integer_parsing_consumes_the_whole_string)
{
    int64_t value;
    CHECK(sl_parse_integer("-012", &value) && value == -12);
    CHECK(!sl_parse_integer("", &value) && !sl_parse_integer("1e3", &value));
    CHECK(!sl_parse_integer("9223372036854775808", &value));
}

TEST(comparisons_ignore_case)
{
    CHECK(sl_equals_ignore_case("LmDb", "lmdb") && !sl_equals_ignore_case("lmdb", "lmd") &&
          !sl_equals_ignore_case("lmd", "lmdb"));
    CHECK(sl_ends_with_ignore_case("a.GZ", ".gz") && !sl_ends_with_ignore_case("gz", ".gz"));
}

static sl_short_text get_suggestion(const char *input)
{
    static const char *const candidates[] = {"top", "type", "kernel_h", "kernel_size", "bottom"};
    sl_suggester speller = {.input = input};
    for (size_t i = 0; i < SL_COUNT(candidates); i++)
        sl_suggester_add_candidate(&speller, candidates[i]);
    return sl_suggester_format_hint(&speller);
}

TEST(spelling_suggestions_need_a_small_edit_distance)
{
    assert_string_equal(get_suggestion("tpye").text, "; did you mean 'type'?");
    assert_string_equal(get_suggestion("KernelSize").text, "; did you mean 'kernel_size'?");
    assert_string_equal(get_suggestion("bott").text, "; did you mean 'bottom'?");
    assert_string_equal(get_suggestion("stride").text, "");
    assert_string_equal(get_suggestion(test_format_string("%0100d", 0)).text, "");
}

TEST_MAIN(cmocka_unit_test(sizes_and_durations_round_into_the_next_unit),
          cmocka_unit_test(human_readable_sizes_parse),
          cmocka_unit_test(integer_parsing_consumes_the_whole_string),
          cmocka_unit_test(comparisons_ignore_case),
          cmocka_unit_test(spelling_suggestions_need_a_small_edit_distance))
