/* An invalid net gives an error with its source location and a fix, and never a crash. */
#include <string.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "tests/unit/train/layers/test_net.h"
#include "train/runtime/device.h"

#define INPUTS "input: 'data' input_shape { dim: [2, 4, 5, 5] } input: 'label' input_shape { dim: 2 }\n"
#define ON_DATA(type, rest) "type: '" type "' bottom: 'data' top: 'y' " rest
#define CONV(rest) ON_DATA("Convolution", "convolution_param { " rest " }")
#define POOL(rest) ON_DATA("Pooling", "pooling_param { " rest " }")
#define FILLER(rest) ON_DATA("Scale", "scale_param { filler { " rest " } }")
#define SECOND(name, type, rest) " } layer { name: '" name "' type: '" type "' bottom: 'y' top: 'z' " rest

static const struct invalid_layer {
    const char *layer, *expected_text;
    bool unsupported;
} invalid_layers[] = {
    {"", .expected_text = "it has no type"},
    {ON_DATA("Convolutoin", ""), .expected_text = "did you mean 'Convolution'?"},
    {ON_DATA("Python", ""), "lacks Caffe's layer type 'Python'", true},
    {"type: 'ReLU' bottom: 'dat' top: 'y'", .expected_text = "did you mean 'data'?"},
    {"type: 'ReLU' bottom: 'data' top: 'label'", .expected_text = "already a top 'label'"},
    {"type: 'ReLU' bottom: 'data'", .expected_text = "ReLU takes 1 top, not 0"},
    {ON_DATA("ReLU", "include {} exclude {}"), .expected_text = "both include and exclude"},
    {ON_DATA("ReLU", "loss_weight: [1, 2]"), .expected_text = "one for each top"},
    {ON_DATA("ReLU", "loss_weight: nan"), .expected_text = "give a finite value"},
    {ON_DATA("ReLU", "propagate_down: [true, true]"), .expected_text = "one for each bottom"},
    {ON_DATA("ReLU", "param {}"), .expected_text = "1 param entries for 0 parameter blobs"},
    {ON_DATA("Convolution", "convolution_param { kernel_size: 1 }"), .expected_text = "num_output is 0"},
    {CONV("num_output: 2"), .expected_text = "give either kernel_size, or kernel_h and kernel_w"},
    {CONV("num_output: 2 kernel_h: 2"), .expected_text = "kernel_w is 0"},
    {CONV("num_output: 2 kernel_size: [1, 1, 1]"), .expected_text = "kernel_size has 3 values"},
    {CONV("num_output: 2 kernel_size: 6 stride: 2"), .expected_text = "does not fit an input of 5 x 5"},
    {CONV("num_output: 2 kernel_size: 1 stride: 0"), .expected_text = "stride is 0"},
    {CONV("num_output: 3 kernel_size: 1 group: 2"), .expected_text = "divides both"},
    {CONV("num_output: 2000000000 kernel_size: 5"), .expected_text = "would be 2000000000 x 4 x 5 x 5"},
    {CONV("num_output: 2 kernel_size: 1 pad: 16000"), .expected_text = "from 1 to 2147483647 values"},
    {CONV("num_output: 2 kernel_h: 1 kernel_w: 1 axis: 2"), .expected_text = "for two spatial axes, not 1"},
    {POOL("kernel_size: 2 pad: 2"), .expected_text = "smaller than the 2 x 2 kernel"},
    {POOL("kernel_size: 2 global_pooling: true"), .expected_text = "remove the kernel"},
    {POOL("kernel_size: 2 pad: 1 pool: STOCHASTIC"), .expected_text = "remove the pad"},
    {"type: 'LRN' bottom: 'label' top: 'y'", .expected_text = "four axes"},
    {ON_DATA("LRN", "lrn_param { local_size: 4 }"), .expected_text = "make it odd"},
    {ON_DATA("Dropout", "dropout_param { dropout_ratio: 1 }"), .expected_text = "below 1"},
    {ON_DATA("BatchNorm", "batch_norm_param { eps: -1 }"), .expected_text = "eps is -1"},
    {ON_DATA("Softmax", "softmax_param { axis: 4 }"), .expected_text = "has no axis 4"},
    {ON_DATA("SoftmaxWithLoss", "bottom: 'label'"), .expected_text = "need 50 labels"},
    {ON_DATA("Accuracy", "bottom: 'label' accuracy_param { top_k: 5 }"), .expected_text = "from 1 to 4"},
    {ON_DATA("Scale", "bottom: 'label'"), .expected_text = "does not match its first"},
    {ON_DATA("Scale", "scale_param { num_axes: 4 }"), .expected_text = "num_axes is 4"},
    {ON_DATA("Scale", "blobs { shape { dim: 3 } data: [1, 2, 3] }"),
     .expected_text = "the shape 4 and 4 values"},
    {ON_DATA("Scale", "blobs { shape { dim: 4 } data: [1, 2, 3] }"),
     .expected_text = "the shape 4 and 4 values"},
    {FILLER("type: 'gausian'"), .expected_text = "did you mean 'gaussian'?"},
    {FILLER("type: 'xavier' sparse: 1"), .expected_text = "only the gaussian filler"},
    {FILLER("type: 'bilinear'"), .expected_text = "square kernels"},
    {FILLER("type: 'uniform' min: 2"), .expected_text = "no more than max"},
    {ON_DATA("Scale",
             "param { name: 'w' }" SECOND("b", "Scale", "param { name: 'w' } scale_param { axis: 2 }")),
     .expected_text = "'w' is 5 here but 4 in layer 'bad'"},
    {ON_DATA("Scale",
             "param { name: 'w' lr_mult: 1 }" SECOND("b", "Scale", "param { name: 'w' lr_mult: 2 }")),
     .expected_text = "make them equal"},
    {ON_DATA("Scale", "param { name: 'w' }" SECOND("b", "BatchNorm", "param { name: 'w' }")),
     .expected_text = "running statistics"},
    {"type: 'Input' top: 'y'", .expected_text = "has 0 shapes"},
    {"type: 'Input' top: 'y' input_param { shape { dim: -1 } }", .expected_text = "dim is -1"},
    {"type: 'Input' top: 'y' input_param { shape { dim: [65536, 65536, 65536, 65536] } }",
     .expected_text = "resize it"},
    {"type: 'Data' top: 'y'", .expected_text = "use an Input layer"},
};

