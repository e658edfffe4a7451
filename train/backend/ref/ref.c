/* The reference backend: the simplest form of every op, on one thread. The other backends are tested against
 * it. */
#include <string.h>

#include "train/backend/host/host.h"
#include "train/backend/ref/kernels.h"

static size_t get_accumulator_size(const sl_op *op, const sl_device *)
{
    return sl_op_get_sizes(op).out[0] * sizeof(double);
}

double *sl_ref_clear_accumulators(const sl_call *call)
{
    return memset(call->scratch, 0, get_accumulator_size(call->op, call->device));
}

void sl_ref_store_accumulators(const sl_call *call)
{
    const double *sums = call->scratch;
    size_t count = call->out[0] ? sl_op_get_sizes(call->op).out[0] : 0;
    for (size_t i = 0; i < count; i++)
        call->out[0][i] = sl_ref_round_result(call->op, sums[i]);
}

#define REF_KERNEL(kernel) SL_KERNELS(&(const sl_kernel){.name = "ref", .run = (kernel)})
#define ACCUMULATING_KERNEL(kernel)                                                                          \
    SL_KERNELS(&(const sl_kernel){.name = "ref", .scratch = get_accumulator_size, .run = (kernel)})

static const sl_kernel_table kernels = {
    [SL_OP_FILL] = REF_KERNEL(sl_ref_fill),
    [SL_OP_ADD] = REF_KERNEL(sl_ref_add),
    [SL_OP_BINARY] = REF_KERNEL(sl_ref_binary),
    [SL_OP_MAXIMUM_BACKWARD] = REF_KERNEL(sl_ref_maximum_backward),
    [SL_OP_CONCAT] = REF_KERNEL(sl_ref_concat),
    [SL_OP_SLICE] = REF_KERNEL(sl_ref_slice),
    [SL_OP_PERMUTE] = REF_KERNEL(sl_ref_permute),
    [SL_OP_SUM] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_TILE] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_GATHER] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_SCATTER] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_TOP_K] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_ONE_HOT] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_NONZERO] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_PRELU] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_SAVE_STATE] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_STOCHASTIC_POOL] = SL_KERNELS(&sl_host_scalar_op),
    [SL_OP_UNARY] = REF_KERNEL(sl_ref_unary),
    [SL_OP_UNARY_BACKWARD] = REF_KERNEL(sl_ref_unary_backward),
    [SL_OP_DROPOUT] = REF_KERNEL(sl_ref_dropout),
    [SL_OP_MATMUL] = REF_KERNEL(sl_ref_matmul),
    [SL_OP_CONV] = ACCUMULATING_KERNEL(sl_ref_conv),
    [SL_OP_CONV_BACKWARD_DATA] = ACCUMULATING_KERNEL(sl_ref_conv_backward_data),
    [SL_OP_CONV_BACKWARD_WEIGHTS] = ACCUMULATING_KERNEL(sl_ref_conv_backward_weights),
    [SL_OP_PROLOGUE] = REF_KERNEL(sl_ref_prologue),
    [SL_OP_POOL] = REF_KERNEL(sl_ref_pool),
    [SL_OP_POOL_BACKWARD] = ACCUMULATING_KERNEL(sl_ref_pool_backward),
    [SL_OP_LRN] = REF_KERNEL(sl_ref_lrn),
    [SL_OP_LRN_BACKWARD] = ACCUMULATING_KERNEL(sl_ref_lrn_backward),
    [SL_OP_MOMENTS] = REF_KERNEL(sl_ref_moments),
    [SL_OP_LOAD_RUNNING_STATS] = REF_KERNEL(sl_ref_load_running_stats),
    [SL_OP_UPDATE_RUNNING_STATS] = REF_KERNEL(sl_ref_update_running_stats),
    [SL_OP_AFFINE] = REF_KERNEL(sl_ref_affine),
    [SL_OP_AFFINE_SUMS] = REF_KERNEL(sl_ref_affine_sums),
    [SL_OP_AFFINE_BACKWARD] = REF_KERNEL(sl_ref_affine_backward),
    [SL_OP_NORMALIZE] = REF_KERNEL(sl_ref_normalize),
    [SL_OP_NORMALIZE_BACKWARD] = REF_KERNEL(sl_ref_normalize),
    [SL_OP_SOFTMAX] = REF_KERNEL(sl_ref_softmax),
    [SL_OP_SOFTMAX_BACKWARD] = REF_KERNEL(sl_ref_softmax_backward),
    [SL_OP_SOFTMAX_LOSS] = REF_KERNEL(sl_ref_softmax_loss),
    [SL_OP_SOFTMAX_LOSS_BACKWARD] = REF_KERNEL(sl_ref_softmax_loss_backward),
    [SL_OP_ACCURACY] = REF_KERNEL(sl_ref_accuracy),
    [SL_OP_MATCH] = SL_KERNELS(&sl_host_match),
    [SL_OP_MULTIBOX_LOSS] = SL_KERNELS(&sl_host_multibox_loss),
    [SL_OP_MULTIBOX_LOSS_BACKWARD] = SL_KERNELS(&sl_host_multibox_loss_backward),
    [SL_OP_DETECT] = SL_KERNELS(&sl_host_detect),
    [SL_OP_SUM_SQUARES] = REF_KERNEL(sl_ref_sum_squares),
    [SL_OP_UPDATE] = REF_KERNEL(sl_ref_update),
};

const sl_backend sl_backend_ref = {
    .name = "ref", .memory = &sl_host_memory, .kernels = &kernels, .supports_conv_fusion = true};

static const sl_kernel *find_ref_kernel(const sl_op *op)
{
    return (*sl_backend_ref.kernels)[op->kind][0];
}

static size_t get_fallback_scratch_size(const sl_op *op, const sl_device *device)
{
    return find_ref_kernel(op)->scratch ? find_ref_kernel(op)->scratch(op, device) : 0;
}

static void run_fallback(const sl_call *call)
{
    find_ref_kernel(call->op)->run(call);
}

const sl_kernel sl_cpu_fallback_kernel = {
    .name = "fallback", .scratch = get_fallback_scratch_size, .run = run_fallback};
