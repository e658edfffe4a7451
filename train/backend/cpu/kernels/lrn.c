/* Local response normalization (LRN) and its gradient. With s = k + a * box(x^2), where box is a window sum:
 * y = x s^-b and dx = dy s^-b - 2 a b x box(dy x s^(-b-1)).
 *
 * Both modes use a zero-padded buffer of lines. Across channels, a line is a pixel and the window runs along
 * it; within a channel, a line is an image row and the window is a square. */
#include "train/backend/cpu/kernels/kernels.h"

typedef struct lrn_job {
    const sl_call *call;
    size_t lines, lines_per_task;
    ptrdiff_t length, shift; /* Of a line, and between adjacent window elements along it. */
    int window_lines, window_columns;
    ptrdiff_t stride, margin; /* Of a padded buffer, and the offset of its first value. */
    size_t buffer_size;
    float *buffers;     /* Two for each worker. */
    float scaled_alpha; /* a */
} lrn_job;

static lrn_job plan_lrn(const sl_lrn *lrn, size_t threads, scratch_allocator *scratch)
{
    bool square = lrn->within_channel;
    lrn_job job = {.lines = (size_t)lrn->batch * lrn->h * (square ? 1 : lrn->w),
                   .length = (ptrdiff_t)lrn->channels * (square ? lrn->w : 1),
                   .shift = square ? lrn->channels : 1};
    job.scaled_alpha = lrn->alpha / ((float)lrn->size * (float)(square ? lrn->size : 1));
    /* A window wider than twice the data sums nothing more. */
    job.window_lines = square ? (int)SL_MIN(lrn->size, 2 * (int64_t)lrn->h - 1) : 1;
    job.window_columns = (int)SL_MIN(lrn->size, 2 * (job.length / job.shift) - 1);
    job.lines_per_task = square ? (size_t)lrn->h : get_rows_per_task(2 * job.length);
    ptrdiff_t padding = SL_ROUND_UP(job.window_columns / 2 * job.shift, LANES);
    job.stride = SL_ROUND_UP(job.length, LANES) + padding; /* Adjacent lines share their padding. */
    job.margin = job.window_lines / 2 * job.stride + padding;
    job.buffer_size = SL_ROUND_UP(2 * job.margin + job.lines_per_task * job.stride, LINE_FLOATS);
    job.buffers = alloc_scratch(scratch, 2 * threads * job.buffer_size);
    return job;
}

INLINE vec sum_window(const lrn_job *job, const float *center, const int lines, const int columns)
{
    const float *corner = center - lines / 2 * job->stride - columns / 2 * job->shift;
    vec sum = {0};
    _Pragma("GCC unroll 3") for (int i = 0; i < lines; i++)
    {
        vec part = load(corner + i * job->stride);
        _Pragma("GCC unroll 5") for (int j = 1; j < columns; j++) part +=
            load(corner + i * job->stride + j * job->shift);
        sum = i ? sum + part : part;
    }
    return sum;
}

static vec compute_power(vec base, float exponent)
{
    for (int i = 0; i < LANES; i++)
        base[i] = powf(base[i], exponent);
    return base;
}

INLINE void normalize_lines(const lrn_job job, span part, float *squares, float *ratios, const int lines,
                            const int columns)
{
    const sl_lrn lrn = job.call->op->lrn;
    const bool backward = job.call->op->kind == SL_OP_LRN_BACKWARD;
    const ptrdiff_t start = part.first * job.length, count = part.end - part.first;
    const float *x = job.call->in[backward] + start, *dy = job.call->in[0] + start;
    float *out = job.call->out[0] + start;
    for (ptrdiff_t line = 0; line < count; line++) {
        for (ptrdiff_t i = 0; i < job.length; i += LANES) {
            vec value = load(x + line * job.length + i);
            store_partial(squares + line * job.stride + i, value * value, job.length - i);
        }
    }
    for (ptrdiff_t line = 0; line < count; line++) {
        for (ptrdiff_t i = 0, offset = line * job.length; i < job.length; i += LANES, offset += LANES) {
            vec inverse = 1 / (lrn.k + job.scaled_alpha *
                                           sum_window(&job, squares + line * job.stride + i, lines, columns));
            vec root = vec_sqrt(inverse);
            vec result = load(dy + offset) *
                         (lrn.beta == 0.75f ? root * vec_sqrt(root) : compute_power(inverse, lrn.beta));
            store_partial(out + offset, result, job.length - i);
            if (backward)
                store_partial(ratios + line * job.stride + i, result * load(x + offset) * inverse,
                              job.length - i);
        }
    }
    for (ptrdiff_t line = 0; line < count && backward; line++) {
        for (ptrdiff_t i = 0, offset = line * job.length; i < job.length; i += LANES, offset += LANES) {
            vec window_term =
                load(x + offset) * sum_window(&job, ratios + line * job.stride + i, lines, columns);
            store_partial(out + offset, load(out + offset) - 2 * job.scaled_alpha * lrn.beta * window_term,
                          job.length - i);
        }
    }
}

static void run_lrn_task(void *context, size_t task, int worker)
{
    const lrn_job *job = context;
    span part = get_chunk(job->lines, job->lines_per_task, task);
    float *squares = job->buffers + 2 * job->buffer_size * worker + job->margin,
          *ratios = squares + job->buffer_size;
    if (job->window_lines == 3 && job->window_columns == 3)
        normalize_lines(*job, part, squares, ratios, 3, 3);
    else if (job->window_lines == 1 && job->window_columns == 5)
        normalize_lines(*job, part, squares, ratios, 1, 5);
    else
        normalize_lines(*job, part, squares, ratios, job->window_lines, job->window_columns);
}

static void run_clear_task(void *context, size_t task, int)
{
    const lrn_job *job = context;
    memset(job->buffers + 2 * task * job->buffer_size, 0, 2 * job->buffer_size * sizeof(float));
}

static size_t get_lrn_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_lrn(&op->lrn, device->threads, &scratch);
    return get_allocated_bytes(&scratch);
}

static void run_lrn(const sl_call *call)
{
    lrn_job job =
        plan_lrn(&call->op->lrn, call->device->threads, &(scratch_allocator){.base = call->scratch});
    job.call = call;
    sl_cpu_run_parallel(call, call->device->threads, run_clear_task, &job);
    sl_cpu_run_parallel(call, SL_DIV_UP(job.lines, job.lines_per_task), run_lrn_task, &job);
}

const sl_kernel ISA(lrn) = {.name = "vector", .scratch = get_lrn_scratch_size, .run = run_lrn};
