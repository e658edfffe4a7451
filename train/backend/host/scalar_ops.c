#include "train/ir/scalar_ops.h"

#include "train/backend/host/host.h"

enum { MAX_TASKS = 256, MIN_TASK_ITEMS = 256 };

static size_t get_items_per_task(const sl_op *op)
{
    return SL_MAX(SL_DIV_UP(sl_scalar_op_count_items(op), MAX_TASKS), MIN_TASK_ITEMS);
}

static void run_items_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    size_t length = get_items_per_task(call->op),
           end = SL_MIN((task + 1) * length, sl_scalar_op_count_items(call->op));
    for (size_t i = task * length; i < end; i++)
        sl_scalar_op_run_item(call->op, call->in, call->out, i);
}

static void run_scalar_op(const sl_call *call)
{
    sl_host_for_each(call, SL_DIV_UP(sl_scalar_op_count_items(call->op), get_items_per_task(call->op)),
                     run_items_task, (void *)call);
}

const sl_kernel sl_host_scalar_op = {.name = "scalar", .run = run_scalar_op};
