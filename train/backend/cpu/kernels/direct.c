/* Direct convolution and its input gradient, as an implicit GEMM whose rows are pixels. The weights are
 * packed as [group][panel][tap][source channel][width]. */
#include "train/backend/cpu/kernels/direct.h"

enum { MAX_PIXELS = 192, BLOCK_FLOATS = 32 << 10 };

static ptrdiff_t get_group_channels(const conv_job *job)
{
    return job->blocks.channels / job->blocks.conv.groups;
}

static size_t count_panels(const conv_job *job)
{
    return (size_t)job->blocks.conv.groups * job->panels.count;
}

static span get_part_channels(const conv_job *job, size_t part)
{
    span assigned = split_evenly(count_panels(job), job->parts, part);
    return (span){get_first_channel(job->panels, assigned.first),
                  get_first_channel(job->panels, assigned.end)};
}

static void compute_pixel_offsets(const pixel_grid *grid, span pixels, ptrdiff_t *from, ptrdiff_t *to)
{
    ptrdiff_t x = pixels.first % grid->columns, line = pixels.first / grid->columns;
    ptrdiff_t y = line % grid->rows, image = line / grid->rows;
    for (ptrdiff_t remaining = get_length(pixels); remaining; x = 0) {
        ptrdiff_t from_line = image * grid->source_steps[0] + y * grid->source_steps[1];
        ptrdiff_t to_line = image * grid->result_steps[0] + y * grid->result_steps[1];
        for (; x < grid->columns && remaining; x++, remaining--) {
            *from++ = from_line + x * grid->source_steps[2];
            *to++ = to_line + x * grid->result_steps[2];
        }
        if (++y == grid->rows)
            y = 0, image++;
    }
}

/* For few channels: merges the middle reduction loop into the inner one where they are contiguous. */
static void merge_loops(gemm_args *p)
{
    if (p->middle.count && p->middle.a_step == p->inner.count * p->inner.a_step &&
        p->middle.b_step == p->inner.count * p->inner.b_step) {
        p->inner.count *= p->middle.count;
        p->middle = SINGLE_ITERATION;
    }
}

static void convolve_grid(const conv_job *job, const pixel_grid *grid, size_t part, prefetch_queue *prefetch)
{
    const sl_op *op = job->call->op;
    const float *bias = op->kind == SL_OP_CONV ? job->call->in[2] : nullptr;
    ptrdiff_t channels = get_group_channels(job), tap = channels * job->panels.width, from[MAX_PIXELS],
              to[MAX_PIXELS];
    ptrdiff_t panel_size = job->packed_size / count_panels(job),
              pixels = grid->images * grid->rows * grid->columns;
    gemm_args p = {.a_rows = from,
                   .c_rows = to,
                   .outer = {grid->y_loop.count, grid->y_loop.a_step, grid->y_loop.b_step * tap},
                   .middle = {grid->x_loop.count, grid->x_loop.a_step, grid->x_loop.b_step * tap},
                   .inner = {job->bf16_pairs ? SL_DIV_UP(channels, 2) : channels, 1, job->panels.width},
                   .relu = op->relu && !job->epilogue.relu,
                   .bf16_pairs = job->bf16_pairs,
                   .prefetch = prefetch};
    merge_loops(&p);
    span assigned = split_evenly(count_panels(job), job->parts, part);
    bool cold_weights = job->call->cache && job->blocks.count <= 2;
    for (ptrdiff_t first = 0; first < pixels; first += MAX_PIXELS) {
        p.rows = SL_MIN(MAX_PIXELS, pixels - first);
        compute_pixel_offsets(grid, (span){first, first + p.rows}, from, to);
        for (ptrdiff_t panel = assigned.first; panel < assigned.end; panel++) {
            p.a = grid->source + panel / job->panels.count * channels;
            p.b = job->packed + panel * panel_size + grid->first_tap * tap;
            p.c = grid->result + get_first_channel(job->panels, panel);
            p.bias = bias ? bias + get_first_channel(job->panels, panel) : nullptr;
            p.columns = get_panel_columns(job->panels, panel % job->panels.count);
            if (cold_weights) {
                reset_prefetch(prefetch);
                enqueue_prefetch(prefetch, job->packed, (panel + 1) * panel_size, panel_size, 0, 1);
                set_prefetch_rate(prefetch,
                                  estimate_gemm_iterations(p.rows, p.columns, panel_size / job->panels.width),
                                  LINE_BYTES);
            }
            run_microkernel(&p);
        }
    }
}

