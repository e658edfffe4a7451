#include "train/backend/cpu/kernels/blocking.h"

#include "train/backend/cpu/kernels/gemm_microkernel.h"

static bool is_pointwise(const sl_window *window)
{
    return window->kernel == 1 && window->stride == 1 && window->pad == 0;
}

/* A 1x1 convolution treats all its pixels as one row. */
static sl_conv flatten_pointwise(sl_conv conv)
{
    if (is_pointwise(&conv.h) && is_pointwise(&conv.w)) {
        conv.w.in = conv.w.out *= conv.batch * conv.h.out;
        conv.batch = conv.h.in = conv.h.out = 1;
    }
    return conv;
}

static grid_axis make_grid_axis(const sl_window *window, bool backward)
{
    ptrdiff_t stride = window->stride, tap_extent = (ptrdiff_t)(window->kernel - 1) * window->dilation;
    if (!backward)
        return (grid_axis){
            window->out, stride, -window->pad, tap_extent + 1, 1, window->in, .result_size = window->out};
    ptrdiff_t delta = window->pad - tap_extent, first = delta > 0 ? SL_DIV_UP(delta, stride) : delta / stride;
    ptrdiff_t last = SL_DIV_UP(window->pad, stride);
    return (grid_axis){SL_DIV_UP(window->in, stride), 1, first, last - first + 1, stride, window->out,
                       .result_size = window->in};
}

/* A block is long enough that its halo does not dominate it. */
static void split_axis(grid_axis *axis, ptrdiff_t max_size, ptrdiff_t multiple)
{
    axis->block =
        choose_chunk_size(axis->positions, SL_MAX(max_size, axis->footprint / axis->step / 2), multiple);
    axis->blocks = SL_DIV_UP(axis->positions, axis->block);
}

static bool needs_padding(const grid_axis *axis)
{
    return axis->origin < 0 || axis->origin + get_source_extent(axis, axis->positions) > axis->source_size;
}

blocking plan_blocking(const sl_op *op, block_options options)
{
    bool backward = op->kind == SL_OP_CONV_BACKWARD_DATA;
    blocking b = {.conv = flatten_pointwise(op->conv)};
    b.images = (grid_axis){.positions = b.conv.batch, .step = 1, .footprint = 1};
    b.rows = make_grid_axis(&b.conv.h, backward);
    b.columns = make_grid_axis(&b.conv.w, backward);
    b.channels = backward ? b.conv.out_channels : b.conv.channels;
    b.result_channels = backward ? b.conv.channels : b.conv.out_channels;

    ptrdiff_t block_columns = options.positions / SL_MIN(options.min_rows, b.rows.positions);
    split_axis(&b.columns, block_columns + (b.rows.positions > 1 ? block_columns / 2 : 0),
               b.rows.positions > 1 ? 4 : ROW_MULTIPLE);
    split_axis(&b.rows, SL_MAX(options.positions / b.columns.block, options.min_rows), 1);
    bool covers_image = b.rows.blocks == 1 && b.columns.blocks == 1;
    split_axis(&b.images, covers_image ? options.positions / (b.rows.block * b.columns.block) : 1, 1);
    b.count = b.images.blocks * b.rows.blocks * b.columns.blocks;

    bool has_set_conflicts = options.avoid_set_conflicts && b.channels % (4 * LINE_FLOATS) == 0;
    b.staged = options.staged || has_set_conflicts || (!backward && op->in[SL_PROLOGUE_INPUT]) ||
               needs_padding(&b.rows) || needs_padding(&b.columns);
    b.pixel_stride = has_set_conflicts ? pad_to_odd_lines(b.channels) : b.channels;
    b.row_stride =
        b.pixel_stride * (b.staged ? get_source_extent(&b.columns, b.columns.block) : b.columns.source_size);
    b.image_stride =
        b.row_stride * (b.staged ? get_source_extent(&b.rows, b.rows.block) : b.rows.source_size);
    b.staging_size = b.staged ? pad_worker_stride(b.images.block * b.image_stride + LANES) : 0;
    return b;
}

void alloc_staging_buffers(blocking *b, const sl_call *call, size_t threads, scratch_allocator *scratch)
{
    b->staging_buffers = alloc_scratch(scratch, threads * b->staging_size);
    if (call) {
        b->source = call->in[call->op->kind == SL_OP_CONV_BACKWARD_WEIGHTS];
        b->prologue = call->op->kind == SL_OP_CONV_BACKWARD_DATA ? nullptr : call->in[SL_PROLOGUE_INPUT];
    }
}

