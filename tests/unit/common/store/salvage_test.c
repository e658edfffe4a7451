#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/store/comparators.h"
#include "common/store/manifest.h"
#include "common/store/salvage.h"
#include "tests/support/test.h"
#include "tests/unit/common/store/sample_store.h"

enum { RECORD_COUNT = 300, ITERATION_COUNT = 60 };

typedef struct salvage_counts {
    sl_buffer values[RECORD_COUNT]; /* The original values. */
    uint64_t recovered, lost;
    bool loss_unknown;
} salvage_counts;

static sl_status count_recovered(void *context, const sl_salvaged_record *record, sl_error *)
{
    salvage_counts *counts = context;
    counts->recovered++;
    if (!record->verified)
        return SL_OK;
    char digits[9] = {0};
    CHECK(record->info.key.size > 8);
    uint64_t index = strtoull(memcpy(digits, record->info.key.data, 8), nullptr, 10);
    CHECK(index < RECORD_COUNT &&
          sl_bytes_compare(record->value, sl_buffer_get_bytes(&counts->values[index])) == 0);
    return SL_OK;
}

static sl_status count_lost(void *context, const sl_corruption *corruption, sl_error *)
{
    salvage_counts *counts = context;
    counts->lost += corruption->lost_count;
    counts->loss_unknown |= corruption->loss_unknown;
    return SL_OK;
}

static void run_salvage(const char *path, salvage_counts *counts)
{
    sl_manifest manifest;
    counts->recovered = counts->lost = counts->loss_unknown = 0;
    CHECK_OK(
        sl_store_salvage(path, &manifest, &(sl_salvage_visitor){count_recovered, count_lost, counts}, &err));
    sl_manifest_free(&manifest);
}

/* Any status is acceptable; the calls only must not crash. */
static void read_ignoring_errors(const char *path)
{
    sl_store *store;
    if (sl_store_open(path, &store, &err) != SL_OK)
        return;
    sl_buffer value = {0};
    for (uint64_t record = 0; record < sl_store_count_records(store); record += 7)
        (void)sl_store_read(store, record, &value, &err);
    sl_buffer_free(&value);
    sl_store_close(store);
}

static void overwrite_file(const char *path, const sl_buffer *content)
{
    sl_file *file = nullptr;
    CHECK_OK(sl_file_open_read_write(path, &file, &err));
    CHECK_OK(sl_file_write(file, content->data, content->size, &err));
    CHECK_OK(sl_file_truncate(file, content->size, &err));
    sl_file_close(file);
}

/* Truncates, or writes random bytes, mostly at the start of a page or the end of the file, where the metadata
 * is. */
static void corrupt_content(sl_buffer *content, sl_random *random)
{
    size_t offset = sl_random_next_below(random, content->size), choice = sl_random_next_below(random, 4);
    if (choice == 0)
        content->size = offset;
    else if (choice == 1)
        offset = offset / 4096 * 4096 + offset % 64;
    else if (choice == 2)
        offset = content->size - 1 - offset % SL_MIN(content->size, 200);
    for (size_t end = offset + 1 + sl_random_next_below(random, 40); offset < SL_MIN(end, content->size);
         offset++)
        content->data[offset] = (uint8_t)sl_random_next_bits(random);
}

static void run_corruption_sweep(const char *backend, const char *data_file)
{
    const char *path = sample_store_write(
        &(sample_store){.seed = 5, .records = RECORD_COUNT, .max_size = 200, .backend = backend});
    const char *shard = test_format_string("%s/shard-00000", path);
    const char *files[] = {test_format_string("%s/%s", shard, data_file),
                           test_format_string("%s.idx", shard)};
    salvage_counts *counts = test_alloc(1, sizeof *counts);
    sl_store *store = nullptr;
    CHECK_OK(sl_store_open(path, &store, &err));
    for (uint64_t record = 0; record < RECORD_COUNT; record++)
        CHECK_OK(sl_store_read(store, record, &counts->values[record], &err));
    sl_store_close(store);

    sl_random random = {.key = 5};
    sl_buffer original = {0}, corrupted = {0};
    uint64_t recovered_without_index = 0;
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        bool targets_index = iteration % 3 == 0;
        CHECK_OK(sl_read_file(files[targets_index], 1 << 24, &original, &err));
        CHECK_OK(sl_read_file(files[targets_index], 1 << 24, &corrupted, &err));
        corrupt_content(&corrupted, &random);
        overwrite_file(files[targets_index], &corrupted);
        run_salvage(path, counts);
        CHECK(counts->recovered + counts->lost == RECORD_COUNT && !counts->loss_unknown &&
              (!targets_index || !counts->lost));
        read_ignoring_errors(shard);
        run_salvage(shard, counts);
        CHECK(counts->recovered + counts->lost >= RECORD_COUNT || counts->loss_unknown);
        recovered_without_index += counts->recovered;
        overwrite_file(files[targets_index], &original);
    }
    CHECK(recovered_without_index > ITERATION_COUNT * RECORD_COUNT * 3 / 4 &&
          recovered_without_index < (uint64_t)ITERATION_COUNT * RECORD_COUNT);
    sl_buffer_free(&original);
    sl_buffer_free(&corrupted);
    for (size_t record = 0; record < RECORD_COUNT; record++)
        sl_buffer_free(&counts->values[record]);
}

TEST(every_lmdb_record_is_recovered_or_reported_lost)
{
    run_corruption_sweep("lmdb", "data.mdb");
}

TEST(every_leveldb_record_is_recovered_or_reported_lost)
{
    run_corruption_sweep("leveldb", "000002.sst");
}

TEST_MAIN(cmocka_unit_test(every_lmdb_record_is_recovered_or_reported_lost),
          cmocka_unit_test(every_leveldb_record_is_recovered_or_reported_lost))
