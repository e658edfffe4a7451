/* All-reduce between GPUs: every call to NCCL. */
#include "train/backend/cuda/collectives.h"
#include "train/backend/cuda/gpu.h"

enum { MIN_NCCL_VERSION = 21000, BF16_BUFFER_BYTES = SL_GPU_COMM_VALUES * sizeof(uint16_t) };

sl_status sl_nccl_load(sl_gpu_comm *comm, sl_error *err)
{
    int version;
    sl_cuda_api *api = &sl_gpu_make_current(comm->device)->api;
    SL_TRY(sl_cuda_load(api, SL_NCCL, err));
    SL_CUDA_TRY(api, ncclGetVersion(&version), err);
    return version >= MIN_NCCL_VERSION
               ? SL_OK
               : sl_fail(err, SL_UNSUPPORTED, "NCCL is too old; install 2.10 or later");
}

sl_status sl_nccl_create_id(sl_gpu_comm *comm, sl_nccl_id *id, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    SL_GPU(gpu, ncclGetUniqueId(id));
    return sl_gpu_get_status(gpu, err);
}

/* Allocates now, since a later allocation may wait for the GPU, and so for NCCL. */
sl_status sl_nccl_init_rank(sl_gpu_comm *comm, const sl_nccl_id *id, int rank, int ranks, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    sl_nccl communicator;
    comm->ranks = ranks;
    SL_GPU(gpu, cuMemAlloc_v2(&comm->bf16_buffer, 2 * (size_t)BF16_BUFFER_BYTES));
    if (SL_GPU_OK(gpu, ncclCommInitRank(&communicator, ranks, *id, rank)))
        comm->nccl = communicator;
    return sl_gpu_get_status(gpu, err);
}

static void launch_on_comm_stream(sl_gpu *gpu, const sl_gpu_comm *comm, sl_cuda_kernel kernel,
                                  const sl_launch *launch)
{
    sl_gpu_launch_on_stream(gpu, comm->stream, kernel, sl_gpu_get_grid_size(gpu, launch->count), launch);
}

/* NCCL would round each partial sum to bfloat16. So it only exchanges the slices, and our kernel adds
 * them. */
static void all_reduce_bfloat16(sl_gpu *gpu, const sl_gpu_comm *comm, float *values, uint32_t count)
{
    uint32_t ranks = (uint32_t)comm->ranks, slice = SL_DIV_UP(count, ranks);
    size_t bytes = slice * sizeof(uint16_t);
    char *full = sl_gpu_to_pointer(comm->bf16_buffer), *parts = full + BF16_BUFFER_BYTES;
    launch_on_comm_stream(gpu, comm, SL_KERNEL_to_bfloat16,
                          &(sl_launch){.in = {values}, .scratch = full, .count = count});
    if (!SL_GPU_OK(gpu, ncclGroupStart()))
        return;
    for (int rank = 0; rank < comm->ranks; rank++) {
        SL_GPU(gpu, ncclSend(full + rank * bytes, bytes, SL_ncclUint8, rank, comm->nccl, comm->stream));
        SL_GPU(gpu, ncclRecv(parts + rank * bytes, bytes, SL_ncclUint8, rank, comm->nccl, comm->stream));
    }
    sl_gpu_check(gpu, "ncclGroupEnd", gpu->api.ncclGroupEnd());
    launch_on_comm_stream(gpu, comm, SL_KERNEL_mean_bfloat16,
                          &(sl_launch){.scratch = parts, .count = slice, .parts = ranks});
    SL_GPU(gpu, ncclAllGather(parts, full, bytes, SL_ncclUint8, comm->nccl, comm->stream));
    launch_on_comm_stream(gpu, comm, SL_KERNEL_bias_relu_epilogue,
                          &(sl_launch){.out = {values}, .scratch = full, .count = count});
}

sl_status sl_nccl_start_all_reduce(sl_gpu_comm *comm, size_t event, float *values, size_t count,
                                   bool in_bfloat16, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    size_t max_count = SL_GPU_COMM_VALUES - SL_GPU_COMM_VALUES % (size_t)comm->ranks;
    SL_GPU(gpu, cuStreamWaitEvent(comm->stream, comm->events[event], 0));
    if (in_bfloat16)
        for (size_t done = 0; done < count; done += max_count)
            all_reduce_bfloat16(gpu, comm, values + done, (uint32_t)SL_MIN(count - done, max_count));
    else
        SL_GPU(gpu,
               ncclAllReduce(values, values, count, SL_ncclFloat32, SL_ncclAvg, comm->nccl, comm->stream));
    return sl_gpu_get_status(gpu, err);
}

sl_status sl_nccl_test(sl_gpu_comm *comm, bool *done, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    unsigned status = gpu->api.cuStreamQuery(comm->stream);
    *done = status != SL_CUDA_ERROR_NOT_READY;
    if (*done)
        sl_gpu_check(gpu, "cuStreamQuery", status);
    /* The stream also completes when NCCL fails. */
    if (SL_GPU_OK(gpu, ncclCommGetAsyncError(comm->nccl, &status)))
        sl_gpu_check(gpu, "ncclCommGetAsyncError", status);
    return sl_gpu_get_status(gpu, err);
}

/* Aborts even after success, since ncclCommDestroy() may wait for ranks that have failed. */
void sl_nccl_abort(sl_gpu_comm *comm)
{
    if (!comm->nccl)
        return;
    sl_gpu_make_current(comm->device)->api.ncclCommAbort(comm->nccl);
    comm->nccl = nullptr;
}
