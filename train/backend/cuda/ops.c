/* The CUDA kernel table: which kernels each op launches, and with what grid size. */
#include "train/backend/cuda/cudnn.h"
#include "train/backend/cuda/gpu.h"
#include "train/ir/scalar_ops.h"

enum { MAX_PARTS = 256, VALUES_PER_THREAD = 32 };

/* The kernels with one work item per element of out[0]. */
static const sl_cuda_kernel elementwise_kernels[SL_OP_COUNT] = {
    [SL_OP_FILL] = SL_KERNEL_fill,
    [SL_OP_ADD] = SL_KERNEL_add,
    [SL_OP_BINARY] = SL_KERNEL_binary,
    [SL_OP_MAXIMUM_BACKWARD] = SL_KERNEL_maximum_backward,
    [SL_OP_CONCAT] = SL_KERNEL_concat,
    [SL_OP_SLICE] = SL_KERNEL_slice,
    [SL_OP_PERMUTE] = SL_KERNEL_permute,
    [SL_OP_UNARY] = SL_KERNEL_unary,
    [SL_OP_UNARY_BACKWARD] = SL_KERNEL_unary_backward,
    [SL_OP_DROPOUT] = SL_KERNEL_dropout,
    [SL_OP_POOL] = SL_KERNEL_pool,
    [SL_OP_POOL_BACKWARD] = SL_KERNEL_pool_backward,
    [SL_OP_LRN] = SL_KERNEL_lrn,
    [SL_OP_LRN_BACKWARD] = SL_KERNEL_lrn_backward,
    [SL_OP_LOAD_RUNNING_STATS] = SL_KERNEL_load_running_stats,
    [SL_OP_UPDATE_RUNNING_STATS] = SL_KERNEL_update_running_stats,
    [SL_OP_UPDATE] = SL_KERNEL_update,
};

/* Whether the op has a vector kernel, and each run of elements that it treats alike is a whole number of
 * vectors. */
static bool is_vectorizable(const sl_op *op)
{
    size_t lengths = 0; /* Their bitwise OR is a multiple of a power of two exactly if all of them are. */
    switch (op->kind) {
    case SL_OP_ADD:
    case SL_OP_UNARY:
    case SL_OP_UNARY_BACKWARD:
    case SL_OP_UPDATE:
        lengths = sl_op_get_sizes(op).out[0];
        break;
    case SL_OP_CONCAT:
        for (int i = 0; i < SL_OP_INPUTS; i++)
            lengths |= op->concat.lengths[i];
        break;
    case SL_OP_SLICE:
        lengths = op->slice.total | op->slice.start | op->slice.length;
        break;
    case SL_OP_POOL:
    case SL_OP_POOL_BACKWARD:
        lengths = (size_t)op->pool.channels;
        break;
    case SL_OP_LRN:
    case SL_OP_LRN_BACKWARD:
        lengths = (size_t)op->lrn.channels;
        break;
    case SL_OP_MOMENTS:
    case SL_OP_AFFINE:
    case SL_OP_AFFINE_SUMS:
    case SL_OP_AFFINE_BACKWARD:
        lengths = op->affine.inner == 1 ? op->affine.channels : 1;
        break;
    default:
        return false;
    }
    return lengths % SL_VECTOR_WIDTH == 0;
}

static sl_launch make_vector_launch(const sl_call *call, size_t count)
{
    sl_launch launch = sl_gpu_make_launch(call, count);
    launch.vectorized = is_vectorizable(call->op);
    return launch;
}

static void run_affine(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    sl_gpu_launch_by_column(sl_gpu_make_current(call->device),
                            call->op->kind == SL_OP_AFFINE ? SL_KERNEL_affine : SL_KERNEL_affine_backward,
                            affine->channels * affine->inner,
                            make_vector_launch(call, sl_op_get_sizes(call->op).out[0]));
}

static void run_elementwise(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_launch launch = make_vector_launch(call, sl_op_get_sizes(call->op).out[0]);
    if (call->op->kind == SL_OP_LRN_BACKWARD)
        sl_gpu_launch_elementwise(gpu, SL_KERNEL_lrn_terms, &launch);
    sl_gpu_launch_elementwise(gpu, elementwise_kernels[call->op->kind], &launch);
}

