#include "common/platform/cpu.h"
#include "train/backend/cpu/kernels/kernels.h"
#include "train/backend/host/host.h"

#define FALLBACK &sl_cpu_fallback_kernel

static const sl_kernel_table kernels = {
    [SL_OP_FILL] = SL_KERNELS(&ISA(fill)),
    [SL_OP_ADD] = SL_KERNELS(&ISA(add)),
    [SL_OP_BINARY] = SL_KERNELS(&ISA(binary)),
    [SL_OP_MAXIMUM_BACKWARD] = SL_KERNELS(&ISA(maximum_backward)),
    [SL_OP_CONCAT] = SL_KERNELS(&ISA(concat)),
    [SL_OP_SLICE] = SL_KERNELS(&ISA(slice)),
    [SL_OP_PERMUTE] = SL_KERNELS(&ISA(batched_transpose), FALLBACK),
    [SL_OP_SUM] = SL_KERNELS(&ISA(sum)),
    [SL_OP_TILE] = SL_KERNELS(&ISA(tile)),
    [SL_OP_GATHER] = SL_KERNELS(&ISA(gather)),
    [SL_OP_SCATTER] = SL_KERNELS(&ISA(scatter)),
    [SL_OP_PRELU] = SL_KERNELS(&ISA(prelu)),
    [SL_OP_TOP_K] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_ONE_HOT] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_NONZERO] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_SAVE_STATE] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_STOCHASTIC_POOL] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_UNARY] = SL_KERNELS(&ISA(unary)),
    [SL_OP_UNARY_BACKWARD] = SL_KERNELS(&ISA(unary_backward)),
    [SL_OP_DROPOUT] = SL_KERNELS(&ISA(dropout)),
    [SL_OP_MATMUL] = SL_KERNELS(&ISA(skinny_gemm), &ISA(matmul)),
    [SL_OP_CONV] = SL_KERNELS(&ISA(depthwise), &ISA(space_to_depth), &ISA(winograd), &ISA(direct)),
    [SL_OP_CONV_BACKWARD_DATA] =
        SL_KERNELS(&ISA(depthwise), &ISA(space_to_depth), &ISA(winograd), &ISA(direct)),
    [SL_OP_CONV_BACKWARD_WEIGHTS] = SL_KERNELS(&ISA(depthwise_weights), &ISA(space_to_depth),
                                               &ISA(winograd_weights), &ISA(direct_weights)),
    [SL_OP_PROLOGUE] = SL_KERNELS(FALLBACK),
    [SL_OP_POOL] = SL_KERNELS(&ISA(pool)),
    [SL_OP_POOL_BACKWARD] = SL_KERNELS(&ISA(pool_backward)),
    [SL_OP_LRN] = SL_KERNELS(&ISA(lrn)),
    [SL_OP_LRN_BACKWARD] = SL_KERNELS(&ISA(lrn)),
    [SL_OP_MOMENTS] = SL_KERNELS(&ISA(moments)),
    [SL_OP_LOAD_RUNNING_STATS] = SL_KERNELS(FALLBACK),
    [SL_OP_UPDATE_RUNNING_STATS] = SL_KERNELS(FALLBACK),
    [SL_OP_AFFINE] = SL_KERNELS(&ISA(affine)),
    [SL_OP_AFFINE_SUMS] = SL_KERNELS(&ISA(affine_sums)),
    [SL_OP_AFFINE_BACKWARD] = SL_KERNELS(&ISA(affine_backward)),
    [SL_OP_NORMALIZE] = SL_KERNELS(&ISA(normalize), FALLBACK),
    [SL_OP_NORMALIZE_BACKWARD] = SL_KERNELS(&ISA(normalize), FALLBACK),
    [SL_OP_SOFTMAX] = SL_KERNELS(&ISA(softmax), FALLBACK),
    [SL_OP_SOFTMAX_BACKWARD] = SL_KERNELS(&ISA(softmax_backward), FALLBACK),
    [SL_OP_SOFTMAX_LOSS] = SL_KERNELS(&ISA(softmax_loss), FALLBACK),
    [SL_OP_SOFTMAX_LOSS_BACKWARD] = SL_KERNELS(&ISA(softmax_loss_backward), FALLBACK),
    [SL_OP_ACCURACY] = SL_KERNELS(FALLBACK),
    [SL_OP_MATCH] = SL_KERNELS(&sl_host_match),
    [SL_OP_MULTIBOX_LOSS] = SL_KERNELS(&sl_host_multibox_loss),
    [SL_OP_MULTIBOX_LOSS_BACKWARD] = SL_KERNELS(&sl_host_multibox_loss_backward),
    [SL_OP_DETECT] = SL_KERNELS(&sl_host_detect),
    [SL_OP_SUM_SQUARES] = SL_KERNELS(&ISA(sum_squares)),
    [SL_OP_UPDATE] = SL_KERNELS(&ISA(update)),
};

#define STRINGIFY(token) #token
#define ISA_NAME(isa) STRINGIFY(isa)

const sl_backend ISA(backend) = {
    .name = ISA_NAME(SL_ISA),
#if defined(__AVX512F__)
    .is_available = sl_cpu_has_avx512,
#elif defined(__AVX2__)
    .is_available = sl_cpu_has_avx2,
#endif
    .open = sl_cpu_open,
    .close = sl_cpu_close,
    .memory = &sl_host_memory,
    .kernels = &kernels,
    .supports_conv_fusion = true,
};
