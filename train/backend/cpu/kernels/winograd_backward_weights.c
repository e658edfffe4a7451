/* The weight gradient by Winograd: at each point, the transformed gradient times the transformed input,
 * summed over the tiles. */
#include "train/backend/cpu/kernels/packing.h"
#include "train/backend/cpu/kernels/winograd.h"

enum {
    BLOCK_TILES = 48,
    CHUNK_TILES = 192,
    MAX_SMALL_SUM_FLOATS = 1 << 20,
    MACRO_TILE_SIDE = 96,
    MERGE_ROWS = 4
};

/* Transformed tiles of either operand, as [point][panel][tile][width]. */
typedef struct operand {
    panel_layout panels;
    transformed_tiles first; /* The first panel. */
    ptrdiff_t panel_size;
} operand;

typedef struct weights_job {
    winograd_tiling tiling;
    filter_view dw;
    bool large_filters;
    size_t slices; /* Of all tiles, each with its own partial sums, or else of a chunk. */
    span chunk;
    size_t macro_tile_rows, macro_tile_columns;
    /* With small filters, each worker has a block of inputs and gradients, and each slice has all the sums.
     * With large ones, these hold a chunk, and each worker has the sums of one macro tile of panels. */
    operand inputs, gradients;
    transformed_tiles sums;
    float *bias_sums; /* [slice][result_width], or NULL. */
} weights_job;

static transformed_tiles alloc_transformed_tiles(scratch_allocator *scratch, const winograd_tiling *t,
                                                 size_t copies, size_t items, ptrdiff_t width)
{
    ptrdiff_t stride = pad_to_odd_lines(items * width);
    return (transformed_tiles){alloc_scratch(scratch, copies * pad_worker_stride(t->point_count * stride)),
                               stride, width};
}

static operand alloc_operand(scratch_allocator *scratch, const winograd_tiling *t, size_t copies,
                             size_t tiles, panel_layout panels)
{
    return (operand){panels, alloc_transformed_tiles(scratch, t, copies, tiles * panels.count, panels.width),
                     (ptrdiff_t)tiles * panels.width};
}

static transformed_tiles get_buffer_copy(const weights_job *job, transformed_tiles first, size_t index)
{
    first.data += index * pad_worker_stride(job->tiling.point_count * first.point_stride);
    return first;
}

static size_t get_chunk_tiles(const winograd_tiling *t)
{
    return choose_chunk_size(t->tiles, CHUNK_TILES, 1);
}

/* Macro tiles are as large as possible while each thread still gets several. */
static void plan_macro_tiles(weights_job *job, size_t threads)
{
    for (int side = MACRO_TILE_SIDE;
         side >= ROW_MULTIPLE && job->macro_tile_rows * job->macro_tile_columns < 4 * threads; side /= 2) {
        job->macro_tile_rows =
            SL_DIV_UP(job->gradients.panels.count, SL_MAX(side / job->gradients.panels.width, 1));
        job->macro_tile_columns =
            SL_DIV_UP(job->inputs.panels.count, SL_MAX(side / job->inputs.panels.width, 1));
    }
}

