#include "common/base/options.h"

#include <string.h>

#include "tests/support/test.h"

static struct {
    bool fast;
    const char *backend;
    int64_t threads;
    uint64_t shard_size;
    int operand_count;
    char *operands[16];
} parsed;

static const sl_option options[] = {
    {.name = "fast", .help = "", .flag = &parsed.fast},
    {.name = "backend", .help = "", .text = &parsed.backend, .choices = "lmdb|leveldb", .required = true},
    {.name = "shard-size", .help = "", .size = &parsed.shard_size},
    {0},
};
static const sl_option shared_options[] = {
    {.name = "threads", .help = "", .integer = &parsed.threads, .min = -1, .max = 8}, {0}};

static sl_status parse_command_line(const char *line)
{
    static const sl_syntax syntax = {"tool IN [OUT]", "", "", options, shared_options, 1, 2};
    memset(&parsed, 0, sizeof parsed);
    for (char *argument = strtok((char *)test_format_string("%s", line), " "); argument;
         argument = strtok(nullptr, " "))
        parsed.operands[parsed.operand_count++] = argument;
    return sl_options_parse(&syntax, &parsed.operand_count, parsed.operands, &err);
}

TEST(every_option_syntax_parses_and_operands_remain)
{
    CHECK_OK(parse_command_line("in --backend=leveldb -threads -1 --shard_size 2kB --fast -- --out"));
    CHECK(parsed.fast && parsed.threads == -1 && parsed.shard_size == 2000 && parsed.operand_count == 2);
    assert_string_equal(parsed.backend, "leveldb");
    assert_string_equal(parsed.operands[0], "in");
    assert_string_equal(parsed.operands[1], "--out");
    CHECK_OK(parse_command_line("- --backend lmdb --fast --nofast"));
    CHECK(!parsed.fast && parsed.operand_count == 1);
    CHECK_OK(parse_command_line("in --backend lmdb --fast=TRUE"));
    CHECK(parsed.fast);
}

TEST(usage_errors_name_the_cause)
{
    static const char *const cases[][2] = {
        {"in --bakend lmdb", "did you mean '--backend'?"},
        {"in --backend lm", "takes lmdb|leveldb, not 'lm'"},
        {"in --backend", "needs a value"},
        {"in --backend --fast", "needs a value"},
        {"in --threads 9", "from -1 to 8"},
        {"in --nothreads", "unknown option"},
        {"in --shard-size big", "such as 500MB"},
        {"in --fast=maybe", "true or false"},
        {"in", "--backend is missing"},
        {"--backend lmdb", "too few"},
        {"a b c", "unexpected 'c'"},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++)
        CHECK_FAILS(parse_command_line(cases[i][0]), SL_USAGE, cases[i][1]);
}

TEST(help_needs_no_other_arguments)
{
    CHECK(parse_command_line("--help") == SL_END);
}

TEST_MAIN(cmocka_unit_test(every_option_syntax_parses_and_operands_remain),
          cmocka_unit_test(usage_errors_name_the_cause), cmocka_unit_test(help_needs_no_other_arguments))
