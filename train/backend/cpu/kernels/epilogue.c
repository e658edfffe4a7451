#include "train/backend/cpu/kernels/epilogue.h"

enum { PIXEL_UNROLL = 4 };

conv_epilogue plan_epilogue(const sl_op *op, const sl_call *call, size_t slots, scratch_allocator *scratch)
{
    bool forward = op->kind == SL_OP_CONV;
    conv_epilogue epilogue = {.call = call,
                              .channels = forward ? op->conv.out_channels : op->conv.channels,
                              .relu = op->relu && op->in[SL_RESIDUAL_INPUT],
                              .has_relu_mask = !forward && op->in[SL_RELU_MASK_INPUT],
                              .has_stats = op->out[1] || op->out[2],
                              .computes_moments = forward,
                              .slots = slots};
    alloc_stats(&epilogue, scratch);
    if (!call)
        return epilogue;
    epilogue.values = call->out[0];
    epilogue.residual = call->in[SL_RESIDUAL_INPUT];
    epilogue.result = epilogue.residual || epilogue.has_relu_mask ? call->out[0] : nullptr;
    epilogue.x = epilogue.has_relu_mask ? call->in[SL_RELU_MASK_INPUT] : nullptr;
    epilogue.prologue = epilogue.has_relu_mask ? call->in[SL_PROLOGUE_INPUT] : nullptr;
    epilogue.means = epilogue.prologue ? epilogue.prologue + SL_PROLOGUE_MEAN * epilogue.channels : nullptr;
    return epilogue;
}

void clear_stats(const conv_epilogue *epilogue, size_t slot, span channels)
{
    for (int row = 0; epilogue->has_stats && row < STAT_ROWS; row++)
        memset(get_stat_row(epilogue, slot, row) + channels.first, 0,
               (channels.end - channels.first) * sizeof(float));
}

INLINE void apply_to_pixels(const conv_epilogue *epilogue, float *sums, float *products, const float *centers,
                            ptrdiff_t start, ptrdiff_t step, span channels, const int count)
{
    for (ptrdiff_t c = channels.first, offset = start + c; c < channels.end; c += LANES, offset += LANES) {
        vec values[PIXEL_UNROLL], x[PIXEL_UNROLL], sum = {0}, weighted = {0};
        EACH_PIXEL(i)
            values[i] = x[i] = load(epilogue->values + offset + i * step);
        if (epilogue->residual)
            EACH_PIXEL(i)
                values[i] += load(epilogue->residual + offset + i * step);
        if (epilogue->relu)
            EACH_PIXEL(i)
                values[i] = relu(values[i]);
        if (epilogue->x)
            EACH_PIXEL(i)
                x[i] = load(epilogue->x + offset + i * step);
        if (epilogue->prologue)
            EACH_PIXEL(i)
                values[i] = apply_mask(
                    apply_scale_shift(x[i], epilogue->prologue + c, epilogue->channels) > 0, values[i]);
        else if (epilogue->has_relu_mask)
            EACH_PIXEL(i)
                values[i] = apply_mask(x[i] > 0, values[i]);
        if (epilogue->result)
            EACH_PIXEL(i)
                store_partial(epilogue->result + offset + i * step, values[i], channels.end - c);
        if (!sums)
            continue;
        vec center = centers ? load(centers + c) : (vec){0};
        if (epilogue->computes_moments)
            EACH_PIXEL(i)
                x[i] = values[i] -= center;
        else
            EACH_PIXEL(i)
                x[i] -= center;
        EACH_PIXEL(i)
            sum += values[i], weighted += values[i] * x[i];
        store_partial(sums + c, load(sums + c) + sum, channels.end - c);
        store_partial(products + c, load(products + c) + weighted, channels.end - c);
    }
}

/* A slot's first values become its centers, which avoids cancellation in the variance. */
static const float *update_counts_and_centers(const conv_epilogue *epilogue, size_t slot, pixel_region region)
{
    float *counts = get_stat_row(epilogue, slot, STAT_COUNT),
          *centers = get_stat_row(epilogue, slot, STAT_CENTER);
    for (ptrdiff_t c = region.channels.first, end = region.channels.end; c < end; c += LANES) {
        vec count = load(counts + c), first = load(epilogue->values + region.start + c);
        store_partial(centers + c, vec_select(count == 0, first, load(centers + c)), end - c);
        store_partial(counts + c, count + (float)(region.rows * region.columns), end - c);
    }
    return centers;
}

