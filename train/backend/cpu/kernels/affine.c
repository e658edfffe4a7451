/* BatchNorm and Scale, forward and backward, and bias gradients. */
#include "train/backend/cpu/kernels/epilogue.h"

static float compute_inv_std(const sl_affine *affine, const float *moments, size_t channel)
{
    return moments ? 1 / sqrtf(moments[affine->channels + channel] + affine->epsilon) : 1;
}

/* out = a * a_scale + (b - center) * b_scale + offset, per channel. Either of `a` and `b` may be NULL. */
typedef struct affine_job {
    const sl_call *call;
    const float *a, *b;
    float *a_scale, *b_scale, *center, *offset;
} affine_job;

static affine_job plan_affine(const sl_affine *affine, scratch_allocator *scratch)
{
    affine_job job = {0};
    job.a_scale = alloc_scratch(scratch, affine->channels);
    job.b_scale = alloc_scratch(scratch, affine->channels);
    job.center = alloc_scratch(scratch, affine->channels);
    job.offset = alloc_scratch(scratch, affine->channels);
    return job;
}

static size_t get_affine_scratch_size(const sl_op *op, const sl_device *)
{
    scratch_allocator scratch = {0};
    plan_affine(&op->affine, &scratch);
    return get_allocated_bytes(&scratch);
}

/* A line spans the channels if `channels_last`, and otherwise lies within one channel. */
INLINE void transform_lines(const affine_job job, size_t task, const bool channels_last)
{
    const sl_affine affine = job.call->op->affine;
    const ptrdiff_t length = channels_last ? affine.channels : affine.inner;
    const bool apply_relu = job.call->op->relu;
    float *out = job.call->out[0];
    span lines =
        get_chunk(affine.outer * (channels_last ? 1 : affine.channels), get_rows_per_task(length), task);
    for (ptrdiff_t line = lines.first; line < lines.end; line++) {
        size_t channel = channels_last ? 0 : line % affine.channels;
        for (ptrdiff_t i = 0, index = line * length; i < length; i += LANES, index += LANES) {
#define COEFFICIENT(name) (channels_last ? load(job.name + i) : splat(job.name[channel]))
            vec sum = COEFFICIENT(offset);
            if (job.a)
                sum += load(job.a + index) * COEFFICIENT(a_scale);
            if (job.b)
                sum += (load(job.b + index) - COEFFICIENT(center)) * COEFFICIENT(b_scale);
            store_partial(out + index, apply_relu ? relu(sum) : sum, length - i);
        }
    }
}

static void run_affine_task(void *context, size_t task, int)
{
    const affine_job *job = context;
    if (job->call->op->affine.inner == 1)
        transform_lines(*job, task, true);
    else
        transform_lines(*job, task, false);
}

static void run_affine_job(const sl_call *call, affine_job job)
{
    const sl_affine *affine = &call->op->affine;
    size_t length = affine->inner == 1 ? affine->channels : affine->inner;
    size_t lines = affine->outer * (affine->inner == 1 ? 1 : affine->channels);
    job.call = call;
    sl_cpu_run_parallel(call, SL_DIV_UP(lines, get_rows_per_task(length)), run_affine_task, &job);
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): scratch space is NULL only in a size query. */
static void run_forward(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *moments = call->in[1], *scale = call->in[2], *shift = call->in[3];
    affine_job job = plan_affine(affine, &(scratch_allocator){.base = call->scratch});
    job.a = call->in[SL_RESIDUAL_INPUT];
    job.b = call->in[0];
    for (size_t c = 0; c < affine->channels; c++) {
        job.a_scale[c] = 1;
        job.center[c] = moments ? moments[c] : 0;
        job.b_scale[c] = compute_inv_std(affine, moments, c) * (scale ? scale[c] : 1);
        job.offset[c] = shift ? shift[c] : 0;
    }
    run_affine_job(call, job);
}

