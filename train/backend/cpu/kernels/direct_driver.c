#include "train/backend/cpu/kernels/direct.h"

/* A stride phase: along one axis, the results that use the same evenly spaced taps. */
typedef struct stride_phase {
    ptrdiff_t positions, taps, first_tap, tap_step;
    ptrdiff_t first_source,
        source_step; /* In the source, relative to the first index that the position reads. */
} stride_phase;

/* In the backward pass, taps are visited last to first, so that the source is read in ascending order. */
static stride_phase compute_phase(const sl_window *window, const grid_axis *axis, span positions,
                                  ptrdiff_t start, bool backward)
{
    if (!backward)
        return (stride_phase){get_length(positions), window->kernel, 0, 1, 0, window->dilation};
    stride_phase phase = {.positions = SL_MIN(positions.end, SL_DIV_UP(window->in - start, window->stride)) -
                                       positions.first};
    for (ptrdiff_t tap = window->kernel - 1; tap >= 0; tap--) {
        ptrdiff_t offset = start + window->pad - tap * window->dilation;
        if (offset % window->stride)
            continue;
        if (phase.taps++ == 0) {
            phase.first_tap = tap;
            phase.first_source = offset / window->stride - axis->origin;
        } else if (phase.taps == 2) {
            phase.tap_step = tap - phase.first_tap;
            phase.source_step = -phase.tap_step * window->dilation / window->stride;
        }
    }
    return phase;
}

static void compute_block(const conv_job *job, block part, const float *source, pixel_region region,
                          size_t channel_part, prefetch_queue *prefetch)
{
    const blocking *b = &job->blocks;
    const bool backward = job->call->op->kind == SL_OP_CONV_BACKWARD_DATA;
    const ptrdiff_t kernel_w = b->conv.w.kernel;
    pixel_grid grid = {
        .images = get_length(part.images),
        .source_steps = {b->image_stride, b->rows.step * b->row_stride, b->columns.step * b->pixel_stride},
        .result_steps = {b->rows.result_size * region.row_step, b->rows.result_step * region.row_step,
                         b->columns.result_step * region.column_step}};
    for (ptrdiff_t top = 0; top < SL_MIN(b->rows.result_step, b->rows.result_size); top++) {
        stride_phase y = compute_phase(&b->conv.h, &b->rows, part.rows, top, backward);
        for (ptrdiff_t left = 0; left < SL_MIN(b->columns.result_step, b->columns.result_size); left++) {
            stride_phase x = compute_phase(&b->conv.w, &b->columns, part.columns, left, backward);
            if (y.positions <= 0 || x.positions <= 0)
                continue;
            grid.rows = y.positions;
            grid.columns = x.positions;
            grid.source = source + y.first_source * b->row_stride + x.first_source * b->pixel_stride;
            grid.result =
                job->call->out[0] + region.start + top * region.row_step + left * region.column_step;
            grid.first_tap = y.first_tap * kernel_w + x.first_tap;
            grid.y_loop = (reduction_loop){y.taps, y.source_step * b->row_stride, y.tap_step * kernel_w};
            grid.x_loop = (reduction_loop){x.taps, x.source_step * b->pixel_stride, x.tap_step};
            job->convolve_grid(job, &grid, channel_part, prefetch);
        }
    }
}

static void pack_channel_pairs(const blocking *b, float *staging, block part)
{
    for (ptrdiff_t image = 0; image < get_length(part.images); image++)
        for (ptrdiff_t y = 0; y < get_source_extent(&b->rows, get_length(part.rows)); y++)
            for (ptrdiff_t x = 0; x < get_source_extent(&b->columns, get_length(part.columns)); x++)
                pack_bf16_halves(staging + image * b->image_stride + y * b->row_stride + x * b->pixel_stride,
                                 b->channels, 1);
}

static void run_conv_task(void *context, size_t task, int worker)
{
    const conv_job *job = context;
    const blocking *b = &job->blocks;
    size_t chunk = task % job->chunks, channel_part = task / job->chunks;
    span indices = split_evenly(b->count, job->chunks, chunk),
         channels = job->get_channels(job, channel_part);
    clear_stats(&job->epilogue, chunk, channels);
    for (ptrdiff_t index = indices.first; index < indices.end; index++) {
        block part = get_block(b, index);
        pixel_region region = get_result_region(b, part);
        prefetch_queue prefetch;
        reset_prefetch(&prefetch);
        if ((size_t)index + 1 < b->count) {
            block next = get_block(b, index + 1);
            if (job->parts == 1)
                prefetch_region(&prefetch, &job->epilogue, get_result_region(b, next));
            prefetch_source(&prefetch, b, next);
        }
        size_t positions = get_length(part.images) * get_length(part.rows) * get_length(part.columns);
        set_prefetch_rate(&prefetch, positions * job->iterations / ROW_MULTIPLE / job->parts,
                          job->max_prefetch_bytes);

        float *source = stage_block(b, part, worker);
        if (job->bf16_pairs)
            pack_channel_pairs(b, source, part);
        compute_block(job, part, source, region, channel_part, &prefetch);
        region.channels = channels;
        if (needs_epilogue(&job->epilogue))
            apply_epilogue(&job->epilogue, chunk, region);
    }
}

void plan_conv_job(conv_job *job, const sl_op *op, const sl_call *call, size_t threads,
                   scratch_allocator *scratch)
{
    job->call = call;
    job->chunks = SL_MIN(job->blocks.count, 16 * threads);
    alloc_staging_buffers(&job->blocks, call, threads, scratch);
    job->epilogue = plan_epilogue(op, call, job->chunks, scratch);
}

void run_conv_job(conv_job *job)
{
    sl_cpu_run_parallel(job->call, job->chunks * job->parts, run_conv_task, job);
    write_epilogue_stats(&job->epilogue);
}
