/* Depthwise convolution, vectorized along the channels of a few pixels at a time. */
#include "train/backend/cpu/kernels/direct.h"

enum {
    PIXEL_UNROLL = 4,
    CHANNEL_BLOCK = 4 * LINE_FLOATS, /* This many channels of a few rows stay in the L1 cache. */
    BLOCK_FLOATS = 40 << 10,
    CACHED_FLOATS = 2 << 20, /* Tensors this small are already cached, so prefetching only costs time. */
};

static bool is_depthwise(const sl_op *op)
{
    return op->conv.groups > 1 && op->conv.groups == op->conv.channels &&
           op->conv.groups == op->conv.out_channels;
}

/* One row of pixels. The filters are [tap][width]; their gradient has the bias gradient as an extra last
 * tap. */
typedef struct pixel_row {
    const float *source, *bias;
    float *output; /* The result, or dy for a weight gradient. */
    float *filters, *bias_sums;
    ptrdiff_t pixels, channels, source_step, output_step;
    reduction_loop y_loop, x_loop;
    bool relu;
    prefetch_queue *prefetch;
} pixel_row;

/* `values` are the accumulators or, if `backward_weights`, dy. */
INLINE void accumulate_taps(const pixel_row *row, ptrdiff_t c, vec *values, const int count,
                            const ptrdiff_t columns, const int stride, const bool backward_weights)
{
    const int shared = stride ? (count - 1) * stride + 3 : 0;
    for (ptrdiff_t y = 0; y < row->y_loop.count; y++) {
        const float *line = row->source + y * row->y_loop.a_step + c;
        float *taps = row->filters + y * row->y_loop.b_step + c;
        vec loaded[2 * PIXEL_UNROLL + 1]; /* With a constant stride, adjacent pixels share their loads. */
        SL_UNROLL
        for (int i = 0; i < shared; i++)
            loaded[i] = load(line + i * row->x_loop.a_step);
        _Pragma("GCC unroll 3") for (ptrdiff_t x = 0; x < columns; x++)
        {
            vec tap = load(taps + x * row->x_loop.b_step);
            EACH_PIXEL(i) {
                vec input = stride ? loaded[i * stride + x]
                                   : load(line + x * row->x_loop.a_step + i * row->source_step);
                if (backward_weights)
                    tap += values[i] * input;
                else
                    values[i] += tap * input;
            }
            if (backward_weights)
                store(taps + x * row->x_loop.b_step, tap);
        }
    }
}

INLINE void convolve_pixels(pixel_row *row, const int count, const ptrdiff_t columns, const int stride,
                            const bool backward_weights)
{
    for (; row->pixels >= count; row->pixels -= count) {
        prefetch_cursor cursor =
            reserve_prefetch(row->prefetch, SL_DIV_UP(row->channels, LANES), row->source);
        for (ptrdiff_t c = 0; c < row->channels; c += LANES) {
            vec values[PIXEL_UNROLL];
            prefetch_lines(&cursor);
            if (backward_weights) {
                vec total = load(row->bias_sums + c);
                EACH_PIXEL(i)
                    total += values[i] = load(row->output + i * row->output_step + c);
                store(row->bias_sums + c, total);
            } else {
                EACH_PIXEL(i)
                    values[i] = row->bias ? load(row->bias + c) : (vec){0};
            }
            accumulate_taps(row, c, values, count, columns, stride, backward_weights);
            if (!backward_weights)
                EACH_PIXEL(i)
                    store_partial(row->output + i * row->output_step + c,
                                  row->relu ? relu(values[i]) : values[i], row->channels - c);
        }
        row->source += count * row->source_step;
        row->output += count * row->output_step;
    }
}

INLINE void convolve_row(pixel_row row, const bool backward_weights)
{
    if (row.x_loop.count == 3 && row.source_step == row.x_loop.a_step)
        convolve_pixels(&row, PIXEL_UNROLL, 3, 1, backward_weights);
    else if (row.x_loop.count == 3 && row.source_step == 2 * row.x_loop.a_step)
        convolve_pixels(&row, PIXEL_UNROLL, 3, 2, backward_weights);
    else
        convolve_pixels(&row, PIXEL_UNROLL, row.x_loop.count, 0, backward_weights);
    convolve_pixels(&row, 2, row.x_loop.count, 0, backward_weights);
    convolve_pixels(&row, 1, row.x_loop.count, 0, backward_weights);
}

