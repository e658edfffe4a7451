/* Seeded random operations on each table, compared with an array that is indexed by the key's number. */
#include "common/base/hash_table.h"

#include "common/base/random.h"
#include "tests/support/test.h"

enum { SEED_COUNT = 32, KEY_COUNT = 2048, OPERATION_COUNT = 3 * KEY_COUNT };

/* Distinct for each number. The seed selects a stride, so that keys differ only in their low or high bits. */
static uint64_t make_key(uint64_t seed, size_t number, int bit_count)
{
    uint64_t key = (uint64_t)number << seed * (bit_count - 11) / (SEED_COUNT - 1);
    return seed % 2 ? key : -key;
}

static void check_load_factor(const sl_hash_table *table)
{
    assert_in_range(table->capacity, 2 * table->count, SL_MAX(64, 4 * table->count));
}

TEST(a_set_inserts_each_key_once)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        sl_random random = {.key = seed};
        sl_hash_set set = {};
        bool present[KEY_COUNT] = {};
        for (size_t i = 0; i < OPERATION_COUNT; i++) {
            size_t number = i % 1000 ? sl_random_next_below(&random, KEY_COUNT) : 0;
            bool inserted;
            CHECK_OK(sl_hash_set_insert(&set, make_key(seed, number, 64), &inserted, &err));
            assert_int_equal(inserted, !present[number]);
            present[number] = true;
            check_load_factor(&set.table);
        }
        sl_hash_set_free(&set);
        CHECK(!set.has_zero && !set.table.count);
    }
}

TEST(an_index_map_returns_the_latest_index)
{
    const uint32_t indices[] = {0, 1, 77, SL_INDEX_MAP_ABSENT - 1};
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        sl_random random = {.key = seed};
        sl_index_map map = {};
        uint32_t expected[KEY_COUNT];
        for (size_t i = 0; i < KEY_COUNT; i++)
            expected[i] = SL_INDEX_MAP_ABSENT;
        for (size_t i = 0; i < OPERATION_COUNT; i++) {
            size_t number = i % 100 ? sl_random_next_below(&random, KEY_COUNT) : 0;
            int32_t key = (int32_t)make_key(seed, number, 32);
            assert_int_equal(sl_index_map_get(&map, key), expected[number]);
            expected[number] = indices[sl_random_next_below(&random, SL_COUNT(indices))];
            CHECK_OK(sl_index_map_put(&map, key, expected[number], &err));
            check_load_factor(&map.table);
        }
        sl_index_map_free(&map);
        assert_int_equal(sl_index_map_get(&map, 0), SL_INDEX_MAP_ABSENT);
    }
}

TEST(a_string_map_compares_keys_by_content)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        sl_random random = {.key = seed};
        sl_arena arena = {};
        sl_string_map map = {};
        void *expected[KEY_COUNT] = {};
        for (size_t i = 0; i < OPERATION_COUNT; i++) {
            size_t number = sl_random_next_below(&random, KEY_COUNT);
            char *key = sl_arena_printf(&arena, "%.0zu", number); /* Number 0 is the empty string. */
            CHECK(key);
            assert_ptr_equal(sl_string_map_get(&map, key), expected[number]);
            expected[number] = sl_random_next_below(&random, 8) ? key : nullptr;
            CHECK_OK(sl_string_map_put(&map, &arena, key, expected[number], &err));
            check_load_factor(&map.table);
        }
        sl_arena_free(&arena);
    }
}

TEST(a_failed_allocation_leaves_the_table_unchanged)
{
    /* The arena rejects the doubled capacity, before any slot is read. */
    const sl_hash_table full = {.count = SIZE_MAX / 8 + 1, .capacity = SIZE_MAX / 4 + 1};
    sl_string_map map = {full};
    sl_arena arena = {};
    CHECK_FAILS(sl_string_map_put(&map, &arena, "key", nullptr, &err), SL_NO_MEMORY, "out of memory");
    assert_memory_equal(&map.table, &full, sizeof full);
}

TEST_MAIN(cmocka_unit_test(a_set_inserts_each_key_once),
          cmocka_unit_test(an_index_map_returns_the_latest_index),
          cmocka_unit_test(a_string_map_compares_keys_by_content),
          cmocka_unit_test(a_failed_allocation_leaves_the_table_unchanged))
