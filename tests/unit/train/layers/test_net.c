#include "tests/unit/train/layers/test_net.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "common/base/string_utils.h"
#include "train/runtime/device.h"

sl_status test_net_try_open(const char *text, sl_net_options options, test_net *net)
{
    *net = (test_net){0};
    sl_bytes bytes = {(const uint8_t *)text, strlen(text)};
    SL_TRY(sl_document_parse_text("net.prototxt", bytes, &caffe__net_parameter__descriptor, &net->document,
                                  &err));
    if (!options.device) {
        CHECK_OK(sl_device_open(&(sl_device_options){.backend = "ref"}, &net->device, &err));
        options.device = net->device;
    }
    sl_status status =
        sl_net_open(net->document, sl_document_get_root(net->document), &options, &net->net, &err);
    if (status == SL_OK)
        net->info = sl_net_get_info(net->net);
    else
        test_net_close(net);
    return status;
}

test_net test_net_open(const char *text, sl_net_options options)
{
    test_net net;
    if (test_net_try_open(text, options, &net) != SL_OK)
        FAIL("%s\n%s", err.message, text);
    return net;
}

void test_net_close(test_net *net)
{
    sl_net_close(net->net);
    sl_document_close(net->document);
    sl_device_close(net->device);
    *net = (test_net){0};
}

static test_values allocate_values(size_t count)
{
    return (test_values){test_alloc(count, sizeof(float)), count};
}

test_values test_generate_pattern(uint64_t stream, size_t count)
{
    test_values pattern = allocate_values(count);
    sl_random random = {.key = stream};
    for (size_t i = 0; i < count; i++)
        pattern.values[i] = sl_random_next_uniform(&random, -1, 1);
    return pattern;
}

test_values test_net_read_output(const test_net *net, size_t output)
{
    test_values result = allocate_values(sl_shape_count_elements(&net->info->outputs[output].shape));
    CHECK_OK(sl_net_read_output(net->net, output, result.values, &err));
    return result;
}

test_values test_net_read_input_gradient(const test_net *net, size_t input)
{
    test_values result = allocate_values(sl_shape_count_elements(&net->info->inputs[input].shape));
    CHECK_OK(sl_net_read_input_gradient(net->net, input, result.values, &err));
    return result;
}

static test_values read_parameter(const test_net *net, size_t parameter, const float *flat)
{
    test_values result = allocate_values(sl_shape_count_elements(&net->info->parameters[parameter].shape));
    CHECK_OK(sl_net_read_parameter(net->net, parameter, flat, result.values, &err));
    return result;
}

test_values test_net_read_weights(const test_net *net, size_t parameter)
{
    return read_parameter(net, parameter, net->info->weights);
}

test_values test_net_read_gradient(const test_net *net, size_t parameter)
{
    return read_parameter(net, parameter, net->info->gradients);
}

int test_get_input_bound(const sl_net_input *input)
{
    if (sl_starts_with(input->name, "below"))
        return (int)strtol(input->name + strlen("below"), nullptr, 10);
    return strcmp(input->name, "label") == 0 ? 3 : 0;
}

test_values test_net_generate_input(const test_net *net, size_t input)
{
    const sl_net_input *info = &net->info->inputs[input];
    test_values pattern = test_generate_pattern(input, sl_shape_count_elements(&info->shape));
    double limit = test_get_input_bound(info);
    for (size_t i = 0; limit && i < pattern.count; i++)
        pattern.values[i] = (float)floor((pattern.values[i] + 1.0) / 2 * limit);
    return pattern;
}

void test_net_set_input(const test_net *net, size_t input, const float *values)
{
    const sl_shape *shape = &net->info->inputs[input].shape;
    test_values ordered = allocate_values(sl_shape_count_elements(shape));
    size_t channels = shape->axes == 4 ? shape->sizes[1] : 1;
    size_t pixels = shape->axes == 4 ? sl_shape_count_between(shape, 2, 4) : 1;
    for (size_t i = 0; i < ordered.count; i++)
        ordered.values[(i / pixels / channels * pixels + i % pixels) * channels + i / pixels % channels] =
            values[i];
    sl_net_set_input(net->net, input, ordered.values);
}

void test_net_fill(const test_net *net)
{
    for (size_t i = 0; i < net->info->input_count; i++)
        test_net_set_input(net, i, test_net_generate_input(net, i).values);
    for (size_t i = 0; i < net->info->parameter_count; i++) {
        const sl_net_parameter *info = &net->info->parameters[i];
        test_values pattern = test_generate_pattern(100 + i, sl_shape_count_elements(&info->shape));
        /* Variances must be positive. */
        for (size_t j = 0; strcmp(info->layer->type, "BatchNorm") == 0 && j < pattern.count; j++)
            pattern.values[j] += 1.5f;
        CHECK_OK(sl_net_write_parameter(net->net, i, net->info->weights, pattern.values, &err));
    }
}

float test_net_forward(const test_net *net)
{
    float loss;
    CHECK_OK(sl_net_forward(net->net, 7, &loss, &err));
    return loss;
}
