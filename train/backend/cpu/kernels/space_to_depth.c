/* Space-to-depth, for first layers: a strided convolution over few channels becomes a stride-1 convolution
 * over square blocks of pixels, whose values become channels. That suits Winograd, and fills the vectors of
 * the input gradient. */
#include "train/backend/cpu/kernels/blocking.h"
#include "train/backend/cpu/kernels/winograd.h"

enum { MAX_CHANNELS = 4 };

static bool has_few_strided_channels(const sl_op *op)
{
    const sl_conv *conv = &op->conv;
    bool is_fused = op->in[SL_PROLOGUE_INPUT] || (op->kind == SL_OP_CONV_BACKWARD_DATA &&
                                                  (op->in[SL_RELU_MASK_INPUT] || op->in[SL_RESIDUAL_INPUT]));
    return !is_fused && conv->groups == 1 && conv->channels <= MAX_CHANNELS && conv->h.stride > 1 &&
           conv->h.stride == conv->w.stride && conv->h.dilation == 1 && conv->w.dilation == 1 &&
           conv->h.stride <= SL_MIN(conv->h.kernel, conv->w.kernel);
}

static sl_window make_block_window(sl_window window)
{
    int kernel = SL_DIV_UP(window.kernel, window.stride);
    return (sl_window){
        .in = window.out + kernel - 1, .out = window.out, .kernel = kernel, .stride = 1, .dilation = 1};
}

static sl_op make_unit_stride_op(sl_op op)
{
    op.conv.channels *= op.conv.h.stride * op.conv.w.stride;
    op.conv.h = make_block_window(op.conv.h);
    op.conv.w = make_block_window(op.conv.w);
    return op;
}

static bool is_space_to_depth_preferred(const sl_op *op)
{
    sl_op inner = make_unit_stride_op(*op);
    double direct = (double)get_filter_size(&op->conv) * op->conv.out_channels * op->conv.batch *
                    op->conv.h.out * op->conv.w.out;
    return op->kind == SL_OP_CONV_BACKWARD_DATA ||
           (is_winograd_supported(&inner) && estimate_winograd_cost(&inner) < 0.8 * direct);
}

/* Describes images, or filters treated as images. */
typedef struct block_layout {
    float *spatial, *blocks;
    ptrdiff_t images, h, w, top, left, block_rows, block_columns, side, channels;
    bool to_depth;
} block_layout;

/* Converts one row of blocks. For depth-to-space, the rows cover the whole image, and missing blocks are
 * zeros. */
static void run_rearrange_task(void *context, size_t task, int)
{
    const block_layout r = *(const block_layout *)context;
    ptrdiff_t rows = r.to_depth ? r.block_rows : SL_DIV_UP(r.h + r.top, r.side);
    ptrdiff_t image = task / rows, row = task % rows, block_row_size = r.side * r.channels,
              line = r.w * r.channels;
    for (ptrdiff_t block_y = 0; block_y < r.side; block_y++) {
        ptrdiff_t y = row * r.side + block_y - r.top;
        bool inside = y >= 0 && y < r.h;
        float *spatial = r.spatial + (image * r.h + (inside ? y : 0)) * line;
        if (inside && !r.to_depth)
            memset(spatial, 0, line * sizeof *spatial);
        for (ptrdiff_t x = 0; x < r.block_columns && row < r.block_rows; x++) {
            float *block_values =
                r.blocks +
                (((image * r.block_rows + row) * r.block_columns + x) * r.side + block_y) * block_row_size;
            ptrdiff_t start = x * block_row_size - r.left * r.channels;
            bool fully_inside = inside && start >= 0 && start + block_row_size <= line;
            for (ptrdiff_t i = 0; fully_inside && i < block_row_size; i += LANES)
                store_partial(r.to_depth ? block_values + i : spatial + start + i,
                              load(r.to_depth ? spatial + start + i : block_values + i), block_row_size - i);
            for (ptrdiff_t i = 0; !fully_inside && i < block_row_size; i++) {
                bool exists = inside && start + i >= 0 && start + i < line;
                if (r.to_depth)
                    block_values[i] = exists ? spatial[start + i] : 0;
                else if (exists)
                    spatial[start + i] = block_values[i];
            }
        }
    }
}

