/* Softmax and its loss, with classes as the last axis. */
#include <float.h>

#include "train/backend/cpu/kernels/kernels.h"
#include "train/ir/scalar_math.h"

static bool is_classes_last(const sl_op *op)
{
    return op->classes.inner == 1;
}

/* Probability i is exp(score i - max) / total. */
typedef struct softmax_stats {
    float max, total;
} softmax_stats;

INLINE softmax_stats compute_softmax_stats(const float *scores, ptrdiff_t count)
{
    vec lane_maxima = splat(scores[0]), total = {0};
    for (ptrdiff_t i = 0; i < count; i += LANES)
        lane_maxima =
            vec_select(make_lane_mask(count - i), vec_max(load(scores + i), lane_maxima), lane_maxima);
    float max_score = lane_maxima[0];
    for (int i = 1; i < LANES; i++)
        max_score = SL_MAX(max_score, lane_maxima[i]);
    for (ptrdiff_t i = 0; i < count; i += LANES)
        total += apply_mask(make_lane_mask(count - i), vec_exp(load(scores + i) - max_score));
    return (softmax_stats){max_score, sum_lanes(total)};
}

INLINE void write_probabilities(const float *scores, ptrdiff_t count, float scale, float *out)
{
    softmax_stats s = compute_softmax_stats(scores, count);
    for (ptrdiff_t i = 0; i < count; i += LANES)
        store_partial(out + i, vec_exp(load(scores + i) - s.max) * (scale / s.total), count - i);
}

typedef struct row_job {
    const sl_call *call;
    void (*compute_row)(const struct row_job *job, ptrdiff_t row, ptrdiff_t count);
    float scale;
} row_job;

static size_t get_task_rows(const sl_call *call)
{
    return get_rows_per_task(4 * SL_ROUND_UP(call->op->classes.channels, LANES));
}

static void run_rows_task(void *context, size_t task, int)
{
    const row_job *job = context;
    span rows = get_chunk(job->call->op->classes.outer, get_task_rows(job->call), task);
    for (ptrdiff_t row = rows.first; row < rows.end; row++)
        job->compute_row(job, row, job->call->op->classes.channels);
}

static void run_rows(row_job job)
{
    sl_cpu_run_parallel(job.call, SL_DIV_UP(job.call->op->classes.outer, get_task_rows(job.call)),
                        run_rows_task, &job);
}

static void compute_softmax_row(const row_job *job, ptrdiff_t row, ptrdiff_t count)
{
    write_probabilities(job->call->in[0] + row * count, count, 1, job->call->out[0] + row * count);
}

static void compute_backward_row(const row_job *job, ptrdiff_t row, ptrdiff_t count)
{
    const float *dy = job->call->in[0] + row * count, *y = job->call->in[1] + row * count;
    vec products = {0};
    for (ptrdiff_t i = 0; i < count; i += LANES)
        products += apply_mask(make_lane_mask(count - i), load(dy + i) * load(y + i));
    float mean = sum_lanes(products);
    for (ptrdiff_t i = 0; i < count; i += LANES)
        store_partial(job->call->out[0] + row * count + i, (load(dy + i) - mean) * load(y + i), count - i);
}

static float compute_divisor(const sl_class_scores *classes, const float *labels)
{
    if (classes->divisor != 0)
        return classes->divisor;
    size_t counted = 0;
    for (size_t i = 0; i < classes->outer; i++)
        counted += sl_label_get_class(classes, labels[i]) != SL_LABEL_IGNORED;
    return (float)SL_MAX(counted, 1);
}

static void compute_loss_row(const row_job *job, ptrdiff_t row, ptrdiff_t count)
{
    const float *scores = job->call->in[0] + row * count;
    int label = sl_label_get_class(&job->call->op->classes, job->call->in[1][row]);
    float loss = label == SL_LABEL_IGNORED ? 0 : NAN;
    if (label >= 0) {
        softmax_stats s = compute_softmax_stats(scores, count);
        vec zero_if_finite = {0};
        for (ptrdiff_t i = 0; i < count; i += LANES)
            zero_if_finite += apply_mask(make_lane_mask(count - i), load(scores + i) * 0);
        loss = logf(s.total) + (s.max - scores[label]);
        loss = fminf(loss, -logf(FLT_MIN)) + sum_lanes(zero_if_finite);
    }
    ((float *)job->call->scratch)[row] = loss;
}

static void compute_loss_backward_row(const row_job *job, ptrdiff_t row, ptrdiff_t count)
{
    int label = sl_label_get_class(&job->call->op->classes, job->call->in[2][row]);
    float *out = job->call->out[0] + row * count;
    if (label < 0) {
        memset(out, 0, count * sizeof *out);
        return;
    }
    write_probabilities(job->call->in[1] + row * count, count, job->scale, out);
    out[label] -= job->scale;
}

static void run_softmax(const sl_call *call)
{
    run_rows((row_job){.call = call, .compute_row = compute_softmax_row});
}

static void run_backward(const sl_call *call)
{
    run_rows((row_job){.call = call, .compute_row = compute_backward_row});
}

static size_t get_loss_scratch_size(const sl_op *op, const sl_device *)
{
    return op->classes.outer * sizeof(float);
}

static void run_loss(const sl_call *call)
{
    run_rows((row_job){.call = call, .compute_row = compute_loss_row});
    double sum = 0;
    for (size_t row = 0; row < call->op->classes.outer; row++)
        sum += ((const float *)call->scratch)[row];
    *call->out[0] = (float)(sum / compute_divisor(&call->op->classes, call->in[1]));
}

static void run_loss_backward(const sl_call *call)
{
    run_rows((row_job){call, compute_loss_backward_row,
                       *call->in[0] / compute_divisor(&call->op->classes, call->in[2])});
}

#define KERNEL(...) {.name = "vector", .accepts = is_classes_last, __VA_ARGS__}

const sl_kernel ISA(softmax) = KERNEL(.run = run_softmax);
const sl_kernel ISA(softmax_backward) = KERNEL(.run = run_backward);
const sl_kernel ISA(softmax_loss) = KERNEL(.scratch = get_loss_scratch_size, .run = run_loss);
const sl_kernel ISA(softmax_loss_backward) = KERNEL(.run = run_loss_backward);
