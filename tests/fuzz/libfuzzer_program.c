/* libFuzzer entry points, for campaign.py. SHARDLINE_FUZZER names the target, and SHARDLINE_FUZZ_DIRECTORY an
 * empty directory for its working files, seed corpus and dictionary. Without them, lists the targets and
 * their max input sizes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const fuzz_target *target;

static void write_seeds(const fuzz_list *seeds)
{
    REQUIRE_OK(sl_make_directories(fuzz_get_path("seeds").text, &fuzz_error));
    for (size_t i = 0; i < seeds->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "seeds/%zu", i);
        fuzz_write_file(name, seeds->items[i]);
    }
}

static void write_dictionary(const fuzz_list *dictionary)
{
    sl_buffer text = {0};
    for (size_t i = 0; i < dictionary->count; i++) {
        fuzz_append(&text, "\"", 1);
        for (size_t offset = 0; offset < dictionary->items[i].size; offset++)
            REQUIRE_OK(sl_buffer_printf(&text, &fuzz_error, "\\x%02x", dictionary->items[i].data[offset]));
        fuzz_append(&text, "\"\n", 2);
    }
    fuzz_write_file("dictionary", sl_buffer_get_bytes(&text));
    sl_buffer_free(&text);
}

int LLVMFuzzerInitialize(int *, char ***)
{
    const char *name = getenv("SHARDLINE_FUZZER"), *directory = getenv("SHARDLINE_FUZZ_DIRECTORY");
    for (const fuzz_target *const *candidate = fuzz_targets; *candidate; candidate++) {
        if (!name || !directory)
            printf("%s %zu\n", (*candidate)->name, (*candidate)->max_size);
        else if (strcmp(name, (*candidate)->name) == 0)
            target = *candidate;
    }
    if (!target)
        exit(name ? EXIT_FAILURE : EXIT_SUCCESS);
    fuzz_list seeds = {0}, dictionary = {0};
    fuzz_init_target(target, directory, &seeds, &dictionary);
    write_seeds(&seeds);
    write_dictionary(&dictionary);
    fuzz_list_free(&seeds);
    fuzz_list_free(&dictionary);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run((sl_bytes){data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    sl_random random = {.key = seed};
    if (!target->custom_mutator || sl_random_next_below(&random, 2))
        return LLVMFuzzerMutate(data, size, max_size);
    sl_buffer input = {0};
    fuzz_append(&input, data, size);
    target->custom_mutator(&input, &random);
    size = SL_MIN(input.size, max_size);
    memcpy(data, input.data, size);
    sl_buffer_free(&input);
    return size;
}