static weights_job plan_backward_weights(const sl_op *op, size_t threads, scratch_allocator *scratch)
{
    weights_job job = {.tiling = choose_winograd_tiling(op)};
    const winograd_tiling *t = &job.tiling;
    size_t filters_size = t->point_count * t->source_width * t->result_channels;
    job.large_filters = filters_size > MAX_SMALL_SUM_FLOATS ||
                        (t->tiles < BLOCK_TILES * threads && t->result_channels > 2 * ROW_MULTIPLE);
    size_t copies = job.large_filters ? 1 : threads,
           tiles = job.large_filters ? get_chunk_tiles(t) : BLOCK_TILES;
    job.slices = SL_MIN(job.large_filters ? 2 * threads : threads, t->tiles);
    /* The gradient's channels are the GEMM's rows, so they come in whole register tiles. */
    int rows = (int)SL_MIN(2 * ROW_MULTIPLE, t->result_width);
    job.inputs = alloc_operand(scratch, t, copies, tiles, plan_panels((int)t->source_channels));
    job.gradients = alloc_operand(
        scratch, t, copies, tiles,
        (panel_layout){(int)t->result_channels, rows, (int)SL_DIV_UP(t->result_channels, rows)});
    plan_macro_tiles(&job, threads);
    job.sums = job.large_filters
                   ? alloc_transformed_tiles(scratch, t, threads, MACRO_TILE_SIDE, MACRO_TILE_SIDE)
                   : alloc_transformed_tiles(scratch, t, job.slices, t->result_channels, t->source_width);
    job.bias_sums = alloc_scratch(scratch, job.slices * SL_ROUND_UP(t->result_width, LINE_FLOATS));
    return job;
}

static float *get_bias_sums(const weights_job *job, size_t slice)
{
    return job->bias_sums + slice * SL_ROUND_UP(job->tiling.result_width, LINE_FLOATS);
}

static transformed_tiles get_panel_tiles(operand source, ptrdiff_t panel)
{
    source.first.data += panel * source.panel_size;
    return source.first;
}

/* Transforms a few tiles at a time, so that their pixels stay cached from one panel to the next. */
static void transform_operands(const weights_job *job, span tiles, operand inputs, operand gradients,
                               size_t slice)
{
    enum { TILE_BATCH = 8 };
    const winograd_tiling *t = &job->tiling;
    for (ptrdiff_t done = 0; done < get_length(tiles); done += TILE_BATCH) {
        span batch = {tiles.first + done, SL_MIN(tiles.first + done + TILE_BATCH, tiles.end)};
        for (ptrdiff_t panel = 0; panel < inputs.panels.count; panel++) {
            tiled_images part = get_panel_images(t->source, inputs.panels, panel);
            t->transform->transform_inputs(&part, batch,
                                           offset_by_items(get_panel_tiles(inputs, panel), done));
        }
        for (ptrdiff_t panel = 0; panel < gradients.panels.count; panel++) {
            tiled_images part = get_panel_images(t->result, gradients.panels, panel);
            float *sums =
                job->bias_sums ? get_bias_sums(job, slice) + panel * gradients.panels.width : nullptr;
            t->transform->transform_gradients(&part, batch,
                                              offset_by_items(get_panel_tiles(gradients, panel), done), sums);
        }
    }
}

/* A range of panels of each operand. */
typedef struct macro_tile {
    operand inputs, gradients;
    span columns, rows;
    ptrdiff_t tiles;
} macro_tile;

static void multiply_at_point(const macro_tile *s, int point, transformed_tiles sums, bool accumulate,
                              prefetch_queue *prefetch)
{
    const panel_layout rows = s->gradients.panels, columns = s->inputs.panels;
    gemm_args p = {.a_stride = 1,
                   .c_stride = sums.item_stride,
                   .outer = SINGLE_ITERATION,
                   .middle = SINGLE_ITERATION,
                   .inner = {s->tiles, rows.width, columns.width},
                   .accumulate = accumulate,
                   .prefetch = prefetch};
    for (ptrdiff_t row = s->rows.first; row < s->rows.end; row++) {
        p.a = get_panel_tiles(s->gradients, row).data + point * s->gradients.first.point_stride;
        p.rows = get_panel_columns(rows, row);
        for (ptrdiff_t column = s->columns.first; column < s->columns.end; column++) {
            p.b = get_panel_tiles(s->inputs, column).data + point * s->inputs.first.point_stride;
            p.c = offset_by_items(sums, (row - s->rows.first) * rows.width).data + point * sums.point_stride +
                  (column - s->columns.first) * columns.width;
            p.columns = SL_ROUND_UP(get_panel_columns(columns, column), LANES);
            run_microkernel(&p);
        }
    }
}