static void run_backward(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *moments = call->in[2], *scale = call->in[3], *dscale = call->in[4], *dshift = call->in[5];
    affine_job job = plan_affine(affine, &(scratch_allocator){.base = call->scratch});
    job.a = call->in[0];
    job.b = affine->uses_batch_stats ? call->in[1] : nullptr;
    for (size_t c = 0; c < affine->channels; c++) {
        float inv_std = compute_inv_std(affine, moments, c);
        job.a_scale[c] = inv_std * (scale ? scale[c] : 1);
        job.offset[c] = 0;
        if (affine->uses_batch_stats) {
            float sum_scale = -job.a_scale[c] / (float)(affine->outer * affine->inner);
            job.center[c] = moments[c];
            job.b_scale[c] = sum_scale * dscale[c] * inv_std;
            job.offset[c] = sum_scale * dshift[c];
        }
    }
    run_affine_job(call, job);
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static conv_epilogue plan_sums(const sl_op *op, scratch_allocator *scratch)
{
    enum { MAX_SLOTS = 128 };
    const sl_affine *affine = &op->affine;
    size_t rows = SL_MAX(get_rows_per_task(affine->channels), 32);
    conv_epilogue job = {.channels = affine->channels,
                         .has_stats = true,
                         .computes_moments = op->kind == SL_OP_MOMENTS,
                         .slots = affine->inner == 1 ? SL_MIN(SL_DIV_UP(affine->outer, rows), MAX_SLOTS) : 1};
    alloc_stats(&job, scratch);
    return job;
}

static size_t get_sums_scratch_size(const sl_op *op, const sl_device *)
{
    scratch_allocator scratch = {0};
    plan_sums(op, &scratch);
    return get_allocated_bytes(&scratch);
}

static void run_rows_task(void *context, size_t slot, int)
{
    const conv_epilogue *job = context;
    span rows = split_evenly(job->call->op->affine.outer, job->slots, slot), channels = {0, job->channels};
    clear_stats(job, slot, channels);
    apply_epilogue(
        job, slot,
        (pixel_region){rows.first * job->channels, 1, rows.end - rows.first, 0, job->channels, channels});
}

static void run_channel_task(void *context, size_t channel, int)
{
    const conv_epilogue *job = context;
    const sl_affine *affine = &job->call->op->affine;
    const ptrdiff_t inner = affine->inner;
    const float *x = job->computes_moments ? job->values : job->x;
    float center = job->computes_moments ? x[channel * inner] : job->means ? job->means[channel] : 0;
    double sum = 0, products = 0;
    for (size_t outer = 0; outer < affine->outer; outer++) {
        ptrdiff_t start = (outer * affine->channels + channel) * inner;
        vec sums = {0}, line_products = {0};
        for (ptrdiff_t i = 0; i < inner; i += LANES) {
            vec delta = apply_mask(make_lane_mask(inner - i), x ? load(x + start + i) - center : (vec){0});
            vec term = job->computes_moments
                           ? delta
                           : apply_mask(make_lane_mask(inner - i), load(job->values + start + i));
            sums += term;
            line_products += term * delta;
        }
        sum += sum_lanes(sums);
        products += sum_lanes(line_products);
    }
    const float rows[STAT_ROWS] = {(float)sum, (float)products, center, (float)(affine->outer * inner)};
    for (int row = 0; row < STAT_ROWS; row++)
        get_stat_row(job, 0, row)[channel] = rows[row];
}

static void run_sums(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    conv_epilogue job = plan_sums(call->op, &(scratch_allocator){.base = call->scratch});
    job.call = call;
    job.values = call->in[0];
    job.x = call->in[1];
    job.means = call->in[2];
    if (affine->inner == 1)
        sl_cpu_run_parallel(call, job.slots, run_rows_task, &job);
    else
        sl_cpu_run_parallel(call, affine->channels, run_channel_task, &job);
    reduce_stats(&job, call->out[0], job.computes_moments ? call->out[0] + affine->channels : call->out[1]);
    for (size_t c = 0; job.means && call->out[0] && c < affine->channels; c++)
        call->out[0][c] *= compute_inv_std(affine, job.means, c);
}

const sl_kernel ISA(moments) = {.name = "vector", .scratch = get_sums_scratch_size, .run = run_sums};
const sl_kernel ISA(affine_sums) = {.name = "vector", .scratch = get_sums_scratch_size, .run = run_sums};
const sl_kernel ISA(affine) = {.name = "vector", .scratch = get_affine_scratch_size, .run = run_forward};
const sl_kernel ISA(affine_backward) = {
    .name = "vector", .scratch = get_affine_scratch_size, .run = run_backward};
