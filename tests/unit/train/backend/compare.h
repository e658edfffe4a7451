/* Runs one op on a backend and on ref, and compares the results. */
#ifndef SL_TESTS_BACKEND_COMPARE_H
#define SL_TESTS_BACKEND_COMPARE_H

#include "common/base/random.h"
#include "train/backend/backend.h"

/* Placeholder tensor id for an operand that is present. */
enum { PRESENT = 1 };

/* Runs every kernel of the device that accepts `op` on random operands, also in place where the op allows it.
 * Errors are relative to the largest result. Fails the test if an error exceeds `tolerance`, or if a kernel
 * writes outside its outputs and workspace or depends on their initial contents. */
void compare_with_ref(sl_device *device, const sl_op *op, double tolerance, sl_random *random);
/* The same, on `inputs`. Copies ref's first output to `result`, unless that is NULL. */
void compare_on_inputs(sl_device *device, const sl_op *op, const void *const *inputs, void *result,
                       double tolerance, sl_random *random);

#endif
