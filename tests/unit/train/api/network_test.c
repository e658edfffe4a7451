#include <stdlib.h>
#include <string.h>

#include "tests/support/test.h"
#include "tests/unit/train/api/inputs.h"
#include "tests/unit/train/backend/cuda/test_gpu.h"

/* out = 3 relu(w . x + b) at each pixel. */
#define POINTWISE                                                                                            \
    "layer { name: 'in' type: 'Input' top: 'x' input_param { shape { dim: [1, 2, 1, 3] } } }"                \
    "layer { name: 'conv' type: 'Convolution' bottom: 'x' top: 'conv' convolution_param { num_output: 1 "    \
    "kernel_size: 1 } }"                                                                                     \
    "layer { name: 'relu' type: 'ReLU' bottom: 'conv' top: 'relu' }"                                         \
    "layer { name: 'out' type: 'Power' bottom: 'relu' top: 'out' power_param { scale: 3 } }"

#define CHECK_VALUES(actual, ...)                                                                            \
    check_values(actual, (const float[]){__VA_ARGS__}, SL_COUNT(((float[]){__VA_ARGS__})))

static const char *device;

static void check_values(const float *actual, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        CHECK_NEAR(actual[i], expected[i], 1e-5);
}

static sl_network *open_network(const char *text, sl_network_settings settings)
{
    settings.size = sizeof settings;
    settings.model = write_test_text_file("net.prototxt", text);
    settings.threads = 1;
    settings.device = device;
    sl_network *network;
    CHECK_OK(sl_network_open(&settings, &network, &err));
    return network;
}

static sl_network *run_pointwise(void)
{
    sl_network *network = open_network(POINTWISE, (sl_network_settings){0});
    memcpy(get_array_data(network, "conv", 0), (float[]){1, -1}, 2 * sizeof(float));
    memcpy(get_array_data(network, "x", -1), (float[]){1, 5, 9, 2, 3, 4}, 6 * sizeof(float));
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    return network;
}

TEST(arrays_are_listed_in_order)
{
    sl_network *network = open_network(POINTWISE, (sl_network_settings){0});
    static const char *const names[] = {"x", "conv", "relu", "out", "conv", "conv"};
    assert_int_equal(sl_network_array_count(network), SL_COUNT(names));
    for (size_t i = 0; i < SL_COUNT(names); i++) {
        const sl_array *array = sl_network_array(network, i);
        assert_string_equal(array->name, names[i]);
        CHECK(array->input == (i == 0) && array->output == (i == 3) &&
              array->parameter == SL_MAX((int)i - 4, -1));
    }
    CHECK(sl_network_array(network, 4)->sizes[1] == 2 && !sl_network_array(network, 6));
    sl_network_close(network);
}

TEST(edits_affect_the_next_pass_and_retained_arrays_are_updated)
{
    sl_network *network = run_pointwise();
    const float *out = get_array_data(network, "out", -1);
    CHECK_VALUES(out, 0, 6, 15);
    *get_array_data(network, "conv", 1) = 2;
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK_VALUES(out, 3, 12, 21);
    sl_network_close(network);
}

TEST(a_fused_blob_is_materialized_on_request)
{
    sl_network *network = run_pointwise();
    *get_array_data(network, "x", -1) = 100; /* For the next pass only. */
    const float *conv = get_array_data(network, "conv", -1);
    CHECK_VALUES(conv, -1, 2, 5);
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK_VALUES(conv, 98, 2, 5);
    sl_network_close(network);
}

TEST(backward_uses_the_output_diff_and_is_idempotent)
{
    sl_network *network = run_pointwise();
    CHECK_OK(sl_network_backward(network, &err));
    CHECK_VALUES(get_array_diff(network, "conv", 0), 0, 0);
    memcpy(get_array_diff(network, "out", -1), (float[]){1, 1, 2}, 3 * sizeof(float));
    for (int repetition = 0; repetition < 2; repetition++) {
        CHECK_OK(sl_network_backward(network, &err));
        CHECK_VALUES(get_array_diff(network, "conv", 0), 3 * 5 + 6 * 9, 3 * 3 + 6 * 4);
        CHECK_VALUES(get_array_diff(network, "x", -1), 0, 3, 6, 0, -3, -6);
    }
    sl_network_close(network);
}

