/* The weight gradient of a direct convolution, as a GEMM whose rows are weights and whose k axis is pixels. A
 * task takes some panels of output channels, and a slice of the pixels with its own partial sums
 * (split-k). */
#include "train/backend/cpu/kernels/direct.h"

enum { BLOCK_PIXELS = 192, ROW_BLOCK = 192 };

typedef struct weights_job {
    const sl_call *call;
    blocking blocks;
    panel_layout panels;
    bool bf16_pairs; /* Of adjacent pixels. */
    size_t panel_count, parts, slices;
    size_t sums_size, panel_size, packed_size;
    float *sums;   /* [slice][panel][weight, and last the bias][width] */
    float *packed; /* [worker][panel][pixel][width] */
} weights_job;

static double get_max_fraction(size_t count, size_t parts)
{
    size_t largest = SL_DIV_UP(count, parts);
    return (double)largest / (double)count;
}

/* Each part stages the input again, and each slice adds a pass over the weights. More tasks than threads
 * balance the load, and are used where they cost little. */
static void split_work(weights_job *job, size_t threads)
{
    const sl_conv *conv = &job->blocks.conv;
    double inputs = (double)conv->batch * conv->h.in * conv->w.in * conv->channels;
    double weights = (double)get_filter_size(conv) * conv->out_channels, best = INFINITY;
    double products =
        weights * conv->batch * conv->h.out * conv->w.out / (4 * LANES); /* In passes over a float. */
    for (size_t tasks = threads; tasks <= (threads > 1 ? 8 * threads : 1); tasks *= 2) {
        for (size_t parts = 1; parts <= SL_MIN(tasks, job->panel_count); parts++) {
            size_t slices = SL_MIN(SL_DIV_UP(tasks, parts), job->blocks.count);
            double largest =
                get_max_fraction(job->panel_count, parts) * get_max_fraction(job->blocks.count, slices);
            size_t rounds = SL_DIV_UP(parts * slices, threads);
            double time = ((double)rounds + 0.1) * largest * (products + inputs * (double)parts / 4) +
                          weights * (double)slices / (double)threads;
            if (time < best) {
                best = time;
                job->parts = parts;
                job->slices = slices;
            }
        }
    }
}

static weights_job plan_backward_weights(const sl_op *op, const sl_device *device, const sl_call *call,
                                         scratch_allocator *scratch)
{
    const sl_conv *conv = &op->conv;
    size_t threads = device->threads;
    weights_job job = {.call = call,
                       .panels = plan_panels(conv->out_channels / conv->groups),
                       .bf16_pairs = uses_bf16_pairs(op, device)};
    job.blocks = plan_blocking(op, (block_options){BLOCK_PIXELS, .min_rows = 1, .staged = job.bf16_pairs,
                                                   .avoid_set_conflicts = true});
    alloc_staging_buffers(&job.blocks, call, threads, scratch);
    job.panel_count = (size_t)conv->groups * job.panels.count;
    split_work(&job, threads);
    job.sums_size = SL_ROUND_UP((get_filter_size(conv) + 1) * job.panels.width, LINE_FLOATS);
    job.panel_size =
        job.blocks.images.block * job.blocks.rows.block * job.blocks.columns.block * job.panels.width;
    job.packed_size = pad_worker_stride(SL_DIV_UP(job.panel_count, job.parts) * job.panel_size);
    job.sums = alloc_scratch(scratch, job.panel_count * job.slices * job.sums_size);
    job.packed = alloc_scratch(scratch, threads * job.packed_size);
    return job;
}

static float *get_partial_sums(const weights_job *job, ptrdiff_t panel, size_t slice)
{
    return job->sums + (slice * job->panel_count + panel) * job->sums_size;
}

/* Packs a panel of dy, and adds its pixels to `bias`. */
static void pack_pixels(const float *dy, ptrdiff_t stride, ptrdiff_t pixels, int columns, int width,
                        float *packed, float *bias)
{
    for (int i = 0; i < columns; i += LANES) {
        vec sum = {0};
        for (ptrdiff_t pixel = 0; pixel < pixels; pixel++) {
            vec value = load(dy + pixel * stride + i);
            store(packed + pixel * width + i, value);
            sum += value;
        }
        store(bias + i, load(bias + i) + sum);
    }
}

