/* Pooling and its gradient. Both gather, so each value is written once and rows are independent. */
#include "train/backend/cpu/kernels/kernels.h"

/* The inputs that an output reads along one axis, or the outputs that read an input. */
typedef struct window_range {
    int32_t first, end;
    float scale; /* For an output: the reciprocal of its average's divisor along this axis. */
} window_range;

static window_range get_input_range(const sl_window *window, ptrdiff_t output)
{
    ptrdiff_t start = output * window->stride - window->pad;
    ptrdiff_t stop = SL_MIN(start + window->kernel, (ptrdiff_t)window->in + window->pad);
    ptrdiff_t end = SL_MIN(stop, window->in), first = SL_MIN(SL_MAX(start, 0), window->in);
    return (window_range){(int32_t)first, (int32_t)SL_MAX(end, first),
                          stop > start ? 1.0f / (float)(stop - start) : 0};
}

static window_range get_output_range(const sl_window *window, ptrdiff_t input)
{
    ptrdiff_t padded = input + window->pad;
    ptrdiff_t first = padded < window->kernel ? 0 : (padded - window->kernel) / window->stride + 1;
    return (window_range){.first = (int32_t)SL_MIN(first, window->out),
                          .end = (int32_t)SL_MIN(padded / window->stride + 1, window->out)};
}

typedef struct pool_job {
    const sl_call *call;
    const window_range *input_rows, *input_columns, *output_rows, *output_columns;
    size_t rows, rows_per_task;
} pool_job;

static size_t get_pool_scratch_size(const sl_op *op, const sl_device *)
{
    return ((size_t)op->pool.h.in + op->pool.w.in + op->pool.h.out + op->pool.w.out) * sizeof(window_range);
}

static const window_range *build_range_table(window_range **next, const sl_window *window, int count,
                                             window_range (*get_range)(const sl_window *, ptrdiff_t))
{
    window_range *table = *next;
    for (int i = 0; i < count; i++)
        table[i] = get_range(window, i);
    *next += count;
    return table;
}

/* Each task gets rows of the result, which has `h` rows per image. */
static void run_rows(const sl_call *call, int h, sl_task *task)
{
    const sl_pooling *pool = &call->op->pool;
    window_range *next = call->scratch;
    pool_job job = {.call = call, .rows = (size_t)pool->batch * h};
    job.input_rows = build_range_table(&next, &pool->h, pool->h.out, get_input_range);
    job.input_columns = build_range_table(&next, &pool->w, pool->w.out, get_input_range);
    job.output_rows = build_range_table(&next, &pool->h, pool->h.in, get_output_range);
    job.output_columns = build_range_table(&next, &pool->w, pool->w.in, get_output_range);
    job.rows_per_task = get_rows_per_task((size_t)pool->w.in * pool->channels);
    sl_cpu_run_parallel(call, SL_DIV_UP(job.rows, job.rows_per_task), task, &job);
}

/* One output pixel: its window starts at input pixel `corner` of `image`. */
typedef struct forward_window {
    const float *image;
    int32_t corner, w;
    ptrdiff_t channels;
    float *y, *argmax;
    float scale;
    bool relu;
} forward_window;

INLINE void compute_window_average(const forward_window window, const int rows, const int columns)
{
    for (ptrdiff_t c = 0; c < window.channels; c += LANES) {
        vec sum = {0};
        for (int i = 0; i < rows; i++) {
            const float *row = window.image + (window.corner + i * window.w) * window.channels + c;
            vec part = load(row);
            for (int j = 1; j < columns; j++)
                part += load(row + j * window.channels);
            sum += part;
        }
        store_partial(window.y + c, window.relu ? relu(sum * window.scale) : sum * window.scale,
                      window.channels - c);
    }
}

INLINE void compute_window_max(const forward_window window, const int rows, const int columns)
{
    for (ptrdiff_t c = 0; c < window.channels; c += LANES) {
        const float *corner = window.image + window.corner * window.channels + c;
        vec best = rows ? load(corner) : (vec){0}, offset = {0};
        _Pragma("GCC unroll 3") for (int i = 0; i < rows; i++)
        {
            _Pragma("GCC unroll 3") for (int j = i == 0; j < columns; j++)
            {
                vec x = load(corner + (i * window.w + j) * window.channels);
                ivec is_greater = x > best;
                best = vec_max(x, best);
                offset = vec_select(is_greater, (vec)splat_int(i * window.w + j), offset);
            }
        }
        store_partial(window.y + c, window.relu ? relu(best) : best, window.channels - c);
        if (window.argmax)
            store_partial(window.argmax + c, (vec)((ivec)offset + (rows ? window.corner : -1)),
                          window.channels - c);
    }
}

INLINE void pool_window(const forward_window window, bool average, const int rows, const int columns)
{
    if (average)
        compute_window_average(window, rows, columns);
    else
        compute_window_max(window, rows, columns);
}