static void write_filter_gradients(const weights_job *job, transformed_tiles sums, span rows, span columns,
                                   bool accumulate)
{
    filter_view to = job->dw;
    to.data += rows.first * to.item_stride + columns.first;
    to.items = (int)get_length(rows);
    to.channels = (int)get_length(columns);
    job->tiling.transform->inverse_transform_filters(sums, to, accumulate);
}

static void run_slice_task(void *context, size_t slice, int worker)
{
    const weights_job *job = context;
    const winograd_tiling *t = &job->tiling;
    macro_tile s = {
        job->inputs, job->gradients, {0, job->inputs.panels.count}, .rows = {0, job->gradients.panels.count}};
    s.inputs.first = get_buffer_copy(job, s.inputs.first, worker);
    s.gradients.first = get_buffer_copy(job, s.gradients.first, worker);
    span slice_tiles = split_evenly(t->tiles, job->slices, slice);
    size_t count = get_length(slice_tiles), blocks = SL_DIV_UP(count, BLOCK_TILES);
    for (size_t block = 0; block < blocks; block++) {
        span part = split_evenly(count, blocks, block),
             tiles = {slice_tiles.first + part.first, slice_tiles.first + part.end};
        span next = {tiles.end, SL_MIN(tiles.end + BLOCK_TILES, slice_tiles.end)};
        s.tiles = get_length(tiles);
        transform_operands(job, tiles, s.inputs, s.gradients, slice);
        prefetch_queue prefetch;
        reset_prefetch(&prefetch);
        prefetch_tiles(&prefetch, t->source.pixels, &t->source, next, t->transform->tile, t->transform->side);
        prefetch_tiles(&prefetch, t->result.pixels, &t->result, next, t->transform->tile, t->transform->tile);
        set_prefetch_rate(&prefetch,
                          t->point_count *
                              estimate_gemm_iterations(t->result_channels, t->source_width, s.tiles),
                          LINE_BYTES);
        for (int point = 0; point < t->point_count; point++)
            multiply_at_point(&s, point, get_buffer_copy(job, job->sums, slice), block > 0, &prefetch);
    }
}

static void run_merge_task(void *context, size_t task, int)
{
    const weights_job *job = context;
    span rows = get_chunk(job->tiling.result_channels, MERGE_ROWS, task);
    transformed_tiles total = offset_by_items(job->sums, rows.first);
    for (size_t slice = 1; slice < job->slices; slice++)
        for (ptrdiff_t offset = 0; offset < job->tiling.point_count * total.point_stride;
             offset += total.point_stride)
            add_values(total.data + offset, get_buffer_copy(job, total, slice).data + offset,
                       get_length(rows) * total.item_stride);
    write_filter_gradients(job, total, rows, (span){0, job->tiling.source_channels}, false);
}

static void run_chunk_task(void *context, size_t slice, int)
{
    const weights_job *job = context;
    span part = split_evenly(get_length(job->chunk), job->slices, slice);
    operand inputs = job->inputs, gradients = job->gradients;
    inputs.first = offset_by_items(inputs.first, part.first);
    gradients.first = offset_by_items(gradients.first, part.first);
    transform_operands(job, (span){job->chunk.first + part.first, job->chunk.first + part.end}, inputs,
                       gradients, slice);
}

static span get_panel_channels(panel_layout panels, span range)
{
    return (span){range.first * panels.width, SL_MIN(range.end * panels.width, panels.columns)};
}

static void prefetch_panels(prefetch_queue *prefetch, operand source, span range, int point)
{
    enqueue_prefetch(prefetch, get_panel_tiles(source, range.first).data, point * source.first.point_stride,
                     get_length(range) * source.panel_size, 0, 1);
}

