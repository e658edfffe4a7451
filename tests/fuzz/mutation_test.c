/* A short, deterministic run of every fuzz target. It does not need libFuzzer. */
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/test.h"

enum { MUTANT_COUNT = 200, MAX_MUTATIONS = 3, MAX_REMOVED_BYTES = 8 };

static sl_bytes choose_item(const fuzz_list *list, sl_random *random)
{
    return list->items[sl_random_next_below(random, list->count)];
}

/* Prefers nonzero bytes, since binary seeds are mostly padding. */
static size_t choose_offset(const sl_buffer *input, sl_random *random)
{
    size_t offset = sl_random_next_below(random, input->size);
    for (int attempt = 0; attempt < 16 && !input->data[offset]; attempt++)
        offset = sl_random_next_below(random, input->size);
    return offset;
}

static void mutate_bytes(sl_buffer *input, const fuzz_list *dictionary, sl_random *random)
{
    enum { FLIP, OVERWRITE, INSERT, REMOVE, TRUNCATE, MUTATION_KIND_COUNT };
    size_t offset = choose_offset(input, random), remaining = input->size - offset;
    sl_bytes token = choose_item(dictionary, random);
    size_t removed = sl_random_next_below(random, SL_MIN(remaining, MAX_REMOVED_BYTES));
    switch (sl_random_next_below(random, MUTATION_KIND_COUNT)) {
    case FLIP:
        input->data[offset] ^= (uint8_t)(1 << sl_random_next_below(random, 8));
        break;
    case OVERWRITE:
        memcpy(input->data + offset, token.data, SL_MIN(token.size, remaining));
        break;
    case INSERT:
        fuzz_splice(input, offset, 0, token);
        break;
    case REMOVE:
        fuzz_splice(input, offset, removed, (sl_bytes){0});
        break;
    default:
        fuzz_splice(input, offset + 1, remaining - 1, (sl_bytes){0});
    }
}

static bool accepts_mutant(const fuzz_target *target, sl_bytes seed, const fuzz_list *dictionary,
                           sl_random *random)
{
    sl_buffer input = {0};
    fuzz_append(&input, seed.data, seed.size);
    for (uint64_t mutation_count = 1 + sl_random_next_below(random, MAX_MUTATIONS); mutation_count;
         mutation_count--)
        if (target->custom_mutator && sl_random_next_below(random, 2))
            target->custom_mutator(&input, random);
        else
            mutate_bytes(&input, dictionary, random);
    /* An exact-size allocation lets the sanitizer detect any read past the end. */
    uint8_t *exact_size_copy = realloc(input.data, input.size);
    CHECK(exact_size_copy);
    bool accepted = target->run((sl_bytes){exact_size_copy, input.size});
    free(exact_size_copy);
    return accepted;
}

static void check_target(const fuzz_target *target)
{
    const char *directory = test_create_temp_path(target->name);
    CHECK_OK(sl_make_directories(directory, &err));
    fuzz_list seeds = {0}, dictionary = {0};
    fuzz_init_target(target, directory, &seeds, &dictionary);
    for (size_t i = 0; i < seeds.count; i++)
        if (seeds.items[i].size > target->max_size || !target->run(seeds.items[i]))
            FAIL("%s rejects its seed %zu: %s", target->name, i, fuzz_error.message);
    sl_random random = {.key = sl_random_derive_key(0, target->name)};
    int accepted = 0;
    for (int i = 0; i < MUTANT_COUNT; i++)
        accepted += accepts_mutant(target, choose_item(&seeds, &random), &dictionary, &random);
    if (!accepted || accepted == MUTANT_COUNT)
        FAIL("%s accepts %d of %d mutants", target->name, accepted, MUTANT_COUNT);
    fuzz_list_free(&seeds);
    fuzz_list_free(&dictionary);
}

TEST(every_target_accepts_its_seeds_and_survives_their_mutants)
{
    for (const fuzz_target *const *target = fuzz_targets; *target; target++)
        check_target(*target);
}

TEST_MAIN(cmocka_unit_test(every_target_accepts_its_seeds_and_survives_their_mutants))
