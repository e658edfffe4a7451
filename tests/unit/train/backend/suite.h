/* The op suite: every op against ref, on seeded random shapes. */
#ifndef SL_TESTS_BACKEND_SUITE_H
#define SL_TESTS_BACKEND_SUITE_H

#include "train/backend/backend.h"

/* SHARDLINE_OP_ROUNDS overrides `default_count`. */
int op_suite_get_round_count(int default_count);
/* Each round has different cases. In formats other than fp32, only the ops that the format affects are
 * run. */
void op_suite_run(sl_device *device_under_test, sl_number_format format, int round);

#endif
