#include <stdatomic.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/random.h"
#include "common/base/thread_pool.h"
#include "common/store/shard_cache.h"
#include "common/store/writer.h"
#include "tests/support/test.h"
#include "tests/unit/common/store/sample_store.h"

static sl_store *open_store(const char *path)
{
    sl_store *store = nullptr;
    CHECK_OK(sl_store_open(path, &store, &err));
    return store;
}

static sl_bytes string_to_bytes(const char *text)
{
    return (sl_bytes){(const uint8_t *)text, strlen(text)};
}

static void check_records(const sample_store *sample, sl_store *store)
{
    CHECK(sl_store_count_records(store) == sample->records);
    sl_buffer key = {0};
    for (uint64_t record = 0; record < sample->records; record++) {
        CHECK_OK(sample_store_check(sample, store, record, &err));
        CHECK_OK(sl_store_read_key(store, record, &key, &err));
        assert_string_equal((const char *)key.data, sample_store_get_key(record));
    }
    CHECK_FAILS(sl_store_read(store, sample->records, &key, &err), SL_INVALID, "has no record");
    sl_buffer_free(&key);
}

static uint64_t get_file_size(const char *directory, const char *name)
{
    sl_file *file = nullptr;
    uint64_t size = 0;
    CHECK_OK(sl_file_open(test_format_string("%s/%s", directory, name), &file, &err));
    CHECK_OK(sl_file_get_size(file, &size, &err));
    sl_file_close(file);
    return size;
}

static uint64_t get_directory_size(const char *directory)
{
    sl_directory_listing listing;
    uint64_t total = 0;
    CHECK_OK(sl_list_directory(directory, &listing, &err));
    for (size_t i = 0; i < listing.count; i++)
        total += get_file_size(directory, listing.entries[i].name);
    sl_directory_listing_free(&listing);
    return total;
}

static const char *const backends[] = {"lmdb", "leveldb"};

TEST(records_round_trip_and_shards_fill_within_the_size_limit)
{
    static const sample_store samples[] = {
        {1, 4000, 100000, 0, 40, nullptr},    {2, 600, 65536, 700, 900, nullptr},
        {3, 300, 90001, 1500, 2100, nullptr}, {4, 200, 120000, 4000, 4200, nullptr},
        {5, 500, 2200000, 0, 30000, nullptr}, {6, 7000, 3000000, 0, 1000, nullptr},
    };
    for (size_t i = 0; i < 2 * SL_COUNT(samples); i++) {
        sample_store sample = samples[i / 2];
        sample.backend = backends[i % 2];
        const char *path = sample_store_write(&sample);
        sl_store *store = open_store(path);
        const sl_manifest *manifest = sl_store_get_manifest(store);
        CHECK(manifest->shard_count > 1);
        for (size_t shard = 0; shard < manifest->shard_count; shard++) {
            const char *directory = test_format_string("%s/%s", path, sl_shard_format_name(shard).text);
            uint64_t data_size = get_file_size(directory, manifest->backend->data_file);
            CHECK(get_directory_size(directory) <= sample.shard_size &&
                  data_size == manifest->shards[shard].digest.bytes);
            CHECK(shard + 1 == manifest->shard_count || data_size > sample.shard_size * 7 / 10);
        }
        check_records(&sample, store);
        sl_store_close(store);
    }
}

TEST(a_shard_opens_as_a_bare_database_with_concurrent_readers)
{
    for (size_t i = 0; i < SL_COUNT(backends); i++) {
        sample_store sample = {.seed = 7, .records = 1500, .max_size = 5000, .backend = backends[i]};
        const char *path = test_format_string("%s/shard-00000", sample_store_write(&sample));
        sl_store *first = open_store(path), *second = open_store(path);
        CHECK(sl_store_get_summary(first)->bare);
        check_records(&sample, first);
        check_records(&sample, second);
        sl_store_close(first);
        sl_store_close(second);
    }
}

TEST(the_summary_is_independent_of_sharding)
{
    sl_store *single_shard = open_store(sample_store_write(&(sample_store){1, 100, 0, 500, 900, nullptr}));
    sl_store *multi_shard =
        open_store(sample_store_write(&(sample_store){1, 100, 50000, 500, 900, "leveldb"}));
    sl_store *other_seed = open_store(sample_store_write(&(sample_store){2, 100, 0, 500, 900, nullptr}));
    const sl_store_summary *summary = sl_store_get_summary(multi_shard);
    CHECK(summary->identity == sl_store_get_summary(single_shard)->identity);
    CHECK(summary->identity != sl_store_get_summary(other_seed)->identity);
    CHECK(summary->class_count == 3 && strcmp(summary->class_names[1], "狗") == 0);
    CHECK(summary->label_count == 3 && summary->labels[0].count == 33);
    CHECK(summary->labels[2].label == 2 && summary->labels[2].count == 34);
    CHECK(summary->shape.channels == 1 && summary->shape.height == 2 && summary->shape.width == 3);
    sl_store_close(single_shard);
    sl_store_close(multi_shard);
    sl_store_close(other_seed);
}

