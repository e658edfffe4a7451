/* Ops along the rows of [outer][rows][inner]: sum, tile, gather, scatter and PReLU. */
#include "train/backend/cpu/kernels/kernels.h"
#include "train/ir/scalar_ops.h"

/* Defines ISA(kernel) from run_<kernel>_line(call, rows, index), for `lines` lines of about `cost` values. */
#define DEFINE_LINE_KERNEL(kernel, lines, cost)                                                              \
    static void run_##kernel##_task(void *context, size_t task, int worker)                                  \
    {                                                                                                        \
        (void)worker;                                                                                        \
        const sl_call call = *(const sl_call *)context;                                                      \
        const sl_rows r = call.op->rows;                                                                     \
        span part = get_chunk(lines, get_rows_per_task(cost), task);                                         \
        for (ptrdiff_t line = part.first; line < part.end; line++)                                           \
            run_##kernel##_line(&call, &r, (size_t)line);                                                    \
    }                                                                                                        \
    static void run_##kernel(const sl_call *call)                                                            \
    {                                                                                                        \
        const sl_rows r = call->op->rows;                                                                    \
        sl_cpu_run_parallel(call, SL_DIV_UP(lines, get_rows_per_task(cost)), run_##kernel##_task,            \
                            (void *)call);                                                                   \
    }                                                                                                        \
    const sl_kernel ISA(kernel) = {.name = "vector", .run = run_##kernel}

/* A strip is this many adjacent columns of one outer index, or fewer at the end. */
enum { STRIP = 4 * LINE_FLOATS };

INLINE size_t count_strips(const sl_rows *r)
{
    return r->outer * SL_DIV_UP(r->inner, STRIP);
}

INLINE span get_strip_columns(const sl_rows *r, size_t strip, size_t *outer)
{
    size_t strips = SL_DIV_UP(r->inner, STRIP);
    *outer = strip / strips;
    return get_chunk(r->inner, STRIP, strip % strips);
}

INLINE float sum_contiguous(const float *x, ptrdiff_t count)
{
    enum { BLOCK = 1024 };
    double total = 0;
    for (ptrdiff_t first = 0; first < count; first += BLOCK) {
        vec sum = {0};
        for (ptrdiff_t i = first; i < SL_MIN(first + BLOCK, count); i += LANES)
            sum += apply_mask(make_lane_mask(count - i), load(x + i));
        total += sum_lanes(sum);
    }
    return (float)total;
}

INLINE void run_sum_line(const sl_call *call, const sl_rows *r, size_t strip)
{
    size_t outer;
    span columns = get_strip_columns(r, strip, &outer);
    const float *x = call->in[0] + outer * r->rows * r->inner;
    float *y = call->out[0] + outer * r->inner;
    if (r->inner == 1) {
        *y = sum_contiguous(x, r->rows) * r->factor;
        return;
    }
    for (ptrdiff_t i = columns.first; i < columns.end; i += LANES) {
        vec sum = {0};
        for (size_t row = 0; row < r->rows; row++)
            sum += load(x + row * r->inner + i);
        store_partial(y + i, sum * r->factor, columns.end - i);
    }
}
DEFINE_LINE_KERNEL(sum, count_strips(&r), r.rows *SL_MIN(r.inner, STRIP));

INLINE void run_tile_line(const sl_call *call, const sl_rows *r, size_t outer)
{
    const float *x = call->in[0] + outer * r->inner;
    float *y = call->out[0] + outer * r->rows * r->inner;
    for (ptrdiff_t i = 0; r->inner == 1 && i < (ptrdiff_t)r->rows; i += LANES)
        store_partial(y + i, splat(*x * r->factor), r->rows - i);
    for (size_t row = 0; r->inner > 1 && row < r->rows; row++)
        for (ptrdiff_t i = 0; i < (ptrdiff_t)r->inner; i += LANES)
            store_partial(y + row * r->inner + i, load(x + i) * r->factor, r->inner - i);
}
DEFINE_LINE_KERNEL(tile, r.outer, r.rows *r.inner);

INLINE void run_gather_line(const sl_call *call, const sl_rows *r, size_t line)
{
    float index = call->in[1][line % r->index_count], *y = call->out[0] + line * r->inner;
    bool in_range = sl_is_valid_row(r, index);
    const float *x =
        call->in[0] + (line / r->index_count * r->rows + (in_range ? (size_t)index : 0)) * r->inner;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)r->inner; i += LANES)
        store_partial(y + i, in_range ? load(x + i) : splat(sl_gather_get_fill_value(index)), r->inner - i);
}
DEFINE_LINE_KERNEL(gather, r.outer *r.index_count, r.inner);

INLINE void run_scatter_line(const sl_call *call, const sl_rows *r, size_t strip)
{
    size_t outer;
    span columns = get_strip_columns(r, strip, &outer);
    const float *x = call->in[0] + outer * r->index_count * r->inner, *indices = call->in[1];
    float *y = call->out[0] + outer * r->rows * r->inner;
    if (r->inner == 1) {
        sl_scatter_column(r, x, indices, y);
        return;
    }
    for (size_t row = 0; row < r->rows; row++)
        memset(y + row * r->inner + columns.first, 0, (columns.end - columns.first) * sizeof *y);
    for (size_t lookup = 0; lookup < r->index_count; lookup++, x += r->inner) {
        if (!sl_is_valid_row(r, indices[lookup]))
            continue;
        float *to = y + (size_t)indices[lookup] * r->inner;
        for (ptrdiff_t i = columns.first; i < columns.end; i += LANES)
            store_partial(to + i, load(to + i) + load(x + i), columns.end - i);
    }
}
DEFINE_LINE_KERNEL(scatter, count_strips(&r), (r.rows + r.index_count) * SL_MIN(r.inner, STRIP));

/* A line spans the slopes if they are the last axis, and otherwise has one slope. */
INLINE void run_prelu_line(const sl_call *call, const sl_rows *r, size_t line)
{
    ptrdiff_t length = r->inner == 1 ? r->rows : r->inner, start = line * length;
    for (ptrdiff_t i = 0; i < length; i += LANES) {
        vec a = load(call->in[0] + start + i);
        vec slope = r->inner == 1 ? load(call->in[2] + i) : splat(call->in[2][line % r->rows]);
        store_partial(call->out[0] + start + i, vec_select(load(call->in[1] + start + i) > 0, a, a * slope),
                      length - i);
    }
}
DEFINE_LINE_KERNEL(prelu, r.outer *(r.inner == 1 ? 1 : r.rows), r.inner == 1 ? r.rows : r.inner);
