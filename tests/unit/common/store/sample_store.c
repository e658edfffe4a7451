#include "tests/unit/common/store/sample_store.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/random.h"
#include "common/store/writer.h"
#include "tests/support/test.h"

static sl_status generate_value(const sample_store *sample, uint64_t record, sl_buffer *value,
                                sl_error *error)
{
    sl_random random = {.key = sl_random_hash(sample->seed, record)};
    size_t size = sample->min_size + sl_random_next_below(&random, sample->max_size - sample->min_size + 1);
    SL_TRY(sl_buffer_resize(value, size, error));
    for (size_t i = 0; i < size; i++)
        value->data[i] = (uint8_t)sl_random_next_bits(&random);
    return SL_OK;
}

const char *sample_store_get_key(uint64_t record)
{
    return test_format_string("%08" PRIu64 "_%0*d", record, (int)(record * 37 % 400), 0);
}

const char *sample_store_write(const sample_store *sample)
{
    static const char *const names[] = {"cat", "狗", "007"};
    const char *path = test_create_temp_path("store");
    sl_store_settings settings = {
        .backend = sample->backend, .shard_size = sample->shard_size, .class_names = names, .class_count = 3};
    sl_store_writer *writer = nullptr;
    sl_buffer value = {0};
    CHECK_OK(sl_store_create(path, &settings, &writer, &err));
    for (uint64_t record = 0; record < sample->records; record++) {
        const char *key = sample_store_get_key(record);
        sl_record_info info = {.key = {(const uint8_t *)key, strlen(key)},
                               .label = 2 - (int32_t)(record % 3),
                               .shape = {1, 2, 3}};
        CHECK_OK(generate_value(sample, record, &value, &err));
        CHECK_OK(sl_store_add(writer, &info, sl_buffer_get_bytes(&value), &err));
    }
    CHECK_OK(sl_store_finish(writer, &err));
    sl_store_writer_close(writer);
    sl_buffer_free(&value);
    return path;
}

sl_status sample_store_check(const sample_store *sample, sl_store *store, uint64_t record, sl_error *error)
{
    sl_buffer actual = {0}, expected = {0};
    sl_status status = generate_value(sample, record, &expected, error);
    if (status == SL_OK)
        status = sl_store_read(store, record, &actual, error);
    if (status == SL_OK &&
        (actual.size != expected.size || memcmp(actual.data, expected.data, actual.size) != 0))
        status = sl_fail(error, SL_INVALID, "record %" PRIu64 " has the wrong bytes", record);
    sl_buffer_free(&actual);
    sl_buffer_free(&expected);
    return status;
}
