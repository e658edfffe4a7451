#include "train/backend/cuda/collectives.h"

#include <stdlib.h>

#include "train/backend/cuda/gpu.h"

static sl_status open_comm(sl_device *device, sl_gpu_comm **comm, sl_gpu_uuid *uuid, sl_error *err)
{
    sl_gpu_comm *created = *comm = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    created->device = device;
    sl_gpu *gpu = sl_gpu_make_current(device);
    SL_GPU(gpu, cuDeviceGetUuid_v2((sl_cu_uuid)uuid, gpu->handle));
    SL_GPU(gpu, cuStreamCreate(&created->stream, SL_CU_STREAM_NON_BLOCKING));
    for (size_t i = 0; i < SL_GPU_COMM_EVENTS; i++)
        SL_GPU(gpu, cuEventCreate(&created->events[i], SL_CU_EVENT_DISABLE_TIMING));
    return sl_gpu_get_status(gpu, err);
}

static void close_comm(sl_gpu_comm *comm)
{
    if (comm->stream) {
        const sl_cuda_api *api = &sl_gpu_make_current(comm->device)->api;
        api->cuStreamSynchronize(comm->stream);
        for (size_t i = 0; i < SL_GPU_COMM_EVENTS && comm->events[i]; i++)
            api->cuEventDestroy_v2(comm->events[i]);
        if (comm->pinned)
            api->cuMemFreeHost(comm->pinned);
        if (comm->bf16_buffer)
            api->cuMemFree_v2(comm->bf16_buffer);
        api->cuStreamDestroy_v2(comm->stream);
    }
    free(comm);
}

static void record_event(sl_gpu_comm *comm, size_t event)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    SL_GPU(gpu, cuEventRecord(comm->events[event], gpu->compute_stream));
}

static sl_status synchronize_comm(sl_gpu_comm *comm, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    SL_GPU(gpu, cuStreamSynchronize(comm->stream));
    return sl_gpu_get_status(gpu, err);
}

static sl_status download_values(sl_gpu_comm *comm, size_t event, const float *values, size_t count,
                                 float **host_values, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    if (!comm->pinned) {
        void *pinned = nullptr;
        SL_GPU(gpu, cuMemHostAlloc(&pinned, SL_GPU_COMM_VALUES * sizeof *values, 0));
        comm->pinned = pinned;
    }
    SL_GPU(gpu, cuStreamWaitEvent(comm->stream, comm->events[event], 0));
    SL_GPU(gpu, cuMemcpyDtoHAsync_v2(comm->pinned, sl_gpu_to_address(values), count * sizeof *values,
                                     comm->stream));
    *host_values = comm->pinned;
    return synchronize_comm(comm, err);
}

static void start_upload(sl_gpu_comm *comm, float *values, size_t count)
{
    sl_gpu *gpu = sl_gpu_make_current(comm->device);
    SL_GPU(gpu, cuMemcpyHtoDAsync_v2(sl_gpu_to_address(values), comm->pinned, count * sizeof *values,
                                     comm->stream));
}

const sl_collective_ops sl_cuda_collective_ops = {
    .open = open_comm,
    .close = close_comm,
    .record_event = record_event,
    .download = download_values,
    .start_upload = start_upload,
    .synchronize = synchronize_comm,
    .load_nccl = sl_nccl_load,
    .create_nccl_id = sl_nccl_create_id,
    .init_nccl_rank = sl_nccl_init_rank,
    .start_all_reduce = sl_nccl_start_all_reduce,
    .test_all_reduce = sl_nccl_test,
    .abort_nccl = sl_nccl_abort,
};
