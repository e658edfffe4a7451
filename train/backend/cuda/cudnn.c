/* Every call to cuDNN. A convolution is planned when its scratch size is queried, before the arena takes the
 * memory that autotuning needs. */
#include "train/backend/cuda/cudnn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/store/checksum.h"
#include "train/backend/cuda/disk_cache.h"
#include "train/backend/cuda/gpu.h"

enum { MAX_ALGORITHMS = 32, MAX_WORKSPACE_BYTES = 1 << 30, WORKSPACE_DIVISOR = 16, SCRATCH_ALIGNMENT = 256 };

/* cuDNN's default is TF32 where the GPU has it. */
static const unsigned math_types[] = {
    [SL_FP32] = SL_CUDNN_FMA_MATH, [SL_TF32] = SL_CUDNN_DEFAULT_MATH, [SL_BF16] = SL_CUDNN_TENSOR_OP_MATH};

typedef struct sl_conv_plan {
    struct sl_conv_plan *next;
    sl_op_kind kind;
    sl_conv conv;
    sl_number_format format;
    sl_cudnn_descriptors descriptors;
    unsigned algorithm, math;
    size_t workspace_bytes;
    unsigned internal_error; /* It may be transient, so a deterministic run must not fall back to another
                                algorithm. */
} sl_conv_plan;

/* Calls the function `prefix`<direction>`suffix`, whose arguments are the descriptors and then the rest. */
#define CALL_FOR_DIRECTION(gpu, plan, prefix, suffix, ...)                                                   \
    ((plan)->kind == SL_OP_CONV ? (gpu)->api.prefix##Forward##suffix(                                        \
                                      (gpu)->cudnn, (plan)->descriptors.x, (plan)->descriptors.weights,      \
                                      (plan)->descriptors.conv, (plan)->descriptors.y, __VA_ARGS__)          \
     : (plan)->kind == SL_OP_CONV_BACKWARD_DATA                                                              \
         ? (gpu)->api.prefix##BackwardData##suffix((gpu)->cudnn, (plan)->descriptors.weights,                \
                                                   (plan)->descriptors.y, (plan)->descriptors.conv,          \
                                                   (plan)->descriptors.x, __VA_ARGS__)                       \
         : (gpu)->api.prefix##BackwardFilter##suffix((gpu)->cudnn, (plan)->descriptors.x,                    \
                                                     (plan)->descriptors.y, (plan)->descriptors.conv,        \
                                                     (plan)->descriptors.weights, __VA_ARGS__))

sl_short_text sl_cudnn_get_version(const sl_cuda_api *api)
{
    size_t number = api->cudnnGetVersion();
    sl_short_text version;
    snprintf(version.text, sizeof version.text, "%zu.%zu.%zu", number / 10000, number / 100 % 100,
             number % 100);
    return version;
}

sl_status sl_cudnn_create_descriptors(const sl_cuda_api *api, const sl_conv *conv, sl_number_format format,
                                      sl_cudnn_descriptors *descriptors, sl_error *err)
{
    const unsigned type = format == SL_BF16 ? SL_CUDNN_DATA_BFLOAT16 : SL_CUDNN_DATA_FLOAT,
                   layout = SL_CUDNN_TENSOR_NHWC;
    const sl_window *h = &conv->h, *w = &conv->w;
    const int expected[4] = {conv->batch, conv->out_channels, h->out, w->out};
    int actual[4];
    *descriptors = (sl_cudnn_descriptors){0};
    SL_CUDA_TRY(api, cudnnCreateTensorDescriptor(&descriptors->x), err);
    SL_CUDA_TRY(api, cudnnCreateTensorDescriptor(&descriptors->y), err);
    SL_CUDA_TRY(api, cudnnCreateFilterDescriptor(&descriptors->weights), err);
    SL_CUDA_TRY(api, cudnnCreateConvolutionDescriptor(&descriptors->conv), err);
    SL_CUDA_TRY(
        api,
        cudnnSetTensor4dDescriptor(descriptors->x, layout, type, conv->batch, conv->channels, h->in, w->in),
        err);
    SL_CUDA_TRY(api,
                cudnnSetTensor4dDescriptor(descriptors->y, layout, type, conv->batch, conv->out_channels,
                                           h->out, w->out),
                err);
    SL_CUDA_TRY(api,
                cudnnSetFilter4dDescriptor(descriptors->weights, type, layout, conv->out_channels,
                                           conv->channels / conv->groups, h->kernel, w->kernel),
                err);
    SL_CUDA_TRY(api,
                cudnnSetConvolution2dDescriptor(descriptors->conv, h->pad, w->pad, h->stride, w->stride,
                                                h->dilation, w->dilation, SL_CUDNN_CROSS_CORRELATION,
                                                SL_CUDNN_DATA_FLOAT),
                err);
    SL_CUDA_TRY(api, cudnnSetConvolutionGroupCount(descriptors->conv, conv->groups), err);
    SL_CUDA_TRY(api, cudnnSetConvolutionMathType(descriptors->conv, math_types[format]), err);
    SL_CUDA_TRY(api,
                cudnnGetConvolution2dForwardOutputDim(descriptors->conv, descriptors->x, descriptors->weights,
                                                      &actual[0], &actual[1], &actual[2], &actual[3]),
                err);
    if (memcmp(actual, expected, sizeof actual) == 0)
        return SL_OK;
    return sl_fail(err, SL_UNSUPPORTED, "cuDNN gives it an output of %d x %d instead of %d x %d; use the CPU",
                   actual[2], actual[3], h->out, w->out);
}

