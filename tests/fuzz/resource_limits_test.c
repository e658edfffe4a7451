/* Small inputs that could cause excessive memory or CPU use, or undefined arithmetic. */
#include <string.h>

#include "common/base/files.h"
#include "common/store/leveldb_files.h"
#include "common/store/lmdb_tree.h"
#include "formats/caffe/document.h"
#include "formats/caffe/record.h"
#include "formats/caffe/schema/net.pb-c.h"
#include "formats/datasets/class_table.h"
#include "formats/datasets/image_list.h"
#include "tests/fuzz/checksum_fixup.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/common/image/test_images.h"
#include "tests/unit/common/store/sample_store.h"

static sl_bytes build_repeated_input(const char *prefix, const char *middle, size_t count, const char *suffix)
{
    size_t length = strlen(middle), size = strlen(prefix) + count * length + strlen(suffix);
    char *text = test_alloc(size + 1, 1), *cursor = text + strlen(prefix);
    memcpy(text, prefix, strlen(prefix) + 1);
    for (size_t i = 0; i < count; i++, cursor += length)
        memcpy(cursor, middle, length + 1);
    memcpy(cursor, suffix, strlen(suffix) + 1);
    return fuzz_string_to_bytes(text);
}

static const char *create_small_store(void)
{
    return sample_store_write(&(sample_store){.records = 3, .min_size = 5, .max_size = 5});
}

static void replace_file(const char *path, sl_buffer *content)
{
    CHECK_OK(sl_write_file(path, sl_buffer_get_bytes(content), &err));
    sl_buffer_free(content);
}

/* Overwrites eight bytes, `from_end` bytes before the end of the first shard's index. */
static void edit_index(const char *store, size_t from_end, uint64_t value)
{
    const char *path = test_format_string("%s/shard-00000.idx", store);
    sl_buffer index = fuzz_read_file(path);
    memcpy(index.data + index.size - from_end, &value, sizeof value);
    fix_index_checksums(&index);
    replace_file(path, &index);
}

/* Replaces each `old` with `replacement`, and recomputes the manifest checksum. */
static const char *edit_manifest(const char *store, const char *old, const char *replacement)
{
    const char *path = test_format_string("%s/" SL_MANIFEST_FILE, store);
    sl_buffer text = fuzz_read_file(path);
    size_t replacement_count = 0;
    for (size_t offset = 0; offset < text.size; offset++) {
        if (sl_starts_with((const char *)text.data + offset, old)) {
            fuzz_splice(&text, offset, strlen(old), fuzz_string_to_bytes(replacement));
            replacement_count++;
        }
    }
    CHECK(replacement_count);
    sl_bytes content = sl_buffer_get_bytes(&text);
    text.size = fuzz_consume_until(&content, ",\n \"checksum\"").size;
    append_manifest_checksum(&text);
    replace_file(path, &text);
    return store;
}

TEST(a_bogus_index_record_size_allocates_no_memory)
{
    const char *path = create_small_store();
    edit_index(path, sizeof(index_trailer_layout) + sizeof(sl_locator) * SL_BLOCK_RECORDS, UINT64_MAX << 32);
    sl_store *store;
    sl_buffer value = {0};
    CHECK_OK(sl_store_open(path, &store, &err));
    CHECK_FAILS(sl_store_read(store, 0, &value, &err), SL_CORRUPT, "record 0");
    CHECK(!value.capacity);
    sl_store_close(store);
}

TEST(an_invalid_trailer_record_count_is_corruption)
{
    for (int wraps = 0; wraps < 2; wraps++) {
        const char *path = create_small_store();
        edit_index(path, sizeof(index_trailer_layout) - offsetof(index_trailer_layout, shard.records),
                   wraps ? UINT64_MAX : 0);
        sl_shard_entry shard;
        CHECK_FAILS(sl_index_read_shard_entry(test_format_string("%s/shard-00000", path), &shard, &err),
                    SL_CORRUPT, "corrupt");
    }
}

TEST(out_of_range_manifest_values_are_corruption)
{
    static const char *const edits[][3] = {{"\"label\": 0", "\"label\": 7", "bad labels"},
                                           {"\"label\": 2", "\"label\": 4294967298", "bad labels"},
                                           {"\"height\": ", "\"height\": -", "bad sizes"},
                                           {"\"bytes\": ", "\"bytes\": 9000000", "bad shards"}};
    for (size_t i = 0; i < SL_COUNT(edits); i++) {
        sl_store *store;
        CHECK_FAILS(
            sl_store_open(edit_manifest(create_small_store(), edits[i][0], edits[i][1]), &store, &err),
            SL_CORRUPT, edits[i][2]);
    }
}

static sl_status count_recovered(void *counts, const sl_salvaged_record *, sl_error *)
{
    ((uint64_t *)counts)[0]++;
    return SL_OK;
}

