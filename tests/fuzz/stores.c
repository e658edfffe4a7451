/* Fuzz targets for a store's index and manifest. Each replaces one file of a valid store. */
#include <stdio.h>
#include <string.h>

#include "common/base/files.h"
#include "common/store/writer.h"
#include "tests/fuzz/checksum_fixup.h"
#include "tests/fuzz/store_driver.h"
#include "tests/fuzz/text_mutations.h"

#define INDEX "store/shard-00000.idx"
#define MANIFEST "store/" SL_MANIFEST_FILE

enum { FIXED_CHECKSUMS, VERBATIM, WITHOUT_MANIFEST, VARIANT_COUNT };

/* The second shard, if there is one, has one record. */
static void write_store(int records, bool two_shards)
{
    static const char *const names[] = {"background", "cat"};
    const sl_record_box boxes[] = {{1, 0, 0, 1, 1, true, 7}, {.label = 0}};
    sl_store_settings settings = {.kind = SL_RECORD_ANNOTATED_DATUM,
                                  .class_names = names,
                                  .class_count = SL_COUNT(names),
                                  .class_ids = {(const int64_t[]){0, 17}, SL_COUNT(names)},
                                  .split = "train"};
    sl_path path = fuzz_get_path("store");
    sl_store_writer *writer;
    REQUIRE_OK(sl_remove_tree(path.text, &fuzz_error));
    REQUIRE_OK(sl_store_create(path.text, &settings, &writer, &fuzz_error));
    for (int record = 0; record < records; record++) {
        char key[16];
        snprintf(key, sizeof key, "%03d", record);
        sl_record_info info = {
            fuzz_string_to_bytes(key),   FUZZ_BYTES("a.jpg"), FUZZ_BYTES("9"), -1, {3, 2, 1}, boxes,
            record ? 0 : SL_COUNT(boxes)};
        if (two_shards && record == records - 1)
            REQUIRE_OK(sl_store_end_shard(writer, &fuzz_error));
        REQUIRE_OK(sl_store_add(writer, &info, info.key, &fuzz_error));
    }
    REQUIRE_OK(sl_store_finish(writer, &fuzz_error));
    sl_store_writer_close(writer);
}

static void write_manifest(sl_bytes text, bool fix_checksum)
{
    sl_buffer file = {0};
    fuzz_append(&file, text.data, text.size);
    if (fix_checksum)
        append_manifest_checksum(&file);
    fuzz_write_file(MANIFEST, sl_buffer_get_bytes(&file));
    sl_buffer_free(&file);
}

static void write_manifest_for_shard(sl_shard_entry shard)
{
    sl_manifest manifest = {.summary.records = shard.records, .shards = &shard, .shard_count = 1};
    REQUIRE_OK(sl_store_find_backend("lmdb", &manifest.backend, &fuzz_error));
    json_t *root = sl_manifest_to_json(&manifest);
    char text[1024];
    size_t size = json_dumpb(root, text, sizeof text, 0);
    json_decref(root);
    REQUIRE(size && size <= sizeof text);
    write_manifest((sl_bytes){(const uint8_t *)text, size - strlen("}")}, true);
}

/* A one-block index matches the same data file as the two-block one, since it only stores value offsets. */
static void seed_index(fuzz_list *seeds, fuzz_list *dictionary)
{
    write_store(SL_BLOCK_RECORDS + 2, false);
    sl_buffer index = fuzz_read_file(fuzz_get_path(INDEX).text), shorter = {0};
    fuzz_add_variant(seeds, FIXED_CHECKSUMS, sl_buffer_get_bytes(&index));

    index_trailer_layout trailer;
    sl_index_block block;
    memcpy(&trailer, index.data + index.size - sizeof trailer, sizeof trailer);
    memcpy(&block, index.data + index.size - sizeof trailer - 2 * sizeof block, sizeof block);
    trailer.shard.records = 3;
    block.details_size = 256;
    fuzz_append(&shorter, index.data, block.details_size);
    fuzz_append(&shorter, &block, sizeof block);
    fuzz_append(&shorter, &trailer, sizeof trailer);
    fuzz_add_variant(seeds, FIXED_CHECKSUMS, sl_buffer_get_bytes(&shorter));
    sl_buffer_free(&index);
    sl_buffer_free(&shorter);
    fuzz_add_tokens(dictionary,
                    "\xff\xff|\xff\xff\xff\x7f|\xff\xff\xff\xff|\xff\xff\xff\xff\xff\xff\xff\xff|\x01\x01");
}

static bool run_index(sl_bytes input)
{
    int variant = fuzz_consume_variant(&input) % VARIANT_COUNT;
    sl_buffer index = {0};
    fuzz_append(&index, input.data, input.size);
    sl_shard_entry shard = fix_index_checksums(&index);
    fuzz_write_file(INDEX, variant == VERBATIM ? input : sl_buffer_get_bytes(&index));
    sl_buffer_free(&index);
    if (variant == WITHOUT_MANIFEST)
        REQUIRE_OK(sl_remove(fuzz_get_path(MANIFEST).text, &fuzz_error));
    else
        write_manifest_for_shard(shard);
    return fuzz_exercise_store(fuzz_get_path("store").text);
}

/* Overwrites an integer in place, in the first details, the start of the last block table or the trailer. */
static void mutate_index_field(sl_buffer *input, sl_random *random)
{
    static const uint64_t boundary_values[] = {0,    1,         2,          SL_BLOCK_RECORDS + 1,
                                               5000, INT32_MAX, UINT32_MAX, UINT64_MAX};
    const size_t from_end[] = {input->size - 1, sizeof(index_trailer_layout) + sizeof(sl_index_block),
                               sizeof(index_trailer_layout)};
    size_t part = from_end[sl_random_next_below(random, SL_COUNT(from_end))];
    size_t size = (size_t)2 << sl_random_next_below(random, 3);
    size_t offset = size * sl_random_next_below(random, sizeof(index_trailer_layout) / size);
    const uint64_t *number = &boundary_values[sl_random_next_below(random, SL_COUNT(boundary_values))];
    if (part <= input->size && offset + size <= part)
        memcpy(input->data + input->size - part + offset, number, size);
}

const fuzz_target fuzz_index = {"index", 16384, seed_index, run_index, mutate_index_field};

static void seed_manifest(fuzz_list *seeds, fuzz_list *dictionary)
{
    write_store(3, true);
    sl_buffer text = fuzz_read_file(fuzz_get_path(MANIFEST).text);
    sl_bytes content = sl_buffer_get_bytes(&text);
    fuzz_add_variant(seeds, VERBATIM, content);
    fuzz_add_variant(seeds, FIXED_CHECKSUMS, fuzz_consume_until(&content, ",\n \"checksum\""));
    sl_buffer_free(&text);
    fuzz_add_tokens(dictionary,
                    "-1|0|2147483648|4294967295|9223372036854775807|null|[]|{}|true|leveldb|Datum|\\u0000|"
                    "\"sequences\": \"words\",|\"tokens\": 3,|{\"label\": 5, \"count\": 1},");
}

static bool run_manifest(sl_bytes input)
{
    bool fix_checksum = fuzz_consume_variant(&input) != VERBATIM;
    write_manifest(input, fix_checksum);
    return fuzz_exercise_store(fuzz_get_path("store").text);
}

const fuzz_target fuzz_manifest = {"manifest", 2048, seed_manifest, run_manifest, fuzz_mutate_number};
