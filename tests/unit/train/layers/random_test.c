/* Random nets and solvers give stock Caffe's results on every backend. SHARDLINE_CASES names a file to use in
 * place of the recorded sample. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/train/backend/cuda/test_gpu.h"
#include "tests/unit/train/layers/cases.h"

static test_cases get_cases(void)
{
    static test_cases cached;
    const char *path = getenv("SHARDLINE_CASES");
    if (!cached.count)
        cached = test_cases_read(path ? path : "tests/unit/train/layers/random_nets.txt");
    CHECK(cached.count >= 100);
    return cached;
}

/* Runs every `stride`th case in [first, end), prints each mismatch, and closes the device. */
static size_t count_differences(sl_net_options options, const char *name, size_t first, size_t end,
                                size_t stride)
{
    size_t count = 0;
    for (size_t i = first; i < SL_MIN(end, get_cases().count); i += stride) {
        const char *text = get_cases().texts[i], *difference = test_case_compare_with_caffe(text, options);
        const char *case_name = strchr(text, '\'') + 1;
        if (difference)
            printf("# %s, %.*s: %s\n", name, (int)strcspn(case_name, "'"), case_name, difference);
        count += difference != nullptr;
    }
    sl_device_close(options.device);
    return count;
}

TEST(every_backend_agrees_with_caffe)
{
    size_t differences = 0;
    for (const sl_backend *const *backend = sl_backends; *backend; backend++) {
        if ((*backend)->is_available && !(*backend)->is_available())
            continue;
        sl_net_options options = {0};
        CHECK_OK(sl_device_open_backend(*backend, &(sl_device_options){.threads = 2}, &options.device, &err));
        differences += count_differences(options, (*backend)->name, 0, SIZE_MAX, 1);
    }
    assert_int_equal(differences, 0);
}

TEST(nets_without_passes_agree_with_caffe)
{
    sl_net_options options = {.skipped_passes = SL_ALL_PASSES};
    assert_int_equal(count_differences(options, "without passes", 0, SIZE_MAX, 1), 0);
}

TEST(cuda_agrees_with_caffe)
{
    enum { STRIDE = 3, CASES_PER_DEVICE = 10 * STRIDE }; /* Each cached plan slows the simulator. */
    size_t differences = 0;
    for (size_t first = 0; first < get_cases().count; first += CASES_PER_DEVICE) {
        sl_net_options options = {.device = test_open_gpu((sl_device_options){.format = SL_FP32})};
        differences += count_differences(options, "cuda", first, first + CASES_PER_DEVICE, STRIDE);
    }
    assert_int_equal(differences, 0);
}

/* Mutation test: changes a setting slightly while keeping Caffe's recorded results. */
TEST(small_injected_faults_are_detected)
{
    static const char *const mutations[][2] = {{"momentum: 0.9 ", "momentum: 0.89 "},
                                               {"weight_decay: 0.3 ", "weight_decay: 0.31 "},
                                               {"loss_weight: 0.5 ", "loss_weight: 0.501 "},
                                               {"type: 'ReLU'", "type: 'ELU'"}};
    for (size_t f = 0; f < SL_COUNT(mutations); f++) {
        size_t injected_count = 0, detected_count = 0;
        for (size_t i = 0; i < get_cases().count; i++) {
            const char *text = get_cases().texts[i], *position = strstr(text, mutations[f][0]);
            if (!position)
                continue;
            text = test_format_string("%.*s%s%s", (int)(position - text), text, mutations[f][1],
                                      position + strlen(mutations[f][0]));
            injected_count++;
            detected_count += test_case_compare_with_caffe(text, (sl_net_options){0}) != nullptr;
        }
        if (detected_count <= injected_count / 2)
            FAIL("%s was detected in only %zu of %zu cases", mutations[f][1], detected_count, injected_count);
    }
}

TEST_MAIN(cmocka_unit_test(every_backend_agrees_with_caffe),
          cmocka_unit_test(nets_without_passes_agree_with_caffe), cmocka_unit_test(cuda_agrees_with_caffe),
          cmocka_unit_test(small_injected_faults_are_detected))
