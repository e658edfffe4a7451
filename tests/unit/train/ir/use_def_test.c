/* Use-def chains, and the graph edits that passes build on them. */
#include <stdlib.h>

#include "tests/unit/train/ir/graph_fixture.h"
#include "train/ir/use_def.h"

TEST(uses_give_the_producer_and_count_each_operand)
{
    sl_graph graph = {};
    sl_tensor x = test_add_input(&graph, 4), hidden = sl_emit_function(&graph, x, SL_TANH);
    sl_tensor square = sl_emit_multiply(&graph, hidden, hidden), y = sl_emit_add(&graph, square, hidden);
    sl_use *uses = sl_graph_compute_uses(&graph);
    CHECK(!uses[x].producer && uses[x].consumer_count == 1);
    CHECK(uses[hidden].producer == &graph.ops[0] && uses[hidden].consumer_count == 3);
    CHECK(uses[y].producer == &graph.ops[2] && uses[y].consumer_count == 0);
    CHECK(sl_get_single_use_producer(&graph, uses, square) == &graph.ops[1]);
    CHECK(!sl_get_single_use_producer(&graph, uses, hidden) && !sl_get_single_use_producer(&graph, uses, y));
    CHECK(!sl_get_single_use_producer(&graph, uses, SL_NO_TENSOR));
    free(uses);
    sl_graph_free(&graph);
}

TEST(an_externally_visible_or_detached_result_has_no_private_producer)
{
    sl_graph graph = {};
    sl_tensor hidden = sl_emit_function(&graph, test_add_input(&graph, 1), SL_TANH);
    sl_emit_function(&graph, hidden, SL_RELU);
    sl_use *uses = sl_graph_compute_uses(&graph);
    float memory;
    const sl_tensor_info visible[] = {
        {.kept = true}, {.trainable = true}, {.memory = &memory}, {.loss_weight = -1}};
    for (size_t i = 0; i < SL_COUNT(visible); i++) {
        graph.tensors[hidden] = visible[i];
        CHECK(!sl_tensor_is_internal(&graph, hidden) && !sl_get_single_use_producer(&graph, uses, hidden));
    }
    graph.tensors[hidden] = (sl_tensor_info){};
    CHECK(sl_get_single_use_producer(&graph, uses, hidden) == &graph.ops[0]);
    graph.ops[0].detached = true;
    CHECK(!sl_get_single_use_producer(&graph, uses, hidden));
    free(uses);
    sl_graph_free(&graph);
}

TEST(replacing_a_consumer_moves_its_output_and_the_forward_boundary)
{
    sl_graph graph = {};
    sl_tensor hidden = sl_emit_scaled(&graph, test_add_input(&graph, 4), 2);
    sl_tensor y = sl_emit_function(&graph, hidden, SL_RELU);
    graph.forward_count = graph.op_count;
    sl_emit_segment_sums(&graph, y, 1, 1);
    sl_use *uses = sl_graph_compute_uses(&graph);
    sl_merge_into_producer(&graph.ops[0], &graph.ops[1], uses);
    CHECK(graph.ops[0].out[0] == y && uses[y].producer == &graph.ops[0]);
    sl_graph_erase_removed_ops(&graph);
    CHECK_OPS(&graph, SL_OP_ADD, SL_OP_SUM);
    CHECK(graph.forward_count == 1);
    free(uses);
    sl_graph_free(&graph);
}

TEST_MAIN(cmocka_unit_test(uses_give_the_producer_and_count_each_operand),
          cmocka_unit_test(an_externally_visible_or_detached_result_has_no_private_producer),
          cmocka_unit_test(replacing_a_consumer_moves_its_output_and_the_forward_boundary))