static void run_scalar_op(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_launch launch = sl_gpu_make_launch(call, sl_scalar_op_count_items(call->op));
    if (call->op->kind == SL_OP_SUM && call->op->rows.rows >= SL_BLOCK && call->op->rows.inner < SL_LANES)
        sl_gpu_launch(gpu, SL_KERNEL_block_row_sums,
                      sl_gpu_get_grid_size(gpu, (size_t)launch.count * SL_BLOCK), &launch);
    else
        sl_gpu_launch_elementwise(gpu, SL_KERNEL_scalar_op, &launch);
}

static size_t get_output_scratch_size(const sl_op *op, const sl_device *)
{
    return sl_op_get_sizes(op).out[0] * sizeof(float);
}

void sl_gpu_run_epilogue(const sl_call *call, const float *bias, size_t row_length, void *bf16_result)
{
    sl_launch launch = {.op = *call->op,
                        .in = {bias},
                        .out = {call->out[0]},
                        .scratch = bf16_result,
                        .count = (uint32_t)sl_op_get_sizes(call->op).out[0],
                        .period = (uint32_t)row_length};
    launch.vectorized = (launch.count | (bias ? row_length : 0)) % SL_VECTOR_WIDTH == 0;
    if (bias || bf16_result || call->op->relu)
        sl_gpu_launch_elementwise(call->device->state, SL_KERNEL_bias_relu_epilogue, &launch);
}

/* Enough parts to occupy the GPU, while each thread still has several values. */
size_t sl_gpu_count_channel_parts(const sl_gpu *gpu, const sl_affine *affine)
{
    size_t tile_count = SL_DIV_UP(affine->channels, SL_LANES);
    size_t parts =
        sl_gpu_get_grid_size(gpu, affine->outer * affine->inner * tile_count * SL_LANES / VALUES_PER_THREAD) /
        tile_count;
    return SL_MAX(SL_MIN(parts, MAX_PARTS), 1);
}

static size_t get_channel_sums_scratch_size(const sl_op *op, const sl_device *device)
{
    return 2 * sl_gpu_count_channel_parts(device->state, &op->affine) * op->affine.channels * sizeof(float);
}

static void run_channel_sums(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    const sl_affine *affine = &call->op->affine;
    size_t tile_count = SL_DIV_UP(affine->channels, SL_LANES);
    sl_launch launch = make_vector_launch(call, affine->outer * affine->inner);
    launch.parts = (uint32_t)sl_gpu_count_channel_parts(gpu, affine);
    sl_gpu_launch(gpu, SL_KERNEL_channel_partial_sums, tile_count * launch.parts, &launch);
    sl_gpu_launch(gpu, SL_KERNEL_channel_final_sums, tile_count, &launch);
}

sl_op sl_make_bias_gradient_op(const sl_conv *conv)
{
    size_t pixel_count = (size_t)conv->batch * conv->h.out * conv->w.out;
    return (sl_op){.kind = SL_OP_AFFINE_SUMS,
                   .affine = {.outer = pixel_count, .channels = (size_t)conv->out_channels, .inner = 1}};
}

size_t sl_gpu_get_bias_gradient_scratch_size(const sl_op *op, const sl_device *device)
{
    sl_op sums = sl_make_bias_gradient_op(&op->conv);
    return op->out[1] ? get_channel_sums_scratch_size(&sums, device) : 0;
}

void sl_gpu_run_bias_gradient(const sl_call *call)
{
    sl_op sums = sl_make_bias_gradient_op(&call->op->conv);
    if (call->out[1])
        run_channel_sums(&(sl_call){
            &sums, call->device, {call->in[0]}, {nullptr, call->out[1]}, .scratch = call->scratch});
}

/* For coalescing, adjacent threads should read adjacent values: channels if those are last, and otherwise
 * positions. */
static void launch_groups(sl_gpu *gpu, sl_cuda_kernel kernel, sl_launch launch, size_t channels, size_t inner)
{
    launch.parts = 1;
    while (inner < SL_LANES && launch.parts < SL_LANES && (size_t)launch.parts * 4 <= channels)
        launch.parts *= 2;
    sl_gpu_launch(gpu, kernel, sl_gpu_get_grid_size(gpu, (size_t)launch.count * launch.parts), &launch);
}