static sl_status count_lost(void *counts, const sl_corruption *corruption, sl_error *)
{
    ((uint64_t *)counts)[1] += corruption->lost_count;
    return SL_OK;
}

TEST(salvage_skips_blocks_beyond_the_index_size)
{
    const char *path = edit_manifest(create_small_store(), "\"records\": 3", "\"records\": 4000000003");
    edit_manifest(path, "\"index_bytes\": ", "\"index_bytes\":90000000");
    uint64_t counts[2] = {0};
    sl_manifest manifest;
    CHECK_OK(
        sl_store_salvage(path, &manifest, &(sl_salvage_visitor){count_recovered, count_lost, counts}, &err));
    CHECK(counts[0] == 3 && counts[1] == 4000000000);
    sl_manifest_free(&manifest);
}

static sl_status count_entry(void *count, const sl_lmdb_entry *, sl_error *)
{
    ++*(size_t *)count;
    return SL_OK;
}

static size_t count_entries_with_shared_key(uint16_t slots)
{
    enum { PAGE = 4096, FLAGS = 5, FREE_START, SLOTS = 8, NODE = 1024, KEY_SIZE = NODE + 3 };
    uint16_t pages[3][PAGE / 2] = {
        [2] = {2, [FLAGS] = 2, [FREE_START] = 2 * (SLOTS + slots), [KEY_SIZE] = 2000}};
    for (uint16_t slot = 0; slot < slots; slot++)
        pages[2][SLOTS + slot] = 2 * NODE;
    sl_lmdb_tree tree = {.path = "data.mdb", .file_size = sizeof pages};
    CHECK_OK(sl_file_open(test_write_file("data.mdb", pages, sizeof pages), &tree.file, &err));
    size_t count = 0;
    CHECK_OK(sl_lmdb_tree_scan_leaves(&tree, count_entry, &count, &err));
    sl_file_close(tree.file);
    return count;
}

TEST(an_lmdb_page_with_overlapping_keys_is_corruption)
{
    CHECK(count_entries_with_shared_key(1) == 1);
    CHECK(count_entries_with_shared_key(1000) == 0);
}

static sl_status count_key_bytes(void *total, const sl_leveldb_entry *change, sl_error *)
{
    *(size_t *)total += change->key.size;
    return SL_OK;
}

static sl_status ignore_corruption(void *, uint64_t, sl_error *)
{
    return SL_OK;
}

/* Appends `entries` as an uncompressed block with no restart points. */
static void add_block(sl_buffer *table, sl_buffer *entries)
{
    fuzz_append(entries, "\0\0\0\0", 5);
    append_leveldb_table_block(table, sl_buffer_get_bytes(entries));
    sl_buffer_free(entries);
}

static size_t count_table_key_bytes(sl_buffer *table)
{
    sl_file *file;
    size_t total = 0;
    CHECK_OK(sl_file_open(test_write_file("1.ldb", table->data, table->size), &file, &err));
    CHECK_OK(sl_leveldb_read_table(file, &(sl_leveldb_callbacks){count_key_bytes, ignore_corruption, &total},
                                   &err));
    sl_file_close(file);
    sl_buffer_free(table);
    return total;
}

TEST(leveldb_shared_key_expansion_is_bounded)
{
    enum { KEY_BYTES = 1 << 14 };
    sl_buffer table = {0}, entries = {0};
    fuzz_append(&entries, "\0\x80\x80\1", 5);
    fuzz_append(&entries, test_alloc(KEY_BYTES, 1), KEY_BYTES);
    for (int i = 0; i < 3000; i++)
        fuzz_append(&entries, "\x80\x80\1\0", 5);
    add_block(&table, &entries);
    size_t size = table.size, total = count_table_key_bytes(&table);
    CHECK(total > KEY_BYTES && total <= 129 * size);
}

TEST(a_leveldb_index_cannot_repeat_a_block)
{
    sl_buffer table = {0}, entries = {0};
    fuzz_append(&entries, "\0\x09\0k\1\0\0\0\0\0\0", 12);
    add_block(&table, &entries);
    for (int i = 0; i < 20; i++)
        fuzz_append(&entries, "\0\0\2\0\x10", 5);
    add_block(&table, &entries);
    const uint8_t footer[48] = {0, 0, 21, 104};
    fuzz_append(&table, footer, sizeof footer);
    /* Read once through the index block, and once by the fallback scan after that fails. */
    CHECK(count_table_key_bytes(&table) == 2);
}

TEST(v1_lists_count_toward_the_message_limit_after_upgrade)
{
    sl_document *document;
    CHECK_FAILS(sl_document_parse_text("net",
                                       build_repeated_input("layers { blobs_lr: [", "1,", 250000, "1] }"),
                                       &caffe__net_parameter__descriptor, &document, &err),
                SL_INVALID, "net:1:10: in the current syntax it is past the limit");
}

