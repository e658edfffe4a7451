#include "tests/unit/train/ir/graph_fixture.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"

static const sl_affine per_channel = {TEST_PIXELS, TEST_CHANNELS, .inner = 1, .epsilon = 1e-3f};

sl_tensor test_add_input(sl_graph *graph, size_t count)
{
    return test_keep_tensor(graph, sl_graph_add_tensor(graph, count));
}

sl_tensor test_add_constant(sl_graph *graph, size_t count, float min, float max)
{
    sl_tensor tensor = sl_graph_add_tensor(graph, count);
    sl_random random = {.key = sl_random_hash(1, (uint64_t)tensor)};
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = sl_random_next_uniform(&random, min, max);
    graph->tensors[tensor].memory = values;
    return tensor;
}

sl_tensor test_add_parameter(sl_graph *graph, size_t count)
{
    sl_tensor tensor = test_add_constant(graph, count, -1, 1);
    graph->tensors[tensor].trainable = true;
    return tensor;
}

sl_tensor test_keep_tensor(sl_graph *graph, sl_tensor tensor)
{
    graph->tensors[tensor].kept = true;
    return tensor;
}

void test_set_objective(sl_graph *graph, sl_tensor output)
{
    sl_tensor factors = test_add_constant(graph, sl_graph_get_element_count(graph, output), -1, 1);
    graph->tensors[output].gradient_factors = factors;
    graph->tensors[output].loss_weight = 1;
    test_keep_tensor(graph, output);
}

sl_tensor test_emit_conv(sl_graph *graph, sl_tensor x, bool has_bias)
{
    sl_window window = {.in = 3, .out = 3, .kernel = 3, .stride = 1, .pad = 1, .dilation = 1};
    sl_op op = {.kind = SL_OP_CONV, .in = {x}, .conv = {2, TEST_CHANNELS, TEST_CHANNELS, 1, window, window}};
    op.in[1] = test_add_parameter(graph, sl_op_get_sizes(&op).in[1]);
    op.in[2] = has_bias ? test_add_parameter(graph, TEST_CHANNELS) : SL_NO_TENSOR;
    return sl_graph_emit(graph, op);
}

sl_tensor test_emit_pool(sl_graph *graph, sl_tensor x, bool average)
{
    sl_window window = {.in = 3, .out = 2, .kernel = 2, .stride = 1, .dilation = 1};
    sl_pooling pool = {2, TEST_CHANNELS, window, window, .average = average};
    return sl_graph_emit(graph, (sl_op){.kind = SL_OP_POOL, .in = {x}, .pool = pool});
}

sl_tensor test_emit_batch_norm(sl_graph *graph, sl_tensor x, sl_tensor moments)
{
    sl_op op = {.kind = SL_OP_AFFINE, .in = {x, moments}, .affine = per_channel};
    op.affine.uses_batch_stats = !moments;
    if (!moments)
        op.in[1] = sl_graph_emit(graph, (sl_op){.kind = SL_OP_MOMENTS, .in = {x}, .affine = per_channel});
    return sl_graph_emit(graph, op);
}

sl_tensor test_emit_scale(sl_graph *graph, sl_tensor x)
{
    sl_op op = {.kind = SL_OP_AFFINE, .in = {x}, .affine = per_channel};
    op.in[2] = test_add_parameter(graph, TEST_CHANNELS);
    op.in[3] = test_add_parameter(graph, TEST_CHANNELS);
    return sl_graph_emit(graph, op);
}

size_t test_count_ops(const sl_graph *graph, sl_op_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->op_count; i++)
        count += graph->ops[i].kind == kind;
    return count;
}

sl_op *test_find_op(const sl_graph *graph, sl_op_kind kind)
{
    for (size_t i = 0; i < graph->op_count; i++)
        if (graph->ops[i].kind == kind)
            return &graph->ops[i];
    FAIL("the graph has no '%s' op", sl_op_traits_table[kind].name);
}

void test_check_ops(const char *file, int line, const sl_graph *graph, const sl_op_kind *expected)
{
    const char *actual_names = "", *expected_names = "";
    for (size_t i = 0; i < graph->op_count; i++)
        actual_names = test_format_string("%s %s", actual_names, sl_op_traits_table[graph->ops[i].kind].name);
    for (; *expected != SL_OP_COUNT; expected++)
        expected_names = test_format_string("%s %s", expected_names, sl_op_traits_table[*expected].name);
    if (strcmp(actual_names, expected_names) != 0)
        test_fail(file, line, "expected ops:%s; actual ops:%s", expected_names, actual_names);
}

static void *duplicate_memory(const void *source, size_t size)
{
    void *copy = malloc(size);
    CHECK(copy);
    return memcpy(copy, source, size);
}

sl_graph test_clone_graph(const sl_graph *graph)
{
    sl_graph clone = *graph;
    clone.ops = duplicate_memory(graph->ops, graph->op_capacity * sizeof *graph->ops);
    clone.tensors = duplicate_memory(graph->tensors, graph->tensor_capacity * sizeof *graph->tensors);
    return clone;
}
