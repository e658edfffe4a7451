#include "tests/support/test.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/platform/process.h"

sl_error err;
static sl_arena test_arena;
static const char *temp_directory;

void test_fail(const char *file, int line, const char *format, ...)
{
    char message[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    _assert_true(0, message, file, line);
    abort();
}

void test_check_failure(const char *file, int line, sl_status actual, sl_status expected,
                        const char *expected_text)
{
    if (actual != expected || !strstr(err.message, expected_text))
        test_fail(file, line, "expected status %d with \"%s\", actual status %d with \"%s\"", expected,
                  expected_text, actual, actual == SL_OK ? "" : err.message);
}

void test_check_near(const char *file, int line, double actual, double expected, double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance))
        test_fail(file, line, "expected %.9g within %g, actual %.9g", expected, tolerance, actual);
}

void *test_alloc(size_t count, size_t item_size)
{
    void *memory = sl_arena_alloc(&test_arena, count, item_size);
    CHECK(memory);
    return memory;
}

const char *test_format_string(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, args) + 1;
    va_end(args);
    char *text = test_alloc(size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

static const char *get_env_or_default(const char *name, const char *default_value)
{
    const char *value = getenv(name);
    return value ? value : default_value;
}

const char *test_create_temp_path(const char *name)
{
    static int directory_count;
    if (!temp_directory)
        temp_directory = test_format_string("%s/shardline-test-%lu", get_env_or_default("TMPDIR", "/tmp"),
                                            sl_process_get_id());
    const char *directory = test_format_string("%s/%d", temp_directory, directory_count++);
    CHECK_OK(sl_remove_tree(directory, &err));
    CHECK_OK(sl_make_directories(directory, &err));
    return test_format_string("%s/%s", directory, name);
}

const char *test_write_file(const char *name, const void *data, size_t size)
{
    const char *path = test_create_temp_path(name);
    sl_file *file;
    CHECK_OK(sl_file_create(path, &file, &err));
    CHECK_OK(sl_file_write(file, data, size, &err));
    sl_file_close(file);
    return path;
}

const char *test_require_data_file(const char *name)
{
    const char *path =
        test_format_string("%s/%s", get_env_or_default("SHARDLINE_TEST_DATA", "../shared/data"), name);
    if (sl_file_get_kind(path) == SL_ABSENT)
        skip();
    return path;
}

int test_teardown(void **)
{
    sl_status status = temp_directory ? sl_remove_tree(temp_directory, &err) : SL_OK;
    sl_arena_free(&test_arena);
    return status != SL_OK;
}