void sl_cudnn_free_descriptors(const sl_cuda_api *api, const sl_cudnn_descriptors *descriptors)
{
    if (descriptors->x)
        api->cudnnDestroyTensorDescriptor(descriptors->x);
    if (descriptors->y)
        api->cudnnDestroyTensorDescriptor(descriptors->y);
    if (descriptors->weights)
        api->cudnnDestroyFilterDescriptor(descriptors->weights);
    if (descriptors->conv)
        api->cudnnDestroyConvolutionDescriptor(descriptors->conv);
}

sl_status sl_cudnn_open(sl_device *device, sl_error *err)
{
    sl_gpu *gpu = device->state;
    SL_GPU(gpu, cudnnCreate(&gpu->cudnn));
    SL_GPU(gpu, cudnnSetStream(gpu->cudnn, gpu->compute_stream));
    return sl_gpu_get_status(gpu, err);
}

void sl_cudnn_close(sl_device *device)
{
    sl_gpu *gpu = device->state;
    while (gpu->plans) {
        sl_conv_plan *plan = gpu->plans;
        gpu->plans = plan->next;
        sl_cudnn_free_descriptors(&gpu->api, &plan->descriptors);
        free(plan);
    }
    if (gpu->cudnn)
        gpu->api.cudnnDestroy(gpu->cudnn);
}

/* The workspace limit depends only on the GPU model, so that a deterministic run's choice is independent of
 * free memory. */
static bool try_algorithm(const sl_gpu *gpu, sl_conv_plan *plan, unsigned algorithm, unsigned math)
{
    plan->algorithm = algorithm;
    plan->math = math;
    unsigned status = gpu->api.cudnnSetConvolutionMathType(plan->descriptors.conv, math);
    if (!status)
        status = CALL_FOR_DIRECTION(gpu, plan, cudnnGetConvolution, WorkspaceSize, algorithm,
                                    &plan->workspace_bytes);
    if (gpu->deterministic && status >= SL_CUDNN_STATUS_INTERNAL_ERROR)
        plan->internal_error = status;
    return !status && !plan->internal_error &&
           plan->workspace_bytes <= SL_MIN(gpu->info.memory / WORKSPACE_DIVISOR, MAX_WORKSPACE_BYTES);
}

/* A result's time and determinism hold for its own math type, and cuDNN also tries types other than ours.
 * Those less precise than the format allows are a last resort, and then run with our math type. */
static bool select_first_usable(const sl_gpu *gpu, sl_conv_plan *plan, const sl_cudnn_algo_perf *results,
                                int count, bool last_resort)
{
    unsigned math_type = math_types[plan->format];
    for (const sl_cudnn_algo_perf *result = results; result < results + count; result++) {
        bool allowed = result->mathType == math_type ||
                       (plan->format != SL_FP32 && result->mathType <= SL_CUDNN_TENSOR_OP_MATH);
        if (result->status == 0 && allowed != last_resort &&
            (!gpu->deterministic || result->determinism == SL_CUDNN_DETERMINISTIC) &&
            try_algorithm(gpu, plan, result->algo, allowed ? result->mathType : math_type))
            return true;
    }
    return false;
}

