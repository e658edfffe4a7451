/* Runs a fixture of fixtures.txt or a case of tests/unit/train/layers, and reports its user-visible
 * outcome. */
#ifndef SL_TESTS_INTEGRATION_FIELDS_FIXTURE_RUNNER_H
#define SL_TESTS_INTEGRATION_FIELDS_FIXTURE_RUNNER_H

#include <stdint.h>

#include "common/base/error.h"

typedef struct run_outcome {
    sl_status status;
    uint64_t result_hash;    /* Covers every computed value. */
    const char *diagnostics; /* The error, or the log lines with a prototxt source location. */
} run_outcome;

run_outcome run_fixture(const char *text);

#endif
