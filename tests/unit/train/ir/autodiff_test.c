/* The backward pass: which ops it emits, and its gradients against finite differences. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"

static void check_gradients_and_free(sl_graph *graph, sl_tensor output)
{
    test_check_gradients(graph, output);
    sl_graph_free(graph);
}

TEST(backward_ops_follow_in_reverse_order_with_their_layers)
{
    sl_graph graph = {.layer = 1};
    sl_tensor x = test_add_input(&graph, TEST_ACTIVATION_COUNT), hidden = test_emit_conv(&graph, x, true);
    graph.layer = 2;
    sl_tensor y = test_emit_conv(&graph, hidden, false);
    graph.tensors[y].loss_weight = 0.5f;
    sl_graph_differentiate(&graph);
    CHECK_OPS(&graph, SL_OP_CONV, SL_OP_CONV, SL_OP_FILL, SL_OP_CONV_BACKWARD_WEIGHTS,
              SL_OP_CONV_BACKWARD_DATA, SL_OP_CONV_BACKWARD_WEIGHTS);
    const sl_op *ops = graph.ops;
    CHECK(graph.forward_count == 2 && ops[2].fill.value == 0.5f);
    CHECK(ops[3].layer == 2 && ops[4].layer == 2 && ops[5].layer == 1);
    CHECK(graph.tensors[ops[1].in[1]].gradient == ops[3].out[0] && !ops[3].out[1]);
    CHECK(graph.tensors[ops[0].in[2]].gradient == ops[5].out[1] && graph.tensors[ops[5].out[1]].kept);
    CHECK(!graph.tensors[x].gradient && !graph.tensors[hidden].gradient);
    sl_graph_free(&graph);
}

TEST(frozen_layers_emit_only_what_trained_tensors_need)
{
    sl_graph graph = {};
    sl_tensor y = test_add_input(&graph, TEST_ACTIVATION_COUNT);
    for (int i = 0; i < 3; i++) {
        y = test_emit_conv(&graph, y, false);
        graph.tensors[graph.ops[i].in[1]].trainable = i == 1;
    }
    graph.tensors[y].loss_weight = 1;
    sl_graph_differentiate(&graph);
    CHECK_OPS(&graph, SL_OP_CONV, SL_OP_CONV, SL_OP_CONV, SL_OP_FILL, SL_OP_CONV_BACKWARD_DATA,
              SL_OP_CONV_BACKWARD_WEIGHTS);
    sl_graph_free(&graph);
}

TEST(detached_and_unused_branches_get_no_gradient)
{
    sl_graph graph = {};
    sl_tensor parameter = test_add_parameter(&graph, 4);
    sl_tensor detached = sl_emit_detach(&graph, parameter);
    sl_tensor y = sl_emit_add(&graph, detached, sl_emit_function(&graph, parameter, SL_STEP));
    sl_emit_function(&graph, parameter, SL_TANH);
    graph.tensors[y].loss_weight = 1;
    sl_graph_differentiate(&graph);
    CHECK(graph.op_count == graph.forward_count && !graph.tensors[parameter].gradient);
    sl_graph_free(&graph);
}

TEST(parameters_with_equal_gradients_get_separate_tensors)
{
    sl_graph graph = {};
    sl_tensor a = test_add_parameter(&graph, 4), b = test_add_parameter(&graph, 4);
    test_check_gradients(&graph, sl_emit_add(&graph, a, b));
    CHECK(graph.tensors[a].gradient != graph.tensors[b].gradient);
    sl_graph_free(&graph);
}

TEST(elementwise_gradients_match_finite_differences)
{
    for (sl_function function = 0; function < SL_STEP; function++) {
        sl_graph graph = {};
        sl_tensor x = test_add_parameter(&graph, 12);
        sl_unary unary = {.function = function, .a = 0.75f, .b = 2, .c = 1.5f};
        sl_tensor y = sl_emit_unary(&graph, sl_emit_power(&graph, x, 0.45f, 0.6f, 1), unary); /* Of x > 0. */
        check_gradients_and_free(&graph, y);
    }
    for (int maximum = 0; maximum < 2; maximum++) {
        sl_graph graph = {};
        sl_tensor a = test_add_parameter(&graph, 12), b = test_add_parameter(&graph, 12);
        sl_op binary = {.kind = SL_OP_BINARY, .in = {a, b}, .binary = {12, .maximum = maximum}};
        check_gradients_and_free(&graph, sl_emit_subtract(&graph, sl_graph_emit(&graph, binary), b));
    }
}

