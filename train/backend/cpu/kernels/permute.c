/* Permutations that reduce to a batched matrix transpose, as every NCHW/NHWC conversion does. */
#include "train/backend/cpu/kernels/packing.h"

enum { STRIP = 64 }; /* Rows per strip: whole cache lines of the output. */

typedef struct transpose_job {
    const sl_call *call;
    size_t count, rows, columns, strips_per_task;
} transpose_job;

/* True if the order keeps some leading axes and rotates the rest. */
static bool match_batched_transpose(const sl_permute *permute, transpose_job *out)
{
    int kept = 0, axes = permute->axes;
    *out = (transpose_job){.count = 1, .rows = 1, .columns = 1};
    for (; kept < axes && permute->order[kept] == kept; kept++)
        out->count *= permute->sizes[kept];
    for (int axis = kept; axis < axes; axis++) {
        if (permute->order[axis] != kept + (permute->order[kept] + axis - 2 * kept) % (axes - kept))
            return false;
        *(axis < permute->order[kept] ? &out->rows : &out->columns) *= permute->sizes[axis];
    }
    return true;
}

static bool is_batched_transpose(const sl_op *op)
{
    transpose_job ignored;
    return match_batched_transpose(&op->permute, &ignored);
}

static void run_transpose_task(void *context, size_t task, int)
{
    const transpose_job *job = context;
    size_t strips = SL_DIV_UP(job->rows, STRIP);
    span part = get_chunk(job->count * strips, job->strips_per_task, task);
    for (size_t strip = part.first; strip < (size_t)part.end; strip++) {
        size_t start = strip / strips * job->rows * job->columns;
        span rows = get_chunk(job->rows, STRIP, strip % strips);
        transpose_matrix(job->call->in[0] + start + rows.first * job->columns, job->columns,
                         job->call->out[0] + start + rows.first, job->rows, rows.end - rows.first,
                         job->columns);
    }
}

static void run_transpose(const sl_call *call)
{
    transpose_job job;
    match_batched_transpose(&call->op->permute, &job);
    job.call = call;
    job.strips_per_task = get_rows_per_task(SL_MIN(job.rows, STRIP) * job.columns);
    size_t strips = job.count * SL_DIV_UP(job.rows, STRIP);
    sl_cpu_run_parallel(call, SL_DIV_UP(strips, job.strips_per_task), run_transpose_task, &job);
}

const sl_kernel ISA(batched_transpose) = {
    .name = "transpose", .accepts = is_batched_transpose, .run = run_transpose};
