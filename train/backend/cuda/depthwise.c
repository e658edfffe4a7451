/* Launches the 3x3 depthwise kernels. They are bound by memory bandwidth, so they fuse the bias and ReLU. */
#include "train/backend/cuda/gpu.h"

static bool is_3x3_window(const sl_window *window)
{
    return window->kernel == 3 && window->stride <= 2;
}

static bool is_3x3_depthwise(const sl_op *op)
{
    const sl_conv *conv = &op->conv;
    return conv->groups == conv->channels && conv->groups == conv->out_channels &&
           conv->channels % SL_VECTOR_WIDTH == 0 && is_3x3_window(&conv->h) && is_3x3_window(&conv->w);
}

static void run_depthwise(const sl_call *call)
{
    sl_launch launch = sl_gpu_make_launch(call, sl_op_get_sizes(call->op).out[0]);
    launch.vectorized = true;
    sl_gpu_launch_by_column(sl_gpu_make_current(call->device),
                            call->op->kind == SL_OP_CONV ? SL_KERNEL_depthwise_forward
                                                         : SL_KERNEL_depthwise_backward_data,
                            (size_t)call->op->conv.channels, launch);
}

const sl_kernel sl_gpu_depthwise = {.name = "depthwise", .accepts = is_3x3_depthwise, .run = run_depthwise};

static size_t get_weight_gradient_scratch_size(const sl_op *op, const sl_device *device)
{
    sl_affine dy = sl_make_bias_gradient_op(&op->conv).affine;
    size_t bytes =
        sl_gpu_count_channel_parts(device->state, &dy) * dy.channels * SL_DEPTHWISE_TAPS * sizeof(float);
    return SL_MAX(bytes, sl_gpu_get_bias_gradient_scratch_size(op, device));
}

static void run_weight_gradient(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_affine dy = sl_make_bias_gradient_op(&call->op->conv).affine;
    if (call->out[0]) {
        sl_launch launch = sl_gpu_make_launch(call, dy.outer);
        launch.vectorized = true;
        launch.parts = (uint32_t)sl_gpu_count_channel_parts(gpu, &dy);
        sl_gpu_launch(gpu, SL_KERNEL_depthwise_weight_partial_sums,
                      SL_DIV_UP(dy.channels, SL_LANES) * launch.parts, &launch);
        launch.count = (uint32_t)dy.channels * SL_DEPTHWISE_TAPS;
        sl_gpu_launch(gpu, SL_KERNEL_depthwise_weight_final_sums, SL_DIV_UP(launch.count, SL_LANES), &launch);
    }
    sl_gpu_run_bias_gradient(call);
}

const sl_kernel sl_gpu_depthwise_weights = {.name = "depthwise",
                                            .accepts = is_3x3_depthwise,
                                            .scratch = get_weight_gradient_scratch_size,
                                            .run = run_weight_gradient};