/* Uses cuDNN's benchmarks if `benchmark`, and otherwise its heuristics. */
static bool select_fastest(const sl_gpu *gpu, sl_conv_plan *plan, bool benchmark)
{
    sl_cudnn_algo_perf results[MAX_ALGORITHMS];
    int count = 0;
    if (gpu->api.cudnnSetConvolutionMathType(plan->descriptors.conv, math_types[plan->format]))
        return false;
    if (benchmark ? CALL_FOR_DIRECTION(gpu, plan, cudnnFindConvolution, Algorithm, MAX_ALGORITHMS, &count,
                                       (void *)results)
                  : CALL_FOR_DIRECTION(gpu, plan, cudnnGetConvolution, Algorithm_v7, MAX_ALGORITHMS, &count,
                                       (void *)results))
        return false;
    return select_first_usable(gpu, plan, results, count, false) ||
           select_first_usable(gpu, plan, results, count, true);
}

static bool autotune_cached(const sl_gpu *gpu, sl_conv_plan *plan)
{
    const size_t key_fields[] = {gpu->api.cudnnGetVersion(), plan->kind, plan->format,
                                 (size_t)gpu->info.sm_count};
    uint64_t key = sl_checksum_bytes((sl_bytes){(const uint8_t *)gpu->info.name, strlen(gpu->info.name)}, 0);
    key = sl_checksum_bytes((sl_bytes){(const uint8_t *)key_fields, sizeof key_fields}, key);
    key = sl_checksum_bytes((sl_bytes){(const uint8_t *)&plan->conv, sizeof plan->conv}, key);
    sl_buffer entry = {0};
    bool cached = sl_cuda_cache_read(key, &entry) && entry.size == 2 &&
                  try_algorithm(gpu, plan, entry.data[0], entry.data[1]);
    sl_buffer_free(&entry);
    if (cached)
        return true;
    if (!select_fastest(gpu, plan, true))
        return false;
    const uint8_t choice[] = {(uint8_t)plan->algorithm, (uint8_t)plan->math};
    sl_cuda_cache_write(key, (sl_bytes){choice, sizeof choice});
    return true;
}

/* Timings vary, so a deterministic run never benchmarks. Benchmarking also fails if the operands do not fit;
 * the arena allocation then gives the better message. */
static sl_status build_plan(const sl_gpu *gpu, sl_conv_plan *plan, sl_error *err)
{
    SL_TRY(sl_cudnn_create_descriptors(&gpu->api, &plan->conv, plan->format, &plan->descriptors, err));
    if ((!gpu->deterministic && autotune_cached(gpu, plan)) || select_fastest(gpu, plan, false))
        return SL_OK;
    if (plan->internal_error) {
        sl_cuda_format_error(&gpu->api, "cudnnGetConvolutionWorkspaceSize", plan->internal_error, err);
        return SL_IO;
    }
    return sl_fail(err, SL_UNSUPPORTED, "cuDNN has no algorithm for it; %s",
                   gpu->deterministic ? "leave out --deterministic" : "lower --batch-size, or use the CPU");
}

/* NULL after a failure. */
static const sl_conv_plan *get_or_create_plan(sl_gpu *gpu, const sl_op *op)
{
    if (gpu->status != SL_OK)
        return nullptr;
    for (const sl_conv_plan *plan = gpu->plans; plan; plan = plan->next)
        if (plan->kind == op->kind && memcmp(&plan->conv, &op->conv, sizeof op->conv) == 0)
            return plan;
    sl_conv_plan *plan = malloc(sizeof *plan);
    if (!plan) {
        gpu->status = sl_fail_memory(&gpu->failure);
        return nullptr;
    }
    *plan = (sl_conv_plan){.next = gpu->plans, .kind = op->kind, .conv = op->conv, .format = gpu->format};
    gpu->plans = plan;
    gpu->status = build_plan(gpu, plan, &gpu->failure);
    if (gpu->status == SL_UNSUPPORTED && plan->format == SL_BF16) { /* cuDNN has fewer algorithms for it. */
        sl_cudnn_free_descriptors(&gpu->api, &plan->descriptors);
        plan->format = SL_TF32;
        gpu->status = build_plan(gpu, plan, &gpu->failure);
    }
    if (gpu->status == SL_OK)
        return plan;
    sl_error_add_prefix(&gpu->failure, "%s of %d x %d x %d x %d by %d x %d",
                        sl_op_traits_table[op->kind].name, op->conv.batch, op->conv.channels, op->conv.h.in,
                        op->conv.w.in, op->conv.h.kernel, op->conv.w.kernel);
    return nullptr;
}