/* Packed weights are worth caching when few pixels amortize the packing. */
static bool caches_weights(const sl_op *op)
{
    return op->constant_weights && (size_t)op->conv.batch * op->conv.h.out * op->conv.w.out < 8192;
}

static conv_job plan_direct(const sl_op *op, const sl_device *device, const sl_call *call,
                            scratch_allocator *scratch)
{
    const sl_conv *conv = &op->conv;
    size_t threads = device->threads, target_tasks = threads > 1 ? 4 * threads : 1;
    conv_job job = {.bf16_pairs = uses_bf16_pairs(op, device),
                    .convolve_grid = convolve_grid,
                    .get_channels = get_part_channels,
                    .max_prefetch_bytes = LINE_BYTES};
    job.panels = plan_panels((op->kind == SL_OP_CONV ? conv->out_channels : conv->channels) / conv->groups);
    ptrdiff_t pixels = (ptrdiff_t)conv->batch * conv->h.out * conv->w.out;
    ptrdiff_t floats = (ptrdiff_t)conv->channels * conv->h.stride * conv->w.stride + conv->out_channels;
    ptrdiff_t max_positions = pixels / SL_DIV_UP(target_tasks, (size_t)conv->groups * job.panels.count);
    block_options options = {
        .positions = SL_MAX(BLOCK_FLOATS / floats, MAX_PIXELS / 2), .min_rows = 1, .staged = job.bf16_pairs};
    options.positions = SL_MAX(SL_MIN(options.positions, max_positions), ROW_MULTIPLE);
    job.blocks = plan_blocking(op, options);
    job.parts = SL_MIN(SL_DIV_UP(target_tasks, job.blocks.count), count_panels(&job));
    size_t depth = (size_t)conv->h.kernel * conv->w.kernel * get_group_channels(&job);
    job.iterations =
        estimate_gemm_iterations(ROW_MULTIPLE, job.blocks.result_channels, depth) / (job.bf16_pairs ? 2 : 1);
    job.packed_size = depth * job.panels.width * count_panels(&job);
    job.packed = alloc_packed_weights(call, scratch, job.packed_size, caches_weights(op));
    plan_conv_job(&job, op, call, threads, scratch);
    return job;
}

static size_t get_direct_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_direct(op, device, nullptr, &scratch);
    return get_allocated_bytes(&scratch);
}

static size_t get_direct_cache_size(const sl_op *op, const sl_device *device)
{
    return caches_weights(op)
               ? plan_direct(op, device, nullptr, &(scratch_allocator){0}).packed_size * sizeof(float)
               : 0;
}

static void run_pack_task(void *context, size_t panel, int)
{
    const conv_job *job = context;
    const sl_conv *conv = &job->blocks.conv;
    ptrdiff_t width = job->panels.width, filter = get_filter_size(conv), channels = get_group_channels(job);
    ptrdiff_t columns = get_panel_columns(job->panels, panel % job->panels.count),
              taps = (ptrdiff_t)conv->h.kernel * conv->w.kernel;
    const float *weights = job->call->in[1];
    float *to = job->packed + panel * taps * channels * width;
    if (job->call->op->kind == SL_OP_CONV) {
        transpose_matrix(weights + get_first_channel(job->panels, panel) * filter, filter, to, width, columns,
                         filter);
    } else {
        weights += panel / job->panels.count * channels * filter + panel % job->panels.count * width;
        for (ptrdiff_t tap = 0; tap < taps; tap++)
            copy_rows(weights + tap * job->panels.columns, filter, to + tap * channels * width, width,
                      channels, columns);
    }
    for (ptrdiff_t tap = 0; job->bf16_pairs && tap < taps; tap++)
        pack_bf16_halves(to + tap * channels * width, channels, width);
}

static void run_direct(const sl_call *call)
{
    conv_job job = plan_direct(call->op, call->device, call, &(scratch_allocator){.base = call->scratch});
    if (!call->cache_is_filled)
        sl_cpu_run_parallel(call, count_panels(&job), run_pack_task, &job);
    run_conv_job(&job);
}

const sl_kernel ISA(direct) = {
    .name = "direct", .scratch = get_direct_scratch_size, .cache = get_direct_cache_size, .run = run_direct};
