/* Fuzz target for our parsers of LMDB pages and of LevelDB tables and logs. */
#include <string.h>

#include "common/base/files.h"
#include "common/store/leveldb.h"
#include "tests/fuzz/checksum_fixup.h"
#include "tests/fuzz/store_driver.h"

/* In LevelDB inputs, this marker ends each chunk that gets a checksum. Bytes after the last marker are copied
 * verbatim. */
#define CHECKSUM_MARKER "@@"

enum { LMDB, TABLE, LOG, VARIANT_COUNT };
/* liblmdb's pages are eight times as large, and mostly empty. */
enum { PAGE_BYTES = 512, PAGE_COUNT = 6, META_PAGE = 8, BRANCH_PAGE = 1, LEAF_PAGE = 2, OVERFLOW_PAGE = 4 };

static void store_integer(uint8_t *destination, uint64_t value, size_t size)
{
    memcpy(destination, &value, size);
}

/* Each node starts with its value size or child page number, its flags, and its key size. */
static uint8_t *init_page(uint8_t *file, uint64_t number, int kind, const sl_bytes *nodes, size_t count)
{
    uint8_t *page = file + number * PAGE_BYTES;
    size_t end = PAGE_BYTES;
    for (size_t i = 0; i < count; i++) {
        end -= nodes[i].size;
        memcpy(page + end, nodes[i].data, nodes[i].size);
        store_integer(page + 16 + 2 * i, end, 2);
    }
    store_integer(page, number, 8);
    store_integer(page + 10, (uint64_t)kind, 2);
    store_integer(page + 12, 16 + 2 * count, 2);
    store_integer(page + 14, end, 2);
    return page;
}

static void add_lmdb_seed(fuzz_list *seeds)
{
    enum {
        MAGIC_OFFSET = 16,
        PAGE_SIZE_OFFSET = 40,
        DEPTH_OFFSET = 94,
        RECORD_COUNT_OFFSET = 120,
        ROOT_OFFSET = 128
    };
    uint8_t file[PAGE_COUNT * PAGE_BYTES] = {0};
    for (uint64_t number = 0; number < 2; number++) {
        uint8_t *meta = init_page(file, number, META_PAGE, nullptr, 0);
        store_integer(meta + MAGIC_OFFSET, 0x1beefc0de, 8);
        store_integer(meta + PAGE_SIZE_OFFSET, PAGE_BYTES, 4);
        store_integer(meta + DEPTH_OFFSET, 2, 2);
        store_integer(meta + RECORD_COUNT_OFFSET, 3, 8);
        store_integer(meta + ROOT_OFFSET, 2, 8);
    }
    const sl_bytes nodes[] = {FUZZ_BYTES("\3\0\0\0\0\0\0\0"), FUZZ_BYTES("\4\0\0\0\0\0\2\0k3"),
                              FUZZ_BYTES("\2\0\0\0\0\0\2\0k1v1"), FUZZ_BYTES("\2\0\0\0\0\0\2\0k2v2"),
                              FUZZ_BYTES("\0\1\0\0\1\0\2\0k3\5\0\0\0\0\0\0\0")};
    init_page(file, 2, BRANCH_PAGE, nodes, 2);
    init_page(file, 3, LEAF_PAGE, nodes + 2, 2);
    init_page(file, 4, LEAF_PAGE, nodes + 4, 1);
    init_page(file, 5, OVERFLOW_PAGE, nullptr, 0);
    fuzz_add_variant(seeds, LMDB, (sl_bytes){file, sizeof file});
}

#define TAG "\1\1\0\0\0\0\0\0"
#define RESTARTS "\0\0\0\0\1\0\0\0"

static void seed_databases(fuzz_list *seeds, fuzz_list *dictionary)
{
    add_lmdb_seed(seeds);
    /* An uncompressed block, a Snappy block, their index block, and the footer. */
    fuzz_add_variant(seeds, TABLE,
                     FUZZ_BYTES("\0\x0a\1k1" TAG "v\1\x09\1x" TAG "w" RESTARTS "\0" CHECKSUM_MARKER
                                "\x15\x50\0\x09\1m" TAG "v" RESTARTS "\1" CHECKSUM_MARKER
                                "\0\1\2l\0\x23\0\1\2n\x28\x17" RESTARTS "\0" CHECKSUM_MARKER
                                "\0\0\x44\x14--------------------------------------------"));
    /* An unfragmented write batch, and one in two fragments. */
    fuzz_add_variant(seeds, LOG,
                     FUZZ_BYTES("\1" TAG "\2\0\0\0\1\1k\1v\0\1j" CHECKSUM_MARKER "\2" TAG
                                "\1\0\0\0\1\1m" CHECKSUM_MARKER "\4\1v" CHECKSUM_MARKER));
    fuzz_add_tokens(dictionary, CHECKSUM_MARKER
                    "|\xff\xff|\xff\xff\xff\xff|\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01|\x02|\x03");
    REQUIRE_OK(sl_make_directories(fuzz_get_path("lmdb").text, &fuzz_error));
    REQUIRE_OK(sl_make_directories(fuzz_get_path("table").text, &fuzz_error));
    REQUIRE_OK(sl_make_directories(fuzz_get_path("log").text, &fuzz_error));
}

static sl_status record_block_corruption(void *corrupt, const sl_corruption *corruption, sl_error *)
{
    *(bool *)corrupt |= strstr(corruption->message, "in the block at") != nullptr;
    return SL_OK;
}

/* The directory has no LevelDB manifest, so libleveldb fails immediately and our own parser reads the
 * file. */
static bool salvage_leveldb(sl_bytes input, bool is_log)
{
    sl_buffer file = {0};
    for (size_t remaining; (remaining = input.size);) {
        sl_bytes chunk = fuzz_consume_until(&input, CHECKSUM_MARKER);
        if (chunk.size == remaining)
            fuzz_append(&file, chunk.data, chunk.size);
        else
            (is_log ? append_leveldb_log_fragment : append_leveldb_table_block)(&file, chunk);
    }
    fuzz_write_file(is_log ? "log/1.log" : "table/1.ldb", sl_buffer_get_bytes(&file));
    sl_buffer_free(&file);
    sl_path directory = fuzz_get_path(is_log ? "log" : "table");
    bool corrupt = false;
    sl_salvage_visitor visitor = fuzz_create_salvage_visitor(&corrupt);
    visitor.on_corruption = record_block_corruption;
    REQUIRE_OK(sl_leveldb_backend.salvage(directory.text, &visitor, &fuzz_error));
    return sl_leveldb_backend.check_bare(directory.text, &fuzz_error) == SL_OK && !corrupt;
}

static bool run_databases(sl_bytes input)
{
    int variant = fuzz_consume_variant(&input) % VARIANT_COUNT;
    if (variant != LMDB)
        return salvage_leveldb(input, variant == LOG);
    fuzz_write_file("lmdb/data.mdb", input);
    return fuzz_exercise_store(fuzz_get_path("lmdb").text);
}

const fuzz_target fuzz_databases = {"databases", 8192, seed_databases, run_databases, nullptr};