void apply_epilogue(const conv_epilogue *shared_epilogue, size_t slot, pixel_region region)
{
    const conv_epilogue epilogue = *shared_epilogue; /* The stores cannot alias a local copy. */
    float *sums = epilogue.has_stats ? get_stat_row(&epilogue, slot, STAT_SUM) : nullptr;
    float *products = epilogue.has_stats ? get_stat_row(&epilogue, slot, STAT_PRODUCTS) : nullptr;
    const float *centers = epilogue.has_stats && epilogue.computes_moments
                               ? update_counts_and_centers(shared_epilogue, slot, region)
                               : epilogue.means;
    for (ptrdiff_t row = 0; row < region.rows; row++) {
        ptrdiff_t offset = region.start + row * region.row_step, remaining = region.columns,
                  step = region.column_step;
        for (; remaining >= PIXEL_UNROLL; remaining -= PIXEL_UNROLL, offset += PIXEL_UNROLL * step)
            apply_to_pixels(&epilogue, sums, products, centers, offset, step, region.channels, PIXEL_UNROLL);
        for (; remaining; remaining--, offset += step)
            apply_to_pixels(&epilogue, sums, products, centers, offset, step, region.channels, 1);
    }
}

void prefetch_region(prefetch_queue *prefetch, const conv_epilogue *epilogue, pixel_region region)
{
    const float *tensors[] = {epilogue->values, epilogue->x, epilogue->residual};
    for (size_t i = 0; i < SL_COUNT(tensors); i++)
        enqueue_prefetch(prefetch, tensors[i], region.start, region.columns * region.column_step,
                         region.row_step, region.rows);
}

typedef struct reduction_job {
    const conv_epilogue *f;
    float *first, *second;
    size_t channels_per_task;
} reduction_job;

/* Chan's parallel variance algorithm merges each slot into those before it. */
static void merge_moments(const conv_epilogue *epilogue, ptrdiff_t c, vec *mean, vec *variance)
{
    vec total = {0}, squares = {0};
    for (size_t slot = 0; slot < epilogue->slots; slot++) {
        vec count = load(get_stat_row(epilogue, slot, STAT_COUNT) + c),
            sum = load(get_stat_row(epilogue, slot, STAT_SUM) + c);
        /* A slot is empty if all its tiles lay outside a dilated image. */
        vec offset = sum / vec_max(count, splat(1)), weight = count / vec_max(total + count, splat(1));
        vec delta = load(get_stat_row(epilogue, slot, STAT_CENTER) + c) + offset - *mean;
        squares += relu(load(get_stat_row(epilogue, slot, STAT_PRODUCTS) + c) - sum * offset) +
                   delta * delta * (weight * total);
        *mean += delta * weight;
        total += count;
    }
    *variance = squares / total;
}

static void run_reduce_task(void *context, size_t task, int)
{
    const reduction_job *job = context;
    const conv_epilogue *epilogue = job->f;
    span channels = get_chunk(epilogue->channels, job->channels_per_task, task);
    for (ptrdiff_t c = channels.first; c < channels.end; c += LANES) {
        vec first = {0}, second = {0};
        if (epilogue->computes_moments)
            merge_moments(epilogue, c, &first, &second);
        for (size_t slot = 0; !epilogue->computes_moments && slot < epilogue->slots; slot++) {
            first += load(get_stat_row(epilogue, slot, STAT_PRODUCTS) + c);
            second += load(get_stat_row(epilogue, slot, STAT_SUM) + c);
        }
        if (job->first)
            store_partial(job->first + c, first, channels.end - c);
        if (job->second)
            store_partial(job->second + c, second, channels.end - c);
    }
}

void reduce_stats(const conv_epilogue *epilogue, float *first, float *second)
{
    reduction_job job = {epilogue, first, second,
                         SL_ROUND_UP(get_rows_per_task(epilogue->slots * STAT_ROWS), LINE_FLOATS)};
    sl_cpu_run_parallel(epilogue->call, SL_DIV_UP(epilogue->channels, job.channels_per_task), run_reduce_task,
                        &job);
}

void write_epilogue_stats(const conv_epilogue *epilogue)
{
    float *const *out = epilogue->call->out;
    if (!epilogue->has_stats)
        return;
    reduce_stats(epilogue, out[1], epilogue->computes_moments ? out[1] + epilogue->channels : out[2]);
    for (ptrdiff_t c = 0; epilogue->prologue && out[1] && c < epilogue->channels; c++)
        out[1][c] *= epilogue->prologue[SL_PROLOGUE_INV_STD * epilogue->channels + c];
}
