/* Compares a net's backward pass with finite differences of its loss. */
#ifndef SL_TESTS_LAYERS_GRADIENT_CHECK_H
#define SL_TESTS_LAYERS_GRADIENT_CHECK_H

#include "tests/unit/train/layers/test_net.h"

typedef struct gradient_report {
    size_t checked_count;
    size_t kink_count; /* Nondifferentiable points, where any subgradient passes. */
    size_t mismatch_count;
    const char *first_mismatch;
} gradient_report;

/* Fills the net, and checks a sample of values in each trained parameter and, with force_backward, in each
 * input that is not a label. */
gradient_report check_net_gradients(const test_net *net);

#endif
