/* Winograd convolution and its input gradient. */
#include "train/backend/cpu/kernels/winograd.h"

#include "train/backend/cpu/kernels/packing.h"

enum {
    CHANNEL_BLOCK = 16,      /* Per filter transform call. */
    BLOCK_FLOATS = 48 << 10, /* A block of transformed tiles stays in the L2 cache. */
    CHUNK_TILES = 256,
};

typedef struct winograd_job {
    winograd_tiling tiling;
    const sl_op *op;
    const float *weights;
    output_options output;
    panel_layout panels;
    bool large_filters;
    size_t block, blocks; /* Tiles in a block or a chunk, and how many of those there are. */
    size_t tasks;         /* Over which the blocks, or the tiles of a chunk, are split. */
    span chunk;
    size_t chunk_parts;        /* If threads outnumber panels, each panel processes a chunk in parts. */
    transformed_tiles filters; /* [point][panel][source channel][width], or else worker 0's one panel. */
    transformed_tiles inputs, results; /* Worker 0's, except for a chunk's inputs, which are shared. */
    size_t filters_size, worker_stride;
    conv_epilogue epilogue;
} winograd_job;

static bool has_all_filters(const winograd_job *job)
{
    return !job->large_filters || job->tiling.caches_filters;
}

static void plan_tile_blocks(winograd_job *job, size_t threads, scratch_allocator *scratch)
{
    const winograd_tiling *t = &job->tiling;
    size_t width = SL_MAX(t->source_width, t->result_width), count = t->point_count;
    /* Filters too large for the cache need more tiles for each pass over them. */
    job->block =
        choose_row_block(t->tiles, SL_MAX(BLOCK_FLOATS / (count * width), width < 256 ? 24 : 48), threads);
    if (t->scatters)
        job->block = SL_ROUND_UP(job->block, t->tiles / job->op->conv.batch);
    job->blocks = SL_DIV_UP(t->tiles, job->block);
    job->tasks = SL_MIN(job->blocks, 16 * threads);
    job->results = (transformed_tiles){nullptr, pad_to_odd_lines(job->block * width), t->result_width};
    job->worker_stride = pad_worker_stride((count + 1) * job->results.point_stride);
    job->results.data = alloc_scratch(scratch, threads * job->worker_stride);
}

static void plan_chunks(winograd_job *job, size_t threads, scratch_allocator *scratch)
{
    const winograd_tiling *t = &job->tiling;
    job->block = choose_chunk_size(t->tiles, CHUNK_TILES, ROW_MULTIPLE);
    job->blocks = SL_DIV_UP(t->tiles, job->block);
    job->tasks = SL_MIN(job->block, 4 * threads);
    size_t shortest_chunk = t->tiles - (job->blocks - 1) * job->block;
    job->chunk_parts =
        SL_MAX(SL_MIN(SL_DIV_UP(2 * threads, (size_t)job->panels.count), shortest_chunk / ROW_MULTIPLE), 1);
    job->inputs =
        (transformed_tiles){nullptr, pad_to_odd_lines(job->block * t->source_width), t->source_width};
    job->inputs.data = alloc_scratch(scratch, t->point_count * job->inputs.point_stride);
    job->results = (transformed_tiles){
        nullptr, pad_to_odd_lines(SL_DIV_UP(job->block, job->chunk_parts) * job->panels.width),
        job->panels.width};
    job->worker_stride = pad_worker_stride(t->point_count * job->results.point_stride);
    job->results.data = alloc_scratch(scratch, threads * job->worker_stride);
}

