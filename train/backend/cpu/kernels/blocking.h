/* Cache blocking: splits a convolution into blocks of pixels that fit the cache. Where it helps, a worker
 * first copies a block's input into its staging buffer, padded and with the prologue applied, so that inner
 * loops have no edge cases. */
#ifndef SL_BACKEND_CPU_KERNELS_BLOCKING_H
#define SL_BACKEND_CPU_KERNELS_BLOCKING_H

#include "train/backend/cpu/kernels/epilogue.h"
#include "train/backend/cpu/kernels/packing.h"

/* Position j reads `footprint` source indices from j * step + origin, and covers `result_step` result indices
 * from j * result_step. */
typedef struct grid_axis {
    ptrdiff_t positions, step, origin, footprint, result_step;
    ptrdiff_t source_size, result_size;
    ptrdiff_t block, blocks;
} grid_axis;

typedef struct blocking {
    sl_conv conv; /* The op's, or a simpler equivalent. */
    grid_axis images, rows, columns;
    size_t count;
    ptrdiff_t channels, result_channels;
    bool staged;
    ptrdiff_t pixel_stride, row_stride, image_stride; /* Strides of the source, as staged. */
    size_t staging_size;
    float *staging_buffers;
    const float *source, *prologue;
} blocking;

/* Ranges of positions. A block of several images has all of each. */
typedef struct block {
    span images, rows, columns;
} block;

typedef struct block_options {
    ptrdiff_t positions, min_rows;
    bool staged;              /* Even if nothing needs padding. */
    bool avoid_set_conflicts; /* Inner loops step between pixels, so those should map to different cache sets.
                               */
} block_options;

/* The source of an input gradient is dy. So is the "result" of a weight gradient. */
#define plan_blocking ISA(plan_blocking)
blocking plan_blocking(const sl_op *op, block_options options);
/* `call` is NULL in a scratch size query. */
#define alloc_staging_buffers ISA(alloc_staging_buffers)
void alloc_staging_buffers(blocking *b, const sl_call *call, size_t threads, scratch_allocator *scratch);

#define get_block ISA(get_block)
block get_block(const blocking *b, size_t index);
/* Returns the first element that the block's first position reads. Only a staging buffer may be written. */
#define stage_block ISA(stage_block)
float *stage_block(const blocking *b, block part, int worker);
#define prefetch_source ISA(prefetch_source)
void prefetch_source(prefetch_queue *prefetch, const blocking *b, block part);
#define get_result_region ISA(get_result_region)
pixel_region get_result_region(const blocking *b, block part);

/* The number of source indices that `positions` positions read. */
INLINE ptrdiff_t get_source_extent(const grid_axis *axis, ptrdiff_t positions)
{
    return (positions - 1) * axis->step + axis->footprint;
}

/* The number of weights per output channel. */
INLINE ptrdiff_t get_filter_size(const sl_conv *conv)
{
    return (ptrdiff_t)conv->h.kernel * conv->w.kernel * (conv->channels / conv->groups);
}

#endif
