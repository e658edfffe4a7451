#include <math.h>
#include <string.h>

#include "tests/unit/train/layers/test_net.h"

static const char classifier[] =
    "layer { name: 'data' type: 'Data' top: 'x' top: 'label' }"
    "layer { name: 'conv' type: 'Convolution' bottom: 'x' top: 'conv' param { lr_mult: 0 }"
    "        param { lr_mult: 2 decay_mult: 0 } convolution_param { num_output: 5 kernel_size: 2 } }"
    "layer { name: 'norm' type: 'BatchNorm' bottom: 'conv' top: 'conv' param { lr_mult: 1 } }"
    "layer { name: 'scale' type: 'Scale' bottom: 'conv' top: 'conv' }"
    "layer { name: 'drop' type: 'Dropout' bottom: 'conv' top: 'conv' }"
    "layer { name: 'ip' type: 'InnerProduct' bottom: 'conv' top: 'ip' inner_product_param { num_output: 3 } }"
    "layer { name: 'cost' type: 'SoftmaxWithLoss' bottom: 'ip' bottom: 'label' loss_param { ignore_label: 9 "
    "} }"
    "layer { name: 'acc' type: 'Accuracy' bottom: 'ip' bottom: 'label' top: 'accuracy' include { phase: TEST "
    "} }";

enum {
    CONV_WEIGHTS,
    CONV_BIAS,
    NORM_MEAN,
    NORM_VARIANCE,
    NORM_WEIGHT,
    SCALE,
    IP_WEIGHTS,
    IP_BIAS,
    PARAMETER_COUNT
};

static sl_status describe_data(void *context, const Caffe__LayerParameter *, sl_batch_shape *shape,
                               sl_error *)
{
    *shape = (sl_batch_shape){.batch = 4, .channels = 2, .height = context ? *(int *)context : 3, .width = 3};
    return SL_OK;
}

static test_net open_classifier(void)
{
    test_net net =
        test_net_open(classifier, (sl_net_options){.backward = true, .describe_data = describe_data});
    test_net_fill(&net);
    return net;
}

TEST(a_net_describes_its_inputs_outputs_and_parameters)
{
    test_net net = open_classifier();
    const sl_net_info *info = net.info;
    CHECK(info->layer_count == 7 && info->input_count == 2 && info->output_count == 1);
    CHECK(sl_shape_equal(&info->inputs[0].shape, &(sl_shape){4, {4, 2, 3, 3}}) &&
          info->inputs[0].classes == 0);
    const sl_net_input *labels = &info->inputs[1];
    CHECK(labels->top == 1 && labels->classes == 3 && labels->has_ignored_label &&
          labels->ignored_label == 9);
    assert_string_equal(labels->classifier->name, "cost");
    CHECK(strcmp(info->outputs[0].name, "cost") == 0 && info->outputs[0].loss_weight == 1);

    const float lr_mults[PARAMETER_COUNT] = {[CONV_BIAS] = 2, [SCALE] = 1, [IP_WEIGHTS] = 1, [IP_BIAS] = 1};
    assert_int_equal(info->parameter_count, PARAMETER_COUNT);
    test_net_forward(&net);
    CHECK_OK(sl_net_backward(net.net, &err));
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        CHECK(info->parameters[i].lr_mult == lr_mults[i] && info->parameters[i].offset % 16 == 0);
        CHECK(lr_mults[i] != 0 || test_net_read_gradient(&net, i).values[0] == 0);
    }
    CHECK(info->parameters[CONV_BIAS].decay_mult == 0 && info->parameters[NORM_MEAN].decay_mult == 0);
    test_net_close(&net);
}

TEST(dropout_depends_only_on_the_random_key)
{
    test_net net = open_classifier();
    float first = test_net_forward(&net), other;
    CHECK_OK(sl_net_forward(net.net, 12345, &other, &err));
    CHECK(other != first && test_net_forward(&net) == first);
    test_net_close(&net);
}

