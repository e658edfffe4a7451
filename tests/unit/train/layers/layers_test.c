/* Every net of nets.txt: against Caffe, against finite differences, and against itself on other backends. */
#include <math.h>
#include <string.h>

#include "tests/unit/train/layers/cases.h"
#include "tests/unit/train/layers/gradient_check.h"

static const sl_net_options training = {.phase = CAFFE__PHASE__TRAIN, .backward = true};

/* Calls `check_net` with the text of each net. */
static void for_each_net(void (*check_net)(const char *text))
{
    test_cases cases = test_cases_read("tests/unit/train/layers/nets.txt");
    CHECK(cases.count > 30);
    for (size_t i = 0; i < cases.count; i++)
        check_net(cases.texts[i]);
}

static test_results run_case(const char *text, sl_net_options options)
{
    test_results results;
    CHECK_OK(test_case_run(text, options, &results));
    return results;
}

static void check_against_caffe(const char *text)
{
    const char *difference =
        strstr(text, "# Not recorded") ? nullptr : test_case_compare_with_caffe(text, training);
    if (difference)
        FAIL("%s\n%s", difference, text);
}

TEST(outputs_and_gradients_match_caffe)
{
    for_each_net(check_against_caffe);
}

static void check_gradients(const char *text)
{
    test_net net = test_net_open(text, training);
    gradient_report report = check_net_gradients(&net);
    test_net_close(&net);
    /* A deliberately stopped gradient proves that the checker detects errors. */
    bool stops_gradient = strstr(text, "propagate_down");
    if (report.checked_count == 0 || (report.mismatch_count > 0) != stops_gradient ||
        report.kink_count > report.checked_count / 3)
        FAIL("of %zu values, %zu at kinks and %zu mismatched: %s\n%s", report.checked_count,
             report.kink_count, report.mismatch_count, report.mismatch_count ? report.first_mismatch : "",
             text);
}

TEST(gradients_match_finite_differences)
{
    for_each_net(check_gradients);
}

static void check_results_close(const char *text, const char *variant, test_results actual,
                                test_results expected)
{
    for (size_t i = 0; i < expected.count; i++) {
        double tolerance = test_get_tolerance(expected.blobs[i]);
        const float *a = actual.blobs[i].values, *b = expected.blobs[i].values;
        for (size_t j = 0; j < expected.blobs[i].count; j++)
            if (!(fabsf(a[j] - b[j]) <= tolerance))
                FAIL("%s: value %zu of result %zu is %g, not %g\n%s", variant, j, i, a[j], b[j], text);
    }
}

static void check_passes(const char *text)
{
    test_results expected = run_case(text, training);
    sl_net_options options = training;
    for (options.skipped_passes = 1; options.skipped_passes <= SL_ALL_PASSES; options.skipped_passes++)
        check_results_close(text, test_format_string("without passes %u", options.skipped_passes),
                            run_case(text, options), expected);
}

TEST(optimization_passes_preserve_results)
{
    for_each_net(check_passes);
}

static void check_backends(const char *text)
{
    test_results expected = run_case(text, training);
    for (const sl_backend *const *backend = sl_backends; *backend; backend++) {
        if ((*backend)->is_available && !(*backend)->is_available())
            continue;
        sl_net_options options = training;
        CHECK_OK(sl_device_open_backend(*backend, &(sl_device_options){.threads = 2}, &options.device, &err));
        test_results actual = run_case(text, options);
        sl_device_close(options.device);
        check_results_close(text, (*backend)->name, actual, expected);
    }
}

TEST(every_backend_agrees_with_ref)
{
    for_each_net(check_backends);
}

/* Each window holds 1, 3, 0 and 4, and yields one of them with probability proportional to its value. */
TEST(stochastic_pooling_samples_in_proportion)
{
    enum { WINDOW_COUNT = 4000 };
    static const float window[] = {1, 3, 0, 4};
    test_net net = test_net_open("input: 'x' input_shape { dim: [40, 100, 2, 2] } layer { type: 'Pooling' "
                                 "bottom: 'x' top: 'y' pooling_param { pool: STOCHASTIC kernel_size: 2 } }",
                                 training);
    float *values = test_alloc(WINDOW_COUNT, sizeof window), frequencies[5] = {0};
    for (size_t i = 0; i < WINDOW_COUNT; i++)
        memcpy(values + i * SL_COUNT(window), window, sizeof window);
    test_net_set_input(&net, 0, values);
    test_net_forward(&net);
    test_values sampled = test_net_read_output(&net, 0);
    test_net_close(&net);
    for (size_t i = 0; i < WINDOW_COUNT; i++) {
        CHECK(sampled.values[i] == 1 || sampled.values[i] == 3 || sampled.values[i] == 4);
        frequencies[(int)sampled.values[i]] += 1.0f / WINDOW_COUNT;
    }
    for (size_t i = 0; i < SL_COUNT(window); i++)
        CHECK_NEAR(frequencies[(int)window[i]], window[i] / 8, 0.03);
}

TEST(a_filter_selects_by_a_threshold_and_not_by_its_input)
{
    test_net net = test_net_open("input: 'x' input_shape { dim: [4, 1] } "
                                 "layer { type: 'Threshold' bottom: 'x' top: 'keep' } "
                                 "layer { type: 'Filter' bottom: ['x', 'keep'] top: 'y' }",
                                 training);
    test_net_set_input(&net, 0, (const float[]){-1, 2, -3, 4});
    test_net_forward(&net);
    test_values selected = test_net_read_output(&net, 0);
    test_net_close(&net);
    CHECK(selected.values[0] == 2 && selected.values[1] == 4);
}

TEST_MAIN(cmocka_unit_test(a_filter_selects_by_a_threshold_and_not_by_its_input),
          cmocka_unit_test(stochastic_pooling_samples_in_proportion),
          cmocka_unit_test(outputs_and_gradients_match_caffe),
          cmocka_unit_test(gradients_match_finite_differences),
          cmocka_unit_test(optimization_passes_preserve_results),
          cmocka_unit_test(every_backend_agrees_with_ref))