TEST(recomputation_does_not_update_running_statistics)
{
    sl_network *network =
        open_network(POINTWISE "layer { name: 'bn' type: 'BatchNorm' bottom: 'out' top: 'bn' }",
                     (sl_network_settings){.training = true});
    const float *count = get_array_data(network, "bn", 2);
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    get_array_data(network, "conv", -1);
    CHECK_OK(sl_network_backward(network, &err));
    CHECK_VALUES(count, 1);
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK_VALUES(count, 1.999f);
    sl_network_close(network);
}

TEST(inspection_preserves_recurrent_state)
{
    static const char text[] = "layer { type: 'Input' top: 'x' top: 'go' input_param { shape { dim: [1, 1, "
                               "1] } shape { dim: [1, 1] } } }"
                               "layer { name: 'rnn' type: 'RNN' bottom: 'x' bottom: 'go' top: 'h' "
                               "recurrent_param { num_output: 1 weight_filler { value: 0.5 } } }"
                               "layer { type: 'Power' bottom: 'h' top: 'out' }";
    float results[2][2];
    for (int inspects = 0; inspects < 2; inspects++) {
        sl_network *network = open_network(text, (sl_network_settings){0});
        *get_array_data(network, "x", -1) = *get_array_data(network, "go", -1) = 1;
        for (int pass = 0; pass < 2; pass++) {
            CHECK_OK(sl_network_forward(network, nullptr, &err));
            results[inspects][pass] = *get_array_data(network, inspects ? "h" : "out", -1);
            if (inspects) {
                *get_array_diff(network, "out", -1) = 1;
                CHECK_OK(sl_network_backward(network, &err));
                CHECK(*get_array_diff(network, "x", -1) > 0);
                CHECK_FAILS(sl_network_backward(network, &err), SL_USAGE, "needs a forward pass");
            }
        }
        sl_network_close(network);
    }
    CHECK(results[0][1] > results[0][0]);
    check_values(results[1], results[0], 2);
}

TEST(reshaping_keeps_the_weights_and_recovers_from_an_invalid_shape)
{
    sl_network *network = run_pointwise();
    const float *old = get_array_data(network, "conv", -1);
    CHECK_OK(sl_network_resize_input(network, 0, (int32_t[]){1, 3, 1, 3}, 4, &err));
    CHECK_FAILS(sl_network_forward(network, nullptr, &err), SL_INVALID, "weights of layer 'conv'");
    CHECK_OK(sl_network_resize_input(network, 0, (int32_t[]){2, 2, 2, 1}, 4, &err));
    memcpy(get_array_data(network, "x", -1), (float[]){4, 3, 2, 2, 9, 8, 1, 1}, 8 * sizeof(float));
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK(sl_network_array(network, 3)->sizes[0] == 2 && sl_network_array(network, 3)->count == 4);
    CHECK_VALUES(get_array_data(network, "conv", -1), 2, 1, 8, 7);
    CHECK_VALUES(old, -1, 2, 5);
    sl_network_close(network);
}

TEST(saved_weights_include_edits_and_load_into_retained_arrays)
{
    const char *path = test_create_temp_path("w.caffemodel");
    sl_network *network = run_pointwise();
    float *weights = get_array_data(network, "conv", 0);
    weights[0] = 7;
    CHECK_OK(sl_network_save(network, path, &err));
    weights[0] = 8;
    CHECK_OK(sl_network_load(network, path, &err));
    CHECK_VALUES(weights, 7, -1);
    sl_network_close(network);
    network = open_network(POINTWISE, (sl_network_settings){.weights = path});
    CHECK_VALUES(get_array_data(network, "conv", 0), 7, -1);
    sl_network_close(network);
}

TEST(data_layers_load_batches_and_wrap_around)
{
    sl_network *network =
        open_network("layer { type: 'Data' top: 'x' top: 'label' data_param { batch_size: 2 } }",
                     (sl_network_settings){.data = create_test_store((sl_writer_settings){0}, 3)});
    const float *labels = get_array_data(network, "label", -1);
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK_VALUES(labels, 0, 1);
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    CHECK_VALUES(labels, 2, 0);
    CHECK_VALUES(get_array_data(network, "x", -1), get_test_pixel(2, 2), get_test_pixel(2, 5));
    sl_network_close(network);
}