TEST(a_test_net_sees_updates_to_shared_weights)
{
    test_net train = open_classifier();
    sl_net_options options = {.device = train.device,
                              .phase = CAFFE__PHASE__TEST,
                              .share = train.net,
                              .describe_data = describe_data};
    test_net test = test_net_open(classifier, options);
    CHECK(test.info->flat_count == 0 && test.info->parameter_count == 0 &&
          !test.info->inputs[1].has_ignored_label);
    assert_string_equal(test.info->outputs[0].name, "accuracy");
    test_net_fill(&test);
    CHECK(fabs(test_net_forward(&test) - log(3)) > 0.01);
    const float zeros[60] = {0};
    CHECK_OK(sl_net_write_parameter(train.net, IP_WEIGHTS, train.info->weights, zeros, &err));
    CHECK_OK(sl_net_write_parameter(train.net, IP_BIAS, train.info->weights, zeros, &err));
    CHECK_NEAR(test_net_forward(&test), log(3), 1e-6);
    test_net_close(&test);

    options.context = &(int){4};
    CHECK_FAILS(test_net_try_open(classifier, options, &test), SL_INVALID,
                "layer 'ip': its blob 0 is 3 x 30");
    test_net_close(&train);
}

static const char *find_diverged_layer(const test_net *net)
{
    const Caffe__LayerParameter *layer;
    CHECK_OK(sl_net_find_divergence(net->net, &layer, &err));
    return layer ? layer->name : "none";
}

TEST(divergence_is_traced_to_the_first_non_finite_layer)
{
    test_net net = open_classifier();
    test_net_forward(&net);
    float running_weight = test_net_read_weights(&net, NORM_WEIGHT).values[0];
    assert_string_equal(find_diverged_layer(&net), "none");
    CHECK(test_net_read_weights(&net, NORM_WEIGHT).values[0] == running_weight);

    test_net_set_input(&net, 1, (const float[]){0, 1, 3e9f, -1});
    CHECK(isnan(test_net_forward(&net)));
    assert_string_equal(find_diverged_layer(&net), "cost");
    CHECK_OK(sl_net_write_parameter(net.net, SCALE, net.info->weights, (const float[]){1, 1, INFINITY, 1, 1},
                                    &err));
    assert_string_equal(find_diverged_layer(&net), "scale");
    test_values images = test_net_generate_input(&net, 0);
    images.values[5] = NAN;
    test_net_set_input(&net, 0, images.values);
    assert_string_equal(find_diverged_layer(&net), "data");
    test_net_close(&net);
}

TEST(profiling_runs_both_passes)
{
    test_net net = open_classifier();
    double forward[7] = {0}, backward[7] = {0};
    CHECK_OK(sl_net_profile(net.net, forward, backward, &err));
    /* The gradient of a softmax loss sums to 0 over the classes, whatever the dropout mask. */
    const float *gradient = test_net_read_gradient(&net, IP_BIAS).values;
    CHECK(test_net_read_output(&net, 0).values[0] > 0 && fabsf(gradient[0]) > 1e-3f);
    CHECK_NEAR(gradient[0] + gradient[1] + gradient[2], 0, 1e-5);
    CHECK(forward[0] == 0 && backward[0] == 0);
    test_net_close(&net);
}

TEST(a_net_without_a_loss_seeds_output_gradients_with_one)
{
    test_net net = test_net_open(
        "input: 'x' input_shape { dim: [9, 2] }"
        "layer { type: 'Scale' bottom: 'x' top: 'y' scale_param { bias_term: true }"
        "        blobs { shape { dim: 2 } data: [2, 3] } blobs { shape { dim: 2 } data: [0, 1] } }",
        (sl_net_options){.backward = true, .batch_size = 3});
    test_net_set_input(&net, 0, (const float[]){1, 2, 3, 4, 5, 6});
    CHECK(test_net_forward(&net) == 0);
    CHECK_OK(sl_net_backward(net.net, &err));
    assert_memory_equal(test_net_read_output(&net, 0).values, ((const float[]){2, 7, 6, 13, 10, 19}),
                        6 * sizeof(float));
    assert_memory_equal(test_net_read_gradient(&net, 0).values, ((const float[]){9, 12}), 2 * sizeof(float));
    test_net_close(&net);
}

