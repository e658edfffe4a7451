/* The convolution epilogue, applied while the result is still in cache: residual add, ReLU or ReLU mask, and
 * per-channel statistics. BatchNorm's unfused reductions use the same loop. */
#ifndef SL_BACKEND_CPU_KERNELS_EPILOGUE_H
#define SL_BACKEND_CPU_KERNELS_EPILOGUE_H

#include "train/backend/cpu/kernels/prefetch.h"

enum { STAT_SUM, STAT_PRODUCTS, STAT_CENTER, STAT_COUNT, STAT_ROWS };

typedef struct conv_epilogue {
    const sl_call *call;
    ptrdiff_t channels;
    const float *values, *residual, *x, *prologue;
    float *result; /* Equal to `values` if the epilogue modifies them. */
    bool relu, has_relu_mask;
    /* The statistics are sums of value and value * (x - mean) or, if `computes_moments`, of (value - center)
     * and its square. Tasks fill separate slots, or separate channels of one, so the totals are
     * deterministic. */
    bool has_stats, computes_moments;
    const float *means;
    size_t slots;
    float *sums; /* [slot][STAT_ROWS][channels, padded to cache lines] */
} conv_epilogue;

/* A channel range of a grid of pixels. Steps are in floats, and `start` is channel 0 of the first pixel. */
typedef struct pixel_region {
    ptrdiff_t start, rows, columns, row_step, column_step;
    span channels;
} pixel_region;

INLINE float *get_stat_row(const conv_epilogue *epilogue, size_t slot, int row)
{
    return epilogue->sums + (slot * STAT_ROWS + row) * SL_ROUND_UP(epilogue->channels, LINE_FLOATS);
}

INLINE void alloc_stats(conv_epilogue *epilogue, scratch_allocator *scratch)
{
    if (epilogue->has_stats)
        epilogue->sums = alloc_scratch(scratch, epilogue->slots * STAT_ROWS *
                                                    SL_ROUND_UP(epilogue->channels, LINE_FLOATS));
}

INLINE bool needs_epilogue(const conv_epilogue *epilogue)
{
    return epilogue->result || epilogue->has_stats;
}

/* For a convolution or its input gradient. `call` is NULL in a scratch size query. */
#define plan_epilogue ISA(plan_epilogue)
conv_epilogue plan_epilogue(const sl_op *op, const sl_call *call, size_t slots, scratch_allocator *scratch);
/* Call this first for every channel of every slot. */
#define clear_stats ISA(clear_stats)
void clear_stats(const conv_epilogue *epilogue, size_t slot, span channels);
#define apply_epilogue ISA(apply_epilogue)
void apply_epilogue(const conv_epilogue *shared_epilogue, size_t slot, pixel_region region);
/* Prefetches the result and the epilogue's inputs, for all channels. */
#define prefetch_region ISA(prefetch_region)
void prefetch_region(prefetch_queue *prefetch, const conv_epilogue *epilogue, pixel_region region);

/* Writes the means and variances, or else the sums of the products and of the values. Either output may be
 * NULL. */
#define reduce_stats ISA(reduce_stats)
void reduce_stats(const conv_epilogue *epilogue, float *first, float *second);
/* Writes the convolution's statistics outputs, if it has any. */
#define write_epilogue_stats ISA(write_epilogue_stats)
void write_epilogue_stats(const conv_epilogue *epilogue);

/* An unrolled loop over `count` pixels, which must be a compile-time constant. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is being declared. */
#define EACH_PIXEL(i)                                                                                        \
    SL_UNROLL                                                                                                \
    for (int i = 0; (i) < count; (i)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* `prologue` is [SL_PROLOGUE_ROWS][channels], offset to the channel of x. */
INLINE vec apply_scale_shift(vec x, const float *prologue, ptrdiff_t channels)
{
    return x * load(prologue + SL_PROLOGUE_SCALE * channels) + load(prologue + SL_PROLOGUE_SHIFT * channels);
}

#endif