static void run_normalize(const sl_call *call)
{
    const sl_affine *affine = &call->op->affine;
    launch_groups(sl_gpu_make_current(call->device), SL_KERNEL_normalize,
                  sl_gpu_make_launch(call, affine->outer * affine->inner), affine->channels, affine->inner);
}

static size_t count_positions(const sl_op *op)
{
    return op->classes.outer * op->classes.inner;
}

static void launch_softmax_groups(const sl_call *call, sl_cuda_kernel kernel)
{
    launch_groups(sl_gpu_make_current(call->device), kernel,
                  sl_gpu_make_launch(call, count_positions(call->op)), call->op->classes.channels,
                  call->op->classes.inner);
}

static void run_softmax(const sl_call *call)
{
    launch_softmax_groups(call,
                          call->op->kind == SL_OP_SOFTMAX ? SL_KERNEL_softmax : SL_KERNEL_softmax_backward);
}

/* Holds the divisor, and then a value for each position. */
static size_t get_positions_scratch_size(const sl_op *op, const sl_device *)
{
    return (1 + count_positions(op)) * sizeof(float);
}

static void compute_divisor(const sl_call *call, const float *labels)
{
    sl_launch launch = {.op = *call->op,
                        .in = {labels},
                        .out = {call->scratch},
                        .count = (uint32_t)count_positions(call->op)};
    sl_gpu_launch(sl_gpu_make_current(call->device), SL_KERNEL_count_labels, 1, &launch);
}

static void run_softmax_loss(const sl_call *call)
{
    float *divisor = call->scratch;
    sl_call per_position = *call;
    per_position.out[0] = divisor + 1;
    compute_divisor(call, call->in[1]);
    launch_softmax_groups(&per_position, SL_KERNEL_softmax_losses);
    sl_launch total = {.in = {per_position.out[0], divisor},
                       .out = {call->out[0]},
                       .count = (uint32_t)count_positions(call->op)};
    sl_gpu_launch(call->device->state, SL_KERNEL_reduce_sum, 1, &total);
}

static void run_softmax_loss_backward(const sl_call *call)
{
    compute_divisor(call, call->in[2]);
    launch_softmax_groups(call, SL_KERNEL_softmax_loss_backward);
}

static void run_accuracy(const sl_call *call)
{
    sl_launch launch = sl_gpu_make_launch(call, count_positions(call->op));
    launch_softmax_groups(call, SL_KERNEL_top_k_hits);
    sl_gpu_launch(call->device->state, SL_KERNEL_accuracy,
                  1 + (call->out[1] ? call->op->classes.channels : 0), &launch);
}

static size_t get_sum_squares_scratch_size(const sl_op *op, const sl_device *device)
{
    return sl_gpu_get_grid_size(device->state, op->fill.count) * sizeof(float);
}

static void run_sum_squares(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_launch parts = {.in = {call->in[0]}, .out = {call->scratch}, .count = (uint32_t)call->op->fill.count};
    sl_launch total = {.in = {call->scratch},
                       .out = {call->out[0]},
                       .count = (uint32_t)sl_gpu_get_grid_size(gpu, parts.count)};
    sl_gpu_launch_elementwise(gpu, SL_KERNEL_partial_sum_squares, &parts);
    sl_gpu_launch(gpu, SL_KERNEL_reduce_sum, 1, &total);
}

#define CUDA_KERNEL(run_function, scratch_function)                                                          \
    SL_KERNELS(&(const sl_kernel){.name = "cuda", .scratch = (scratch_function), .run = (run_function)})
#define ELEMENTWISE CUDA_KERNEL(run_elementwise, nullptr)
#define SCALAR_OP CUDA_KERNEL(run_scalar_op, nullptr)

