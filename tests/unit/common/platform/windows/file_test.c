#include <string.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/platform/thread.h"
#include "common/platform/windows/system.h"
#include "tests/support/test.h"

static void close_handle_after_delay(void *handle)
{
    Sleep(150);
    CloseHandle(handle);
}

/* Virus scanners open new files without sharing, and close them shortly afterwards. */
static sl_thread *start_scanning(const char *path)
{
    sl_wide_path wide;
    CHECK(sl_widen_path(path, &wide));
    HANDLE handle = CreateFileW(wide.text, GENERIC_READ, 0, nullptr, OPEN_EXISTING, 0, nullptr);
    CHECK(handle != INVALID_HANDLE_VALUE);
    CHECK(!DeleteFileW(wide.text));
    sl_thread *scanner = nullptr;
    CHECK_OK(sl_thread_start(close_handle_after_delay, handle, &scanner, &err));
    return scanner;
}

TEST(replace_read_and_remove_retry_on_sharing_violations)
{
    const char *path = test_write_file("snapshot", "old", 3);
    sl_thread *scanner = start_scanning(path);
    CHECK_OK(sl_write_file(path, (sl_bytes){(const uint8_t *)"fresh", 5}, &err));
    sl_thread_join(scanner);

    sl_buffer content = {0};
    scanner = start_scanning(path);
    CHECK_OK(sl_read_file(path, 100, &content, &err));
    sl_thread_join(scanner);
    assert_string_equal((const char *)content.data, "fresh");
    sl_buffer_free(&content);

    scanner = start_scanning(path);
    CHECK_OK(sl_remove(path, &err));
    sl_thread_join(scanner);
    CHECK(sl_file_get_kind(path) == SL_ABSENT);
}

/* Wine accepts long paths without the prefix, so only this test shows that Windows would accept them. */
TEST(paths_get_the_extended_length_prefix)
{
    static const char *const cases[][2] = {
        {"C:/数据 set/a/../b", "\\\\?\\C:\\数据 set\\b"},
        {"\\\\server\\share/x", "\\\\?\\UNC\\server\\share\\x"},
        {"//server/share/x", "\\\\?\\UNC\\server\\share\\x"},
        {"\\\\?\\D:\\x", "\\\\?\\D:\\x"},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        sl_path native;
        CHECK_OK(sl_get_native_path(cases[i][0], native.text, sizeof native.text, &err));
        assert_string_equal(native.text, cases[i][1]);
    }
}

TEST_MAIN(cmocka_unit_test(replace_read_and_remove_retry_on_sharing_violations),
          cmocka_unit_test(paths_get_the_extended_length_prefix))
