/* BatchNorm, Scale and Normalize: per-channel statistics and affine transforms. */
#include <math.h>

#include "train/backend/ref/kernels.h"

static size_t count_channel_values(const sl_affine *affine)
{
    return affine->outer * affine->inner;
}

/* The offset of a channel's i-th value. */
static size_t get_value_offset(const sl_affine *affine, size_t channel, size_t i)
{
    return (i / affine->inner * affine->channels + channel) * affine->inner + i % affine->inner;
}

static double compute_inv_std(const sl_affine *affine, const float *moments, size_t channel)
{
    return moments ? 1 / sqrt((double)moments[affine->channels + channel] + affine->epsilon) : 1;
}

static double normalize_value(const sl_affine *affine, const float *moments, size_t channel, double x)
{
    return (x - (moments ? moments[channel] : 0)) * compute_inv_std(affine, moments, channel);
}

void sl_ref_moments(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    size_t count = count_channel_values(affine);
    for (size_t c = 0; c < affine->channels; c++) {
        double sum = 0, squares = 0;
        for (size_t i = 0; i < count; i++)
            sum += call->in[0][get_value_offset(affine, c, i)];
        double mean = sum / (double)count;
        for (size_t i = 0; i < count; i++)
            squares += pow(call->in[0][get_value_offset(affine, c, i)] - mean, 2);
        call->out[0][c] = (float)mean;
        call->out[0][affine->channels + c] = (float)(squares / (double)count);
    }
}

void sl_ref_load_running_stats(const sl_call *call)
{
    size_t channels = call->op->affine.channels;
    double weight = call->in[2][0], factor = weight == 0 ? 0 : 1 / weight;
    for (size_t c = 0; c < channels; c++) {
        call->out[0][c] = (float)(call->in[0][c] * factor);
        call->out[0][channels + c] = (float)(call->in[1][c] * factor);
    }
}

void sl_ref_update_running_stats(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *means = call->in[0], *variances = means + affine->channels;
    double decay = affine->running_decay, count = (double)count_channel_values(affine);
    double unbias = count > 1 ? count / (count - 1) : 1;
    for (size_t c = 0; c < affine->channels; c++) {
        call->out[0][c] = (float)(call->out[0][c] * decay + means[c]);
        call->out[1][c] = (float)(call->out[1][c] * decay + variances[c] * unbias);
    }
    call->out[2][0] = (float)(call->out[2][0] * decay + 1);
}

void sl_ref_affine(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *x = call->in[0], *moments = call->in[1], *scale = call->in[2], *shift = call->in[3];
    const float *residual = call->in[SL_RESIDUAL_INPUT];
    for (size_t c = 0; c < affine->channels; c++)
        for (size_t i = 0; i < count_channel_values(affine); i++) {
            size_t offset = get_value_offset(affine, c, i);
            double y = normalize_value(affine, moments, c, x[offset]) * (scale ? scale[c] : 1) +
                       (shift ? shift[c] : 0);
            call->out[0][offset] = sl_ref_round_result(call->op, y + (residual ? residual[offset] : 0));
        }
}

void sl_ref_prologue(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *moments = call->in[1], *scale = call->in[2], *shift = call->in[3];
    for (size_t c = 0; c < affine->channels; c++) {
        double mean = moments ? moments[c] : 0, inv_std = compute_inv_std(affine, moments, c);
        double fused_scale = inv_std * (scale ? scale[c] : 1);
        float *prologue = call->out[0] + c;
        prologue[SL_PROLOGUE_SCALE * affine->channels] = (float)fused_scale;
        prologue[SL_PROLOGUE_SHIFT * affine->channels] = (float)((shift ? shift[c] : 0) - mean * fused_scale);
        prologue[SL_PROLOGUE_MEAN * affine->channels] = (float)mean;
        prologue[SL_PROLOGUE_INV_STD * affine->channels] = (float)inv_std;
    }
}

void sl_ref_affine_sums(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *dy = call->in[0], *x = call->in[1], *moments = call->in[2];
    for (size_t c = 0; c < affine->channels; c++) {
        double dscale = 0, dshift = 0;
        for (size_t i = 0; i < count_channel_values(affine); i++) {
            size_t offset = get_value_offset(affine, c, i);
            dscale += x ? dy[offset] * normalize_value(affine, moments, c, x[offset]) : 0;
            dshift += dy[offset];
        }
        if (call->out[0])
            call->out[0][c] = (float)dscale;
        if (call->out[1])
            call->out[1][c] = (float)dshift;
    }
}

void sl_ref_affine_backward(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    const float *x = call->in[1], *moments = call->in[2], *scale = call->in[3];
    const float *dscale = call->in[4], *dshift = call->in[5];
    size_t count = count_channel_values(affine);
    for (size_t c = 0; c < affine->channels; c++)
        for (size_t i = 0; i < count; i++) {
            size_t offset = get_value_offset(affine, c, i);
            double dy = call->in[0][offset];
            if (affine->uses_batch_stats)
                dy -=
                    (dshift[c] + dscale[c] * normalize_value(affine, moments, c, x[offset])) / (double)count;
            call->out[0][offset] = (float)(dy * (scale ? scale[c] : 1) * compute_inv_std(affine, moments, c));
        }
}

/* The sum of a * b over the channels at position i. */
static double compute_channel_dot(const sl_affine *affine, const float *a, const float *b, size_t i)
{
    double sum = 0;
    for (size_t c = 0; c < affine->channels; c++)
        sum += (double)a[get_value_offset(affine, c, i)] * b[get_value_offset(affine, c, i)];
    return sum;
}

/* Forward or backward. */
void sl_ref_normalize(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    bool backward = call->op->kind == SL_OP_NORMALIZE_BACKWARD;
    const float *input = call->in[0], *x = call->in[backward];
    for (size_t i = 0; i < count_channel_values(affine); i++) {
        double square = compute_channel_dot(affine, x, x, i) + affine->epsilon;
        double projection = backward ? compute_channel_dot(affine, input, x, i) / square : 0;
        for (size_t c = 0; c < affine->channels; c++) {
            size_t offset = get_value_offset(affine, c, i);
            call->out[0][offset] = (float)((input[offset] - projection * x[offset]) / sqrt(square));
        }
    }
}
