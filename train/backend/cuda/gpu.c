/* Opening and closing a GPU, and launching our kernels on it. */
#include "train/backend/cuda/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "common/platform/cpu.h"
#include "common/platform/thread.h"
#include "train/backend/cuda/compile.h"
#include "train/backend/cuda/cudnn.h"

enum { MIN_ARCHITECTURE = 70, MIN_TF32_ARCHITECTURE = 80, BLOCKS_PER_SM = 16 };
enum { ROWS_PER_THREAD = 4 }; /* Enough to amortize loading a column's coefficients. */

bool sl_gpu_check(sl_gpu *gpu, const char *function, unsigned status)
{
    if (status && gpu->status == SL_OK) {
        sl_cuda_format_error(&gpu->api, function, status, &gpu->failure);
        gpu->status = SL_IO;
    }
    return gpu->status == SL_OK;
}

sl_status sl_gpu_get_status(const sl_gpu *gpu, sl_error *err)
{
    if (gpu->status != SL_OK)
        *err = gpu->failure;
    return gpu->status;
}

sl_gpu *sl_gpu_make_current(const sl_device *device)
{
    sl_gpu *gpu = device->state;
    sl_gpu_check(gpu, "cuCtxSetCurrent", gpu->api.cuCtxSetCurrent(gpu->context));
    return gpu;
}

sl_launch sl_gpu_make_launch(const sl_call *call, size_t count)
{
    sl_launch launch = {.op = *call->op, .scratch = call->scratch, .count = (uint32_t)count};
    memcpy(launch.in, call->in, sizeof launch.in);
    memcpy(launch.out, call->out, sizeof launch.out);
    return launch;
}

void sl_gpu_launch_on_stream(sl_gpu *gpu, sl_cu_stream stream, sl_cuda_kernel kernel, size_t blocks,
                             const sl_launch *launch)
{
    void *arguments[] = {(void *)launch};
    if (blocks)
        SL_GPU(gpu, cuLaunchKernel(gpu->kernels[kernel], (unsigned)blocks, 1, 1, SL_BLOCK, 1, 1, 0, stream,
                                   arguments, nullptr));
}

void sl_gpu_launch(sl_gpu *gpu, sl_cuda_kernel kernel, size_t blocks, const sl_launch *launch)
{
    sl_gpu_launch_on_stream(gpu, gpu->compute_stream, kernel, blocks, launch);
}

size_t sl_gpu_get_grid_size(const sl_gpu *gpu, size_t threads)
{
    return SL_MIN(SL_DIV_UP(threads, SL_BLOCK), (size_t)gpu->info.sm_count * BLOCKS_PER_SM);
}

static uint32_t get_width(const sl_launch *launch)
{
    return launch->vectorized ? SL_VECTOR_WIDTH : 1;
}

void sl_gpu_launch_elementwise(sl_gpu *gpu, sl_cuda_kernel kernel, const sl_launch *launch)
{
    sl_gpu_launch(gpu, kernel, sl_gpu_get_grid_size(gpu, launch->count / get_width(launch)), launch);
}

void sl_gpu_launch_by_column(sl_gpu *gpu, sl_cuda_kernel kernel, size_t row_length, sl_launch launch)
{
    size_t column_count = row_length / get_width(&launch), row_count = launch.count / row_length;
    size_t thread_count =
        sl_gpu_get_grid_size(gpu, SL_DIV_UP(row_count, ROWS_PER_THREAD) * column_count) * SL_BLOCK;
    launch.period = (uint32_t)row_length;
    launch.parts = (uint32_t)SL_MAX(SL_MIN(thread_count / column_count, row_count), 1);
    sl_gpu_launch(gpu, kernel, sl_gpu_get_grid_size(gpu, launch.parts * column_count), &launch);
}

static sl_status check_architecture(const sl_gpu *gpu, sl_error *err)
{
    int needed = gpu->format == SL_FP32 ? MIN_ARCHITECTURE : MIN_TF32_ARCHITECTURE;
    if (gpu->info.architecture >= needed)
        return SL_OK;
    return sl_fail(err, SL_UNSUPPORTED,
                   "%s has compute capability %d.%d, below the %d.0 that is needed; use %s", gpu->info.name,
                   gpu->info.architecture / 10, gpu->info.architecture % 10, needed / 10,
                   gpu->info.architecture < MIN_ARCHITECTURE ? "the CPU" : "--precision fp32");
}

