/* The traits and operand sizes of ops. */
#include <string.h>

#include "tests/support/test.h"
#include "train/ir/op.h"

TEST(every_kind_has_a_unique_name)
{
    for (int kind = 0; kind < SL_OP_COUNT; kind++) {
        CHECK(sl_op_traits_table[kind].name);
        for (int other = 0; other < kind; other++)
            assert_string_not_equal(sl_op_traits_table[kind].name, sl_op_traits_table[other].name);
    }
}

TEST(operand_sizes_follow_the_attributes)
{
    sl_window h = {.in = 7, .out = 5, .kernel = 3}, w = {.in = 4, .out = 3, .kernel = 2};
    sl_conv conv = {.batch = 2, .channels = 4, .out_channels = 6, .groups = 2, h, w};
    sl_rows rows = {.outer = 2, .rows = 5, .inner = 3, .index_count = 4};
    sl_affine affine = {.outer = 2, .channels = 3, .inner = 5};
    sl_heads heads = {.batch = 2, .priors = 5, .classes = 3, .shared_offsets = true};
    const struct {
        sl_op op;
        sl_op_sizes expected;
    } cases[] = {
        {{SL_OP_CONV, .conv = conv}, {{224, 72, 6, 16, 180}, {180, 12}}},
        {{SL_OP_CONV_BACKWARD_DATA, .conv = conv}, {{180, 72, 224, 16, 224}, {224, 4, 4}}},
        {{SL_OP_CONV_BACKWARD_WEIGHTS, .conv = conv}, {{180, 224, 0, 16}, {72, 6}}},
        {{SL_OP_POOL, .pool = {2, 4, h, w}}, {{224}, {120, 120}}},
        {{SL_OP_POOL_BACKWARD, .pool = {2, 4, h, w, .average = true}}, {{120}, {224}}},
        {{SL_OP_MATMUL, .matmul = {2, 3, 5}}, {{10, 15, 3}, {6}}},
        {{SL_OP_CONCAT, .concat = {2, {3, 0, 4}}}, {{6, 0, 8}, {14}}},
        {{SL_OP_SLICE, .slice = {2, 7, 1, 3}}, {{14}, {6}}},
        {{SL_OP_PERMUTE, .permute = {3, {2, 3, 5}}}, {{30}, {30}}},
        {{SL_OP_SUM, .rows = rows}, {{30}, {6}}},
        {{SL_OP_TILE, .rows = rows}, {{6}, {30}}},
        {{SL_OP_GATHER, .rows = rows}, {{30, 4}, {24}}},
        {{SL_OP_SCATTER, .rows = rows}, {{24, 4}, {30}}},
        {{SL_OP_TOP_K, .rows = rows}, {{30}, {24, 24}}},
        {{SL_OP_MOMENTS, .affine = affine}, {{30}, {6}}},
        {{SL_OP_AFFINE, .affine = affine}, {{30, 6, 3, 3, 30}, {30}}},
        {{SL_OP_AFFINE_SUMS, .affine = affine}, {{30, 30, 6}, {3, 3}}},
        {{SL_OP_SOFTMAX_LOSS, .classes = {2, 3, 5}}, {{30, 10}, {1}}},
        {{SL_OP_MULTIBOX_LOSS, .multibox = {heads, .box_rows = 6}}, {{40, 30, 40, 48, 10}, {1}}},
        {{SL_OP_DETECT, .detect = {heads, .keep_top_k = 4}}, {{40, 30, 40}, {56}}},
        {{SL_OP_UPDATE, .update = {9}}, {{9, 2, 1}, {9, 9, 9}}},
    };
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        sl_op_sizes actual = sl_op_get_sizes(&cases[i].op);
        if (memcmp(&actual, &cases[i].expected, sizeof actual) != 0)
            FAIL("unexpected operand sizes for '%s'", sl_op_traits_table[cases[i].op.kind].name);
    }
}

TEST(an_overflowing_size_saturates)
{
    sl_op op = {.kind = SL_OP_PERMUTE, .permute = {4, {1 << 16, 1 << 16, 1 << 16, 1 << 16}}};
    CHECK(sl_op_get_sizes(&op).out[0] == SIZE_MAX); /* 2^64 would wrap to 0. */
}

TEST_MAIN(cmocka_unit_test(every_kind_has_a_unique_name),
          cmocka_unit_test(operand_sizes_follow_the_attributes),
          cmocka_unit_test(an_overflowing_size_saturates))
