/* The block loop that dense and depthwise direct convolutions share, for the forward pass and the input
 * gradient. */
#ifndef SL_CPU_DIRECT_H
#define SL_CPU_DIRECT_H

#include "train/backend/cpu/kernels/blocking.h"
#include "train/backend/cpu/kernels/gemm_microkernel.h"

/* Pixels that all use the same taps: a whole block in the forward pass, and one stride phase in the backward
 * pass. */
typedef struct pixel_grid {
    const float *source; /* At the first tap of the first pixel. */
    float *result;
    ptrdiff_t images, rows, columns;
    ptrdiff_t source_steps[3], result_steps[3]; /* For images, rows and columns. */
    ptrdiff_t first_tap;
    reduction_loop y_loop, x_loop; /* b_step counts taps. */
} pixel_grid;

typedef struct conv_job conv_job;

struct conv_job {
    const sl_call *call;
    blocking blocks;
    conv_epilogue epilogue;
    size_t chunks, parts; /* A task is one chunk of blocks, for one part of the result's channels. */
    bool bf16_pairs;
    float *packed;
    size_t packed_size;
    panel_layout panels; /* For one group of the result. */
    /* Computes the channels of one part. */
    void (*convolve_grid)(const conv_job *job, const pixel_grid *grid, size_t part, prefetch_queue *prefetch);
    span (*get_channels)(const conv_job *job, size_t part);
    size_t iterations;            /* Of the inner loop, for ROW_MULTIPLE positions and all parts. */
    ptrdiff_t max_prefetch_bytes; /* Per iteration. */
};

/* `blocks` and `parts` must be set. `call` is NULL in a scratch size query. */
#define plan_conv_job ISA(plan_conv_job)
void plan_conv_job(conv_job *job, const sl_op *op, const sl_call *call, size_t threads,
                   scratch_allocator *scratch);
#define run_conv_job ISA(run_conv_job)
void run_conv_job(conv_job *job);

/* `panel` counts across the groups, each of which is split as `panel_layout`. */
INLINE ptrdiff_t get_first_channel(panel_layout panels, ptrdiff_t panel)
{
    return panel / panels.count * panels.columns + panel % panels.count * panels.width;
}

/* Whether a convolution multiplies bfloat16 pairs of source channels. */
INLINE bool uses_bf16_pairs(const sl_op *op, const sl_device *device)
{
    int channels = op->kind == SL_OP_CONV_BACKWARD_DATA ? op->conv.out_channels : op->conv.channels;
    return device->format == SL_BF16 && op->conv.groups == 1 && channels >= 8;
}

#endif
