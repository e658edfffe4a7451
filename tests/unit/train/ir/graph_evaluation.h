/* Runs graphs on the ref backend, and checks their values. */
#ifndef SL_TESTS_IR_GRAPH_EVALUATION_H
#define SL_TESTS_IR_GRAPH_EVALUATION_H

#include "train/ir/graph.h"

/* Returns the values of the kept tensors, indexed by tensor. An input's values depend only on its index. */
float **test_evaluate_graph(const sl_graph *graph);

/* Both graphs compute the same `output`, and the same gradient of each trained tensor. */
void test_check_equivalence(const sl_graph *actual, const sl_graph *expected, sl_tensor output);

/* Makes `output` the objective, differentiates, and compares the gradient of each trained tensor with
 * central differences. */
void test_check_gradients(sl_graph *graph, sl_tensor output);

#endif
