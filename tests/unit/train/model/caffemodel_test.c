#include <math.h>

#include "common/base/files.h"
#include "tests/unit/train/layers/test_net.h"

static test_net open_net(const char *conv_name, const char *ip_name, const char *ip_settings)
{
    return test_net_open(
        test_format_string(
            "input: 'x' input_shape { dim: [1, 3, 2, 2] }\n"
            "layer { name: '%s' type: 'Convolution' bottom: 'x' top: 'conv'"
            "        convolution_param { num_output: 2 kernel_size: 2 } }\n"
            "layer { name: '%s' type: 'InnerProduct' bottom: 'conv' top: 'ip' inner_product_param { %s } }",
            conv_name, ip_name, ip_settings),
        (sl_net_options){0});
}

static const char *save_pattern_weights(void)
{
    const char *path = test_create_temp_path("net.caffemodel");
    test_net net = open_net("conv", "ip", "num_output: 4");
    test_net_fill(&net);
    CHECK_OK(sl_net_save_weights(net.net, nullptr, path, &err));
    test_net_close(&net);
    return path;
}

static void check_pattern(size_t parameter, const float *values, size_t count)
{
    assert_memory_equal(values, test_generate_pattern(100 + parameter, count).values, count * sizeof *values);
}

TEST(files_store_weights_in_caffe_layout)
{
    sl_document *file;
    CHECK_OK(sl_document_read_binary(save_pattern_weights(), &caffe__net_parameter__descriptor, &file, &err));
    const Caffe__NetParameter *model = sl_document_get_root(file);
    CHECK(model->n_layer == 3 && model->layer[1]->n_blobs == 2);
    const Caffe__BlobProto *kernels = model->layer[1]->blobs[0];
    CHECK(kernels->n_data == 24 && kernels->shape->n_dim == 4 && kernels->shape->dim[1] == 3);
    check_pattern(0, kernels->data, kernels->n_data);
    sl_document_close(file);
}

TEST(layers_load_by_name_and_unmatched_layers_are_unchanged)
{
    test_net net = open_net("conv", "new_ip", "num_output: 7 weight_filler { value: 5 }");
    CHECK_OK(sl_net_load_weights(net.net, save_pattern_weights(), &err));
    check_pattern(0, test_net_read_weights(&net, 0).values, 24);
    check_pattern(1, test_net_read_weights(&net, 1).values, 2);
    CHECK(test_net_read_weights(&net, 2).values[0] == 5);
    test_net_close(&net);
}

static void check_load_rejected(test_net net, const char *expected_text)
{
    CHECK_FAILS(sl_net_load_weights(net.net, save_pattern_weights(), &err), SL_INVALID, expected_text);
    test_net_close(&net);
}

TEST(mismatched_weights_are_diagnosed)
{
    check_load_rejected(
        open_net("conv", "ip", "num_output: 7"),
        "layer 'ip' (net.prototxt:3:1): blob 0 is 4 x 2 in the file but 7 x 2 in the net; to fine-tune");
    check_load_rejected(open_net("conv", "ip", "num_output: 4 bias_term: false"),
                        "2 blobs where the net has 1");
    check_load_rejected(open_net("a", "b", "num_output: 4"), "has weights for no layer of net.prototxt");
}

TEST(weights_that_are_not_finite_are_not_saved)
{
    const char *path = test_create_temp_path("net.caffemodel");
    test_net net = open_net("conv", "ip", "num_output: 1");
    CHECK_OK(sl_net_write_parameter(net.net, 3, net.info->weights, &(float){NAN}, &err));
    CHECK_FAILS(sl_net_save_weights(net.net, nullptr, path, &err), SL_DIVERGED, "layer 'ip'");
    CHECK_FAILS(sl_net_load_weights(net.net, path, &err), SL_NOT_FOUND, "net.caffemodel");
    test_net_close(&net);
}

TEST(a_lenet_from_2014_matches_caffe_probabilities)
{
    /* Caffe 1.0's output for the same input. */
    const double expected[] = {1.03906e-06, 0.00421279,  0.265922,   0.715884,   5.86921e-07,
                               0.00903225,  3.04282e-06, 0.00297735, 0.00196673, 4.34285e-07};
    const char *weights = test_require_data_file("weights/lenet_iter_10000.caffemodel");
    sl_buffer text = {0};
    CHECK_OK(sl_read_file(test_require_data_file("nets/bvlc/examples/mnist/lenet.prototxt"), 1 << 20, &text,
                          &err));
    test_net net = test_net_open((const char *)text.data, (sl_net_options){.batch_size = 1});
    CHECK_OK(sl_net_load_weights(net.net, weights, &err));
    test_net_set_input(&net, 0, test_net_generate_input(&net, 0).values);
    test_net_forward(&net);
    test_values actual = test_net_read_output(&net, 0);
    assert_int_equal(actual.count, SL_COUNT(expected));
    for (size_t i = 0; i < SL_COUNT(expected); i++)
        CHECK_NEAR(actual.values[i], expected[i], 1e-4 * expected[i]);
    test_net_close(&net);
    sl_buffer_free(&text);
}

TEST_MAIN(cmocka_unit_test(files_store_weights_in_caffe_layout),
          cmocka_unit_test(layers_load_by_name_and_unmatched_layers_are_unchanged),
          cmocka_unit_test(mismatched_weights_are_diagnosed),
          cmocka_unit_test(weights_that_are_not_finite_are_not_saved),
          cmocka_unit_test(a_lenet_from_2014_matches_caffe_probabilities))
