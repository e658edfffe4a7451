#include "tests/unit/train/ir/graph_evaluation.h"

#include <math.h>
#include <string.h>

#include "common/base/random.h"
#include "tests/unit/train/ir/graph_fixture.h"
#include "train/runtime/device.h"
#include "train/runtime/program.h"

static bool has_producer(const sl_graph *graph, sl_tensor tensor)
{
    for (size_t i = 0; i < graph->op_count; i++)
        for (int j = 0; j < SL_OP_OUTPUTS; j++)
            if (graph->ops[i].out[j] == tensor)
                return true;
    return false;
}

static void fill_inputs(const sl_graph *graph, const sl_program *program)
{
    for (sl_tensor tensor = 1; tensor < (sl_tensor)graph->tensor_count; tensor++) {
        const sl_tensor_info *info = &graph->tensors[tensor];
        if (!info->kept || info->memory || has_producer(graph, tensor))
            continue;
        float *values = sl_program_get_address(program, tensor);
        sl_random random = {.key = sl_random_hash(2, (uint64_t)tensor)};
        for (size_t i = 0; i < info->count; i++)
            values[i] = sl_random_next_uniform(&random, -1, 1);
    }
}

float **test_evaluate_graph(const sl_graph *graph)
{
    sl_device *device;
    sl_program *program;
    CHECK_OK(sl_device_open(&(sl_device_options){.backend = "ref", .threads = 1}, &device, &err));
    CHECK_OK(sl_program_open(graph, device, SL_PASS_MEMORY_REUSE, &program, &err));
    fill_inputs(graph, program);
    CHECK_OK(sl_program_run(program, 0, graph->op_count, &err));
    float **values = (float **)test_alloc(graph->tensor_count, sizeof *values);
    for (sl_tensor tensor = 1; tensor < (sl_tensor)graph->tensor_count; tensor++) {
        size_t size = graph->tensors[tensor].count * sizeof(float);
        if (graph->tensors[tensor].kept)
            values[tensor] = memcpy(test_alloc(size, 1), sl_program_get_address(program, tensor), size);
    }
    sl_program_close(program);
    sl_device_close(device);
    return values;
}

static void check_values(const float *actual, const float *expected, size_t count)
{
    CHECK(actual && expected);
    for (size_t i = 0; i < count; i++)
        CHECK_NEAR(actual[i], expected[i], 1e-4 * (1 + fabsf(expected[i])));
}

void test_check_equivalence(const sl_graph *actual, const sl_graph *expected, sl_tensor output)
{
    float **actual_values = test_evaluate_graph(actual), **expected_values = test_evaluate_graph(expected);
    check_values(actual_values[output], expected_values[output], expected->tensors[output].count);
    for (size_t tensor = 1; tensor < expected->tensor_count; tensor++) {
        const sl_tensor_info *info = &expected->tensors[tensor];
        if (info->gradient)
            check_values(actual_values[actual->tensors[tensor].gradient], expected_values[info->gradient],
                         info->count);
    }
}

static double compute_objective(const sl_graph *graph, sl_tensor output)
{
    const float *values = test_evaluate_graph(graph)[output];
    const float *factors = graph->tensors[graph->tensors[output].gradient_factors].memory;
    double sum = 0;
    for (size_t i = 0; i < graph->tensors[output].count; i++)
        sum += (double)values[i] * factors[i];
    return sum;
}

static double estimate_derivative(const sl_graph *graph, sl_tensor output, float *variable)
{
    constexpr float step = 1.0f / 512;
    float original = *variable;
    *variable = original + step;
    double upper = compute_objective(graph, output);
    *variable = original - step;
    double lower = compute_objective(graph, output);
    *variable = original;
    return (upper - lower) / (2 * step);
}

void test_check_gradients(sl_graph *graph, sl_tensor output)
{
    test_set_objective(graph, output);
    sl_graph forward = test_clone_graph(graph);
    sl_graph_differentiate(graph);
    float **values = test_evaluate_graph(graph);
    double max_derivative = 0;
    for (size_t tensor = 1; tensor < forward.tensor_count; tensor++) {
        const sl_tensor_info *info = &graph->tensors[tensor];
        for (size_t i = 0; info->trainable && i < info->count; i++) {
            double expected = estimate_derivative(&forward, output, (float *)info->memory + i);
            CHECK(info->gradient);
            CHECK_NEAR(values[info->gradient][i], expected, 2e-3 * (1 + fabs(expected)));
            max_derivative = fmax(max_derivative, fabs(expected));
        }
    }
    CHECK(max_derivative > 0.02); /* Otherwise all-zero gradients would be within the tolerance. */
    sl_graph_free(&forward);
}
