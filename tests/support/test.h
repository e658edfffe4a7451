/* cmocka plus shared assertions and helpers. Test programs run with the repository root as working
 * directory. */
#ifndef SL_TESTS_TEST_H
#define SL_TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka 2 deprecates assertions whose replacements are missing from Debian's cmocka 1. */
#define CMOCKA_DISABLE_DEPRECATION_WARNINGS
#include <cmocka.h>

#include "common/base/checked_math.h"
#include "common/base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* `TEST_MAIN(cmocka_unit_test(a), cmocka_unit_test(b))`. An argument selects tests by wildcard. */
#define TEST_MAIN(...)                                                                                       \
    int main(int argc, char **argv)                                                                          \
    {                                                                                                        \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                                     \
        if (argc > 1)                                                                                        \
            cmocka_set_test_filter(argv[1]);                                                                 \
        return cmocka_run_group_tests(tests, nullptr, test_teardown);                                        \
    }

/* Pass `&err` to the call under test; the assertions below read it. */
extern sl_error err;

/* Unlike cmocka's assertions, these are noreturn on failure, which static analysis relies on. */
_Noreturn void test_fail(const char *file, int line, const char *format, ...) SL_PRINTF(3, 4);
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_OK(call) ((call) == SL_OK ? (void)0 : FAIL("%s failed: %s", #call, err.message))
/* Asserts that `call` returns `status` and that the error message contains `expected_text`. */
#define CHECK_FAILS(call, status, expected_text)                                                             \
    test_check_failure(__FILE__, __LINE__, call, status, expected_text)
#define CHECK_NEAR(actual, expected, tolerance)                                                              \
    test_check_near(__FILE__, __LINE__, actual, expected, tolerance)

void test_check_failure(const char *file, int line, sl_status actual, sl_status expected,
                        const char *expected_text);
void test_check_near(const char *file, int line, double actual, double expected, double tolerance);

/* The returned memory, and any files at the returned paths, stay valid until the program exits. */
void *test_alloc(size_t count, size_t item_size);
const char *test_format_string(const char *format, ...) SL_PRINTF(1, 2);
/* Returns a path that ends in `name`, inside a new temporary directory. */
const char *test_create_temp_path(const char *name);
const char *test_write_file(const char *name, const void *data, size_t size);
/* Returns the path of a file in the optional test data directory. Skips the test if the file is missing. */
const char *test_require_data_file(const char *name);

int test_teardown(void **state);

#endif
