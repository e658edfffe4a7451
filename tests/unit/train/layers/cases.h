/* Files of nets with stock Caffe's results, which record_caffe.py computes.
 *
 * A case is a paragraph: a net, optionally "#!" and a one-line solver, then "#=" and a digest of each result.
 * The first paragraph is not a case. It is appended to each net that has a top called y. */
#ifndef SL_TESTS_LAYERS_CASES_H
#define SL_TESTS_LAYERS_CASES_H

#include "tests/unit/train/layers/test_net.h"

typedef struct test_cases {
    const char **texts;
    size_t count;
} test_cases;

test_cases test_cases_read(const char *path);

/* The loss, the outputs, the input gradients under force_backward, each parameter's values and gradient, and
 * each parameter's change after five solver steps. */
typedef struct test_results {
    test_values *blobs;
    const char **names;
    size_t count;
} test_results;

Caffe__Phase test_case_get_phase(const char *text);

/* `text` determines the phase. Returns an error if the net is rejected. */
sl_status test_case_run(const char *text, sl_net_options options, test_results *results);

/* Returns the absolute tolerance for a value of `result`, or for its digest. */
double test_get_tolerance(test_values result);

/* Describes the first mismatch with the recorded results, or returns NULL. */
const char *test_case_compare_with_caffe(const char *text, sl_net_options options);

#endif
