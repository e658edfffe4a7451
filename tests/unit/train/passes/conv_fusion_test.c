/* Fusion of residuals, batch statistics, input transforms and ReLU masks into convolutions. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"
#include "train/passes/passes.h"

/* Runs the pass after those that precede it, and checks that `output` and all gradients are unchanged. */
static void run_fusion(sl_graph *graph, sl_tensor output)
{
    test_keep_tensor(graph, output);
    sl_graph_fuse_elementwise(graph);
    sl_graph_differentiate(graph);
    sl_graph_eliminate_dead_code(graph);
    sl_graph unfused = test_clone_graph(graph);
    sl_graph_fuse_convolutions(graph);
    test_check_equivalence(graph, &unfused, output);
    sl_graph_free(&unfused);
}

static sl_tensor emit_batch_norm_relu(sl_graph *graph, sl_tensor x)
{
    return sl_emit_function(graph, test_emit_scale(graph, test_emit_batch_norm(graph, x, SL_NO_TENSOR)),
                            SL_RELU);
}

TEST(a_residual_and_its_relu_fuse_into_the_epilogue)
{
    sl_graph graph = {};
    sl_tensor x = test_add_input(&graph, TEST_ACTIVATION_COUNT);
    run_fusion(&graph,
               sl_emit_function(&graph, sl_emit_add(&graph, x, test_emit_conv(&graph, x, true)), SL_RELU));
    CHECK_OPS(&graph, SL_OP_CONV);
    CHECK(graph.ops[0].in[SL_RESIDUAL_INPUT] == x && graph.ops[0].relu);
    sl_graph_free(&graph);
}

TEST(a_residual_fuses_into_the_later_of_two_producers)
{
    sl_graph graph = {};
    sl_tensor x = test_add_input(&graph, TEST_ACTIVATION_COUNT), first = test_emit_conv(&graph, x, true);
    run_fusion(&graph, sl_emit_add(&graph, first, test_emit_conv(&graph, x, true)));
    CHECK_OPS(&graph, SL_OP_CONV, SL_OP_CONV);
    CHECK(!graph.ops[0].in[SL_RESIDUAL_INPUT] && graph.ops[1].in[SL_RESIDUAL_INPUT] == first);
    sl_graph_free(&graph);
}

TEST(a_weighted_sum_a_sum_after_relu_and_a_second_residual_do_not_fuse)
{
    enum { WEIGHTED, AFTER_RELU, SECOND_RESIDUAL, CASE_COUNT };
    for (int variant = 0; variant < CASE_COUNT; variant++) {
        sl_graph graph = {};
        sl_tensor x = test_add_input(&graph, TEST_ACTIVATION_COUNT), y = test_emit_conv(&graph, x, true);
        graph.ops[0].relu = variant == AFTER_RELU;
        if (variant == SECOND_RESIDUAL)
            y = sl_emit_add(&graph, y, x);
        run_fusion(&graph, variant == WEIGHTED ? sl_emit_subtract(&graph, y, x) : sl_emit_add(&graph, y, x));
        CHECK_OPS(&graph, SL_OP_CONV, SL_OP_ADD);
        sl_graph_free(&graph);
    }
}

TEST(batch_statistics_fuse_only_if_they_are_per_channel)
{
    for (size_t inner = 1; inner <= 2; inner++) {
        sl_graph graph = {};
        sl_tensor y = test_emit_conv(&graph, test_add_input(&graph, TEST_ACTIVATION_COUNT), true);
        sl_affine axes = {TEST_PIXELS / inner, TEST_CHANNELS, .inner = inner};
        sl_tensor moments = sl_graph_emit(&graph, (sl_op){.kind = SL_OP_MOMENTS, .in = {y}, .affine = axes});
        run_fusion(&graph, moments);
        CHECK(graph.op_count == inner && (graph.ops[0].out[1] == moments) == (inner == 1));
        sl_graph_free(&graph);
    }
}