/* The scratch space holds bfloat16 copies of the two inputs and the result, if any, and then the workspace.
 */
typedef struct scratch_layout {
    size_t counts[3], offsets[3], workspace;
} scratch_layout;

static scratch_layout get_scratch_layout(const sl_conv_plan *plan, const sl_op *op)
{
    sl_op_sizes sizes = sl_op_get_sizes(op);
    scratch_layout layout = {.counts = {sizes.in[0], sizes.in[1], sizes.out[0]}};
    for (int i = 0; i < 3 && plan->format == SL_BF16; i++) {
        layout.offsets[i] = layout.workspace;
        layout.workspace += SL_ROUND_UP(layout.counts[i] * sizeof(uint16_t), SCRATCH_ALIGNMENT);
    }
    return layout;
}

static size_t get_conv_scratch_size(const sl_op *op, const sl_device *device)
{
    const sl_conv_plan *plan = op->out[0] ? get_or_create_plan(sl_gpu_make_current(device), op) : nullptr;
    size_t bytes = plan ? get_scratch_layout(plan, op).workspace + plan->workspace_bytes : 0;
    return SL_MAX(bytes, sl_gpu_get_bias_gradient_scratch_size(op, device));
}

static void call_cudnn(sl_gpu *gpu, const sl_conv_plan *plan, void *const *operands, void *workspace)
{
    const sl_cudnn_descriptors *s = &plan->descriptors;
    const float one = 1, zero = 0;
    if (plan->kind == SL_OP_CONV)
        SL_GPU(gpu, cudnnConvolutionForward(gpu->cudnn, &one, s->x, operands[0], s->weights, operands[1],
                                            s->conv, plan->algorithm, workspace, plan->workspace_bytes, &zero,
                                            s->y, operands[2]));
    else if (plan->kind == SL_OP_CONV_BACKWARD_DATA)
        SL_GPU(gpu, cudnnConvolutionBackwardData(gpu->cudnn, &one, s->weights, operands[1], s->y, operands[0],
                                                 s->conv, plan->algorithm, workspace, plan->workspace_bytes,
                                                 &zero, s->x, operands[2]));
    else
        SL_GPU(gpu, cudnnConvolutionBackwardFilter(gpu->cudnn, &one, s->x, operands[1], s->y, operands[0],
                                                   s->conv, plan->algorithm, workspace, plan->workspace_bytes,
                                                   &zero, s->weights, operands[2]));
}

static void run_plan(sl_gpu *gpu, const sl_conv_plan *plan, const sl_call *call)
{
    scratch_layout layout = get_scratch_layout(plan, call->op);
    bool uses_bf16 = plan->format == SL_BF16;
    void *operands[3] = {(void *)call->in[0], (void *)call->in[1], call->out[0]};
    for (int i = 0; i < 3 && uses_bf16; i++) {
        sl_launch conversion = {.in = {operands[i]},
                                .scratch = (char *)call->scratch + layout.offsets[i],
                                .count = (uint32_t)layout.counts[i],
                                .vectorized = layout.counts[i] % SL_VECTOR_WIDTH == 0};
        if (i < 2)
            sl_gpu_launch_elementwise(gpu, SL_KERNEL_to_bfloat16, &conversion);
        operands[i] = conversion.scratch;
    }
    call_cudnn(gpu, plan, operands, (char *)call->scratch + layout.workspace);
    sl_gpu_run_epilogue(call, call->in[2], (size_t)plan->conv.out_channels,
                        uses_bf16 ? operands[2] : nullptr);
}

static void run_conv(const sl_call *call)
{
    sl_gpu *gpu = sl_gpu_make_current(call->device);
    const sl_conv_plan *plan = call->out[0] ? get_or_create_plan(gpu, call->op) : nullptr;
    if (plan)
        run_plan(gpu, plan, call);
    sl_gpu_run_bias_gradient(call);
}

const sl_kernel sl_cudnn_kernel = {.name = "cudnn", .scratch = get_conv_scratch_size, .run = run_conv};
