/* Softmax, its loss, and accuracy, over k->count positions. */
#ifndef SL_BACKEND_CUDA_KERNELS_SOFTMAX_H
#define SL_BACKEND_CUDA_KERNELS_SOFTMAX_H

#include <float.h>
#include <math.h>

#include "train/backend/cuda/kernels/reduce.h"
#include "train/ir/scalar_math.h"

static inline group_member get_softmax_member(const sl_launch *k, uint32_t first, uint32_t t)
{
    return get_group_member(k, k->op.classes.channels, k->op.classes.inner, first, t);
}

typedef struct softmax_stats {
    float max, sum;
    bool finite;
} softmax_stats;

/* Writes each thread's partial statistics to SHARED memory. */
static inline void scan_scores(const sl_launch *k, const float *scores, uint32_t first, softmax_stats *parts)
{
    EACH_THREAD(t) {
        group_member member = get_softmax_member(k, first, t);
        softmax_stats partial = {-FLT_MAX, 0, true};
        EACH_CHANNEL(c, offset, member) {
            partial.max = fmaxf(partial.max, scores[offset]);
            partial.finite = partial.finite && isfinite(scores[offset]);
        }
        EACH_CHANNEL(c, offset, member)
            partial.sum += expf(scores[offset] - partial.max);
        parts[t] = partial;
    }
}

static inline softmax_stats reduce_group_stats(const sl_launch *k, const softmax_stats *parts, uint32_t t)
{
    const softmax_stats *group = parts + (t - t % k->parts);
    softmax_stats stats = {-FLT_MAX, 0, true};
    for (uint32_t i = 0; i < k->parts; i++) {
        stats.max = fmaxf(stats.max, group[i].max);
        stats.finite = stats.finite && group[i].finite;
    }
    for (uint32_t i = 0; i < k->parts; i++)
        stats.sum += group[i].sum * expf(group[i].max - stats.max);
    return stats;
}

static inline float compute_probability(softmax_stats stats, float score)
{
    return expf(score - stats.max) / stats.sum;
}

KERNEL(softmax)
{
    SHARED softmax_stats parts[SL_BLOCK];
    EACH_GROUP_ROUND(first) {
        scan_scores(k, k->in[0], first, parts);
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            softmax_stats stats = reduce_group_stats(k, parts, t);
            EACH_CHANNEL(c, offset, member)
                k->out[0][offset] = compute_probability(stats, k->in[0][offset]);
        }
    }
}

KERNEL(softmax_backward)
{
    SHARED float products[SL_BLOCK];
    const float *dy = k->in[0], *y = k->in[1];
    EACH_GROUP_ROUND(first) {
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            float product = 0;
            EACH_CHANNEL(c, offset, member)
                product += dy[offset] * y[offset];
            products[t] = product;
        }
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            float product = reduce_group_sum(k, products, t);
            EACH_CHANNEL(c, offset, member)
                k->out[0][offset] = y[offset] * (dy[offset] - product);
        }
    }
}

/* labels -> the loss's divisor. One block. */
KERNEL(count_labels)
{
    SHARED float counts[SL_BLOCK];
    const sl_class_scores *classes = &k->op.classes;
    EACH_THREAD(t) {
        counts[t] = 0;
        EACH_GRID_STRIDE(i, t)
            counts[t] += (float)(sl_label_get_class(classes, k->in[0][i]) != SL_LABEL_IGNORED);
    }
    float count = reduce_block_sum(counts);
    EACH_IN_BLOCK(i, 1)
        k->out[0][0] = classes->divisor != 0 ? classes->divisor : fmaxf(count, 1);
}

/* scores, labels -> each position's loss */
KERNEL(softmax_losses)
{
    SHARED softmax_stats parts[SL_BLOCK];
    EACH_GROUP_ROUND(first) {
        scan_scores(k, k->in[0], first, parts);
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            if (member.channel != 0 || !member.end)
                continue;
            softmax_stats stats = reduce_group_stats(k, parts, t);
            int label = sl_label_get_class(&k->op.classes, k->in[1][member.position]);
            float loss = label == SL_LABEL_IGNORED ? 0 : NAN;
            if (label >= 0 && stats.finite)
                loss = fminf(logf(stats.sum) + (stats.max - k->in[0][member.start + label * member.stride]),
                             -logf(FLT_MIN));
            k->out[0][member.position] = loss;
        }
    }
}

/* The divisor is in the scratch space. */
KERNEL(softmax_loss_backward)
{
    SHARED softmax_stats parts[SL_BLOCK];
    const float *scores = k->in[1];
    float scale = k->in[0][0] / *(const float *)k->scratch;
    EACH_GROUP_ROUND(first) {
        scan_scores(k, scores, first, parts);
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            softmax_stats stats = reduce_group_stats(k, parts, t);
            int label =
                member.end ? sl_label_get_class(&k->op.classes, k->in[2][member.position]) : SL_LABEL_IGNORED;
            EACH_CHANNEL(c, offset, member)
                k->out[0][offset] =
                    label == SL_LABEL_IGNORED
                        ? 0
                        : scale * (compute_probability(stats, scores[offset]) - (float)(label == (int)c));
        }
    }
}

/* Writes 1 to the scratch space for each position whose label is in its top k, and otherwise 0. */
KERNEL(top_k_hits)
{
    SHARED float higher_counts[SL_BLOCK];
    const float *scores = k->in[0];
    EACH_GROUP_ROUND(first) {
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            int label =
                member.end ? sl_label_get_class(&k->op.classes, k->in[1][member.position]) : SL_LABEL_IGNORED;
            float label_score = label < 0 ? NAN : scores[member.start + label * member.stride];
            higher_counts[t] = isnan(label_score) ? INFINITY : 0;
            EACH_CHANNEL(c, offset, member)
                higher_counts[t] += (float)(scores[offset] > label_score ||
                                            (scores[offset] == label_score && (int)c > label));
        }
        EACH_THREAD(t) {
            group_member member = get_softmax_member(k, first, t);
            if (member.channel == 0 && member.end)
                ((float *)k->scratch)[member.position] =
                    (float)(reduce_group_sum(k, higher_counts, t) < (float)k->op.classes.top_k);
        }
    }
}

/* Reduces those flags. Block 0 handles the whole batch, and block 1 + c handles class c. */
KERNEL(accuracy)
{
    SHARED float hit_counts[SL_BLOCK], counts[SL_BLOCK];
    int target_class = (int)BLOCK - 1;
    EACH_THREAD(t) {
        hit_counts[t] = counts[t] = 0;
        for (uint32_t i = t; i < k->count; i += SL_BLOCK) {
            int label = sl_label_get_class(&k->op.classes, k->in[1][i]);
            if (target_class < 0 ? label != SL_LABEL_IGNORED : label == target_class) {
                hit_counts[t] += ((const float *)k->scratch)[i];
                counts[t]++;
            }
        }
    }
    float hits = reduce_block_sum(hit_counts), count = reduce_block_sum(counts);
    float *result = target_class < 0 ? k->out[0] : k->out[1] + target_class;
    EACH_IN_BLOCK(i, result ? 1u : 0u)
        result[i] = hits / fmaxf(count, 1);
}

#endif