TEST(an_activation_that_only_convolutions_read_is_never_stored)
{
    sl_graph graph = {};
    sl_tensor hidden = test_emit_conv(&graph, test_add_input(&graph, TEST_ACTIVATION_COUNT), false);
    sl_tensor activation = emit_batch_norm_relu(&graph, hidden), y = test_emit_conv(&graph, activation, true);
    test_set_objective(&graph, y);
    run_fusion(&graph, y);
    CHECK_OPS(&graph, SL_OP_CONV, SL_OP_PROLOGUE, SL_OP_CONV, SL_OP_FILL, SL_OP_BINARY,
              SL_OP_CONV_BACKWARD_WEIGHTS, SL_OP_CONV_BACKWARD_DATA, SL_OP_AFFINE_BACKWARD,
              SL_OP_CONV_BACKWARD_WEIGHTS);
    CHECK(graph.forward_count == 3 && graph.ops[2].in[0] == hidden);
    CHECK(sl_graph_get_element_count(&graph, activation) == (size_t)SL_PROLOGUE_ROWS * TEST_CHANNELS);
    sl_graph_free(&graph);
}

TEST(an_activation_with_another_use_or_without_relu_is_stored)
{
    enum { KEPT, READ_BY_MULTIPLY, WITHOUT_RELU, CASE_COUNT };
    for (int variant = 0; variant < CASE_COUNT; variant++) {
        sl_graph graph = {};
        sl_tensor x = test_add_parameter(&graph, TEST_ACTIVATION_COUNT);
        sl_tensor activation =
            variant == WITHOUT_RELU ? test_emit_scale(&graph, x) : emit_batch_norm_relu(&graph, x);
        graph.tensors[activation].kept = variant == KEPT;
        sl_tensor y = test_emit_conv(&graph, activation, true);
        if (variant == READ_BY_MULTIPLY)
            y = sl_emit_multiply(&graph, y, activation);
        test_set_objective(&graph, y);
        run_fusion(&graph, y);
        CHECK(test_count_ops(&graph, SL_OP_PROLOGUE) == 0 &&
              test_find_op(&graph, SL_OP_CONV)->in[0] == activation);
        sl_graph_free(&graph);
    }
}

TEST(the_gradient_of_relu_but_not_of_leaky_relu_fuses_as_a_mask)
{
    for (size_t leaky = 0; leaky < 2; leaky++) {
        sl_graph graph = {};
        sl_unary relu = {.function = SL_RELU, .a = leaky ? 0.1f : 0};
        sl_tensor activation = sl_emit_unary(&graph, test_add_parameter(&graph, TEST_ACTIVATION_COUNT), relu);
        sl_tensor y = test_emit_conv(&graph, activation, true);
        test_set_objective(&graph, y);
        run_fusion(&graph, y);
        CHECK(test_count_ops(&graph, SL_OP_UNARY_BACKWARD) == leaky);
        CHECK(test_find_op(&graph, SL_OP_CONV_BACKWARD_DATA)->in[SL_RELU_MASK_INPUT] ==
              (leaky ? SL_NO_TENSOR : activation));
        sl_graph_free(&graph);
    }
}

TEST(a_gradient_that_bypasses_the_relu_is_added_after_the_mask)
{
    sl_graph graph = {};
    sl_tensor x = test_add_parameter(&graph, TEST_ACTIVATION_COUNT);
    sl_tensor y = sl_emit_add(&graph, test_emit_conv(&graph, sl_emit_function(&graph, x, SL_RELU), true), x);
    test_set_objective(&graph, y);
    run_fusion(&graph, y);
    const sl_op *backward = test_find_op(&graph, SL_OP_CONV_BACKWARD_DATA);
    CHECK(backward->in[SL_RELU_MASK_INPUT] && !backward->in[SL_RESIDUAL_INPUT]);
    sl_graph_free(&graph);
}

TEST_MAIN(cmocka_unit_test(a_residual_and_its_relu_fuse_into_the_epilogue),
          cmocka_unit_test(a_residual_fuses_into_the_later_of_two_producers),
          cmocka_unit_test(a_weighted_sum_a_sum_after_relu_and_a_second_residual_do_not_fuse),
          cmocka_unit_test(batch_statistics_fuse_only_if_they_are_per_channel),
          cmocka_unit_test(an_activation_that_only_convolutions_read_is_never_stored),
          cmocka_unit_test(an_activation_with_another_use_or_without_relu_is_stored),
          cmocka_unit_test(the_gradient_of_relu_but_not_of_leaky_relu_fuses_as_a_mask),
          cmocka_unit_test(a_gradient_that_bypasses_the_relu_is_added_after_the_mask))