static sl_status load_kernels(sl_gpu *gpu, sl_error *err)
{
#define KERNEL_NAME(name) "sl_kernel_" #name,
    static const char *const names[] = {SL_CUDA_KERNELS(KERNEL_NAME)};
    sl_buffer image = {0};
    /* Of several ranks in one process, the first compiles and the rest read the cache. */
    static sl_mutex compile_mutex = SL_MUTEX_INIT;
    sl_mutex_lock(&compile_mutex);
    sl_status status = sl_cuda_compile_cached(&gpu->api, gpu->info.architecture, &image, err);
    sl_mutex_unlock(&compile_mutex);
    if (status == SL_OK)
        SL_GPU(gpu, cuModuleLoadData(&gpu->module, image.data));
    sl_buffer_free(&image);
    SL_TRY(status);
    for (size_t i = 0; i < SL_COUNT(names); i++)
        SL_GPU(gpu, cuModuleGetFunction(&gpu->kernels[i], gpu->module, names[i]));
    return sl_gpu_get_status(gpu, err);
}

/* cuBLAS and cuDNN use the primary context. It is made current before anything is created. */
static sl_status initialize_gpu(sl_device *device, int index, sl_error *err)
{
    sl_gpu *gpu = device->state;
    SL_TRY(sl_gpu_describe(index, &gpu->info, err));
    SL_TRY(check_architecture(gpu, err));
    for (sl_cuda_library library = SL_DRIVER; library < SL_CUDA_LIBRARY_COUNT; library++)
        SL_TRY(sl_cuda_load(&gpu->api, library, err));
    SL_CUDA_TRY(&gpu->api, cuDeviceGet(&gpu->handle, index), err);
    SL_CUDA_TRY(&gpu->api, cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle), err);
    sl_gpu_make_current(device);
    SL_GPU(gpu, cuStreamCreate(&gpu->compute_stream, SL_CU_STREAM_NON_BLOCKING));
    SL_TRY(load_kernels(gpu, err));
    sl_gpu_open_transfers(gpu);
    sl_cublas_open(gpu);
    return sl_cudnn_open(device, err);
}

static void close_gpu(sl_device *device)
{
    sl_gpu *gpu = device->state;
    if (gpu->context) {
        sl_gpu_make_current(device);
        if (gpu->compute_stream)
            gpu->api.cuStreamSynchronize(gpu->compute_stream);
        sl_cudnn_close(device);
        sl_cublas_close(gpu);
        sl_gpu_close_transfers(gpu);
        if (gpu->module)
            gpu->api.cuModuleUnload(gpu->module);
        if (gpu->compute_stream)
            gpu->api.cuStreamDestroy_v2(gpu->compute_stream);
        gpu->api.cuCtxSetCurrent(nullptr);
        gpu->api.cuDevicePrimaryCtxRelease_v2(gpu->handle);
    }
    free(gpu);
}

static sl_status open_gpu(const sl_device_options *options, sl_device *device, sl_error *err)
{
    sl_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return sl_fail_memory(err);
    gpu->format = options->format;
    gpu->deterministic = options->deterministic;
    device->state = gpu;
    device->threads = options->threads ? options->threads : sl_cpu_get_core_count();
    sl_status status = initialize_gpu(device, options->gpu, err);
    if (status != SL_OK)
        close_gpu(device);
    return status;
}

const sl_backend sl_backend_cuda = {.name = "cuda",
                                    .open = open_gpu,
                                    .close = close_gpu,
                                    .memory = &sl_gpu_memory,
                                    .kernels = &sl_gpu_kernels,
                                    .replay = sl_gpu_replay,
                                    .release_sequence = sl_gpu_release_sequence,
                                    .query = &sl_cuda_query_ops,
                                    .collectives = &sl_cuda_collective_ops};