static ptrdiff_t get_filter_width(const sl_conv *conv)
{
    return pad_to_odd_lines(conv->channels);
}

static void convolve_grid(const conv_job *job, const pixel_grid *grid, size_t, prefetch_queue *prefetch)
{
    const sl_op *op = job->call->op;
    ptrdiff_t width = get_filter_width(&op->conv);
    const float *bias = op->kind == SL_OP_CONV ? job->call->in[2] : nullptr;
    pixel_row row = {.pixels = grid->columns,
                     .source_step = grid->source_steps[2],
                     .output_step = grid->result_steps[2],
                     .y_loop = {grid->y_loop.count, grid->y_loop.a_step, grid->y_loop.b_step * width},
                     .x_loop = {grid->x_loop.count, grid->x_loop.a_step, grid->x_loop.b_step * width},
                     .relu = op->relu && !job->epilogue.relu,
                     .prefetch = prefetch};
    for (ptrdiff_t c = 0; c < op->conv.channels; c += CHANNEL_BLOCK) {
        row.channels = SL_MIN(CHANNEL_BLOCK, op->conv.channels - c);
        row.filters = job->packed + grid->first_tap * width + c;
        row.bias = bias ? bias + c : nullptr;
        for (ptrdiff_t image = 0; image < grid->images; image++) {
            for (ptrdiff_t y = 0; y < grid->rows; y++) {
                row.source = grid->source + image * grid->source_steps[0] + y * grid->source_steps[1] + c;
                row.output = grid->result + image * grid->result_steps[0] + y * grid->result_steps[1] + c;
                convolve_row(row, false);
            }
        }
    }
}

static span get_all_channels(const conv_job *job, size_t)
{
    return (span){0, job->blocks.channels};
}

static conv_job plan_depthwise(const sl_op *op, size_t threads, const sl_call *call,
                               scratch_allocator *scratch)
{
    const sl_conv *conv = &op->conv;
    ptrdiff_t stride_area = (ptrdiff_t)conv->h.stride * conv->w.stride,
              pixels = (ptrdiff_t)conv->batch * conv->h.out * conv->w.out;
    ptrdiff_t positions =
        SL_MIN(BLOCK_FLOATS / conv->channels / stride_area, pixels / (2 * (ptrdiff_t)threads));
    block_options options = {SL_MAX(positions, 16), .min_rows = positions >= 64 ? 8 / conv->h.stride + 1 : 4,
                             .avoid_set_conflicts = true};
    conv_job job = {.blocks = plan_blocking(op, options),
                    .parts = 1,
                    .convolve_grid = convolve_grid,
                    .get_channels = get_all_channels,
                    .max_prefetch_bytes =
                        pixels * conv->channels * (stride_area + 1) > CACHED_FLOATS ? 16 * LINE_BYTES : 0};
    job.iterations = (size_t)SL_DIV_UP(conv->channels, LANES) * job.blocks.rows.result_step *
                     job.blocks.columns.result_step * ROW_MULTIPLE / PIXEL_UNROLL;
    job.packed_size = (get_filter_size(conv) + 1) * get_filter_width(conv);
    if (op->kind == SL_OP_CONV_BACKWARD_WEIGHTS) {
        job.call = call;
        job.chunks = SL_MIN(job.blocks.count, 4 * threads);
        alloc_staging_buffers(&job.blocks, call, threads, scratch);
        job.packed = alloc_scratch(scratch, job.chunks * job.packed_size);
    } else {
        job.packed = alloc_scratch(scratch, job.packed_size);
        plan_conv_job(&job, op, call, threads, scratch);
    }
    return job;
}

static size_t get_depthwise_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_depthwise(op, device->threads, nullptr, &scratch);
    return get_allocated_bytes(&scratch);
}

static void run_depthwise(const sl_call *call)
{
    const sl_conv *conv = &call->op->conv;
    conv_job job =
        plan_depthwise(call->op, call->device->threads, call, &(scratch_allocator){.base = call->scratch});
    transpose_matrix(call->in[1], get_filter_size(conv), job.packed, get_filter_width(conv), conv->channels,
                     get_filter_size(conv));
    run_conv_job(&job);
}

