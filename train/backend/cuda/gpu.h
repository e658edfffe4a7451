/* An open GPU. Its first error is sticky: later calls do nothing, and sl_device_synchronize() reports it. */
#ifndef SL_CUDA_GPU_H
#define SL_CUDA_GPU_H

#include "train/backend/cuda/cuda.h"
#include "train/backend/cuda/kernels/launch.h"

enum { SL_UPLOAD_SLOT_COUNT = 16, SL_UPLOAD_SLOT_BYTES = 4 << 20 };

/* Uploads use a ring buffer of these. */
typedef struct sl_upload_slot {
    sl_cu_event copied, consumed;
} sl_upload_slot;

typedef struct sl_gpu {
    sl_cuda_api api;
    sl_gpu_info info;
    sl_number_format format;
    bool deterministic;
    sl_status status;
    sl_error failure;

    int handle;
    sl_cu_context context;
    sl_cu_stream compute_stream, copy_stream;
    sl_cu_module module;
    sl_cu_function kernels[SL_CUDA_KERNEL_COUNT];

    sl_cu_event download_event;
    void *pinned;          /* SL_UPLOAD_SLOT_BYTES for each slot... */
    sl_cu_address staging; /* ...and as much on the device. */
    sl_upload_slot slots[SL_UPLOAD_SLOT_COUNT];
    unsigned next_slot;

    sl_cublas cublas;
    sl_cu_address cublas_workspace;
    sl_cudnn cudnn;
    struct sl_conv_plan *plans;
} sl_gpu;

/* Makes the device's context current on this thread. Every entry point of the backend calls this first. */
sl_gpu *sl_gpu_make_current(const sl_device *device);

bool sl_gpu_check(sl_gpu *gpu, const char *function, unsigned status);
/* Calls gpu->api.`call` unless an error has occurred. True if there is still no error. */
#define SL_GPU(gpu, call) (void)SL_GPU_OK(gpu, call)
#define SL_GPU_OK(gpu, call) ((gpu)->status == SL_OK && sl_gpu_check(gpu, #call, (gpu)->api.call))
sl_status sl_gpu_get_status(const sl_gpu *gpu, sl_error *err);

static inline sl_cu_address sl_gpu_to_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

static inline void *sl_gpu_to_pointer(sl_cu_address address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's pointers are numbers. */
    return (void *)(uintptr_t)address;
}

/* The kernel arguments for the call's op and operands, with `count` items. */
sl_launch sl_gpu_make_launch(const sl_call *call, size_t count);
void sl_gpu_launch(sl_gpu *gpu, sl_cuda_kernel kernel, size_t blocks, const sl_launch *launch);
/* Launches on `stream` instead of the compute stream. */
void sl_gpu_launch_on_stream(sl_gpu *gpu, sl_cu_stream stream, sl_cuda_kernel kernel, size_t blocks,
                             const sl_launch *launch);
/* Enough blocks for `threads` threads, or to fill the GPU. */
size_t sl_gpu_get_grid_size(const sl_gpu *gpu, size_t threads);
/* Launches one thread per item, up to the grid size limit. */
void sl_gpu_launch_elementwise(sl_gpu *gpu, sl_cuda_kernel kernel, const sl_launch *launch);
/* For a kernel that uses EACH_COLUMN. */
void sl_gpu_launch_by_column(sl_gpu *gpu, sl_cuda_kernel kernel, size_t row_length, sl_launch launch);

/* The epilogue of a cuBLAS or cuDNN call: adds `bias`, if any, to each row, and applies the op's ReLU.
 * `bf16_result` is NULL if the result is already in the call's output, and otherwise holds it. */
void sl_gpu_run_epilogue(const sl_call *call, const float *bias, size_t row_length, void *bf16_result);
/* The number of partial sums that a per-channel reduction gives each channel. */
size_t sl_gpu_count_channel_parts(const sl_gpu *gpu, const sl_affine *affine);
/* For SL_OP_CONV_BACKWARD_WEIGHTS. The last two do nothing if the op has no bias gradient. */
sl_op sl_make_bias_gradient_op(const sl_conv *conv);
size_t sl_gpu_get_bias_gradient_scratch_size(const sl_op *op, const sl_device *device);
void sl_gpu_run_bias_gradient(const sl_call *call);
extern const sl_kernel sl_gpu_depthwise, sl_gpu_depthwise_weights;
extern const sl_kernel_table sl_gpu_kernels;

extern const sl_memory_ops sl_gpu_memory;
void sl_gpu_open_transfers(sl_gpu *gpu);
void sl_gpu_close_transfers(sl_gpu *gpu);

extern const sl_kernel sl_cublas_kernel;
void sl_cublas_open(sl_gpu *gpu);
void sl_cublas_close(sl_gpu *gpu);

extern const sl_kernel sl_gpu_match, sl_gpu_multibox_loss, sl_gpu_multibox_backward, sl_gpu_detect;

sl_status sl_gpu_replay(sl_device *device, sl_launch_sequence *sequence, sl_error *err);
void sl_gpu_release_sequence(sl_device *device, sl_launch_sequence *sequence);

#endif