static winograd_job plan_winograd(const sl_op *op, size_t threads, const sl_call *call,
                                  scratch_allocator *scratch)
{
    winograd_job job = {.tiling = choose_winograd_tiling(op), .op = op};
    const winograd_tiling *t = &job.tiling;
    job.panels = plan_panels((int)t->result_channels);
    size_t panel = (size_t)t->source_channels * job.panels.width;
    bool few_tiles = t->tiles < ROW_MULTIPLE * SL_MAX(threads, 4) && job.panels.count > 1;
    job.large_filters =
        !t->scatters && (few_tiles || t->point_count * panel * job.panels.count > MAX_SMALL_FILTER_FLOATS);
    if (job.large_filters)
        plan_chunks(&job, threads, scratch);
    else
        plan_tile_blocks(&job, threads, scratch);
    job.filters = (transformed_tiles){
        nullptr, pad_to_odd_lines(panel * (has_all_filters(&job) ? job.panels.count : 1)), job.panels.width};
    job.filters_size = t->point_count * job.filters.point_stride;
    if (!has_all_filters(&job))
        job.filters_size = pad_worker_stride(job.filters_size);
    job.filters.data = alloc_packed_weights(
        call, scratch, job.filters_size * (has_all_filters(&job) ? 1 : threads), t->caches_filters);
    job.epilogue =
        plan_epilogue(op, call, job.large_filters ? job.blocks * job.chunk_parts : job.tasks, scratch);
    return job;
}

/* Transforms the filters from the source `channels` to one panel of result channels. */
static void transform_filter_panel(const winograd_job *job, ptrdiff_t panel, span channels,
                                   transformed_tiles to)
{
    const winograd_tiling *t = &job->tiling;
    ptrdiff_t taps = (ptrdiff_t)t->transform->size * t->transform->size, width = job->panels.width,
              first = panel * width;
    filter_view from = {.items = (int)get_length(channels),
                        .channels = get_panel_columns(job->panels, panel)};
    float transposed[MAX_FILTER_SIZE * MAX_FILTER_SIZE * CHANNEL_BLOCK * MAX_PANEL_WIDTH];
    if (job->op->kind == SL_OP_CONV) {
        ptrdiff_t filter = taps * t->source_channels;
        from = (filter_view){transposed, width, CHANNEL_BLOCK * width, from.items, from.channels};
        for (ptrdiff_t tap = 0; tap < taps; tap++)
            transpose_matrix(job->weights + first * filter + tap * t->source_channels + channels.first,
                             filter, transposed + tap * from.tap_stride, width, from.channels, from.items);
    } else {
        from.item_stride = taps * t->result_channels;
        from.tap_stride = t->scatters ? t->result_channels : -t->result_channels;
        from.data = (float *)job->weights + channels.first * from.item_stride + first +
                    (t->scatters ? 0 : from.item_stride + from.tap_stride);
    }
    t->transform->transform_filters(from, offset_by_items(to, channels.first));
}

static gemm_args make_point_gemm(const winograd_job *job, ptrdiff_t tiles, prefetch_queue *prefetch)
{
    return (gemm_args){.rows = tiles,
                       .a_stride = job->tiling.source_width,
                       .c_stride = job->results.item_stride,
                       .outer = SINGLE_ITERATION,
                       .middle = SINGLE_ITERATION,
                       .inner = {job->tiling.source_channels, 1, job->panels.width},
                       .prefetch = prefetch};
}

static void run_filter_transform_task(void *context, size_t task, int)
{
    const winograd_job *job = context;
    size_t channels = job->tiling.source_channels, channel_blocks = SL_DIV_UP(channels, CHANNEL_BLOCK),
           panel = task / channel_blocks;
    transform_filter_panel(job, panel, get_chunk(channels, CHANNEL_BLOCK, task % channel_blocks),
                           offset_by_items(job->filters, panel * channels));
}

static void prefetch_block(prefetch_queue *prefetch, const winograd_job *job, size_t index)
{
    const winograd_tiling *t = &job->tiling;
    const float *results[] = {job->epilogue.values, job->epilogue.x, job->epilogue.residual};
    int tile = t->transform->tile;
    span tiles = get_chunk(t->tiles, job->block, index);
    reset_prefetch(prefetch);
    prefetch_tiles(prefetch, t->source.pixels, &t->source, get_chunk(t->tiles, job->block, index + 1), tile,
                   t->transform->side);
    for (size_t i = 0; i < SL_COUNT(results); i++)
        prefetch_tiles(prefetch, results[i], &t->result, tiles, tile, tile);
    set_prefetch_rate(prefetch,
                      t->point_count *
                          estimate_gemm_iterations(get_length(tiles), t->result_width, t->source_channels),
                      LINE_BYTES);
}

