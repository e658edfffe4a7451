/* The optimized, multithreaded CPU backends: one kernel source in kernels/, compiled for each instruction
 * set. */
#ifndef SL_BACKEND_CPU_H
#define SL_BACKEND_CPU_H

#include "common/base/thread_pool.h"
#include "train/backend/backend.h"

/* Shared by all instruction sets. */
sl_status sl_cpu_open(const sl_device_options *options, sl_device *device, sl_error *err);
void sl_cpu_close(sl_device *device);

static inline void sl_cpu_run_parallel(const sl_call *call, size_t count, sl_task *task, void *context)
{
    sl_pool_run(call->device->state, count, task, context);
}

#endif
