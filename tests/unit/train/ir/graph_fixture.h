/* Builds small graphs for the tests of the IR and the passes, and checks their structure. */
#ifndef SL_TESTS_IR_GRAPH_FIXTURE_H
#define SL_TESTS_IR_GRAPH_FIXTURE_H

#include "tests/support/test.h"
#include "train/ir/emit.h"

/* An activation is [2][3][3][TEST_CHANNELS]. */
enum { TEST_CHANNELS = 3, TEST_PIXELS = 2 * 3 * 3, TEST_ACTIVATION_COUNT = TEST_PIXELS * TEST_CHANNELS };

/* A kept tensor in the arena, which test_evaluate_graph() fills. */
sl_tensor test_add_input(sl_graph *graph, size_t count);
/* A tensor with memory of its own, uniform in [min, max). */
sl_tensor test_add_constant(sl_graph *graph, size_t count, float min, float max);
/* A trained tensor with memory of its own, uniform in [-1, 1). */
sl_tensor test_add_parameter(sl_graph *graph, size_t count);
/* Returns `tensor`, marked as kept. */
sl_tensor test_keep_tensor(sl_graph *graph, sl_tensor tensor);
/* Keeps `output`, and makes a random weighted sum of it the objective. The backward pass then starts with
 * SL_OP_FILL and SL_OP_BINARY. */
void test_set_objective(sl_graph *graph, sl_tensor output);

/* These take activations. All but the pooling preserve the shape, and all parameters are trained. */
sl_tensor test_emit_conv(sl_graph *graph, sl_tensor x, bool has_bias);
sl_tensor test_emit_pool(sl_graph *graph, sl_tensor x, bool average);
/* Without `moments`, it normalizes by the batch statistics of x. */
sl_tensor test_emit_batch_norm(sl_graph *graph, sl_tensor x, sl_tensor moments);
sl_tensor test_emit_scale(sl_graph *graph, sl_tensor x);

size_t test_count_ops(const sl_graph *graph, sl_op_kind kind);
/* The first op of that kind. Fails the test if there is none. */
sl_op *test_find_op(const sl_graph *graph, sl_op_kind kind);

/* The graph has exactly these kinds of op, in this order. */
#define CHECK_OPS(graph, ...)                                                                                \
    test_check_ops(__FILE__, __LINE__, graph, (const sl_op_kind[]){__VA_ARGS__, SL_OP_COUNT})
void test_check_ops(const char *file, int line, const sl_graph *graph, const sl_op_kind *expected);

/* A copy that shares the tensors' own memory. Release it with sl_graph_free(). */
sl_graph test_clone_graph(const sl_graph *graph);

#endif
