#include <string.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/base/random.h"
#include "tests/support/test.h"

TEST(arena_blocks_are_zeroed_aligned_and_disjoint)
{
    enum { BLOCK_COUNT = 250 };
    sl_arena arena = {0};
    sl_random random = {.key = 6};
    uint8_t *blocks[BLOCK_COUNT];
    size_t sizes[BLOCK_COUNT];
    for (int i = 0; i < BLOCK_COUNT; i++) {
        sizes[i] = sl_random_next_below(&random, i % 10 ? 900 : 50000);
        blocks[i] = sl_arena_alloc(&arena, sizes[i], 1);
        CHECK(blocks[i] && (uintptr_t)blocks[i] % 16 == 0);
        for (size_t offset = 0; offset < sizes[i]; offset++)
            blocks[i][offset] += (uint8_t)(i + 1);
    }
    for (int i = 0; i < BLOCK_COUNT; i++)
        for (size_t offset = 0; offset < sizes[i]; offset++)
            CHECK(blocks[i][offset] == i + 1);
    sl_arena_free(&arena);
    assert_string_equal(sl_arena_printf(&arena, "%s-%d", sl_arena_strndup(&arena, "abc", 2), 7), "ab-7");
    sl_arena_free(&arena);
}

TEST(a_buffer_grows_and_stays_nul_terminated)
{
    sl_buffer buffer = {0};
    for (int i = 0; i < 500; i++) {
        CHECK_OK(sl_buffer_printf(&buffer, &err, "%03d", i));
        CHECK_OK(sl_buffer_append(&buffer, ",", 1, &err));
    }
    assert_int_equal(strlen((char *)buffer.data), 2000);
    CHECK_OK(sl_buffer_resize(&buffer, 7, &err));
    assert_string_equal((char *)buffer.data, "000,001");
    sl_buffer_free(&buffer);
}

TEST(overflowing_sizes_are_rejected)
{
    sl_arena arena = {0};
    CHECK(!sl_arena_alloc(&arena, SIZE_MAX / 2, 4) && !sl_arena_alloc(&arena, SIZE_MAX - 3, 1));
    sl_buffer buffer = {0};
    CHECK_OK(sl_buffer_append(&buffer, "ab", 2, &err));
    CHECK_FAILS(sl_buffer_append(&buffer, "", SIZE_MAX - 1, &err), SL_NO_MEMORY, "memory");
    assert_string_equal((char *)buffer.data, "ab");
    sl_buffer_free(&buffer);
}

TEST_MAIN(cmocka_unit_test(arena_blocks_are_zeroed_aligned_and_disjoint),
          cmocka_unit_test(a_buffer_grows_and_stays_nul_terminated),
          cmocka_unit_test(overflowing_sizes_are_rejected))