static void scatter_images(const winograd_job *job, transformed_tiles results, span tiles, size_t slot)
{
    const tiled_images *images = &job->tiling.result;
    ptrdiff_t tiles_per_image = job->tiling.tiles / job->op->conv.batch,
              pixels_per_image = (ptrdiff_t)images->y.size * images->x.size;
    pixel_region region = {.start = tiles.first / tiles_per_image * pixels_per_image * images->pixel_stride,
                           .rows = 1,
                           .columns = get_length(tiles) / tiles_per_image * pixels_per_image,
                           .column_step = images->pixel_stride,
                           .channels = images->channels};
    memset(images->pixels + region.start, 0, region.columns * region.column_step * sizeof(float));
    job->tiling.transform->add_patches(results, images, tiles);
    if (needs_epilogue(&job->epilogue))
        apply_epilogue(&job->epilogue, slot, region);
}

static void run_block(const winograd_job *job, size_t index, output_options output, int worker)
{
    const winograd_tiling *t = &job->tiling;
    span tiles = get_chunk(t->tiles, job->block, index);
    /* Each point's results overwrite the inputs of the point before, which are still in the cache. */
    transformed_tiles results = job->results;
    results.data += worker * job->worker_stride;
    transformed_tiles inputs = {results.data + results.point_stride, results.point_stride, t->source_width};
    if (t->scatters)
        t->transform->transform_gradients(&t->source, tiles, inputs, nullptr);
    else
        t->transform->transform_inputs(&t->source, tiles, inputs);

    prefetch_queue prefetch;
    prefetch_block(&prefetch, job, index);
    gemm_args p = make_point_gemm(job, get_length(tiles), &prefetch);
    for (int point = 0; point < t->point_count; point++) {
        p.a = inputs.data + point * inputs.point_stride;
        for (ptrdiff_t panel = 0; panel < job->panels.count; panel++) {
            p.b = offset_by_items(job->filters, panel * t->source_channels).data +
                  point * job->filters.point_stride;
            p.c = results.data + point * results.point_stride + panel * job->panels.width;
            p.columns = SL_ROUND_UP(get_panel_columns(job->panels, panel), LANES);
            run_microkernel(&p);
        }
    }
    if (t->scatters)
        scatter_images(job, results, tiles, output.slot);
    else
        t->transform->inverse_transform_outputs(results, &t->result, tiles, output);
}

static void run_blocks_task(void *context, size_t task, int worker)
{
    const winograd_job *job = context;
    span indices = split_evenly(job->blocks, job->tasks, task);
    output_options output = job->output;
    output.slot = task;
    clear_stats(&job->epilogue, task, job->tiling.result.channels);
    for (ptrdiff_t index = indices.first; index < indices.end; index++)
        run_block(job, index, output, worker);
}

static void run_chunk_inputs_task(void *context, size_t task, int)
{
    const winograd_job *job = context;
    span part = split_evenly(get_length(job->chunk), job->tasks, task);
    job->tiling.transform->transform_inputs(
        &job->tiling.source, (span){job->chunk.first + part.first, job->chunk.first + part.end},
        offset_by_items(job->inputs, part.first));
}