static void accumulate_block_gradient(const conv_job *job, size_t index, pixel_row row, int worker)
{
    const blocking *b = &job->blocks;
    block part = get_block(b, index);
    pixel_region region = get_result_region(b, part);
    const float *source = stage_block(b, part, worker);
    reset_prefetch(row.prefetch);
    if (index + 1 < b->count) {
        pixel_region next = get_result_region(b, get_block(b, index + 1));
        prefetch_source(row.prefetch, b, get_block(b, index + 1));
        enqueue_prefetch(row.prefetch, job->call->in[0], next.start, next.columns * next.column_step,
                         next.row_step, next.rows);
    }
    set_prefetch_rate(row.prefetch, region.rows * region.columns * job->iterations / ROW_MULTIPLE,
                      job->max_prefetch_bytes);
    row.pixels = region.columns;
    for (ptrdiff_t y = 0, rows = get_length(part.rows); y < region.rows; y++) {
        row.source = source + y / rows * b->image_stride + y % rows * b->rows.step * b->row_stride;
        row.output = (float *)job->call->in[0] + region.start + y * region.row_step;
        convolve_row(row, true);
    }
}

static void run_weights_task(void *context, size_t chunk, int worker)
{
    const conv_job *job = context;
    const blocking *b = &job->blocks;
    const sl_conv *conv = &b->conv;
    ptrdiff_t width = get_filter_width(conv);
    prefetch_queue prefetch;
    pixel_row row = {.filters = job->packed + chunk * job->packed_size,
                     .channels = conv->channels,
                     .source_step = b->columns.step * b->pixel_stride,
                     .output_step = conv->channels,
                     .y_loop = {conv->h.kernel, conv->h.dilation * b->row_stride, conv->w.kernel * width},
                     .x_loop = {conv->w.kernel, conv->w.dilation * b->pixel_stride, width},
                     .prefetch = &prefetch};
    row.bias_sums = row.filters + get_filter_size(conv) * width;
    memset(row.filters, 0, job->packed_size * sizeof(float));
    span indices = split_evenly(b->count, job->chunks, chunk);
    for (ptrdiff_t index = indices.first; index < indices.end; index++)
        accumulate_block_gradient(job, index, row, worker);
}

enum { REDUCE_CHANNELS = 4 * LINE_FLOATS };

static void run_reduce_task(void *context, size_t task, int)
{
    const conv_job *job = context;
    const sl_call *call = job->call;
    ptrdiff_t taps = get_filter_size(&call->op->conv), width = get_filter_width(&call->op->conv);
    span channels = get_chunk(call->op->conv.channels, REDUCE_CHANNELS, task);
    float *sums = job->packed + channels.first;
    for (size_t chunk = 1; chunk < job->chunks; chunk++)
        for (ptrdiff_t offset = 0; offset <= taps * width; offset += width)
            add_values(sums + offset, sums + chunk * job->packed_size + offset, get_length(channels));
    transpose_matrix(sums, width, call->out[0] + channels.first * taps, taps, taps, get_length(channels));
    if (call->out[1])
        memcpy(call->out[1] + channels.first, sums + taps * width, get_length(channels) * sizeof *sums);
}

static void run_backward_weights(const sl_call *call)
{
    conv_job job =
        plan_depthwise(call->op, call->device->threads, call, &(scratch_allocator){.base = call->scratch});
    sl_cpu_run_parallel(call, job.chunks, run_weights_task, &job);
    sl_cpu_run_parallel(call, SL_DIV_UP(call->op->conv.channels, REDUCE_CHANNELS), run_reduce_task, &job);
}

const sl_kernel ISA(depthwise) = {.name = "depthwise",
                                  .accepts = is_depthwise,
                                  .scratch = get_depthwise_scratch_size,
                                  .run = run_depthwise};
const sl_kernel ISA(depthwise_weights) = {.name = "depthwise",
                                          .accepts = is_depthwise,
                                          .scratch = get_depthwise_scratch_size,
                                          .run = run_backward_weights};