static void run_forward_task(void *context, size_t task, int)
{
    const pool_job *job = context;
    const sl_call call = *job->call;
    const sl_pooling pool = call.op->pool;
    forward_window window = {.w = pool.w.in, .channels = pool.channels, .relu = call.op->relu};
    span part = get_chunk(job->rows, job->rows_per_task, task);
    for (ptrdiff_t row = part.first; row < part.end; row++) {
        window_range row_range = job->input_rows[row % pool.h.out];
        window.image = call.in[0] + row / pool.h.out * pool.h.in * pool.w.in * window.channels;
        for (ptrdiff_t x = 0; x < pool.w.out; x++) {
            window_range column_range = job->input_columns[x];
            int rows = row_range.end - row_range.first, columns = column_range.end - column_range.first;
            ptrdiff_t out = (row * pool.w.out + x) * window.channels;
            window.corner = rows && columns ? row_range.first * window.w + column_range.first : 0;
            window.y = call.out[0] + out;
            window.argmax = call.out[1] ? call.out[1] + out : nullptr;
            window.scale = row_range.scale * column_range.scale;
            if (rows == 2 && columns == 2)
                pool_window(window, pool.average, 2, 2);
            else if (rows == 3 && columns == 3)
                pool_window(window, pool.average, 3, 3);
            else
                pool_window(window, pool.average, columns ? rows : 0, columns);
        }
    }
}

/* One input pixel, and the first output that reads it. */
typedef struct backward_window {
    const float *dy, *argmax;
    const window_range *row_ranges, *column_ranges;
    ptrdiff_t channels, row_stride;
    int32_t pixel;
    float *dx;
} backward_window;

INLINE void gather_gradients(const backward_window window, const bool average, const int rows,
                             const int columns)
{
    for (ptrdiff_t c = 0; c < window.channels; c += LANES) {
        vec sum = {0};
        for (int i = 0; i < rows; i++) {
            for (int j = 0; j < columns; j++) {
                ptrdiff_t from = i * window.row_stride + j * window.channels + c;
                if (average)
                    sum +=
                        load(window.dy + from) * (window.row_ranges[i].scale * window.column_ranges[j].scale);
                else
                    sum +=
                        apply_mask((ivec)load(window.argmax + from) == window.pixel, load(window.dy + from));
            }
        }
        store_partial(window.dx + c, sum, window.channels - c);
    }
}

INLINE void compute_backward_row(const pool_job *job, ptrdiff_t row, const bool average, const int rows)
{
    const sl_call call = *job->call;
    const sl_pooling pool = call.op->pool;
    ptrdiff_t y = row % pool.h.in, top = job->output_rows[y].first;
    backward_window window = {.row_ranges = job->input_rows + top, .channels = pool.channels};
    window.row_stride = pool.w.out * window.channels;
    window.dx = call.out[0] + row * pool.w.in * window.channels;
    ptrdiff_t start = (row / pool.h.in * pool.h.out + top) * window.row_stride;
    for (ptrdiff_t x = 0; x < pool.w.in; x++, window.dx += window.channels) {
        window_range column_range = job->output_columns[x];
        window.dy = call.in[0] + start + column_range.first * window.channels;
        window.argmax = average ? nullptr : call.in[1] + start + column_range.first * window.channels;
        window.column_ranges = job->input_columns + column_range.first;
        window.pixel = (int32_t)(y * pool.w.in + x);
        int columns = column_range.end - column_range.first;
        if (columns == 1)
            gather_gradients(window, average, rows, 1);
        else if (columns == 2)
            gather_gradients(window, average, rows, 2);
        else
            gather_gradients(window, average, rows, columns);
    }
}

INLINE void compute_backward_rows(const pool_job *job, span part, const bool average)
{
    for (ptrdiff_t row = part.first; row < part.end; row++) {
        window_range row_range = job->output_rows[row % job->call->op->pool.h.in];
        if (row_range.end - row_range.first == 1)
            compute_backward_row(job, row, average, 1);
        else if (row_range.end - row_range.first == 2)
            compute_backward_row(job, row, average, 2);
        else
            compute_backward_row(job, row, average, row_range.end - row_range.first);
    }
}

static void run_backward_task(void *context, size_t task, int)
{
    const pool_job *job = context;
    span part = get_chunk(job->rows, job->rows_per_task, task);
    if (job->call->op->pool.average)
        compute_backward_rows(job, part, true);
    else
        compute_backward_rows(job, part, false);
}

static void run_forward(const sl_call *call)
{
    run_rows(call, call->op->pool.h.out, run_forward_task);
}

static void run_backward(const sl_call *call)
{
    run_rows(call, call->op->pool.h.in, run_backward_task);
}

const sl_kernel ISA(pool) = {.name = "vector", .scratch = get_pool_scratch_size, .run = run_forward};
const sl_kernel ISA(pool_backward) = {
    .name = "vector", .scratch = get_pool_scratch_size, .run = run_backward};