TEST(the_box_count_of_a_record_is_limited)
{
    /* A datum, and a group of 2^21 + 2 bytes of empty annotations. */
    sl_bytes text = build_repeated_input("\x0a\2\x28\1\x1a\x82\x80\x80\1", "\x12\1", SL_MAX_BOXES + 1, "");
    for (size_t offset = 10; offset < text.size; offset += 2)
        ((uint8_t *)text.data)[offset] = 0;
    sl_record record = {0};
    CHECK_FAILS(sl_record_view(text, &record, &err), SL_INVALID, "past the limit of 1048576 boxes");
    sl_record_free(&record);
}

TEST(validating_a_decompression_bomb_allocates_no_pixels)
{
    sl_image_decoder decoder = {0};
    sl_image_info info;
    CHECK_OK(
        sl_image_check(&decoder,
                       BYTES("BM\0\0\0\0\0\0\0\0\x36\0\0\0\x28\0\0\0\0\x40\0\0\0\x40\0\0\1\0\x08\0\1\0\0\0"
                             "--------------------\0\1"),
                       &info, &err));
    CHECK(info.width == 16384 && info.height == 16384);
    CHECK_FAILS(sl_image_check(&decoder, BYTES("P3 16384 16384 255 0"), &info, &err), SL_CORRUPT,
                "truncated");
    CHECK(!decoder.stored.capacity);
    sl_image_decoder_free(&decoder);
}

TEST(numeric_class_names_need_no_lookup_table)
{
    for (int detection = 0; detection < 2; detection++) {
        sl_classes classes;
        int32_t label;
        CHECK_OK(sl_classes_open(&classes, &(sl_dataset_options){0}, detection, &err));
        CHECK_OK(sl_classes_resolve_number(&classes, 999, &label, &err));
        CHECK(label == 999 + detection && json_object_size(classes.labels) == 0);
        CHECK(sl_classes_find(&classes, "0") == detection && sl_classes_find(&classes, "999") == label);
        CHECK(sl_classes_find(&classes, "07") == SL_NO_CLASS &&
              sl_classes_find(&classes, "1000") == SL_NO_CLASS);
        sl_classes_close(&classes);
    }
}

static sl_status fail_on_entry(void *, const sl_list_entry *entry, sl_error *)
{
    FAIL("read an entry on line %d", (int)entry->line);
}

TEST(a_list_line_with_a_million_fields_is_rejected)
{
    sl_bytes line = build_repeated_input("", "a ", 1000000, "1");
    CHECK_FAILS(
        sl_list_visit(test_write_file("list.txt", line.data, line.size), fail_on_entry, nullptr, &err),
        SL_INVALID, "line 1");
}

static void check_rejected(const fuzz_target *target, sl_bytes input, const char *expected_text)
{
    const char *directory = test_create_temp_path(target->name);
    CHECK_OK(sl_make_directories(directory, &err));
    fuzz_list seeds = {0};
    fuzz_init_target(target, directory, &seeds, &seeds);
    fuzz_list_free(&seeds);
    if (target->run(input) || !strstr(fuzz_error.message, expected_text))
        FAIL("expected \"%s\", actual \"%s\"", expected_text, fuzz_error.message);
}

TEST(datasets_with_boundary_values_are_rejected)
{
    check_rejected(&fuzz_lists, BYTES("\2"), "holds no .txt file");
    check_rejected(&fuzz_boxes, BYTES("\3data.yaml\nnames:\n 9223372036854775807: a"), "past the limit of");
}

TEST(an_image_has_a_limited_number_of_boxes)
{
    check_rejected(&fuzz_boxes,
                   build_repeated_input("\3a.jpg\n\n@@a.txt\n", "0 0 0 1 1\n", SL_MAX_BOXES + 1, ""),
                   "line 1048577: is past the limit of 1048576 boxes");
}

TEST_MAIN(cmocka_unit_test(a_bogus_index_record_size_allocates_no_memory),
          cmocka_unit_test(an_invalid_trailer_record_count_is_corruption),
          cmocka_unit_test(out_of_range_manifest_values_are_corruption),
          cmocka_unit_test(salvage_skips_blocks_beyond_the_index_size),
          cmocka_unit_test(an_lmdb_page_with_overlapping_keys_is_corruption),
          cmocka_unit_test(leveldb_shared_key_expansion_is_bounded),
          cmocka_unit_test(a_leveldb_index_cannot_repeat_a_block),
          cmocka_unit_test(v1_lists_count_toward_the_message_limit_after_upgrade),
          cmocka_unit_test(the_box_count_of_a_record_is_limited),
          cmocka_unit_test(validating_a_decompression_bomb_allocates_no_pixels),
          cmocka_unit_test(numeric_class_names_need_no_lookup_table),
          cmocka_unit_test(a_list_line_with_a_million_fields_is_rejected),
          cmocka_unit_test(datasets_with_boundary_values_are_rejected),
          cmocka_unit_test(an_image_has_a_limited_number_of_boxes))
