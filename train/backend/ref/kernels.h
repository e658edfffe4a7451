/* The reference kernels, each named for its op. */
#ifndef SL_BACKEND_REF_KERNELS_H
#define SL_BACKEND_REF_KERNELS_H

#include "train/backend/backend.h"

typedef void sl_ref_kernel(const sl_call *call);

sl_ref_kernel sl_ref_fill, sl_ref_add, sl_ref_permute, sl_ref_unary, sl_ref_unary_backward, sl_ref_dropout,
    sl_ref_sum_squares, sl_ref_update;
sl_ref_kernel sl_ref_binary, sl_ref_maximum_backward, sl_ref_concat, sl_ref_slice, sl_ref_normalize;
sl_ref_kernel sl_ref_matmul, sl_ref_conv, sl_ref_conv_backward_data, sl_ref_conv_backward_weights;
sl_ref_kernel sl_ref_pool, sl_ref_pool_backward, sl_ref_lrn, sl_ref_lrn_backward;
sl_ref_kernel sl_ref_moments, sl_ref_load_running_stats, sl_ref_update_running_stats, sl_ref_affine,
    sl_ref_affine_sums, sl_ref_affine_backward, sl_ref_prologue;
sl_ref_kernel sl_ref_softmax, sl_ref_softmax_backward, sl_ref_softmax_loss, sl_ref_softmax_loss_backward,
    sl_ref_accuracy;

/* Rounds a result, after the op's fused ReLU if it has one. NaN passes through. */
static inline float sl_ref_round_result(const sl_op *op, double value)
{
    return op->relu && value < 0 ? 0 : (float)value;
}

/* Kernels that scatter accumulate into one zeroed double per element of out[0], and round those at the
 * end. */
double *sl_ref_clear_accumulators(const sl_call *call);
void sl_ref_store_accumulators(const sl_call *call);

#endif
