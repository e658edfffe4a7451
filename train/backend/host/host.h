/* Scalar kernels with many branches, for detection and rare layers. The ref and CPU backends share them, and
 * run them on the device's thread pool if it has one. */
#ifndef SL_BACKEND_HOST_H
#define SL_BACKEND_HOST_H

#include "common/base/thread_pool.h"
#include "train/backend/backend.h"

extern const sl_kernel sl_host_match, sl_host_multibox_loss, sl_host_multibox_loss_backward, sl_host_detect;
extern const sl_kernel sl_host_scalar_op; /* For the ops of train/ir/scalar_ops.h. */

static inline void sl_host_for_each(const sl_call *call, size_t count, sl_task *task, void *context)
{
    if (call->device->state)
        sl_pool_run(call->device->state, count, task, context);
    else
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
}

#endif