static void rearrange_blocks(const sl_call *call, block_layout r, const float *spatial, bool to_depth)
{
    r.spatial = (float *)spatial;
    r.to_depth = to_depth;
    sl_cpu_run_parallel(call, r.images * (to_depth ? r.block_rows : SL_DIV_UP(r.h + r.top, r.side)),
                        run_rearrange_task, &r);
}

typedef struct space_to_depth_job {
    sl_op inner;
    const sl_kernel *kernel;
    block_layout images, filters;
    float *scratch;
} space_to_depth_job;

static space_to_depth_job plan_space_to_depth(const sl_op *op, const sl_device *device,
                                              scratch_allocator *scratch)
{
    const sl_conv *conv = &op->conv;
    space_to_depth_job job = {.inner = make_unit_stride_op(*op)};
    const sl_conv *inner = &job.inner.conv;
    job.kernel = sl_device_select_kernel(device, &job.inner);
    job.images = (block_layout){.images = conv->batch,
                                conv->h.in,
                                conv->w.in,
                                conv->h.pad,
                                conv->w.pad,
                                inner->h.in,
                                inner->w.in,
                                conv->h.stride,
                                conv->channels};
    job.filters = (block_layout){.images = conv->out_channels,
                                 conv->h.kernel,
                                 conv->w.kernel,
                                 0,
                                 0,
                                 inner->h.kernel,
                                 inner->w.kernel,
                                 conv->h.stride,
                                 conv->channels};
    job.images.blocks =
        alloc_scratch(scratch, (size_t)inner->batch * inner->h.in * inner->w.in * inner->channels);
    job.filters.blocks = alloc_scratch(scratch, (size_t)inner->out_channels * get_filter_size(inner));
    job.scratch = alloc_scratch(scratch, job.kernel->scratch(&job.inner, device) / sizeof(float));
    return job;
}

static size_t get_space_to_depth_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_space_to_depth(op, device, &scratch);
    return get_allocated_bytes(&scratch);
}

static size_t get_space_to_depth_cache_size(const sl_op *op, const sl_device *device)
{
    space_to_depth_job job = plan_space_to_depth(op, device, &(scratch_allocator){0});
    return job.kernel->cache ? job.kernel->cache(&job.inner, device) : 0;
}

static void run_space_to_depth(const sl_call *call)
{
    space_to_depth_job job =
        plan_space_to_depth(call->op, call->device, &(scratch_allocator){.base = call->scratch});
    sl_call inner = *call;
    inner.op = &job.inner;
    inner.scratch = job.scratch;
    sl_op_kind kind = call->op->kind;
    if (kind != SL_OP_CONV_BACKWARD_DATA) {
        rearrange_blocks(call, job.images, call->in[kind != SL_OP_CONV], true);
        inner.in[kind != SL_OP_CONV] = job.images.blocks;
    }
    if (kind != SL_OP_CONV_BACKWARD_WEIGHTS) {
        rearrange_blocks(call, job.filters, call->in[1], true);
        inner.in[1] = job.filters.blocks;
    }
    const block_layout *result = kind == SL_OP_CONV_BACKWARD_DATA ? &job.images : &job.filters;
    if (kind != SL_OP_CONV)
        inner.out[0] = result->blocks;
    job.kernel->run(&inner);
    if (kind != SL_OP_CONV)
        rearrange_blocks(call, *result, call->out[0], false);
}

const sl_kernel ISA(space_to_depth) = {.name = "space_to_depth",
                                       .accepts = has_few_strided_channels,
                                       .is_preferred = is_space_to_depth_preferred,
                                       .scratch = get_space_to_depth_scratch_size,
                                       .cache = get_space_to_depth_cache_size,
                                       .run = run_space_to_depth};