static void run_chunk_panel_task(void *context, size_t task, int worker)
{
    const winograd_job *job = context;
    const winograd_tiling *t = &job->tiling;
    size_t panel = task / job->chunk_parts;
    span assigned = split_evenly(get_length(job->chunk), job->chunk_parts, task % job->chunk_parts);
    output_options output = job->output;
    output.slot += task % job->chunk_parts;
    transformed_tiles inputs = offset_by_items(job->inputs, assigned.first), weights = job->filters,
                      results = job->results;
    results.data += worker * job->worker_stride;
    weights.data +=
        t->caches_filters ? panel * t->source_channels * job->panels.width : worker * job->filters_size;
    for (size_t channel_block = 0;
         !t->caches_filters && channel_block < SL_DIV_UP((size_t)t->source_channels, CHANNEL_BLOCK);
         channel_block++)
        transform_filter_panel(job, panel, get_chunk(t->source_channels, CHANNEL_BLOCK, channel_block),
                               weights);

    tiled_images part = get_panel_images(t->result, job->panels, panel);
    prefetch_queue prefetch;
    gemm_args p = make_point_gemm(job, get_length(assigned), &prefetch);
    p.columns = SL_ROUND_UP(get_length(part.channels), LANES);
    for (int point = 0; point < t->point_count; point++) {
        int next = (point + 1) % t->point_count;
        reset_prefetch(&prefetch);
        enqueue_prefetch(&prefetch, weights.data,
                         next * weights.point_stride + (next ? 0 : t->source_channels * job->panels.width),
                         t->source_channels * job->panels.width, 0, next || t->caches_filters);
        enqueue_prefetch(&prefetch, inputs.data, next * inputs.point_stride, p.rows * t->source_width, 0,
                         !t->caches_filters);
        set_prefetch_rate(&prefetch, estimate_gemm_iterations(p.rows, p.columns, t->source_channels),
                          LINE_BYTES);
        p.a = inputs.data + point * inputs.point_stride;
        p.b = weights.data + point * weights.point_stride;
        p.c = results.data + point * results.point_stride;
        run_microkernel(&p);
    }
    clear_stats(&job->epilogue, output.slot, part.channels);
    t->transform->inverse_transform_outputs(
        results, &part, (span){job->chunk.first + assigned.first, job->chunk.first + assigned.end}, output);
}

static size_t get_winograd_scratch_size(const sl_op *op, const sl_device *device)
{
    scratch_allocator scratch = {0};
    plan_winograd(op, device->threads, nullptr, &scratch);
    return get_allocated_bytes(&scratch);
}

static size_t get_winograd_cache_size(const sl_op *op, const sl_device *device)
{
    winograd_job job = plan_winograd(op, device->threads, nullptr, &(scratch_allocator){0});
    return job.tiling.caches_filters ? job.filters_size * sizeof(float) : 0;
}

static void run_group(const sl_call *call, winograd_job *job)
{
    if (has_all_filters(job) && !call->cache_is_filled)
        sl_cpu_run_parallel(call, job->panels.count * SL_DIV_UP(job->tiling.source_channels, CHANNEL_BLOCK),
                            run_filter_transform_task, job);
    if (!job->large_filters) {
        sl_cpu_run_parallel(call, job->tasks, run_blocks_task, job);
        return;
    }
    for (size_t chunk = 0; chunk < job->blocks; chunk++) {
        job->chunk = get_chunk(job->tiling.tiles, job->block, chunk);
        job->output.slot = chunk * job->chunk_parts;
        sl_cpu_run_parallel(call, job->tasks, run_chunk_inputs_task, job);
        sl_cpu_run_parallel(call, job->panels.count * job->chunk_parts, run_chunk_panel_task, job);
    }
}

static void run_winograd(const sl_call *call)
{
    const sl_op *op = call->op;
    winograd_job job =
        plan_winograd(op, call->device->threads, call, &(scratch_allocator){.base = call->scratch});
    winograd_tiling *t = &job.tiling;
    t->source.pixels = (float *)call->in[0];
    t->source.prologue = op->kind == SL_OP_CONV ? call->in[SL_PROLOGUE_INPUT] : nullptr;
    t->result.pixels = call->out[0];
    job.output = (output_options){op->kind == SL_OP_CONV ? call->in[2] : nullptr,
                                  op->relu && !job.epilogue.relu, .epilogue = &job.epilogue};
    for (ptrdiff_t group = 0; group < op->conv.groups; group++) {
        select_group(t, group);
        job.weights = call->in[1] + group * t->result_channels * t->transform->size * t->transform->size *
                                        t->source_channels;
        run_group(call, &job);
    }
    write_epilogue_stats(&job.epilogue);
}

const sl_kernel ISA(winograd) = {.name = "winograd",
                                 .winograd = true,
                                 .accepts = is_winograd_supported,
                                 .is_preferred = is_winograd_preferred,
                                 .scratch = get_winograd_scratch_size,
                                 .cache = get_winograd_cache_size,
                                 .run = run_winograd};
