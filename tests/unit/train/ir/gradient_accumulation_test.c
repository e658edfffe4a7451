/* The gradient of a tensor with several consumers is their sum, in as few ops as possible. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"

TEST(the_gradients_of_all_consumers_are_summed)
{
    sl_graph graph = {};
    sl_tensor x = test_add_parameter(&graph, 6), square = sl_emit_multiply(&graph, x, x);
    test_check_gradients(&graph, sl_emit_multiply(&graph, square, sl_emit_function(&graph, x, SL_TANH)));
    CHECK(test_count_ops(&graph, SL_OP_ADD) == 2);
    sl_graph_free(&graph);
}

/* Checks the gradient of the product of three [2][2] slices of a [2][9] parameter. */
static sl_graph differentiate_slices(const size_t starts[3])
{
    sl_graph graph = {};
    sl_tensor x = test_add_parameter(&graph, 18), y = SL_NO_TENSOR;
    for (int i = 0; i < 3; i++) {
        sl_tensor slice = sl_emit_slice(&graph, x, (sl_slice){2, 9, starts[i], 2});
        y = y ? sl_emit_multiply(&graph, y, slice) : slice;
    }
    test_check_gradients(&graph, y);
    return graph;
}

TEST(disjoint_slices_become_one_concat_with_zeros_in_the_gaps)
{
    sl_graph graph = differentiate_slices((size_t[]){1, 3, 6});
    CHECK(test_count_ops(&graph, SL_OP_CONCAT) == 1 && test_count_ops(&graph, SL_OP_ADD) == 0);
    sl_graph_free(&graph);
}

TEST(overlapping_slices_are_summed)
{
    sl_graph graph = differentiate_slices((size_t[]){0, 1, 7});
    CHECK(test_count_ops(&graph, SL_OP_CONCAT) == 2 && test_count_ops(&graph, SL_OP_ADD) == 1);
    sl_graph_free(&graph);
}

TEST(slices_of_different_shapes_are_summed)
{
    sl_graph graph = {};
    sl_tensor x = test_add_parameter(&graph, 12), columns = sl_emit_slice(&graph, x, (sl_slice){2, 6, 0, 2});
    test_check_gradients(
        &graph, sl_emit_multiply(&graph, columns, sl_emit_slice(&graph, x, (sl_slice){1, 12, 5, 4})));
    sl_graph_free(&graph);
}

TEST(a_recurrent_weight_gets_one_matmul_for_all_steps)
{
    enum { STEP_COUNT = 8 };
    for (int transposed = 0; transposed < 2; transposed++) {
        sl_graph graph = {};
        sl_tensor hidden = test_add_input(&graph, 6), weights = test_add_parameter(&graph, 9);
        for (int i = 0; i < STEP_COUNT; i++) {
            hidden = sl_emit_matmul(&graph, hidden, weights, (sl_matmul){2, 3, 3, .transpose_b = transposed});
            hidden = sl_emit_function(&graph, hidden, SL_SIGMOID);
        }
        test_check_gradients(&graph, hidden);
        const sl_op *last = sl_graph_get_last_op(&graph);
        CHECK(last->out[0] == graph.tensors[weights].gradient && last->kind == SL_OP_MATMUL);
        CHECK(last->matmul.k == 2 * STEP_COUNT);
        sl_graph_free(&graph);
    }
}

TEST(matmuls_that_read_a_weight_in_different_shapes_are_summed)
{
    sl_graph graph = {};
    sl_tensor y = test_add_input(&graph, 4), weights = test_add_parameter(&graph, 6);
    y = sl_emit_matmul(&graph, y, weights, (sl_matmul){.m = 2, .n = 3, .k = 2});
    test_check_gradients(&graph, sl_emit_matmul(&graph, y, weights, (sl_matmul){.m = 2, .n = 2, .k = 3}));
    CHECK(test_count_ops(&graph, SL_OP_CONCAT) == 0);
    sl_graph_free(&graph);
}

TEST_MAIN(cmocka_unit_test(the_gradients_of_all_consumers_are_summed),
          cmocka_unit_test(disjoint_slices_become_one_concat_with_zeros_in_the_gaps),
          cmocka_unit_test(overlapping_slices_are_summed),
          cmocka_unit_test(slices_of_different_shapes_are_summed),
          cmocka_unit_test(a_recurrent_weight_gets_one_matmul_for_all_steps),
          cmocka_unit_test(matmuls_that_read_a_weight_in_different_shapes_are_summed))