const sl_kernel_table sl_gpu_kernels = {
    [SL_OP_FILL] = ELEMENTWISE,
    [SL_OP_ADD] = ELEMENTWISE,
    [SL_OP_BINARY] = ELEMENTWISE,
    [SL_OP_MAXIMUM_BACKWARD] = ELEMENTWISE,
    [SL_OP_CONCAT] = ELEMENTWISE,
    [SL_OP_SLICE] = ELEMENTWISE,
    [SL_OP_PERMUTE] = ELEMENTWISE,
    [SL_OP_SUM] = SCALAR_OP,
    [SL_OP_TILE] = SCALAR_OP,
    [SL_OP_GATHER] = SCALAR_OP,
    [SL_OP_SCATTER] = SCALAR_OP,
    [SL_OP_TOP_K] = SCALAR_OP,
    [SL_OP_ONE_HOT] = SCALAR_OP,
    [SL_OP_NONZERO] = SCALAR_OP,
    [SL_OP_PRELU] = SCALAR_OP,
    [SL_OP_SAVE_STATE] = SCALAR_OP,
    [SL_OP_STOCHASTIC_POOL] = SCALAR_OP,
    [SL_OP_UNARY] = ELEMENTWISE,
    [SL_OP_UNARY_BACKWARD] = ELEMENTWISE,
    [SL_OP_DROPOUT] = ELEMENTWISE,
    [SL_OP_MATMUL] = SL_KERNELS(&sl_cublas_kernel),
    [SL_OP_CONV] = SL_KERNELS(&sl_gpu_depthwise, &sl_cudnn_kernel),
    [SL_OP_CONV_BACKWARD_DATA] = SL_KERNELS(&sl_gpu_depthwise, &sl_cudnn_kernel),
    [SL_OP_CONV_BACKWARD_WEIGHTS] = SL_KERNELS(&sl_gpu_depthwise_weights, &sl_cudnn_kernel),
    [SL_OP_POOL] = ELEMENTWISE,
    [SL_OP_POOL_BACKWARD] = ELEMENTWISE,
    [SL_OP_LRN] = ELEMENTWISE,
    [SL_OP_LRN_BACKWARD] = CUDA_KERNEL(run_elementwise, get_output_scratch_size),
    [SL_OP_MOMENTS] = CUDA_KERNEL(run_channel_sums, get_channel_sums_scratch_size),
    [SL_OP_LOAD_RUNNING_STATS] = ELEMENTWISE,
    [SL_OP_UPDATE_RUNNING_STATS] = ELEMENTWISE,
    [SL_OP_AFFINE] = CUDA_KERNEL(run_affine, nullptr),
    [SL_OP_AFFINE_SUMS] = CUDA_KERNEL(run_channel_sums, get_channel_sums_scratch_size),
    [SL_OP_AFFINE_BACKWARD] = CUDA_KERNEL(run_affine, nullptr),
    [SL_OP_NORMALIZE] = CUDA_KERNEL(run_normalize, nullptr),
    [SL_OP_NORMALIZE_BACKWARD] = CUDA_KERNEL(run_normalize, nullptr),
    [SL_OP_SOFTMAX] = CUDA_KERNEL(run_softmax, nullptr),
    [SL_OP_SOFTMAX_BACKWARD] = CUDA_KERNEL(run_softmax, nullptr),
    [SL_OP_SOFTMAX_LOSS] = CUDA_KERNEL(run_softmax_loss, get_positions_scratch_size),
    [SL_OP_SOFTMAX_LOSS_BACKWARD] = CUDA_KERNEL(run_softmax_loss_backward, get_positions_scratch_size),
    [SL_OP_ACCURACY] = CUDA_KERNEL(run_accuracy, get_positions_scratch_size),
    [SL_OP_MATCH] = SL_KERNELS(&sl_gpu_match),
    [SL_OP_MULTIBOX_LOSS] = SL_KERNELS(&sl_gpu_multibox_loss),
    [SL_OP_MULTIBOX_LOSS_BACKWARD] = SL_KERNELS(&sl_gpu_multibox_backward),
    [SL_OP_DETECT] = SL_KERNELS(&sl_gpu_detect),
    [SL_OP_SUM_SQUARES] = CUDA_KERNEL(run_sum_squares, get_sum_squares_scratch_size),
    [SL_OP_UPDATE] = ELEMENTWISE,
};
