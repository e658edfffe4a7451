/* Public conformance suites of edge-case image files. */
#include <string.h>

#include "common/base/files.h"
#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "formats/datasets/archive.h"
#include "tests/unit/train/loader/transform_fixture.h"

typedef struct suite {
    struct member {
        const char *name;
        uint64_t offset;
        sl_bytes file;
    } members[300];
    size_t count;
} suite;

static sl_status record_member(void *context, const char *name, uint64_t offset, uint64_t size, sl_error *)
{
    suite *files = context;
    CHECK(files->count < SL_COUNT(files->members));
    files->members[files->count++] =
        (struct member){test_format_string("%s", sl_path_get_basename(name)), offset, {nullptr, size}};
    return SL_OK;
}

static const suite *extract_suite(const char *name)
{
    const char *archive = test_require_data_file(name), *path = test_create_temp_path("unpacked");
    suite *files = test_alloc(1, sizeof *files);
    sl_file *out;
    CHECK_OK(sl_file_open_read_write(path, &out, &err));
    CHECK_OK(sl_archive_unpack(archive, out, record_member, files, &err));
    for (struct member *member = files->members; member < files->members + files->count; member++) {
        uint8_t *data = test_alloc(member->file.size + 1, 1);
        CHECK_OK(sl_file_read_at(out, member->offset, data, member->file.size, &err));
        member->file.data = data;
    }
    sl_file_close(out);
    return files;
}

static double compare_members(const suite *files, const char *a, const char *b)
{
    sl_image images[2] = {0};
    for (size_t i = 0; i < files->count; i++)
        for (int side = 0; side < 2; side++)
            if (strcmp(files->members[i].name, side ? b : a) == 0)
                images[side] = decode_test_image(files->members[i].file, (sl_decode_request){.channels = 3});
    CHECK(images[0].pixels && images[1].pixels);
    return compute_mean_abs_difference(&images[0], &images[1]);
}

TEST(pngsuite_decodes_except_its_invalid_files)
{
    const suite *files = extract_suite("images/pngsuite.tar.gz");
    int valid = 0, invalid = 0;
    for (const struct member *member = files->members; member < files->members + files->count; member++) {
        if (!sl_ends_with_ignore_case(member->name, ".png"))
            continue;
        bool is_valid = member->name[0] != 'x';
        if ((validate_and_decode(member->file) == SL_OK) != is_valid)
            FAIL("%s: %s", member->name, is_valid ? err.message : "accepted");
        ++*(is_valid ? &valid : &invalid);
        if (strncmp(member->name, "basi", 4) == 0)
            CHECK(compare_members(files, member->name, test_format_string("basn%s", member->name + 4)) == 0);
    }
    CHECK(valid >= 160 && invalid == 14);
}

TEST(jpeg_variants_decode_or_are_diagnosed)
{
    const suite *files = extract_suite("images/jpeg-variants.tar.gz");
    int decoded = 0;
    for (const struct member *member = files->members; member < files->members + files->count; member++) {
        const char *name = member->name;
        if (strstr(name, "lossless") || strstr(name, "monkey12")) {
            CHECK_FAILS(validate_and_decode(member->file), SL_UNSUPPORTED,
                        name[0] == 'm' ? "12-bit" : "lossless");
        } else if (sl_ends_with_ignore_case(name, ".jpg") || sl_ends_with_ignore_case(name, ".bmp")) {
            CHECK_OK(validate_and_decode(member->file));
            CHECK(validate_and_decode((sl_bytes){member->file.data, member->file.size * 9 / 10}) ==
                  SL_CORRUPT);
            decoded++;
        }
    }
    CHECK(decoded >= 39);
    static const char *const with_references[] = {"cmyk-1", "cmyk-2", "gray", "progressive", "size-33x33"};
    for (size_t i = 0; i < SL_COUNT(with_references); i++)
        CHECK_NEAR(compare_members(files, test_format_string("jpg-%s.jpg", with_references[i]),
                                   test_format_string("jpg-%s.png", with_references[i])),
                   0, 2);
    CHECK_NEAR(compare_members(files, "testimgari.jpg", "testorig.ppm"), 0, 2);
    for (const char *orientation = "356"; *orientation; orientation++)
        CHECK_NEAR(
            compare_members(files, "Landscape_1.jpg", test_format_string("Landscape_%c.jpg", *orientation)),
            0, 4);
}

TEST(partial_jpeg_decodes_match_full_decodes)
{
    const suite *files = extract_suite("images/jpeg-variants.tar.gz");
    for (const struct member *member = files->members; member < files->members + files->count; member++) {
        if (!sl_ends_with_ignore_case(member->name, ".jpg") || strstr(member->name, "lossless") ||
            strstr(member->name, "monkey12"))
            continue;
        uint64_t sample_count = member->file.size > 50000 ? 4 : 40;
        check_partial_decodes(member->file, 3, sample_count);
        check_partial_decodes(member->file, 1, sample_count);
    }
}

TEST_MAIN(cmocka_unit_test(partial_jpeg_decodes_match_full_decodes),
          cmocka_unit_test(pngsuite_decodes_except_its_invalid_files),
          cmocka_unit_test(jpeg_variants_decode_or_are_diagnosed))