static void run_macro_tile_task(void *context, size_t task, int worker)
{
    const weights_job *job = context;
    size_t macro_columns = job->macro_tile_columns;
    macro_tile s = {job->inputs, job->gradients,
                    split_evenly(job->inputs.panels.count, macro_columns, task % macro_columns),
                    split_evenly(job->gradients.panels.count, job->macro_tile_rows, task / macro_columns),
                    get_length(job->chunk)};
    span rows = get_panel_channels(s.gradients.panels, s.rows),
         columns = get_panel_channels(s.inputs.panels, s.columns);
    transformed_tiles sums = get_buffer_copy(job, job->sums, worker);
    for (int point = 0; point < job->tiling.point_count; point++) {
        prefetch_queue prefetch;
        reset_prefetch(&prefetch);
        prefetch_panels(&prefetch, s.gradients, s.rows, (point + 1) % job->tiling.point_count);
        prefetch_panels(&prefetch, s.inputs, s.columns, (point + 1) % job->tiling.point_count);
        set_prefetch_rate(&prefetch, estimate_gemm_iterations(get_length(rows), get_length(columns), s.tiles),
                          LINE_BYTES);
        multiply_at_point(&s, point, sums, false, &prefetch);
    }
    write_filter_gradients(job, sums, rows, columns, job->chunk.first > 0);
}

static size_t get_weights_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_backward_weights(op, device->threads, &scratch);
    return get_allocated_bytes(&scratch);
}

static void sum_over_tiles(const sl_call *call, weights_job *job)
{
    const winograd_tiling *t = &job->tiling;
    if (!job->large_filters) {
        sl_cpu_run_parallel(call, job->slices, run_slice_task, job);
        sl_cpu_run_parallel(call, SL_DIV_UP(t->result_channels, MERGE_ROWS), run_merge_task, job);
        return;
    }
    for (size_t chunk = 0; chunk * get_chunk_tiles(t) < t->tiles; chunk++) {
        job->chunk = get_chunk(t->tiles, get_chunk_tiles(t), chunk);
        sl_cpu_run_parallel(call, job->slices, run_chunk_task, job);
        sl_cpu_run_parallel(call, job->macro_tile_columns * job->macro_tile_rows, run_macro_tile_task, job);
    }
}

static void run_group(const sl_call *call, weights_job *job, ptrdiff_t group)
{
    winograd_tiling *t = &job->tiling;
    ptrdiff_t count = t->result_channels,
              filter = t->source_channels * t->transform->size * t->transform->size;
    select_group(t, group);
    job->dw = (filter_view){.data = call->out[0] + group * count * filter,
                            .item_stride = filter,
                            .tap_stride = t->source_channels};
    for (size_t slice = 0; slice < job->slices && job->bias_sums; slice++)
        memset(get_bias_sums(job, slice), 0, t->result_width * sizeof(float));
    sum_over_tiles(call, job);
    for (size_t slice = 1; slice < job->slices && job->bias_sums; slice++)
        add_values(job->bias_sums, get_bias_sums(job, slice), count);
    if (call->out[1] && job->bias_sums)
        memcpy(call->out[1] + group * count, job->bias_sums, count * sizeof(float));
}

static void run_backward_weights(const sl_call *call)
{
    weights_job job =
        plan_backward_weights(call->op, call->device->threads, &(scratch_allocator){.base = call->scratch});
    job.tiling.result.pixels = (float *)call->in[0];
    job.tiling.source.pixels = (float *)call->in[1];
    job.tiling.source.prologue = call->in[SL_PROLOGUE_INPUT];
    if (!call->out[1])
        job.bias_sums = nullptr;
    for (ptrdiff_t group = 0; group < call->op->conv.groups; group++)
        run_group(call, &job, group);
}

const sl_kernel ISA(winograd_weights) = {.name = "winograd",
                                         .winograd = true,
                                         .accepts = is_winograd_supported,
                                         .is_preferred = is_winograd_preferred,
                                         .scratch = get_weights_scratch_size,
                                         .run = run_backward_weights};
