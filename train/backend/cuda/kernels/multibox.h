/* SSD's MultiBox loss and its gradient, given the match indices. */
#ifndef SL_CUDA_KERNELS_MULTIBOX_H
#define SL_CUDA_KERNELS_MULTIBOX_H

#include "train/backend/cuda/kernels/reduce.h"
#include "train/ir/box_math.h"

/* Writes one count per block to the scratch space. */
KERNEL(count_positives)
{
    SHARED float counts[SL_BLOCK];
    EACH_THREAD(t) {
        uint32_t partial = 0;
        EACH_GRID_STRIDE(i, t)
            partial += ((const int32_t *)k->in[4])[i] >= 0;
        counts[t] = (float)partial;
    }
    float count = reduce_block_sum(counts);
    EACH_IN_BLOCK(i, 1)
        ((float *)k->scratch)[BLOCK] = count;
}

/* From k->parts of those counts. */
static inline float compute_multibox_divisor(const sl_launch *k)
{
    float positives = 0;
    for (uint32_t i = 0; i < k->parts; i++)
        positives += ((const float *)k->scratch)[i];
    return k->op.multibox.divisor != 0 ? k->op.multibox.divisor : fmaxf(positives, 1);
}

/* `item` is image * priors + prior. */
static inline float compute_item_loss(const sl_launch *k, uint32_t item, sl_head_gradients gradients)
{
    const sl_multibox *settings = &k->op.multibox;
    uint32_t priors = (uint32_t)settings->heads.priors;
    return sl_compute_prior_loss(settings, k->in, item / priors, item % priors, gradients);
}

/* Writes one partial loss per block. */
KERNEL(multibox_losses)
{
    SHARED float losses[SL_BLOCK];
    sl_head_gradients none = {nullptr, nullptr, 0};
    EACH_THREAD(t) {
        losses[t] = 0;
        EACH_GRID_STRIDE(i, t)
            losses[t] += compute_item_loss(k, i, none);
    }
    float loss = reduce_block_sum(losses);
    EACH_IN_BLOCK(i, 1)
        k->out[0][BLOCK] = loss / compute_multibox_divisor(k);
}

/* The gradients must be zeroed first. */
KERNEL(multibox_backward)
{
    sl_head_gradients gradients = {k->out[0], k->out[1], k->in[5][0] / compute_multibox_divisor(k)};
    EACH_ITEM(i, k->count)
        compute_item_loss(k, i, gradients);
}

#endif
