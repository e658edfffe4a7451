/* Convolution fusion and constant folding preserve all results. */
#include <math.h>

#include "tests/unit/train/layers/test_net.h"
#include "train/runtime/device.h"

#define CONV(top, bottom, settings)                                                                          \
    "layer { name: '" top "' type: 'Convolution' bottom: '" bottom "' top: '" top                            \
    "' convolution_param { " settings                                                                        \
    " weight_filler { type: 'msra' } bias_filler { type: 'gaussian' std: 0.2 } } }"
#define IN_PLACE(type, blob, settings)                                                                       \
    "layer { name: '" blob type "' type: '" type "' bottom: '" blob "' top: '" blob "' " settings " }"
#define NORM(blob)                                                                                           \
    IN_PLACE("BatchNorm", blob, "")                                                                          \
    IN_PLACE("Scale", blob,                                                                                  \
             "scale_param { bias_term: true filler { type: 'uniform' min: -1 max: 2 } "                      \
             "bias_filler { type: 'gaussian' } }")
#define RELU(blob) IN_PLACE("ReLU", blob, "")
#define JOIN(type, top, a, b) "layer { type: '" type "' bottom: '" a "' bottom: '" b "' top: '" top "' }"

// clang-format off
static const char net_text[] =
    "force_backward: true input: 'x' input_shape { dim: [2, 3, 21, 19] }"
    CONV("a", "x", "num_output: 24 kernel_size: 7 stride: 2 pad: 3") NORM("a") RELU("a")
    CONV("b", "a", "num_output: 24 kernel_size: 3 pad: 1 group: 24 bias_term: false") NORM("b") RELU("b")
    CONV("c", "b", "num_output: 32 kernel_size: 3 pad: 1 bias_term: false") NORM("c")
    CONV("d", "a", "num_output: 32 kernel_size: 1") NORM("d")
    JOIN("Eltwise", "e", "d", "c") RELU("e")
    CONV("f", "e", "num_output: 32 kernel_size: 3 pad: 1") RELU("f")
    CONV("g", "f", "num_output: 32 kernel_size: 1")
    JOIN("Eltwise", "h", "g", "e") RELU("h")
    CONV("i", "h", "num_output: 5 kernel_size: 1 stride: 2") RELU("i")
    CONV("j", "h", "num_output: 9 kernel_size: 3 stride: 2 pad: 1") RELU("j")
    JOIN("Concat", "k", "i", "j")
    CONV("y", "k", "num_output: 4 kernel_size: 1");
// clang-format on

static void check_near(test_values actual, test_values expected, float min_scale)
{
    float scale = min_scale;
    for (size_t i = 0; i < expected.count; i++)
        scale = fmaxf(scale, fabsf(expected.values[i]));
    for (size_t i = 0; i < expected.count; i++)
        CHECK_NEAR(actual.values[i], expected.values[i], 1e-4 * scale);
}

static test_net open_net_with_input(sl_net_options options)
{
    test_net net = test_net_open(net_text, options);
    test_net_set_input(&net, 0, test_net_generate_input(&net, 0).values);
    return net;
}

static sl_device *open_cpu(void)
{
    sl_device *device;
    CHECK_OK(sl_device_open(&(sl_device_options){.threads = 2}, &device, &err));
    return device;
}

TEST(conv_fusion_preserves_gradients_and_saves_memory)
{
    sl_net_options options = {open_cpu(), CAFFE__PHASE__TRAIN, .backward = true};
    test_net nets[2];
    for (int i = 0; i < 2; i++) {
        options.skipped_passes = i ? SL_PASS_CONV_FUSION | SL_PASS_ELEMENTWISE_FUSION : 0;
        nets[i] = open_net_with_input(options);
        test_net_forward(&nets[i]);
        CHECK_OK(sl_net_backward(nets[i].net, &err));
    }
    check_near(test_net_read_output(&nets[0], 0), test_net_read_output(&nets[1], 0), 0);
    check_near(test_net_read_input_gradient(&nets[0], 0), test_net_read_input_gradient(&nets[1], 0), 0);
    for (size_t i = 0; i < nets[0].info->parameter_count; i++)
        check_near(test_net_read_gradient(&nets[0], i), test_net_read_gradient(&nets[1], i), 1);
    CHECK(nets[0].info->arena_bytes < nets[1].info->arena_bytes);
    test_net_close(&nets[0]);
    test_net_close(&nets[1]);
    sl_device_close(options.device);
}

/* Between forward passes, nothing changes, a training pass updates the running statistics, or a parameter is
 * written. */
TEST(constant_folding_tracks_parameter_updates)
{
    sl_net_options options = {open_cpu(), CAFFE__PHASE__TRAIN, .backward = true};
    test_net training = open_net_with_input(options);
    options = (sl_net_options){options.device, CAFFE__PHASE__TEST, .share = training.net};
    test_net folded = open_net_with_input(options);
    options.skipped_passes = SL_ALL_PASSES;
    test_net unoptimized = open_net_with_input(options);
    float previous = 0;
    for (size_t iteration = 0; iteration < 9; iteration++) {
        if (iteration % 3 == 0) {
            test_net_set_input(
                &training, 0,
                test_generate_pattern(iteration + 1, sl_shape_count_elements(&training.info->inputs->shape))
                    .values);
            test_net_forward(&training);
        } else if (iteration % 3 == 1) {
            const float *values =
                test_generate_pattern(iteration, test_net_read_weights(&training, 0).count).values;
            CHECK_OK(sl_net_write_parameter(training.net, 0, training.info->weights, values, &err));
        }
        test_net_forward(&folded);
        test_net_forward(&unoptimized);
        test_values actual = test_net_read_output(&folded, 0);
        check_near(actual, test_net_read_output(&unoptimized, 0), 0);
        CHECK((actual.values[0] == previous) == (iteration % 3 == 2));
        previous = actual.values[0];
    }
    test_net_close(&unoptimized);
    test_net_close(&folded);
    test_net_close(&training);
    sl_device_close(options.device);
}

TEST_MAIN(cmocka_unit_test(conv_fusion_preserves_gradients_and_saves_memory),
          cmocka_unit_test(constant_folding_tracks_parameter_updates))