TEST(each_invalid_layer_reports_its_location_and_cause)
{
    for (const struct invalid_layer *m = invalid_layers; m < invalid_layers + SL_COUNT(invalid_layers); m++) {
        test_net net;
        sl_status status = test_net_try_open(test_format_string(INPUTS "layer { name: 'bad' %s }", m->layer),
                                             (sl_net_options){0}, &net);
        CHECK_FAILS(status, m->unsupported ? SL_UNSUPPORTED : SL_INVALID, m->expected_text);
        CHECK_FAILS(status, status, "net.prototxt:2:");
        CHECK_FAILS(status, status, ": layer 'b");
    }
}

TEST(the_error_location_is_that_of_the_field)
{
    test_net net;
    const char *text = INPUTS "layer { name: 'norm' " ON_DATA("LRN", "lrn_param {\n   local_size: 2 } }");
    CHECK_FAILS(test_net_try_open(text, (sl_net_options){0}, &net), SL_INVALID,
                "net.prototxt:3:4: layer 'norm': ");
    CHECK_FAILS(test_net_try_open("", (sl_net_options){0}, &net), SL_INVALID, "no layers in phase TRAIN");
}

/* The row count would overflow to 65536. */
static sl_status describe_oversized_batch(void *, const Caffe__LayerParameter *, sl_batch_shape *shape,
                                          sl_error *)
{
    *shape = (sl_batch_shape){.batch = 65537, .channels = 1, .height = 1, .width = 1, .max_boxes = 65536};
    return SL_OK;
}

TEST(too_many_boxes_for_a_batch_are_rejected)
{
    test_net net;
    CHECK_FAILS(test_net_try_open("layer { type: 'AnnotatedData' top: ['data', 'label'] }",
                                  (sl_net_options){.describe_data = describe_oversized_batch}, &net),
                SL_INVALID, "its boxes would be 65537 x 65536 x 8");
}

static void count_warnings(void *context, const char *line)
{
    *(int *)context += strstr(line, "layer 'r': lrn_param has no effect on a ReLU layer") != nullptr;
}

TEST(parameters_of_another_layer_type_cause_a_warning)
{
    int warning_count = 0;
    sl_log_set_listener(count_warnings, &warning_count);
    test_net net =
        test_net_open(INPUTS "layer { name: 'r' " ON_DATA("ReLU", "lrn_param {} }"), (sl_net_options){0});
    sl_log_set_listener(nullptr, nullptr);
    assert_int_equal(warning_count, 1);
    test_net_close(&net);
}

