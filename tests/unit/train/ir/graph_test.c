/* The graph builder and the helpers that emit common ops. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"

TEST(each_op_gets_a_new_output_and_the_current_layer)
{
    sl_graph graph = {.layer = 7};
    sl_tensor x = sl_graph_add_tensor(&graph, 6), repeated = sl_emit_repeat(&graph, x, 4);
    graph.layer = 8;
    sl_tensor sums = sl_emit_segment_sums(&graph, repeated, 2, 1);
    CHECK(x == 1 && repeated == 2 && sums == 3 && graph.tensor_count == 4);
    CHECK(sl_graph_get_element_count(&graph, repeated) == 24 &&
          sl_graph_get_element_count(&graph, sums) == 2);
    CHECK_OPS(&graph, SL_OP_TILE, SL_OP_SUM);
    CHECK(graph.ops[0].layer == 7 && graph.ops[1].layer == 8);
    CHECK(sl_graph_get_last_op(&graph) == &graph.ops[1]);
    CHECK_OK(sl_graph_check(&graph, &err));
    sl_graph_free(&graph);
    CHECK(!graph.ops && !graph.op_count && !graph.tensor_count);
}

TEST(only_requested_outputs_are_created)
{
    sl_graph graph = {};
    sl_op op = {.kind = SL_OP_ACCURACY, .out = {[1] = SL_NEW_TENSOR}, .classes = {2, 5, 1, .top_k = 1}};
    op.in[0] = sl_graph_add_tensor(&graph, 10);
    op.in[1] = sl_graph_add_tensor(&graph, 2);
    CHECK(sl_graph_emit(&graph, op) == SL_NO_TENSOR);
    CHECK(graph.tensor_count == 4 &&
          sl_graph_get_element_count(&graph, sl_graph_get_last_op(&graph)->out[1]) == 5);

    op.out[0] = sl_graph_add_tensor(&graph, 1);
    op.out[1] = SL_NO_TENSOR;
    CHECK(sl_graph_emit(&graph, op) == op.out[0] && graph.tensor_count == 5);
    sl_graph_free(&graph);
}

TEST(an_oversized_tensor_fails_every_later_call)
{
    sl_graph graph = {};
    sl_tensor largest = sl_graph_add_tensor(&graph, SL_MAX_TENSOR_VALUES);
    CHECK_OK(sl_graph_check(&graph, &err));
    CHECK(sl_emit_repeat(&graph, largest, 2) == SL_NO_TENSOR);
    CHECK(sl_graph_add_tensor(&graph, 1) == SL_NO_TENSOR);
    CHECK(sl_emit_function(&graph, largest, SL_TANH) == SL_NO_TENSOR);
    CHECK(graph.op_count == 0 && sl_graph_get_last_op(&graph)->out[0] == SL_NO_TENSOR);
    CHECK(!sl_graph_alloc_per_tensor(&graph, 1));
    CHECK_FAILS(sl_graph_check(&graph, &err), SL_INVALID, "lower the batch size");
    sl_graph_free(&graph);
}

TEST(a_full_slice_and_a_single_part_concat_emit_nothing)
{
    sl_graph graph = {};
    sl_tensor x = sl_graph_add_tensor(&graph, 6);
    CHECK(sl_emit_slice(&graph, x, (sl_slice){.outer = 2, .total = 3, .length = 3}) == x);
    CHECK(sl_emit_concat(&graph, 2, &(sl_concat_part){x, 3}, 1) == x);
    CHECK(graph.op_count == 0);
    sl_graph_free(&graph);
}

TEST(a_concat_of_any_number_of_parts_preserves_their_order)
{
    for (size_t count = 2; count <= (size_t)SL_OP_INPUTS * SL_OP_INPUTS + 2; count++) {
        sl_graph graph = {};
        sl_concat_part *parts = test_alloc(count, sizeof *parts);
        for (size_t i = 0; i < count; i++) /* Odd parts are absent, and read as zeros. */
            parts[i] = (sl_concat_part){i % 2 ? SL_NO_TENSOR : test_add_constant(&graph, 2, i + 1, i + 1), 1};
        sl_tensor joined = test_keep_tensor(&graph, sl_emit_concat(&graph, 2, parts, count));
        CHECK(sl_graph_get_element_count(&graph, joined) == 2 * count);
        const float *values = test_evaluate_graph(&graph)[joined];
        for (size_t i = 0; i < 2 * count; i++)
            CHECK_NEAR(values[i], i % count % 2 ? 0 : i % count + 1, 1e-5);
        sl_graph_free(&graph);
    }
}

TEST_MAIN(cmocka_unit_test(each_op_gets_a_new_output_and_the_current_layer),
          cmocka_unit_test(only_requested_outputs_are_created),
          cmocka_unit_test(an_oversized_tensor_fails_every_later_call),
          cmocka_unit_test(a_full_slice_and_a_single_part_concat_emit_nothing),
          cmocka_unit_test(a_concat_of_any_number_of_parts_preserves_their_order))
