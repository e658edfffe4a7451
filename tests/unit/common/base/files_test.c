#include "common/base/files.h"

#include "common/base/path.h"
#include "tests/support/test.h"

TEST(paths_split_at_either_slash)
{
    static const char *const cases[][3] = {
        {"a", ".", "a"}, {"a/b\\c", "a/b", "c"}, {"a//b/", "a", ""}, {"/a", "/", "a"},
        {"/", "/", ""},  {"C:\\a", "C:\\", "a"}, {"C:a", "C:", "a"}, {"", ".", ""},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        sl_path directory;
        CHECK_OK(sl_path_get_parent(&directory, cases[i][0], &err));
        assert_string_equal(directory.text, cases[i][1]);
        assert_string_equal(sl_path_get_basename(cases[i][0]), cases[i][2]);
    }
}

TEST(path_join_keeps_absolute_paths_and_rejects_long_ones)
{
    static const char *const cases[][3] = {
        {"a", "b", "a/b"}, {"a\\", "b", "a\\b"}, {".", "b", "b"}, {"a", "/b", "/b"}, {"a", "D:\\b", "D:\\b"},
    };
    sl_path path;
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        CHECK_OK(sl_path_join(&path, cases[i][0], cases[i][1], &err));
        assert_string_equal(path.text, cases[i][2]);
    }
    CHECK_FAILS(sl_path_join(&path, "a", test_format_string("%04094d", 0), &err), SL_INVALID,
                "longer than 4095");
}

static sl_status write_abc(const char *path)
{
    return sl_write_file(path, (sl_bytes){(const uint8_t *)"abc", 3}, &err);
}

TEST(a_file_is_replaced_atomically_and_reads_are_size_limited)
{
    const char *path = test_write_file("x", "longer", 6);
    CHECK_OK(write_abc(path));
    sl_buffer content = {0};
    CHECK_OK(sl_read_file(path, 3, &content, &err));
    assert_string_equal((char *)content.data, "abc");
    CHECK_FAILS(sl_read_file(path, 2, &content, &err), SL_INVALID, "past the limit of 2 B");
    CHECK_FAILS(sl_read_file(test_create_temp_path("absent"), 2, &content, &err), SL_NOT_FOUND, "absent");
    sl_buffer_free(&content);
}

TEST(a_failed_write_leaves_no_temporary_file)
{
    const char *root = test_create_temp_path("root"), *directory = test_format_string("%s/taken", root);
    CHECK_OK(sl_make_directories(directory, &err));
    CHECK(write_abc(directory) != SL_OK);
    sl_directory_listing listing;
    CHECK_OK(sl_list_directory(root, &listing, &err));
    assert_int_equal(listing.count, 1);
    sl_directory_listing_free(&listing);
}

TEST(directories_are_created_listed_sorted_and_removed)
{
    const char *root = test_create_temp_path("root");
    for (int attempt = 0; attempt < 2; attempt++)
        CHECK_OK(sl_make_directories(test_format_string("%s/b/c/", root), &err));
    CHECK_OK(write_abc(test_format_string("%s/a", root)));
    CHECK(sl_make_directories(test_format_string("%s/a", root), &err) != SL_OK);
    sl_directory_listing listing;
    CHECK_OK(sl_list_directory(root, &listing, &err));
    CHECK(listing.count == 2 && listing.entries[0].kind == SL_FILE &&
          listing.entries[1].kind == SL_DIRECTORY);
    assert_string_equal(listing.entries[1].name, "b");
    sl_directory_listing_free(&listing);
    CHECK_OK(sl_remove_tree(root, &err));
    CHECK(sl_file_get_kind(root) == SL_ABSENT);
}

TEST_MAIN(cmocka_unit_test(paths_split_at_either_slash),
          cmocka_unit_test(path_join_keeps_absolute_paths_and_rejects_long_ones),
          cmocka_unit_test(a_file_is_replaced_atomically_and_reads_are_size_limited),
          cmocka_unit_test(a_failed_write_leaves_no_temporary_file),
          cmocka_unit_test(directories_are_created_listed_sorted_and_removed))