block get_block(const blocking *b, size_t index)
{
    size_t row = index / b->columns.blocks;
    return (block){get_chunk(b->images.positions, b->images.block, row / b->rows.blocks),
                   get_chunk(b->rows.positions, b->rows.block, row % b->rows.blocks),
                   get_chunk(b->columns.positions, b->columns.block, index % b->columns.blocks)};
}

static span get_source_span(const grid_axis *axis, span positions)
{
    ptrdiff_t first = positions.first * axis->step + axis->origin;
    return (span){first, first + get_source_extent(axis, get_length(positions))};
}

/* The indices that are not padding. If there are none, the empty span still lies within `indices`. */
static span clip_to_source(const grid_axis *axis, span indices)
{
    ptrdiff_t first = SL_MIN(SL_MAX(indices.first, 0), indices.end);
    return (span){first, SL_MAX(SL_MIN(indices.end, axis->source_size), first)};
}

static ptrdiff_t get_source_offset(const blocking *b, ptrdiff_t image, ptrdiff_t y, ptrdiff_t x)
{
    return ((image * b->rows.source_size + y) * b->columns.source_size + x) * b->channels;
}

/* May write up to a vector past the last pixel. */
static void stage_pixels(const blocking *b, const float *from, float *to, ptrdiff_t pixels)
{
    const ptrdiff_t channels = b->channels, step = b->pixel_stride;
    const float *prologue = b->prologue;
    if (!prologue) {
        copy_rows(from, channels, to, step, step == channels ? 1 : pixels,
                  step == channels ? pixels * channels : channels);
        return;
    }
    for (; pixels; pixels--, from += channels, to += step)
        for (ptrdiff_t c = 0; c < channels; c += LANES)
            store(to + c, relu(apply_scale_shift(load(from + c), prologue + c, channels)));
}

float *stage_block(const blocking *b, block part, int worker)
{
    span row_span = get_source_span(&b->rows, part.rows),
         column_span = get_source_span(&b->columns, part.columns);
    if (!b->staged)
        return (float *)b->source +
               get_source_offset(b, part.images.first, row_span.first, column_span.first);
    float *staging = b->staging_buffers + worker * b->staging_size;
    span inside = clip_to_source(&b->columns, column_span);
    ptrdiff_t before = (inside.first - column_span.first) * b->pixel_stride,
              end = get_length(column_span) * b->pixel_stride;
    ptrdiff_t skip = b->rows.footprint == 1 ? b->rows.step : 1;
    for (ptrdiff_t image = part.images.first; image < part.images.end; image++) {
        for (ptrdiff_t y = row_span.first; y < row_span.end; y += skip) {
            float *to = staging + (image - part.images.first) * b->image_stride +
                        (y - row_span.first) * b->row_stride;
            ptrdiff_t pixels = y >= 0 && y < b->rows.source_size ? get_length(inside) : 0;
            ptrdiff_t after = before + pixels * b->pixel_stride;
            memset(to, 0, before * sizeof *to);
            if (pixels)
                stage_pixels(b, b->source + get_source_offset(b, image, y, inside.first), to + before,
                             pixels);
            memset(to + after, 0, (end - after) * sizeof *to);
        }
    }
    return staging;
}

void prefetch_source(prefetch_queue *prefetch, const blocking *b, block part)
{
    span row_span = clip_to_source(&b->rows, get_source_span(&b->rows, part.rows));
    span column_span = clip_to_source(&b->columns, get_source_span(&b->columns, part.columns));
    if (get_length(row_span) && get_length(column_span))
        enqueue_prefetch(prefetch, b->source,
                         get_source_offset(b, part.images.first, row_span.first, column_span.first),
                         get_length(column_span) * b->channels, b->columns.source_size * b->channels,
                         (get_length(part.images) - 1) * b->rows.source_size + get_length(row_span));
}

static span get_result_span(const grid_axis *axis, span positions)
{
    return (span){positions.first * axis->result_step,
                  SL_MIN(positions.end * axis->result_step, axis->result_size)};
}

pixel_region get_result_region(const blocking *b, block part)
{
    span row_span = get_result_span(&b->rows, part.rows),
         column_span = get_result_span(&b->columns, part.columns);
    ptrdiff_t line = b->columns.result_size * b->result_channels;
    return (pixel_region){.start = (part.images.first * b->rows.result_size + row_span.first) * line +
                                   column_span.first * b->result_channels,
                          .rows = get_length(part.images) * get_length(row_span),
                          .columns = get_length(column_span),
                          .row_step = line,
                          .column_step = b->result_channels,
                          .channels = {0, b->result_channels}};
}
