#include "common/base/files.h"
#include "common/base/random.h"
#include "common/store/verify.h"
#include "tests/support/test.h"
#include "tests/unit/common/store/sample_store.h"

static void flip_bit(const char *path, uint64_t bit)
{
    sl_file *file = nullptr;
    uint8_t byte = 0;
    CHECK_OK(sl_file_open_read_write(path, &file, &err));
    CHECK_OK(sl_file_read_at(file, bit / 8, &byte, 1, &err));
    byte ^= 1 << bit % 8;
    CHECK_OK(sl_file_seek(file, bit / 8, &err));
    CHECK_OK(sl_file_write(file, &byte, 1, &err));
    sl_file_close(file);
}

static size_t get_file_size(const char *path)
{
    sl_buffer content = {0};
    CHECK_OK(sl_read_file(path, 1 << 24, &content, &err));
    size_t size = content.size;
    sl_buffer_free(&content);
    return size;
}

static sl_status fail_on_error(void *, const char *message, sl_error *error)
{
    return sl_fail(error, SL_CORRUPT, "%s", message);
}

static sl_status verify_store(const char *path)
{
    sl_store *store;
    SL_TRY(sl_store_open(path, &store, &err));
    sl_status status = sl_store_verify_shard(store, 0, nullptr, fail_on_error, nullptr, &err);
    sl_store_close(store);
    return status;
}

TEST(every_byte_of_the_manifest_and_index_is_checksummed)
{
    const char *store = sample_store_write(&(sample_store){.seed = 1, .records = 3, .max_size = 100});
    const char *names[] = {"manifest.json", "shard-00000.idx"};
    for (size_t i = 0; i < SL_COUNT(names); i++) {
        const char *path = test_format_string("%s/%s", store, names[i]);
        for (size_t offset = 0, size = get_file_size(path); offset < size; offset++) {
            flip_bit(path, offset * 8 + offset % 8);
            CHECK_FAILS(verify_store(store), SL_CORRUPT, names[i]);
            flip_bit(path, offset * 8 + offset % 8);
        }
    }
    CHECK_OK(verify_store(store));
}

static sl_status read_all_records(const char *path)
{
    sl_store *store;
    SL_TRY(sl_store_open(path, &store, &err));
    sl_buffer value = {0};
    sl_status status = SL_OK;
    for (uint64_t record = 0; record < sl_store_count_records(store) && status == SL_OK; record++)
        status = sl_store_read(store, record, &value, &err);
    sl_buffer_free(&value);
    sl_store_close(store);
    return status;
}

TEST(a_corrupt_bare_database_returns_an_error)
{
    const char *store = sample_store_write(&(sample_store){.seed = 2, .records = 20, .max_size = 3000});
    const char *shard = test_format_string("%s/shard-00000", store),
               *path = test_format_string("%s/data.mdb", shard);
    size_t page_count = get_file_size(path) / 4096;
    sl_random random = {.key = 2};
    int rejected_count = 0;
    for (int iteration = 0; iteration < 3000; iteration++) {
        /* Headers and the offsets of nodes are at the start of a page. */
        uint64_t bit = sl_random_next_below(&random, page_count) * 4096 * 8;
        bit += sl_random_next_below(&random, iteration % 2 ? 4096 * 8 : iteration % 4 ? 152 * 8 : 32 * 8);
        flip_bit(path, bit);
        sl_status status = read_all_records(shard);
        /* A corrupt meta page can also make the database's initial, empty snapshot look like the latest. */
        if (status != SL_OK && status != SL_CORRUPT && status != SL_UNSUPPORTED)
            CHECK_FAILS(status, SL_INVALID, "holds no records");
        rejected_count += status != SL_OK;
        flip_bit(path, bit);
    }
    CHECK(rejected_count > 50);
}

TEST_MAIN(cmocka_unit_test(every_byte_of_the_manifest_and_index_is_checksummed),
          cmocka_unit_test(a_corrupt_bare_database_returns_an_error))
