/* Concat and slice. */
#include "train/backend/cpu/kernels/kernels.h"

/* `from` may be NULL, for zeros. */
static void copy_or_zero_rows(const float *from, size_t from_stride, float *to, size_t to_stride, span rows,
                              ptrdiff_t length, bool apply_relu)
{
    for (ptrdiff_t row = rows.first; row < rows.end; row++)
        for (ptrdiff_t i = 0; i < length; i += LANES) {
            vec value = from ? load(from + row * from_stride + i) : (vec){0};
            store_partial(to + row * to_stride + i, apply_relu ? relu(value) : value, length - i);
        }
}

static size_t get_total_length(const sl_concat *concat)
{
    size_t total = 0;
    for (int part = 0; part < SL_OP_INPUTS; part++)
        total += concat->lengths[part];
    return total;
}

static void run_concat_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    const sl_concat *concat = &call->op->concat;
    size_t total = get_total_length(concat), start = 0;
    span rows = get_chunk(concat->outer, get_rows_per_task(total), task);
    for (int part = 0; part < SL_OP_INPUTS; start += concat->lengths[part++])
        copy_or_zero_rows(call->in[part], concat->lengths[part], call->out[0] + start, total, rows,
                          concat->lengths[part], call->op->relu);
}

static void run_concat(const sl_call *call)
{
    const sl_concat *concat = &call->op->concat;
    sl_cpu_run_parallel(call, SL_DIV_UP(concat->outer, get_rows_per_task(get_total_length(concat))),
                        run_concat_task, (void *)call);
}

static void run_slice_task(void *context, size_t task, int)
{
    const sl_call *call = context;
    const sl_slice *slice = &call->op->slice;
    copy_or_zero_rows(call->in[0] + slice->start, slice->total, call->out[0], slice->length,
                      get_chunk(slice->outer, get_rows_per_task(slice->length), task), slice->length, false);
}

static void run_slice(const sl_call *call)
{
    const sl_slice *slice = &call->op->slice;
    sl_cpu_run_parallel(call, SL_DIV_UP(slice->outer, get_rows_per_task(slice->length)), run_slice_task,
                        (void *)call);
}

const sl_kernel ISA(concat) = {.name = "vector", .run = run_concat};
const sl_kernel ISA(slice) = {.name = "vector", .run = run_slice};
