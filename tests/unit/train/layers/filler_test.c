#include <math.h>

#include "tests/unit/train/layers/test_net.h"

/* The weights of a convolution from 30 channels to 40, with a square kernel. */
static test_values generate_weights(const char *name, int kernel, const char *filler, uint64_t seed)
{
    const char *text =
        test_format_string("input: 'x' input_shape { dim: [1, 30, 5, 5] }"
                           "layer { name: '%s' type: 'Convolution' bottom: 'x' top: 'y' convolution_param {"
                           "  num_output: 40 kernel_size: %d weight_filler { %s } } }",
                           name, kernel, filler);
    test_net net = test_net_open(text, (sl_net_options){.seed = seed});
    test_values weights = test_net_read_weights(&net, 0);
    test_net_close(&net);
    return weights;
}

static void check_distribution(const char *filler, double mean, double variance, double max_deviation)
{
    test_values weights = generate_weights("conv", 5, filler, 1);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < weights.count; i++) {
        double offset = weights.values[i] - mean;
        CHECK(fabs(offset) <= max_deviation + 1e-6);
        sum += offset;
        squares += offset * offset;
    }
    CHECK_NEAR(sum / (double)weights.count, 0, 0.03 * sqrt(variance));
    CHECK_NEAR(squares / (double)weights.count, variance, 0.05 * variance);
}

TEST(filler_mean_and_variance_match_caffe)
{
    double fan_in = 30 * 25, fan_out = 40 * 25;
    check_distribution("", 0, 0, 0);
    check_distribution("value: 0.25", 0.25, 0, 0);
    check_distribution("type: 'uniform' min: -1 max: 5", 2, 3, 3);
    check_distribution("type: 'gaussian' mean: 1 std: 0.5", 1, 0.25, INFINITY);
    check_distribution("type: 'gaussian' sparse: 10", 0, 0.25, INFINITY);
    check_distribution("type: 'xavier'", 0, 1 / fan_in, sqrt(3 / fan_in));
    check_distribution("type: 'xavier' variance_norm: FAN_OUT", 0, 1 / fan_out, sqrt(3 / fan_out));
    check_distribution("type: 'msra'", 0, 2 / fan_in, INFINITY);
    check_distribution("type: 'msra' variance_norm: AVERAGE", 0, 4 / (fan_in + fan_out), INFINITY);
}

TEST(unitball_rows_are_positive_and_sum_to_one)
{
    test_values weights = generate_weights("conv", 1, "type: 'positive_unitball'", 1);
    for (const float *row = weights.values; row < weights.values + weights.count; row += 30) {
        double sum = 0;
        for (int i = 0; i < 30; i++) {
            CHECK(row[i] > 0);
            sum += row[i];
        }
        CHECK_NEAR(sum, 1, 1e-6);
    }
}

TEST(bilinear_kernels_interpolate)
{
    const double tent[] = {0.25, 0.75, 0.75, 0.25};
    test_values weights = generate_weights("conv", 4, "type: 'bilinear'", 1);
    for (size_t i = 0; i < weights.count; i++)
        CHECK_NEAR(weights.values[i], tent[i % 4] * tent[i / 4 % 4], 0);
}

TEST(weights_depend_on_the_seed_and_the_layers_name)
{
    const char *filler = "type: 'xavier'";
    test_values first = generate_weights("conv", 1, filler, 1);
    size_t bytes = first.count * sizeof(float);
    assert_memory_equal(first.values, generate_weights("conv", 1, filler, 1).values, bytes);
    assert_memory_not_equal(first.values, generate_weights("conv", 1, filler, 2).values, bytes);
    assert_memory_not_equal(first.values, generate_weights("other", 1, filler, 1).values, bytes);
}

TEST_MAIN(cmocka_unit_test(filler_mean_and_variance_match_caffe),
          cmocka_unit_test(unitball_rows_are_positive_and_sum_to_one),
          cmocka_unit_test(bilinear_kernels_interpolate),
          cmocka_unit_test(weights_depend_on_the_seed_and_the_layers_name))