static void pack_gradient(const weights_job *job, pixel_region region, span assigned, size_t slice,
                          float *packed)
{
    enum { PIXEL_BLOCK = 8 }; /* This few pixels stay in the L1 cache, whatever their stride. */
    ptrdiff_t width = job->panels.width, bias_row = get_filter_size(&job->blocks.conv) * width;
    for (ptrdiff_t row = 0; row < region.rows; row++) {
        for (ptrdiff_t x = 0; x < region.columns; x += PIXEL_BLOCK) {
            const float *dy =
                job->call->in[0] + region.start + row * region.row_step + x * region.column_step;
            float *to = packed + (row * region.columns + x) * width;
            ptrdiff_t channel = get_first_channel(job->panels, assigned.first),
                      group_panel = assigned.first % job->panels.count;
            for (ptrdiff_t panel = assigned.first; panel < assigned.end; panel++, to += job->panel_size) {
                int columns = get_panel_columns(job->panels, group_panel);
                pack_pixels(dy + channel, region.column_step, SL_MIN(PIXEL_BLOCK, region.columns - x),
                            columns, (int)width, to, get_partial_sums(job, panel, slice) + bias_row);
                channel += columns;
                group_panel = group_panel + 1 < job->panels.count ? group_panel + 1 : 0;
            }
        }
    }
}

/* Pairs each pixel with the one half a row of positions further on. */
static void pack_pixel_pairs(const weights_job *job, block part, float *staging, float *packed,
                             ptrdiff_t panel_count)
{
    const blocking *b = &job->blocks;
    ptrdiff_t columns = get_length(part.columns), width = job->panels.width;
    ptrdiff_t length = get_source_extent(&b->columns, columns) * b->pixel_stride;
    ptrdiff_t shift = SL_MIN(SL_DIV_UP(columns, 2) * b->columns.step * b->pixel_stride, length);
    for (ptrdiff_t image = 0; image < get_length(part.images); image++) {
        for (ptrdiff_t y = 0; y < get_source_extent(&b->rows, get_length(part.rows)); y++) {
            float *line = staging + image * b->image_stride + y * b->row_stride;
            pack_bf16_pairs(line, line, line + shift, length - shift);
            pack_bf16_pairs(line + length - shift, line + length - shift, nullptr, shift);
        }
    }
    for (ptrdiff_t panel = 0; panel < panel_count; panel++)
        for (ptrdiff_t row = 0; row < get_length(part.images) * get_length(part.rows); row++)
            pack_bf16_halves(packed + panel * job->panel_size + row * columns * width, columns, width);
}

/* Each weight's input offset, relative to the corner of its window. */
static void compute_weight_offsets(const blocking *b, span weights, ptrdiff_t *offsets)
{
    const sl_conv *conv = &b->conv;
    ptrdiff_t channels = conv->channels / conv->groups, channel = weights.first % channels;
    for (ptrdiff_t tap = weights.first / channels, remaining = get_length(weights); remaining;
         tap++, channel = 0) {
        ptrdiff_t y = tap / conv->w.kernel * conv->h.dilation, x = tap % conv->w.kernel * conv->w.dilation;
        for (; channel < channels && remaining; channel++, remaining--)
            *offsets++ = y * b->row_stride + x * b->pixel_stride + channel;
    }
}

static gemm_args make_block_gemm(const weights_job *job, block part)
{
    const blocking *b = &job->blocks;
    ptrdiff_t width = job->panels.width, columns = get_length(part.columns), rows = get_length(part.rows);
    return (gemm_args){.c_stride = width,
                       .inner = {job->bf16_pairs ? SL_DIV_UP(columns, 2) : columns,
                                 b->columns.step * b->pixel_stride, width},
                       .middle = {rows, b->rows.step * b->row_stride, columns * width},
                       .outer = {get_length(part.images), b->image_stride, rows * columns * width},
                       .bf16_pairs = job->bf16_pairs};
}

