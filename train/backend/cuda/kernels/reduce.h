/* Sum and max reductions over the threads of a block. */
#ifndef SL_CUDA_KERNELS_REDUCE_H
#define SL_CUDA_KERNELS_REDUCE_H

#include "common/base/checked_math.h"
#include "train/backend/cuda/kernels/macros.h"

enum { BLOCK_SQRT = 16 }; /* The square root of SL_BLOCK. */

/* These take one SHARED value per thread, overwrite them, and return the result to every thread. */
static inline float reduce_block_sum(float *values)
{
    EACH_THREAD(t)
        for (uint32_t i = t + BLOCK_SQRT; t < BLOCK_SQRT && i < SL_BLOCK; i += BLOCK_SQRT)
            values[t] += values[i];
    float sum = 0;
    for (int i = 0; i < BLOCK_SQRT; i++)
        sum += values[i];
    return sum;
}

static inline uint64_t reduce_block_max(uint64_t *values)
{
    EACH_THREAD(t)
        for (uint32_t i = t + BLOCK_SQRT; t < BLOCK_SQRT && i < SL_BLOCK; i += BLOCK_SQRT)
            values[t] = SL_MAX(values[t], values[i]);
    uint64_t maximum = 0;
    for (int i = 0; i < BLOCK_SQRT; i++)
        maximum = SL_MAX(maximum, values[i]);
    return maximum;
}

/* Within EACH_THREAD: thread t's grid-stride loop over k->count items. */
#define EACH_GRID_STRIDE(i, t)                                                                               \
    for (uint32_t i = BLOCK * SL_BLOCK + (t); (i) < k->count; (i) += BLOCKS * SL_BLOCK)

/* A group of k->parts threads handles the channels of one of k->count positions in [outer][channels][inner].
 * A block handles several positions at a time, from `first`. */
#define EACH_GROUP_ROUND(first)                                                                              \
    for (uint32_t first = BLOCK * (SL_BLOCK / k->parts); (first) < k->count;                                 \
         (first) += BLOCKS * (SL_BLOCK / k->parts))

/* A thread's channels: `channel`, and each k->parts-th after it up to `end`, which is 0 if it has none. */
typedef struct group_member {
    uint32_t position, channel, end, start, stride;
} group_member;

static inline group_member get_group_member(const sl_launch *k, size_t channels, size_t inner, uint32_t first,
                                            uint32_t t)
{
    uint32_t position = first + t / k->parts, stride = (uint32_t)inner;
    group_member member = {position, t % k->parts, position < k->count ? (uint32_t)channels : 0,
                           position / stride * (uint32_t)channels * stride + position % stride, stride};
    return member;
}

/* `offset` is the index of channel `c`. NOLINTBEGIN(bugprone-macro-parentheses): it is declared. */
#define EACH_CHANNEL(c, offset, member)                                                                      \
    for (uint32_t c = (member).channel, offset = (member).start + (c) * (member).stride; (c) < (member).end; \
         (c) += k->parts, (offset) += k->parts * (member).stride)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline float reduce_group_sum(const sl_launch *k, const float *values, uint32_t t)
{
    float sum = 0;
    for (uint32_t i = 0; i < k->parts; i++)
        sum += values[t - t % k->parts + i];
    return sum;
}

/* x -> one sum of squares for each block */
KERNEL(partial_sum_squares)
{
    SHARED float sums[SL_BLOCK];
    EACH_THREAD(t) {
        float sum = 0;
        EACH_GRID_STRIDE(i, t)
            sum += k->in[0][i] * k->in[0][i];
        sums[t] = sum;
    }
    float sum = reduce_block_sum(sums);
    EACH_IN_BLOCK(i, 1)
        k->out[0][BLOCK] = sum;
}

/* values, divisor[1]? -> their sum / divisor. One block. */
KERNEL(reduce_sum)
{
    SHARED float sums[SL_BLOCK];
    EACH_THREAD(t) {
        double sum = 0;
        EACH_GRID_STRIDE(i, t)
            sum += k->in[0][i];
        sums[t] = (float)sum;
    }
    float sum = reduce_block_sum(sums);
    EACH_IN_BLOCK(i, 1)
        k->out[0][0] = k->in[1] ? sum / k->in[1][0] : sum;
}

#endif