static bool is_layer_included(const char *rules, const Caffe__NetState *extra_state)
{
    const char *text = test_format_string("state { level: 2 stage: 'a' } input: 'x' input_shape {}"
                                          "layer { type: 'ReLU' bottom: 'x' top: 'y' %s }",
                                          rules);
    test_net net = test_net_open(text, (sl_net_options){.phase = CAFFE__PHASE__TRAIN, .state = extra_state});
    bool included = net.info->layer_count == 2;
    test_net_close(&net);
    return included;
}

TEST(state_rules_select_layers_by_phase_level_and_stage)
{
    Caffe__NetState extra_state = {.has_level = true, .level = 5, .n_stage = 1, .stage = (char *[]){"b"}};
    CHECK(is_layer_included("", nullptr) && is_layer_included("include { phase: TRAIN }", nullptr));
    CHECK(!is_layer_included("exclude { phase: TRAIN }", nullptr) &&
          is_layer_included("exclude { phase: TEST }", nullptr));
    CHECK(is_layer_included("include { phase: TEST } include { stage: 'a' }", nullptr));
    CHECK(!is_layer_included("include { phase: TEST stage: 'a' }", nullptr));
    CHECK(is_layer_included("include { min_level: 2 max_level: 2 }", nullptr) &&
          !is_layer_included("include { min_level: 3 }", nullptr));
    CHECK(!is_layer_included("include { max_level: 4 }", &extra_state));
    CHECK(!is_layer_included("include { stage: ['a', 'b'] }", nullptr) &&
          is_layer_included("include { stage: ['a', 'b'] }", &extra_state));
    CHECK(is_layer_included("include { not_stage: 'b' }", nullptr) &&
          !is_layer_included("include { not_stage: 'b' }", &extra_state));
}

TEST(pooling_can_round_down)
{
    test_net net =
        test_net_open("input: 'x' input_shape { dim: [1, 1, 6, 7] } layer { type: 'Pooling' bottom: 'x'"
                      "  top: 'y' pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR } }",
                      (sl_net_options){0});
    CHECK(sl_shape_equal(&net.info->outputs[0].shape, &(sl_shape){4, {1, 1, 2, 3}}));
    test_net_close(&net);
}

TEST(a_very_deep_net_opens_and_runs)
{
    enum { DEPTH = 20000 };
    sl_buffer text = {0};
    CHECK_OK(sl_buffer_printf(&text, &err, "input: 'b0' input_shape { dim: [1, 1] }"));
    for (int i = 0; i < DEPTH; i++)
        CHECK_OK(sl_buffer_printf(
            &text, &err, "layer { name: 'l%d' type: 'Scale' bottom: 'b%d' top: 'b%d' }\n", i, i, i + 1));
    test_net net = test_net_open((const char *)text.data, (sl_net_options){.backward = true});
    test_net_set_input(&net, 0, &(float){3});
    test_net_forward(&net);
    CHECK_OK(sl_net_backward(net.net, &err));
    CHECK(net.info->parameter_count == DEPTH && test_net_read_gradient(&net, 0).values[0] == 3);
    test_net_close(&net);
    sl_buffer_free(&text);
}

TEST_MAIN(cmocka_unit_test(a_net_describes_its_inputs_outputs_and_parameters),
          cmocka_unit_test(dropout_depends_only_on_the_random_key),
          cmocka_unit_test(a_test_net_sees_updates_to_shared_weights),
          cmocka_unit_test(divergence_is_traced_to_the_first_non_finite_layer),
          cmocka_unit_test(profiling_runs_both_passes),
          cmocka_unit_test(a_net_without_a_loss_seeds_output_gradients_with_one),
          cmocka_unit_test(state_rules_select_layers_by_phase_level_and_stage),
          cmocka_unit_test(pooling_can_round_down), cmocka_unit_test(a_very_deep_net_opens_and_runs))
