#include "formats/caffe/path_resolver.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "tests/support/test.h"

static const char *root, *net;

static void create_directory_tree(void)
{
    root = test_create_temp_path("root");
    net = test_format_string("%s/models/lenet/net.prototxt", root);
    CHECK_OK(sl_make_directories(test_format_string("%s/models/lenet/beside_db", root), &err));
    CHECK_OK(sl_make_directories(test_format_string("%s/models/data/near", root), &err));
    CHECK_OK(sl_make_directories(test_format_string("%s/data/near", root), &err));
    CHECK_OK(sl_make_directories(test_format_string("%s/data/far", root), &err));
}

static void check_resolved(const char *name, const char *expected_suffix)
{
    sl_path resolved;
    CHECK_OK(sl_resolve_path(name, SL_DIRECTORY, net, &resolved, &err));
    if (!sl_ends_with_ignore_case(resolved.text, expected_suffix))
        FAIL("%s resolved to %s", name, resolved.text);
}

TEST(the_nearest_match_takes_precedence)
{
    create_directory_tree();
    CHECK_OK(sl_make_directories(test_format_string("%s/models/lenet/tests", root), &err));
    sl_path resolved;
    CHECK_OK(sl_resolve_path("tests", SL_DIRECTORY, net, &resolved, &err));
    assert_string_equal(resolved.text, "tests");
    check_resolved("data/near", "root/models/data/near");
    check_resolved("data\\far\\", "root/data/far");
    check_resolved("/home/someone/beside_db/", "lenet/beside_db");
    check_resolved("C:\\caffe\\beside_db", "lenet/beside_db");
}

static void capture_log_line(void *context, const char *line)
{
    *(const char **)context = test_format_string("%s", line);
}

TEST(a_fallback_path_is_logged)
{
    create_directory_tree();
    const char *logged = "";
    sl_log_set_listener(capture_log_line, &logged);
    check_resolved("data/far", "root/data/far");
    sl_log_set_listener(nullptr, nullptr);
    CHECK(strstr(logged, "root/data/far for 'data/far'"));
}

TEST(a_failure_lists_the_searched_paths)
{
    create_directory_tree();
    sl_path resolved;
    CHECK_FAILS(sl_resolve_path("x/absent", SL_FILE, net, &resolved, &err), SL_NOT_FOUND,
                "looked for x/absent, ");
    CHECK(strstr(err.message, "models/x/absent, ") && strstr(err.message, "lenet/absent"));
    CHECK_FAILS(sl_resolve_path("data/far", SL_FILE, net, &resolved, &err), SL_NOT_FOUND,
                "data/far (a directory)");
    CHECK_FAILS(sl_resolve_path("", SL_DIRECTORY, net, &resolved, &err), SL_NOT_FOUND, "empty");
}

TEST_MAIN(cmocka_unit_test(the_nearest_match_takes_precedence), cmocka_unit_test(a_fallback_path_is_logged),
          cmocka_unit_test(a_failure_lists_the_searched_paths))
