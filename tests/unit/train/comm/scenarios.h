/* Per-rank test bodies for every transport and device. They may run on any thread, so they return failed
 * checks as errors. */
#ifndef SL_TESTS_COMM_SCENARIOS_H
#define SL_TESTS_COMM_SCENARIOS_H

#include "train/comm/comm.h"

#define EXPECT(condition)                                                                                    \
    SL_TRY((condition) ? SL_OK                                                                               \
                       : sl_fail(error, SL_CORRUPT, "%s:%d: %s is false", __FILE__, __LINE__, #condition))

/* Checks all-reduce and broadcast at many sizes, up to `max_count` values, bit for bit against a serial
 * reference. `device` must be attached. */
sl_status test_all_reduce_and_broadcast(sl_comm *comm, sl_device *device, size_t max_count, sl_error *error);
/* The same on a CPU device, plus sums and gathers. */
sl_status test_collectives_on_cpu(sl_comm *comm, sl_error *error);

#endif
