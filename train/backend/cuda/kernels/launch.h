/* The launch interface between the host and our kernels. Every kernel takes one sl_launch by value, and runs
 * on a 1D grid of blocks of SL_BLOCK threads. */
#ifndef SL_CUDA_KERNELS_LAUNCH_H
#define SL_CUDA_KERNELS_LAUNCH_H

#include "train/ir/op.h"

/* Per-channel reductions give a block SL_LANES adjacent channels. */
enum { SL_BLOCK = 256, SL_LANES = 32 };
enum { SL_VECTOR_WIDTH = 4, SL_DEPTHWISE_TAPS = 9 };

typedef struct sl_launch {
    sl_op op;
    const float *in[SL_OP_INPUTS];
    float *out[SL_OP_OUTPUTS];
    void *scratch;
    uint32_t count;  /* The number of work items. */
    uint32_t parts;  /* The partial results of a two-stage reduction. */
    uint32_t period; /* Of a bias or a mean. */
    uint32_t phase;  /* The index of the first item within that period. */
    float scale;
    bool vectorized; /* See vector.h. */
} sl_launch;

/* A matching or NMS block's scratch space, per prior and per ground-truth row. */
enum { SL_BYTES_PER_PRIOR = 48, SL_BYTES_PER_ROW = 16 };

/* clang-format off */
#define SL_CUDA_KERNELS(X) \
    X(fill) X(add) X(binary) X(maximum_backward) X(concat) X(slice) X(permute) X(unary) X(unary_backward) \
    X(dropout) X(update) X(normalize_bytes) X(to_bfloat16) X(bias_relu_epilogue) \
    X(scalar_op) X(block_row_sums) \
    X(depthwise_forward) X(depthwise_backward_data) \
    X(depthwise_weight_partial_sums) X(depthwise_weight_final_sums) \
    X(pool) X(pool_backward) X(lrn) X(lrn_terms) X(lrn_backward) \
    X(channel_partial_sums) X(channel_final_sums) X(load_running_stats) X(update_running_stats) \
    X(affine) X(affine_backward) \
    X(normalize) X(partial_sum_squares) X(reduce_sum) X(mean_bfloat16) \
    X(softmax) X(softmax_backward) X(softmax_losses) X(softmax_loss_backward) X(count_labels) \
    X(top_k_hits) X(accuracy) \
    X(match) X(count_positives) X(multibox_losses) X(multibox_backward) X(detect_class) X(detect_image)
/* clang-format on */

#define SL_CUDA_KERNEL_ID(name) SL_KERNEL_##name,
typedef enum sl_cuda_kernel { SL_CUDA_KERNELS(SL_CUDA_KERNEL_ID) SL_CUDA_KERNEL_COUNT } sl_cuda_kernel;

#endif