/* Each # is a small number, and each ? may also be an extreme one. */
static const char *const templates[] = {
    "type: 'Convolution' convolution_param { num_output: # kernel_size: ? stride: ? pad: # dilation: ? }",
    "type: 'Convolution' convolution_param { num_output: ? kernel_size: 1 group: ? }",
    "type: 'Pooling' pooling_param { kernel_size: ? stride_h: ? stride_w: # pad: # }",
    "type: 'Pooling' pooling_param { pool: AVE kernel_size: # stride: ? pad: ? round_mode: FLOOR }",
    "type: 'InnerProduct' inner_product_param { num_output: ? axis: -# }",
    "type: 'Scale' scale_param { axis: ? num_axes: ? bias_term: true filler { type: 'msra' } }",
    "type: 'Scale' bottom: 'x' scale_param { axis: -# }",
    "type: 'LRN' lrn_param { local_size: ? }",
    "type: 'Softmax' softmax_param { axis: -? }",
    "type: 'SoftmaxWithLoss' bottom: 'x' softmax_param { axis: # }",
    "type: 'Accuracy' bottom: 'x' accuracy_param { axis: # top_k: ? }",
    "type: 'Deconvolution' convolution_param { num_output: # kernel_size: # stride: ? pad: ? axis: -# }",
    "type: 'Im2col' convolution_param { kernel_size: ? stride: ? pad: # dilation: ? axis: # }",
    "type: 'SPP' spp_param { pyramid_height: ? pool: STOCHASTIC }",
    "type: 'Crop' bottom: 'x' crop_param { axis: -# offset: ? }",
    "type: 'Slice' top: 'rest' slice_param { axis: -# slice_point: ? }",
    "type: 'Concat' bottom: 'x' concat_param { concat_dim: ? }",
    "type: 'Reshape' reshape_param { axis: -? num_axes: # shape { dim: [?, -1] } }",
    "type: 'Flatten' flatten_param { axis: # end_axis: -? }",
    "type: 'Permute' permute_param { order: [#, ?] }",
    "type: 'Reduction' reduction_param { axis: -? operation: MEAN }",
    "type: 'ArgMax' argmax_param { top_k: ? out_max_val: true }",
    "type: 'Filter' bottom: 'x'",
    "type: 'BatchReindex' bottom: 'x'",
    "type: 'HingeLoss' bottom: 'x'",
    "type: 'MVN'",
    "type: 'Normalize'",
    "type: 'PReLU'",
    "type: 'BatchNorm'",
    "type: 'Dropout' propagate_down: false",
    "type: 'ReLU' loss_weight: #",
};

static const char *fill_template(const char *template, sl_random *random)
{
    static const char *const numbers[] = {"1", "1", "2", "3", "0", "5", "2147483647", "4294967295"};
    const char *text = "";
    for (size_t length; template[length = strcspn(template, "#?")]; template += length + 1) {
        size_t choice = sl_random_next_below(random, template[length] == '?' ? 8 : 6);
        text = test_format_string("%s%.*s%s", text, (int)length, template, numbers[choice]);
    }
    return test_format_string("%s%s", text, template);
}

TEST(random_settings_run_or_are_rejected)
{
    static const char *const shapes[] = {"dim: [#, #, #, #]", "dim: [2, 3, 5, 4]", "dim: [#, ?, 2]", "dim: #",
                                         ""};
    sl_random random = {.key = 1};
    sl_net_options options = {.backward = true};
    CHECK_OK(sl_device_open(&(sl_device_options){.threads = 1}, &options.device, &err));
    int opened_count = 0, iteration_count = 3000;
    for (int iteration = 0; iteration < iteration_count; iteration++) {
        const char *text = test_format_string("force_backward: true input: 'x' input_shape { %s }\n"
                                              "layer { name: 'a' bottom: 'x' top: 'a' %s }\n"
                                              "layer { name: 'b' bottom: 'a' top: 'b' %s }",
                                              shapes[sl_random_next_below(&random, SL_COUNT(shapes))],
                                              templates[sl_random_next_below(&random, SL_COUNT(templates))],
                                              templates[sl_random_next_below(&random, SL_COUNT(templates))]);
        test_net net;
        sl_status status = test_net_try_open(fill_template(text, &random), options, &net);
        if (status != SL_OK) {
            CHECK_FAILS(status, status, "net.prototxt:");
            continue;
        }
        opened_count++;
        test_net_fill(&net);
        test_net_forward(&net);
        CHECK_OK(sl_net_backward(net.net, &err));
        test_net_close(&net);
    }
    sl_device_close(options.device);
    CHECK(opened_count > iteration_count / 20 && opened_count < iteration_count / 2);
}

TEST_MAIN(cmocka_unit_test(each_invalid_layer_reports_its_location_and_cause),
          cmocka_unit_test(the_error_location_is_that_of_the_field),
          cmocka_unit_test(too_many_boxes_for_a_batch_are_rejected),
          cmocka_unit_test(parameters_of_another_layer_type_cause_a_warning),
          cmocka_unit_test(random_settings_run_or_are_rejected))
