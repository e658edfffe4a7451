/* Fusion of ReLU and Scale into the adjacent ops. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"
#include "train/passes/passes.h"

/* Runs the pass on `graph`, and checks that `output` and all gradients are unchanged. */
static void run_fusion(sl_graph *graph, sl_tensor output)
{
    test_set_objective(graph, output);
    sl_graph unfused = test_clone_graph(graph);
    sl_graph_fuse_elementwise(graph);
    sl_graph fused = test_clone_graph(graph);
    sl_graph_differentiate(&unfused);
    sl_graph_differentiate(&fused);
    test_check_equivalence(&fused, &unfused, output);
    sl_graph_free(&unfused);
    sl_graph_free(&fused);
}

static void check_not_fused_and_free(sl_graph *graph, sl_tensor output)
{
    size_t op_count = graph->op_count;
    run_fusion(graph, output);
    CHECK(graph->op_count == op_count);
    sl_graph_free(graph);
}

static sl_tensor emit_input_conv(sl_graph *graph)
{
    return test_emit_conv(graph, test_add_input(graph, TEST_ACTIVATION_COUNT), true);
}

TEST(relu_fuses_into_its_producer)
{
    sl_graph graph = {};
    sl_tensor y = sl_emit_function(&graph, emit_input_conv(&graph), SL_RELU);
    run_fusion(&graph, y);
    CHECK_OPS(&graph, SL_OP_CONV);
    CHECK(graph.ops[0].relu && graph.ops[0].out[0] == y);
    sl_graph_free(&graph);
}

TEST(other_activations_and_unsupported_producers_do_not_fuse)
{
    sl_graph graph = {};
    sl_unary leaky_relu = {.function = SL_RELU, .a = 0.1f};
    check_not_fused_and_free(&graph, sl_emit_unary(&graph, emit_input_conv(&graph), leaky_relu));
    sl_tensor y = sl_emit_function(&graph, emit_input_conv(&graph), SL_TANH);
    check_not_fused_and_free(&graph, sl_emit_function(&graph, y, SL_RELU));
}

TEST(relu_does_not_fuse_when_its_input_has_another_use)
{
    sl_graph graph = {};
    sl_tensor x = emit_input_conv(&graph);
    check_not_fused_and_free(&graph, sl_emit_add(&graph, sl_emit_function(&graph, x, SL_RELU), x));
    x = test_keep_tensor(&graph, emit_input_conv(&graph));
    check_not_fused_and_free(&graph, sl_emit_function(&graph, x, SL_RELU));
}

TEST(relu_moves_after_max_pooling_but_not_after_average_pooling)
{
    for (int average = 0; average < 2; average++) {
        sl_graph graph = {};
        sl_tensor y = sl_emit_function(&graph, emit_input_conv(&graph), SL_RELU);
        run_fusion(&graph, test_emit_pool(&graph, y, average));
        CHECK_OPS(&graph, SL_OP_CONV, SL_OP_POOL);
        CHECK(graph.ops[0].relu == average && graph.ops[1].relu == !average);
        sl_graph_free(&graph);
    }
}

TEST(relu_moves_after_a_concat_only_if_every_part_has_one)
{
    for (int both = 0; both < 2; both++) {
        sl_graph graph = {};
        sl_concat_part parts[2];
        for (int i = 0; i < 2; i++) {
            sl_tensor x = emit_input_conv(&graph);
            parts[i] =
                (sl_concat_part){i == 0 || both ? sl_emit_function(&graph, x, SL_RELU) : x, TEST_CHANNELS};
        }
        run_fusion(&graph, sl_emit_concat(&graph, TEST_PIXELS, parts, 2));
        CHECK_OPS(&graph, SL_OP_CONV, SL_OP_CONV, SL_OP_CONCAT);
        CHECK(graph.ops[0].relu == !both && !graph.ops[1].relu && graph.ops[2].relu == both);
        sl_graph_free(&graph);
    }
}

TEST(batch_norm_scale_and_relu_become_one_op)
{
    sl_graph graph = {};
    sl_tensor y =
        test_emit_scale(&graph, test_emit_batch_norm(&graph, emit_input_conv(&graph), SL_NO_TENSOR));
    run_fusion(&graph, sl_emit_function(&graph, y, SL_RELU));
    CHECK_OPS(&graph, SL_OP_CONV, SL_OP_MOMENTS, SL_OP_AFFINE);
    CHECK(graph.ops[2].relu && graph.ops[2].affine.uses_batch_stats);
    sl_graph_free(&graph);
}

TEST(scale_does_not_fuse_across_a_relu_or_into_another_scale)
{
    sl_graph graph = {};
    sl_tensor y = test_emit_batch_norm(&graph, emit_input_conv(&graph), SL_NO_TENSOR);
    test_find_op(&graph, SL_OP_AFFINE)->relu = true;
    check_not_fused_and_free(&graph, test_emit_scale(&graph, y));
    check_not_fused_and_free(&graph,
                             test_emit_scale(&graph, test_emit_scale(&graph, emit_input_conv(&graph))));
}

TEST_MAIN(cmocka_unit_test(relu_fuses_into_its_producer),
          cmocka_unit_test(other_activations_and_unsupported_producers_do_not_fuse),
          cmocka_unit_test(relu_does_not_fuse_when_its_input_has_another_use),
          cmocka_unit_test(relu_moves_after_max_pooling_but_not_after_average_pooling),
          cmocka_unit_test(relu_moves_after_a_concat_only_if_every_part_has_one),
          cmocka_unit_test(batch_norm_scale_and_relu_become_one_op),
          cmocka_unit_test(scale_does_not_fuse_across_a_relu_or_into_another_scale))