typedef struct shuffled_read {
    sample_store sample;
    sl_store *store;
    atomic_uint correct_count;
} shuffled_read;

static void read_shuffled_record(void *context, size_t task, int)
{
    shuffled_read *job = context;
    sl_error error;
    uint64_t record = sl_random_permute_index(1, task % job->sample.records, job->sample.records);
    job->correct_count += sample_store_check(&job->sample, job->store, record, &error) == SL_OK;
}

TEST(concurrent_reads_exceed_the_shard_cache_capacity)
{
    shuffled_read job = {.sample = {3, 400, 24576, 900, 1000, nullptr}};
    job.store = open_store(sample_store_write(&job.sample));
    CHECK(sl_store_get_manifest(job.store)->shard_count > SL_MAX_OPEN_SHARDS);
    sl_pool *pool = nullptr;
    CHECK_OK(sl_pool_open(4, &pool, &err));
    sl_pool_run(pool, 4000, read_shuffled_record, &job);
    CHECK(job.correct_count == 4000);
    sl_pool_close(pool);
    sl_store_close(job.store);
}

static sl_status check_second_record(void *context, uint64_t record, const sl_record_info *info, sl_error *)
{
    CHECK(record == 1 && info->source.size == 7 && memcmp(info->source.data, "a/b.jpg", 7) == 0);
    CHECK(info->original_id.size == 3 && memcmp(info->original_id.data, "042", 3) == 0);
    CHECK(info->shape.width == 500 && info->box_count == 2 && !info->boxes[0].difficult);
    CHECK(info->boxes[1].label == 9 && info->boxes[1].ymax == 0.75f && info->boxes[1].difficult);
    CHECK(info->boxes[1].original_id == INT64_C(900100259690));
    ++*(int *)context;
    return SL_OK;
}

TEST(the_index_keeps_sources_ids_and_boxes)
{
    const char *path = test_create_temp_path("photos");
    sl_record_box boxes[] = {{4, 0, 0, 1, 1, false, 0}, {9, 0.125f, 0.25f, 0.5f, 0.75f, true, 900100259690}};
    sl_record_info info = {string_to_bytes("0"),
                           string_to_bytes("a/b.jpg"),
                           string_to_bytes("042"),
                           -1,
                           {3, 375, 400},
                           boxes,
                           1};
    sl_store_writer *writer = nullptr;
    CHECK_OK(sl_store_create(path, &(sl_store_settings){.kind = SL_RECORD_ANNOTATED_DATUM}, &writer, &err));
    CHECK_OK(sl_store_add(writer, &info, string_to_bytes("first"), &err));
    info.key = string_to_bytes("1");
    info.shape.width = 500;
    info.box_count = 2;
    CHECK_OK(sl_store_add(writer, &info, string_to_bytes("second"), &err));
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);

    sl_store *store = open_store(path);
    const sl_store_summary *summary = sl_store_get_summary(store);
    CHECK(summary->kind == SL_RECORD_ANNOTATED_DATUM && summary->boxes == 3 && summary->shape.width == 0);
    CHECK(summary->label_count == 2 && summary->labels[0].label == 4 && summary->labels[0].count == 2);
    int visits = 0;
    CHECK_OK(sl_store_visit(store, 1, 1, check_second_record, &visits, &err));
    CHECK(visits == 1);
    sl_store_close(store);
}

TEST(a_rejected_record_leaves_no_store)
{
    const struct {
        const char *key;
        size_t size;
        const char *expected_text;
    } cases[] = {{"a", 1, "does not sort after"}, {"", 1, "1 to 511"}, {"c", 70000, "raise the shard size"}};
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        const char *path = test_create_temp_path("store");
        sl_store_writer *writer = nullptr;
        CHECK_OK(sl_store_create(path, &(sl_store_settings){.shard_size = 65536}, &writer, &err));
        CHECK_OK(sl_store_add(writer, &(sl_record_info){.key = string_to_bytes("b")},
                              string_to_bytes("value"), &err));
        sl_bytes value = {test_alloc(cases[i].size, 1), cases[i].size};
        CHECK_FAILS(
            sl_store_add(writer, &(sl_record_info){.key = string_to_bytes(cases[i].key)}, value, &err),
            SL_INVALID, cases[i].expected_text);
        sl_store_writer_close(writer);
        CHECK(sl_file_get_kind(path) == SL_ABSENT);
    }
}

TEST_MAIN(cmocka_unit_test(records_round_trip_and_shards_fill_within_the_size_limit),
          cmocka_unit_test(a_shard_opens_as_a_bare_database_with_concurrent_readers),
          cmocka_unit_test(the_summary_is_independent_of_sharding),
          cmocka_unit_test(concurrent_reads_exceed_the_shard_cache_capacity),
          cmocka_unit_test(the_index_keeps_sources_ids_and_boxes),
          cmocka_unit_test(a_rejected_record_leaves_no_store))
