/* Launches the kernels of the detection ops. */
#include "train/backend/cuda/gpu.h"

enum { COUNTING_BLOCKS = 32, MAX_DETECT_BLOCKS = 256 };

static size_t count_match_blocks(const sl_multibox *settings)
{
    return (size_t)settings->heads.batch * (size_t)sl_match_count_rounds(settings);
}

static size_t get_match_scratch_size(const sl_op *op, const sl_device *)
{
    const sl_multibox *settings = &op->multibox;
    return count_match_blocks(settings) * ((size_t)settings->heads.priors * SL_BYTES_PER_PRIOR +
                                           (size_t)settings->box_rows * SL_BYTES_PER_ROW);
}

static void run_match(const sl_call *call)
{
    sl_launch launch = sl_gpu_make_launch(call, 0);
    sl_gpu_launch(sl_gpu_make_current(call->device), SL_KERNEL_match, count_match_blocks(&call->op->multibox),
                  &launch);
}

const sl_kernel sl_gpu_match = {.name = "cuda", .scratch = get_match_scratch_size, .run = run_match};

static size_t count_batch_priors(const sl_heads *heads)
{
    return (size_t)heads->batch * (size_t)heads->priors;
}

/* Holds the per-block counts of positives, and then the partial losses. */
static size_t get_multibox_scratch_size(const sl_op *op, const sl_device *device)
{
    return (COUNTING_BLOCKS + sl_gpu_get_grid_size(device->state, count_batch_priors(&op->multibox.heads))) *
           sizeof(float);
}

/* Returns the launch for a kernel that uses the counts. */
static sl_launch count_positives(sl_gpu *gpu, const sl_call *call)
{
    sl_launch launch = sl_gpu_make_launch(call, sl_op_get_sizes(call->op).in[4]);
    launch.parts = (uint32_t)SL_MIN(sl_gpu_get_grid_size(gpu, launch.count), COUNTING_BLOCKS);
    sl_gpu_launch(gpu, SL_KERNEL_count_positives, launch.parts, &launch);
    launch.count = (uint32_t)count_batch_priors(&call->op->multibox.heads);
    return launch;
}

static void run_loss(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_launch parts = count_positives(gpu, call);
    parts.out[0] = (float *)call->scratch + COUNTING_BLOCKS;
    sl_launch total = {.in = {parts.out[0]},
                       .out = {call->out[0]},
                       .count = (uint32_t)sl_gpu_get_grid_size(gpu, parts.count)};
    sl_gpu_launch_elementwise(gpu, SL_KERNEL_multibox_losses, &parts);
    sl_gpu_launch(gpu, SL_KERNEL_reduce_sum, 1, &total);
}

static void run_backward(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    sl_op_sizes sizes = sl_op_get_sizes(call->op);
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        if (call->out[i])
            SL_GPU(gpu, cuMemsetD8Async(sl_gpu_to_address(call->out[i]), 0, sizes.out[i] * sizeof(float),
                                        gpu->compute_stream));
    sl_launch launch = count_positives(gpu, call);
    sl_gpu_launch_elementwise(gpu, SL_KERNEL_multibox_backward, &launch);
}

const sl_kernel sl_gpu_multibox_loss = {
    .name = "cuda", .scratch = get_multibox_scratch_size, .run = run_loss};
const sl_kernel sl_gpu_multibox_backward = {
    .name = "cuda", .scratch = get_multibox_scratch_size, .run = run_backward};

/* The scratch space holds the NMS survivors, and then either kernel's workspace. */
typedef struct detection_plan {
    size_t pairs, blocks, survivors_in_class, survivor_bytes, work_bytes;
} detection_plan;

static detection_plan plan_detection(const sl_detect *settings)
{
    const sl_heads *heads = &settings->heads;
    int max_survivors = SL_MIN(heads->priors, settings->keep_top_k), top_k = settings->nms.top_k;
    detection_plan plan = {.pairs = (size_t)heads->batch * (size_t)heads->classes,
                           .survivors_in_class =
                               (size_t)(top_k < 0 ? max_survivors : SL_MIN(max_survivors, top_k))};
    plan.blocks = SL_MIN(plan.pairs, MAX_DETECT_BLOCKS);
    plan.survivor_bytes = SL_ROUND_UP(plan.pairs * plan.survivors_in_class * sizeof(uint64_t), 64);
    plan.work_bytes = SL_MAX(plan.blocks * (size_t)heads->priors * SL_BYTES_PER_PRIOR,
                             (size_t)heads->batch * (size_t)settings->keep_top_k * sizeof(uint64_t));
    return plan;
}

static size_t get_detect_scratch_size(const sl_op *op, const sl_device *)
{
    detection_plan plan = plan_detection(&op->detect);
    return plan.survivor_bytes + plan.work_bytes;
}

static void run_detect(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    detection_plan plan = plan_detection(&call->op->detect);
    sl_launch launch = sl_gpu_make_launch(call, plan.pairs);
    launch.parts = (uint32_t)plan.survivors_in_class;
    launch.out[1] = call->scratch;
    launch.scratch = (char *)call->scratch + plan.survivor_bytes;
    sl_gpu_launch(gpu, SL_KERNEL_detect_class, plan.blocks, &launch);
    sl_gpu_launch(gpu, SL_KERNEL_detect_image, (size_t)call->op->detect.heads.batch, &launch);
}

const sl_kernel sl_gpu_detect = {.name = "cuda", .scratch = get_detect_scratch_size, .run = run_detect};