static void accumulate_block(const weights_job *job, ptrdiff_t index, span assigned, size_t slice,
                             bool accumulate, int worker)
{
    const blocking *b = &job->blocks;
    block part = get_block(b, index);
    pixel_region region = get_result_region(b, part);
    float *packed = job->packed + worker * job->packed_size, *x = stage_block(b, part, worker);
    pack_gradient(job, region, assigned, slice, packed);
    if (job->bf16_pairs)
        pack_pixel_pairs(job, part, x, packed, get_length(assigned));

    ptrdiff_t offsets[ROW_BLOCK], filter = get_filter_size(&b->conv), width = job->panels.width;
    prefetch_queue prefetch;
    reset_prefetch(&prefetch);
    if ((size_t)index + 1 < b->count) {
        pixel_region next = get_result_region(b, get_block(b, index + 1));
        prefetch_source(&prefetch, b, get_block(b, index + 1));
        enqueue_prefetch(&prefetch, job->call->in[0], next.start, next.columns * next.column_step,
                         next.row_step, next.rows);
    }
    gemm_args p = make_block_gemm(job, part);
    set_prefetch_rate(
        &prefetch,
        estimate_gemm_iterations(filter, get_length(assigned) * width, region.rows * p.inner.count),
        LINE_BYTES);
    p.a_rows = offsets;
    p.prefetch = &prefetch;
    p.accumulate = accumulate;
    for (ptrdiff_t first = 0; first < filter; first += ROW_BLOCK) {
        p.rows = SL_MIN(ROW_BLOCK, filter - first);
        compute_weight_offsets(b, (span){first, first + p.rows}, offsets);
        for (ptrdiff_t panel = assigned.first; panel < assigned.end; panel++) {
            p.a = x + panel / job->panels.count * (b->channels / b->conv.groups);
            p.b = packed + (panel - assigned.first) * job->panel_size;
            p.c = get_partial_sums(job, panel, slice) + first * width;
            p.columns = SL_ROUND_UP(get_panel_columns(job->panels, panel % job->panels.count), LANES);
            run_microkernel(&p);
        }
    }
}

static void run_accumulate_task(void *context, size_t task, int worker)
{
    const weights_job *job = context;
    size_t slice = task / job->parts, width = job->panels.width;
    span assigned = split_evenly(job->panel_count, job->parts, task % job->parts);
    span indices = split_evenly(job->blocks.count, job->slices, slice);
    for (ptrdiff_t panel = assigned.first; panel < assigned.end; panel++)
        memset(get_partial_sums(job, panel, slice) + get_filter_size(&job->blocks.conv) * width, 0,
               width * sizeof(float));
    for (ptrdiff_t index = indices.first; index < indices.end; index++)
        accumulate_block(job, index, assigned, slice, index > indices.first, worker);
}

static void run_reduce_task(void *context, size_t panel, int)
{
    const weights_job *job = context;
    const sl_call *call = job->call;
    ptrdiff_t filter = get_filter_size(&call->op->conv), width = job->panels.width,
              channel = get_first_channel(job->panels, panel);
    int columns = get_panel_columns(job->panels, panel % job->panels.count);
    float *sums = get_partial_sums(job, panel, 0);
    for (size_t slice = 1; slice < job->slices; slice++)
        add_values(sums, get_partial_sums(job, panel, slice), job->sums_size);
    transpose_matrix(sums, width, call->out[0] + channel * filter, filter, filter, columns);
    if (call->out[1])
        memcpy(call->out[1] + channel, sums + filter * width, columns * sizeof *sums);
}

static size_t get_weights_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_backward_weights(op, device, nullptr, &scratch);
    return get_allocated_bytes(&scratch);
}

static void run_backward_weights(const sl_call *call)
{
    weights_job job =
        plan_backward_weights(call->op, call->device, call, &(scratch_allocator){.base = call->scratch});
    sl_cpu_run_parallel(call, job.parts * job.slices, run_accumulate_task, &job);
    sl_cpu_run_parallel(call, job.panel_count, run_reduce_task, &job);
}

const sl_kernel ISA(direct_weights) = {
    .name = "direct", .scratch = get_weights_scratch_size, .run = run_backward_weights};
