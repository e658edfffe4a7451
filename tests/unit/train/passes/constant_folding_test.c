/* Folding BatchNorm into weights, and finding the tensors that depend only on parameters. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"
#include "train/passes/passes.h"

/* Runs the passes for inference, and checks that `output` is unchanged. */
static void run_folding(sl_graph *graph, sl_tensor output)
{
    test_keep_tensor(graph, output);
    sl_graph unfolded = test_clone_graph(graph);
    sl_graph_fuse_elementwise(graph);
    sl_graph_fold_batch_norm(graph);
    sl_graph_eliminate_dead_code(graph);
    sl_graph_mark_constants(graph);
    test_check_equivalence(graph, &unfolded, output);
    sl_graph_free(&unfolded);
}

TEST(batch_norm_scale_and_relu_fold_into_the_convolution)
{
    for (int has_bias = 0; has_bias < 2; has_bias++) {
        sl_graph graph = {.layer = 1};
        sl_tensor y = test_emit_conv(&graph, test_add_input(&graph, TEST_ACTIVATION_COUNT), has_bias);
        graph.layer = 2;
        y = test_emit_batch_norm(&graph, y, test_add_constant(&graph, 2 * (size_t)TEST_CHANNELS, 0.5f, 2));
        y = sl_emit_function(&graph, test_emit_scale(&graph, y), SL_RELU);
        run_folding(&graph, y);
        const sl_op *conv = test_find_op(&graph, SL_OP_CONV);
        CHECK(conv->out[0] == y && conv->relu && conv->constant_weights && conv->layer == 1);
        for (const sl_op *op = graph.ops; op < graph.ops + graph.op_count; op++)
            CHECK(graph.tensors[op->out[0]].is_constant == (op != conv));
        sl_graph_free(&graph);
    }
}

TEST(folding_needs_constant_operands_and_a_linear_private_convolution)
{
    enum { VARIABLE_WEIGHTS, VARIABLE_SCALE, AFTER_RELU, KEPT, OTHER_AXIS, CASE_COUNT };
    for (int variant = 0; variant < CASE_COUNT; variant++) {
        sl_graph graph = {};
        sl_tensor hidden = test_emit_conv(&graph, test_add_input(&graph, TEST_ACTIVATION_COUNT), true);
        sl_tensor y = test_emit_scale(&graph, hidden);
        sl_op *conv = &graph.ops[0], *scale = &graph.ops[1];
        if (variant == VARIABLE_WEIGHTS)
            conv->in[1] = test_add_input(&graph, sl_graph_get_element_count(&graph, conv->in[1]));
        if (variant == VARIABLE_SCALE)
            scale->in[2] = test_add_input(&graph, TEST_CHANNELS);
        if (variant == OTHER_AXIS)
            scale->affine = (sl_affine){.outer = 1, .channels = TEST_CHANNELS, .inner = TEST_PIXELS};
        conv->relu = variant == AFTER_RELU;
        graph.tensors[hidden].kept = variant == KEPT;
        run_folding(&graph, y);
        CHECK_OPS(&graph, SL_OP_CONV, SL_OP_AFFINE);
        CHECK(graph.ops[0].constant_weights == (variant != VARIABLE_WEIGHTS));
        sl_graph_free(&graph);
    }
}

TEST(constants_propagate_until_an_op_reads_an_input)
{
    sl_graph graph = {};
    sl_tensor first = sl_emit_function(&graph, test_add_parameter(&graph, 4), SL_TANH);
    sl_tensor second = sl_emit_scaled(&graph, first, 2);
    sl_tensor variable = sl_emit_multiply(&graph, second, test_add_input(&graph, 4));
    sl_graph_mark_constants(&graph);
    CHECK(graph.tensors[first].is_constant && graph.tensors[second].is_constant &&
          graph.tensors[second].kept);
    CHECK(!graph.tensors[variable].is_constant && !graph.tensors[variable].kept);
    sl_graph_free(&graph);
}

TEST(state_that_the_graph_updates_is_not_constant)
{
    sl_graph graph = {};
    sl_tensor saved = test_add_constant(&graph, 4, 0, 1), next = sl_emit_scaled(&graph, saved, 2);
    sl_op save = {.kind = SL_OP_SAVE_STATE,
                  .in = {test_add_constant(&graph, 4, 0, 1)},
                  .out = {saved},
                  .fill.count = 4};
    sl_graph_emit(&graph, save);
    sl_graph_mark_constants(&graph);
    CHECK(!graph.tensors[saved].is_constant && !graph.tensors[next].is_constant);
    sl_graph_free(&graph);
}

TEST_MAIN(cmocka_unit_test(batch_norm_scale_and_relu_fold_into_the_convolution),
          cmocka_unit_test(folding_needs_constant_operands_and_a_linear_private_convolution),
          cmocka_unit_test(constants_propagate_until_an_op_reads_an_input),
          cmocka_unit_test(state_that_the_graph_updates_is_not_constant))
