/* Layers with duplicate names, and blobs that are requested by name. */
#include <string.h>

#include "tests/unit/train/layers/test_net.h"
#include "train/model/blobs.h"

#define INPUT "input: 'x' input_shape { dim: [2, 3, 2, 2] }"
#define INNER_PRODUCT(bottom, top)                                                                           \
    "layer { name: 'same' type: 'InnerProduct' bottom: '" bottom "' top: '" top "' inner_product_param {"    \
    "        num_output: 12 bias_term: false weight_filler { type: 'xavier' } } }"
#define RELU(blob) "layer { name: 'same' type: 'ReLU' bottom: '" blob "' top: '" blob "' }"

static const char duplicate_name_net[] =
    INPUT RELU("x") INNER_PRODUCT("x", "a") INNER_PRODUCT("a", "b") INNER_PRODUCT("b", "c");

static bool are_equal(test_values a, test_values b)
{
    return a.count == b.count && memcmp(a.values, b.values, a.count * sizeof(float)) == 0;
}

TEST(same_name_layers_initialize_differently_and_reload_their_own_weights)
{
    static const struct {
        const char *text;
        int sources[3];
    } cases[] = {
        {duplicate_name_net, {0, 1, 2}},
        {INPUT INNER_PRODUCT("x", "p") INNER_PRODUCT("p", "q") INNER_PRODUCT("q", "r"), {0, 1, 2}},
        {INPUT INNER_PRODUCT("x", "p") INNER_PRODUCT("p", "c") INNER_PRODUCT("c", "a"), {1, 2, 0}},
        {INPUT INNER_PRODUCT("x", "c"), {2}},
    };
    const char *path = test_create_temp_path("net.caffemodel");
    test_net saved = test_net_open(duplicate_name_net, (sl_net_options){.seed = 1});
    CHECK(!are_equal(test_net_read_weights(&saved, 0), test_net_read_weights(&saved, 1)));
    CHECK(!are_equal(test_net_read_weights(&saved, 1), test_net_read_weights(&saved, 2)));
    CHECK_OK(sl_net_save_weights(saved.net, nullptr, path, &err));
    for (size_t i = 0; i < SL_COUNT(cases); i++) {
        test_net net = test_net_open(cases[i].text, (sl_net_options){.seed = 2});
        CHECK_OK(sl_net_load_weights(net.net, path, &err));
        for (size_t parameter = 0; parameter < net.info->parameter_count; parameter++)
            CHECK(are_equal(test_net_read_weights(&net, parameter),
                            test_net_read_weights(&saved, (size_t)cases[i].sources[parameter])));
        test_net_close(&net);
    }
    test_net_close(&saved);
}

TEST(same_name_layers_share_weights_one_to_one)
{
    test_net first = test_net_open(duplicate_name_net, (sl_net_options){0});
    test_net second =
        test_net_open(INPUT RELU("x") INNER_PRODUCT("x", "p") INNER_PRODUCT("p", "b") INNER_PRODUCT("b", "q"),
                      (sl_net_options){.device = first.device, .share = first.net});
    assert_int_equal(second.info->parameter_count, 0);
    test_net_fill(&first);
    test_net_fill(&second);
    test_net_forward(&first);
    test_net_forward(&second);
    CHECK(are_equal(test_net_read_output(&first, 0), test_net_read_output(&second, 0)));
    test_net_close(&second);
    test_net_close(&first);
}

#define CONVOLUTION                                                                                          \
    "layer { name: 'conv' type: 'Convolution' bottom: 'x' top: 'conv'"                                       \
    "        convolution_param { num_output: 3 kernel_size: 1 } }"
#define HEAD                                                                                                 \
    "layer { name: 'pool' type: 'Pooling' bottom: 'conv' top: 'pool' pooling_param { kernel_size: 2 } }"

enum { VALUE_COUNT = 24 };

static test_values read_retained_blob(const test_net *net, const char *name, bool gradient)
{
    test_values result = {test_alloc(VALUE_COUNT, sizeof(float)), VALUE_COUNT};
    CHECK_OK((gradient ? sl_net_read_blob_gradient : sl_net_read_blob)(net->net, name, result.values, &err));
    return result;
}

static void run_forward_backward(const test_net *net)
{
    test_net_fill(net);
    test_net_forward(net);
    CHECK_OK(sl_net_backward(net->net, &err));
}

TEST(retained_blobs_and_gradients_match_the_net_split_there)
{
    sl_net_options options = {.backward = true};
    test_net full_net = test_net_open(INPUT CONVOLUTION RELU("conv") HEAD, options);
    run_forward_backward(&full_net);
    test_values gradient = test_net_read_gradient(&full_net, 0);
    CHECK_OK(sl_net_keep_blobs(full_net.net, (const char *[]){"conv"}, 1, true, &err));
    run_forward_backward(&full_net);
    CHECK(are_equal(gradient, test_net_read_gradient(&full_net, 0)));

    test_net prefix_net = test_net_open(INPUT CONVOLUTION, options);
    test_net suffix_net = test_net_open(
        "force_backward: true input: 'conv' input_shape { dim: [2, 3, 2, 2] }" RELU("conv") HEAD, options);
    run_forward_backward(&prefix_net);
    test_values raw = test_net_read_output(&prefix_net, 0);
    test_net_set_input(&suffix_net, 0, raw.values);
    test_net_forward(&suffix_net);
    CHECK_OK(sl_net_backward(suffix_net.net, &err));
    CHECK(
        are_equal(read_retained_blob(&full_net, "conv", true), test_net_read_input_gradient(&suffix_net, 0)));
    test_values rectified = read_retained_blob(&full_net, "conv", false);
    for (size_t i = 0; i < VALUE_COUNT; i++)
        CHECK(rectified.values[i] == SL_MAX(raw.values[i], 0));

    test_net forced = test_net_open("force_backward: true " INPUT CONVOLUTION RELU("conv") HEAD, options);
    CHECK_OK(sl_net_keep_blobs(full_net.net, nullptr, 0, true, &err));
    run_forward_backward(&full_net);
    run_forward_backward(&forced);
    CHECK(are_equal(read_retained_blob(&full_net, "x", true), test_net_read_input_gradient(&forced, 0)));
    test_net_close(&forced);
    test_net_close(&suffix_net);
    test_net_close(&prefix_net);
    test_net_close(&full_net);
}

TEST(a_missing_or_unretained_blob_is_rejected)
{
    test_net net = test_net_open(INPUT CONVOLUTION HEAD, (sl_net_options){0});
    float values[VALUE_COUNT];
    CHECK_FAILS(sl_net_keep_blobs(net.net, (const char *[]){"conv", "conw"}, 2, false, &err), SL_NOT_FOUND,
                "did you mean 'conv'?");
    CHECK_FAILS(sl_net_keep_blobs(net.net, nullptr, 0, true, &err), SL_USAGE, "no backward pass");
    CHECK_FAILS(sl_net_read_blob(net.net, "conv", values, &err), SL_USAGE, "not kept");
    CHECK_FAILS(sl_net_read_blob_gradient(net.net, "pool", values, &err), SL_USAGE, "not kept");
    test_net_close(&net);
}

TEST_MAIN(cmocka_unit_test(same_name_layers_initialize_differently_and_reload_their_own_weights),
          cmocka_unit_test(same_name_layers_share_weights_one_to_one),
          cmocka_unit_test(retained_blobs_and_gradients_match_the_net_split_there),
          cmocka_unit_test(a_missing_or_unretained_blob_is_rejected))
