/* Local response normalization (LRN) and its gradient. */
#ifndef SL_BACKEND_CUDA_KERNELS_LRN_H
#define SL_BACKEND_CUDA_KERNELS_LRN_H

#include "train/backend/cuda/kernels/window.h"

/* The mean of the values, or of their squares, in a window that starts `before` elements before value i. */
FORCE_INLINE float_vector compute_window_mean(const sl_lrn *lrn, const float *values, uint32_t i, int before,
                                              bool squared, uint32_t width)
{
    float_vector sum = broadcast_value(0);
    if (lrn->within_channel) {
        nhwc_index center = unflatten_index(i, lrn->h, lrn->w, lrn->channels);
        index_range rows = clip_range(center.row - before, lrn->size, lrn->h);
        index_range columns = clip_range(center.column - before, lrn->size, lrn->w);
        for (int row = rows.first; row < rows.end; row++)
            for (int column = columns.first; column < columns.end; column++) {
                int pixel = (center.image * lrn->h + row) * lrn->w + column;
                float_vector x = load_vector(values, pixel * lrn->channels + center.channel, width);
                EACH_LANE(j)
                    sum.lanes[j] += squared ? x.lanes[j] * x.lanes[j] : x.lanes[j];
            }
    } else {
        int first = (int)(i % (uint32_t)lrn->channels);
        index_range channels = clip_range(first - before, lrn->size + (int)width - 1, lrn->channels);
        for (int channel = channels.first; channel < channels.end; channel++) {
            float x = values[i - first + channel];
            EACH_LANE(j)
                if ((uint32_t)(channel - first + before) - j < (uint32_t)lrn->size)
                    sum.lanes[j] += squared ? x * x : x;
        }
    }
    float inverse_count = 1 / ((float)lrn->size * (float)(lrn->within_channel ? lrn->size : 1));
    EACH_LANE(j)
        sum.lanes[j] *= inverse_count;
    return sum;
}

FORCE_INLINE float_vector compute_lrn_base(const sl_lrn *lrn, const float *x, uint32_t i, uint32_t width)
{
    float_vector base = compute_window_mean(lrn, x, i, (lrn->size - 1) / 2, true, width);
    EACH_LANE(j)
        base.lanes[j] = lrn->k + lrn->alpha * base.lanes[j];
    return base;
}

/* base^-beta. Nearly every net has a beta of 0.75, and powf() costs more than the kernel's memory traffic. */
static inline float compute_lrn_factor(float base, float beta)
{
    return beta == 0.75f ? 1 / (sqrtf(base) * sqrtf(sqrtf(base))) : powf(base, -beta);
}

VECTOR_KERNEL(lrn)
{
    EACH_VECTOR(i, k->count) {
        float_vector x = load_vector(k->in[0], i, width),
                     base = compute_lrn_base(&k->op.lrn, k->in[0], i, width);
        UNROLL
        EACH_LANE(j)
            x.lanes[j] *= compute_lrn_factor(base.lanes[j], k->op.lrn.beta);
        store_vector(k->out[0], i, x, width);
    }
}

/* Writes the direct term of the gradient to dx, and the term through each base to the scratch space. */
VECTOR_KERNEL(lrn_terms)
{
    EACH_VECTOR(i, k->count) {
        float_vector direct = load_vector(k->in[0], i, width), indirect = load_vector(k->in[1], i, width);
        float_vector base = compute_lrn_base(&k->op.lrn, k->in[1], i, width);
        UNROLL
        EACH_LANE(j) {
            direct.lanes[j] *= compute_lrn_factor(base.lanes[j], k->op.lrn.beta);
            indirect.lanes[j] *= direct.lanes[j] / base.lanes[j];
        }
        store_vector(k->out[0], i, direct, width);
        store_vector((float *)k->scratch, i, indirect, width);
    }
}

VECTOR_KERNEL(lrn_backward)
{
    const sl_lrn *lrn = &k->op.lrn;
    EACH_VECTOR(i, k->count) {
        float_vector dx = load_vector(k->out[0], i, width), x = load_vector(k->in[1], i, width);
        float_vector mean =
            compute_window_mean(lrn, (const float *)k->scratch, i, lrn->size / 2, false, width);
        EACH_LANE(j)
            dx.lanes[j] -= 2 * lrn->alpha * lrn->beta * x.lanes[j] * mean.lanes[j];
        store_vector(k->out[0], i, dx, width);
    }
}

#endif
