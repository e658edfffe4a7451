#include "common/base/random.h"

#include "tests/support/test.h"

TEST(the_generator_matches_splitmix64)
{
    assert_int_equal(sl_random_hash(0, 0), 0xe220a8397b1dcdafu);
    assert_int_equal(sl_random_hash(0, 1), 0x6e789e6aa1b965f4u);
    CHECK(sl_random_derive_key(1, "ab") != sl_random_derive_key(1, "ba"));
}

TEST(a_shuffle_is_a_permutation)
{
    static const uint64_t counts[] = {1, 2, 3, 63, 64, 65, 1000, 4097, 60000};
    for (size_t c = 0; c < SL_COUNT(counts); c++) {
        bool *seen = test_alloc(counts[c], sizeof *seen);
        for (uint64_t position = 0; position < counts[c]; position++) {
            uint64_t item = sl_random_permute_index(c, position, counts[c]);
            CHECK(item < counts[c] && !seen[item]);
            seen[item] = true;
        }
    }
}

TEST(adjacent_pairs_of_a_shuffle_are_uniform)
{
    enum { ITEM_COUNT = 10, PAIR_COUNT = ITEM_COUNT * (ITEM_COUNT - 1), SAMPLES_PER_PAIR = 300 };
    int seen[ITEM_COUNT][ITEM_COUNT] = {0};
    for (uint64_t i = 0; i < PAIR_COUNT * SAMPLES_PER_PAIR; i++) {
        uint64_t key = sl_random_hash(7, i);
        seen[sl_random_permute_index(key, 0, ITEM_COUNT)][sl_random_permute_index(key, 1, ITEM_COUNT)]++;
    }
    double chi_squared = 0;
    for (int a = 0; a < ITEM_COUNT; a++)
        for (int b = 0; b < ITEM_COUNT; b++)
            chi_squared += a == b ? 0
                                  : (double)(seen[a][b] - SAMPLES_PER_PAIR) *
                                        (seen[a][b] - SAMPLES_PER_PAIR) / SAMPLES_PER_PAIR;
    CHECK_NEAR(chi_squared, PAIR_COUNT - 1, 50); /* Nearly four standard deviations. */
}

TEST(distributions_have_the_expected_moments)
{
    enum { SAMPLE_COUNT = 100000 };
    sl_random random = {.key = 8};
    double uniform_sum = 0, normal_sum = 0, normal_squares = 0;
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        float uniform = sl_random_next_uniform(&random, 2, 4), normal = sl_random_next_normal(&random);
        CHECK(uniform >= 2 && uniform <= 4);
        uniform_sum += uniform;
        normal_sum += normal;
        normal_squares += normal * normal;
    }
    CHECK_NEAR(uniform_sum / SAMPLE_COUNT, 3, 0.01);
    CHECK_NEAR(normal_sum / SAMPLE_COUNT, 0, 0.015);
    CHECK_NEAR(normal_squares / SAMPLE_COUNT, 1, 0.02);
}

TEST_MAIN(cmocka_unit_test(the_generator_matches_splitmix64), cmocka_unit_test(a_shuffle_is_a_permutation),
          cmocka_unit_test(adjacent_pairs_of_a_shuffle_are_uniform),
          cmocka_unit_test(distributions_have_the_expected_moments))
