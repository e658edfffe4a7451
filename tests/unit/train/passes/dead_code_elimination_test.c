/* Removal of the ops whose results nothing reads. */
#include "tests/unit/train/ir/graph_evaluation.h"
#include "tests/unit/train/ir/graph_fixture.h"
#include "train/passes/passes.h"

TEST(a_dead_chain_is_removed_and_the_gradients_remain)
{
    sl_graph graph = {};
    sl_tensor hidden = sl_emit_function(&graph, test_add_parameter(&graph, 4), SL_TANH);
    sl_emit_segment_sums(&graph, sl_emit_repeat(&graph, hidden, 2), 1, 1);
    sl_tensor y = sl_emit_add(&graph, test_add_input(&graph, 4), hidden);
    test_set_objective(&graph, y);
    sl_graph_differentiate(&graph);
    sl_graph original = test_clone_graph(&graph);
    sl_graph_eliminate_dead_code(&graph);
    CHECK_OPS(&graph, SL_OP_UNARY, SL_OP_ADD, SL_OP_FILL, SL_OP_BINARY, SL_OP_UNARY_BACKWARD);
    CHECK(graph.forward_count == 2);
    test_check_equivalence(&graph, &original, y);
    sl_graph_free(&original);
    sl_graph_free(&graph);
}

TEST(an_op_that_writes_external_memory_is_live)
{
    sl_graph graph = {};
    sl_tensor next = sl_emit_scaled(&graph, test_add_input(&graph, 4), 2);
    sl_op save = {
        .kind = SL_OP_SAVE_STATE, .in = {next}, .out = {test_add_constant(&graph, 4, 0, 1)}, .fill.count = 4};
    sl_graph_emit(&graph, save);
    sl_graph_eliminate_dead_code(&graph);
    CHECK_OPS(&graph, SL_OP_ADD, SL_OP_SAVE_STATE);
    sl_graph_free(&graph);
}

TEST(an_op_is_live_if_only_its_second_output_is)
{
    sl_graph graph = {};
    sl_op top_k = {
        .kind = SL_OP_TOP_K, .out = {SL_NEW_TENSOR, SL_NEW_TENSOR}, .rows = {1, 4, 1, .index_count = 2}};
    top_k.in[0] = test_add_input(&graph, 4);
    sl_graph_emit(&graph, top_k);
    test_keep_tensor(&graph, sl_emit_scaled(&graph, sl_graph_get_last_op(&graph)->out[1], 2));
    sl_graph_eliminate_dead_code(&graph);
    CHECK_OPS(&graph, SL_OP_TOP_K, SL_OP_ADD);
    sl_graph_free(&graph);
}

TEST_MAIN(cmocka_unit_test(a_dead_chain_is_removed_and_the_gradients_remain),
          cmocka_unit_test(an_op_that_writes_external_memory_is_live),
          cmocka_unit_test(an_op_is_live_if_only_its_second_output_is))