TEST(matmul_gradients_match_finite_differences_for_each_transposition)
{
    for (int flags = 0; flags < 4; flags++) {
        sl_graph graph = {};
        sl_op op = {.kind = SL_OP_MATMUL, .relu = flags == 3, .matmul = {2, 3, 4, flags & 1, flags & 2}};
        for (int i = 0; i < 3; i++)
            op.in[i] = test_add_parameter(&graph, sl_op_get_sizes(&op).in[i]);
        check_gradients_and_free(&graph, sl_graph_emit(&graph, op));
    }
}

TEST(conv_batch_norm_and_pooling_gradients_match_finite_differences)
{
    for (int average = 0; average < 2; average++) {
        sl_graph graph = {};
        sl_tensor y = test_emit_conv(&graph, test_add_parameter(&graph, TEST_ACTIVATION_COUNT), true);
        sl_tensor moments =
            average ? SL_NO_TENSOR : test_add_constant(&graph, 2 * (size_t)TEST_CHANNELS, 0.5f, 2);
        y = test_emit_scale(&graph, test_emit_batch_norm(&graph, y, moments));
        check_gradients_and_free(&graph, test_emit_pool(&graph, y, average));
    }
}

TEST(data_movement_gradients_match_finite_differences)
{
    sl_graph graph = {};
    sl_concat_part parts[] = {
        {test_add_parameter(&graph, 8), 4}, {.length = 1}, {test_add_parameter(&graph, 14), 7}};
    sl_tensor y = sl_emit_concat(&graph, 2, parts, SL_COUNT(parts));
    y = sl_graph_emit(&graph,
                      (sl_op){.kind = SL_OP_PERMUTE, .in = {y}, .permute = {3, {2, 3, 4}, {1, 2, 0}}});
    y = sl_emit_gather(&graph, y, 4, 2, test_add_constant(&graph, 3, 1, 1));
    check_gradients_and_free(&graph, sl_emit_repeat(&graph, sl_emit_segment_sums(&graph, y, 12, 0.5f), 2));
}

TEST(softmax_and_normalization_gradients_match_finite_differences)
{
    const sl_op ops[] = {
        {SL_OP_SOFTMAX, .classes = {2, 3, 2}},
        {SL_OP_SOFTMAX_LOSS, .classes = {2, 3, 2, .divisor = 1}},
        {SL_OP_NORMALIZE, .affine = {2, 3, 2, .epsilon = 0.1f}},
        {SL_OP_LRN, .lrn = {1, 2, 2, 3, .size = 3, .alpha = 2, .beta = 0.75f, .k = 1}},
    };
    for (size_t i = 0; i < SL_COUNT(ops); i++) {
        sl_graph graph = {};
        sl_op op = ops[i];
        op.in[0] = test_add_parameter(&graph, 12);
        op.in[1] = op.kind == SL_OP_SOFTMAX_LOSS ? test_add_constant(&graph, 4, 2, 2) : SL_NO_TENSOR;
        check_gradients_and_free(&graph, sl_graph_emit(&graph, op));
    }
}

TEST_MAIN(cmocka_unit_test(backward_ops_follow_in_reverse_order_with_their_layers),
          cmocka_unit_test(frozen_layers_emit_only_what_trained_tensors_need),
          cmocka_unit_test(detached_and_unused_branches_get_no_gradient),
          cmocka_unit_test(parameters_with_equal_gradients_get_separate_tensors),
          cmocka_unit_test(elementwise_gradients_match_finite_differences),
          cmocka_unit_test(matmul_gradients_match_finite_differences_for_each_transposition),
          cmocka_unit_test(conv_batch_norm_and_pooling_gradients_match_finite_differences),
          cmocka_unit_test(data_movement_gradients_match_finite_differences),
          cmocka_unit_test(softmax_and_normalization_gradients_match_finite_differences))