TEST(misuse_is_an_error)
{
    sl_network *network;
    sl_network_settings settings = {.size = sizeof settings};
    CHECK_FAILS(sl_network_open(&settings, &network, &err), SL_USAGE, "needs a model");
    settings.model = write_test_text_file("net.prototxt", POINTWISE);
    settings.device = "cuda:x";
    CHECK_FAILS(sl_network_open(&settings, &network, &err), SL_USAGE, "no device 'cuda:x'");
    settings.device = "ref";
    settings.weights = "absent.caffemodel";
    CHECK_FAILS(sl_network_open(&settings, &network, &err), SL_NOT_FOUND, "absent.caffemodel");

    network = open_network(POINTWISE, (sl_network_settings){0});
    CHECK_FAILS(sl_network_backward(network, &err), SL_USAGE, "needs a forward pass");
    CHECK_FAILS(sl_network_find(network, "convv", -1, &(size_t){0}, &err), SL_NOT_FOUND,
                "did you mean 'conv'");
    CHECK_FAILS(sl_network_find(network, "conv", 2, &(size_t){0}, &err), SL_NOT_FOUND, "a parameter 2");
    CHECK_FAILS(sl_network_data(network, 6, &(float *){0}, &err), SL_USAGE, "no array 6");
    CHECK_FAILS(sl_network_resize_input(network, 1, (int32_t[]){1}, 1, &err), SL_USAGE, "Input layers");
    CHECK_FAILS(sl_network_resize_input(network, 0, (int32_t[]){1}, 9, &err), SL_USAGE, "axes");
    CHECK_FAILS(sl_network_resize_input(network, 0, (int32_t[]){1 << 16, 1 << 16}, 2, &err), SL_INVALID,
                "at most");
    CHECK_OK(sl_network_forward(network, nullptr, &err));
    sl_network_close(network);
}

TEST(precision_is_validated_unless_the_struct_predates_it)
{
    sl_network *network;
    sl_network_settings settings = {sizeof settings, .model = write_test_text_file("net.prototxt", POINTWISE),
                                    .precision = "fp8"};
    CHECK_FAILS(sl_network_open(&settings, &network, &err), SL_USAGE, "no precision 'fp8'");
    settings.precision = "tf32";
    CHECK_FAILS(sl_network_open(&settings, &network, &err), SL_USAGE, "tf32 needs a GPU");
    settings.size = offsetof(sl_network_settings, precision);
    CHECK_OK(sl_network_open(&settings, &network, &err));
    sl_network_close(network);
}

TEST(the_same_tests_pass_on_a_gpu)
{
    sl_device_close(test_open_gpu((sl_device_options){0}));
    const char *real_gpu = getenv("SHARDLINE_GPU");
    device = test_format_string("cuda:%s", real_gpu ? real_gpu : "0");
    edits_affect_the_next_pass_and_retained_arrays_are_updated(state);
    a_fused_blob_is_materialized_on_request(state);
    backward_uses_the_output_diff_and_is_idempotent(state);
    recomputation_does_not_update_running_statistics(state);
    inspection_preserves_recurrent_state(state);
    reshaping_keeps_the_weights_and_recovers_from_an_invalid_shape(state);
    data_layers_load_batches_and_wrap_around(state);
    device = nullptr;
}

TEST_MAIN(cmocka_unit_test(arrays_are_listed_in_order),
          cmocka_unit_test(precision_is_validated_unless_the_struct_predates_it),
          cmocka_unit_test(edits_affect_the_next_pass_and_retained_arrays_are_updated),
          cmocka_unit_test(a_fused_blob_is_materialized_on_request),
          cmocka_unit_test(backward_uses_the_output_diff_and_is_idempotent),
          cmocka_unit_test(recomputation_does_not_update_running_statistics),
          cmocka_unit_test(inspection_preserves_recurrent_state),
          cmocka_unit_test(reshaping_keeps_the_weights_and_recovers_from_an_invalid_shape),
          cmocka_unit_test(saved_weights_include_edits_and_load_into_retained_arrays),
          cmocka_unit_test(data_layers_load_batches_and_wrap_around), cmocka_unit_test(misuse_is_an_error),
          cmocka_unit_test(the_same_tests_pass_on_a_gpu))
