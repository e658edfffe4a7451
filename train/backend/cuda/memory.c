/* Device memory, and copies to and from it.
 *
 * An upload goes through a slot of pinned memory. A large one is copied to the slot's device staging buffer
 * on the copy stream, overlapping with kernels; the compute stream then copies it to its destination, in
 * order. */
#include <string.h>

#include "train/backend/cuda/gpu.h"

enum { MAX_DIRECT_UPLOAD_BYTES = 16 << 10 };

void sl_gpu_open_transfers(sl_gpu *gpu)
{
    size_t bytes = (size_t)SL_UPLOAD_SLOT_COUNT * SL_UPLOAD_SLOT_BYTES;
    SL_GPU(gpu, cuStreamCreate(&gpu->copy_stream, SL_CU_STREAM_NON_BLOCKING));
    SL_GPU(gpu, cuEventCreate(&gpu->download_event, SL_CU_EVENT_DISABLE_TIMING));
    SL_GPU(gpu, cuMemHostAlloc(&gpu->pinned, bytes, 0));
    SL_GPU(gpu, cuMemAlloc_v2(&gpu->staging, bytes));
    for (sl_upload_slot *slot = gpu->slots; slot < gpu->slots + SL_UPLOAD_SLOT_COUNT; slot++) {
        SL_GPU(gpu, cuEventCreate(&slot->copied, SL_CU_EVENT_DISABLE_TIMING));
        SL_GPU(gpu, cuEventCreate(&slot->consumed, SL_CU_EVENT_DISABLE_TIMING));
    }
}

static void destroy_event(const sl_gpu *gpu, sl_cu_event event)
{
    if (event)
        gpu->api.cuEventDestroy_v2(event);
}

void sl_gpu_close_transfers(sl_gpu *gpu)
{
    if (!gpu->copy_stream)
        return;
    gpu->api.cuStreamSynchronize(gpu->copy_stream);
    for (sl_upload_slot *slot = gpu->slots; slot < gpu->slots + SL_UPLOAD_SLOT_COUNT; slot++) {
        destroy_event(gpu, slot->copied);
        destroy_event(gpu, slot->consumed);
    }
    destroy_event(gpu, gpu->download_event);
    if (gpu->staging)
        gpu->api.cuMemFree_v2(gpu->staging);
    if (gpu->pinned)
        gpu->api.cuMemFreeHost(gpu->pinned);
    gpu->api.cuStreamDestroy_v2(gpu->copy_stream);
}

static void release_memory(sl_device *device, void *memory, size_t)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    sl_gpu_check(gpu, "cuStreamSynchronize", gpu->api.cuStreamSynchronize(gpu->compute_stream));
    sl_gpu_check(gpu, "cuMemFree", gpu->api.cuMemFree_v2(sl_gpu_to_address(memory)));
}

/* An out-of-memory error is not sticky, since a smaller request may fit. */
static void *alloc_memory(sl_device *device, size_t bytes)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    if (gpu->status != SL_OK || bytes > gpu->info.memory)
        return nullptr;
    sl_cu_address address;
    bytes = SL_MAX(bytes, 1);
    unsigned status = gpu->api.cuMemAlloc_v2(&address, bytes);
    if (status == SL_CUDA_ERROR_OUT_OF_MEMORY || !sl_gpu_check(gpu, "cuMemAlloc", status))
        return nullptr;
    if (SL_GPU_OK(gpu, cuMemsetD8Async(address, 0, bytes, gpu->compute_stream)))
        return sl_gpu_to_pointer(address);
    release_memory(device, sl_gpu_to_pointer(address), bytes);
    return nullptr;
}

static size_t get_free_bytes(sl_device *device)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    size_t available, total;
    return SL_GPU_OK(gpu, cuMemGetInfo_v2(&available, &total)) ? available : 0;
}

/* Copies at most one slot to `to`, or to the staging buffer if that is 0, before the compute stream's next
 * work. Returns the destination. The slot is in use until advance_slot(). */
static sl_cu_address upload_through_slot(sl_gpu *gpu, sl_cu_address to, const void *from, size_t bytes)
{
    const sl_upload_slot *slot = &gpu->slots[gpu->next_slot];
    size_t offset = (size_t)gpu->next_slot * SL_UPLOAD_SLOT_BYTES;
    if (!SL_GPU_OK(gpu, cuEventSynchronize(slot->consumed)))
        return 0;
    const void *pinned = memcpy((char *)gpu->pinned + offset, from, bytes);
    if (to) {
        SL_GPU(gpu, cuMemcpyHtoDAsync_v2(to, pinned, bytes, gpu->compute_stream));
        return to;
    }
    SL_GPU(gpu, cuMemcpyHtoDAsync_v2(gpu->staging + offset, pinned, bytes, gpu->copy_stream));
    SL_GPU(gpu, cuEventRecord(slot->copied, gpu->copy_stream));
    SL_GPU(gpu, cuStreamWaitEvent(gpu->compute_stream, slot->copied, 0));
    return gpu->staging + offset;
}

static void advance_slot(sl_gpu *gpu)
{
    SL_GPU(gpu, cuEventRecord(gpu->slots[gpu->next_slot].consumed, gpu->compute_stream));
    gpu->next_slot = (gpu->next_slot + 1) % SL_UPLOAD_SLOT_COUNT;
}

static void upload_memory(sl_device *device, void *to, const void *from, size_t bytes)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    for (size_t done = 0; done < bytes; done += SL_UPLOAD_SLOT_BYTES) {
        size_t length = SL_MIN(bytes - done, SL_UPLOAD_SLOT_BYTES);
        sl_cu_address destination = sl_gpu_to_address(to) + done;
        sl_cu_address copied_to = upload_through_slot(
            gpu, length <= MAX_DIRECT_UPLOAD_BYTES ? destination : 0, (const char *)from + done, length);
        if (copied_to != destination)
            SL_GPU(gpu, cuMemcpyDtoDAsync_v2(destination, copied_to, length, gpu->compute_stream));
        advance_slot(gpu);
    }
}

static void upload_bytes(sl_device *device, float *to, const sl_byte_batch *batch)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    sl_launch launch = {.in = {batch->mean}, .period = (uint32_t)batch->period, .scale = batch->scale};
    for (size_t done = 0; done < batch->count; done += SL_UPLOAD_SLOT_BYTES) {
        launch.count = (uint32_t)SL_MIN(batch->count - done, SL_UPLOAD_SLOT_BYTES);
        launch.phase = (uint32_t)(done % batch->period);
        launch.out[0] = to + done;
        launch.scratch = sl_gpu_to_pointer(upload_through_slot(gpu, 0, batch->bytes + done, launch.count));
        sl_gpu_launch_elementwise(gpu, SL_KERNEL_normalize_bytes, &launch);
        advance_slot(gpu);
    }
}

static void download_memory(sl_device *device, void *to, const void *from, size_t bytes)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    if (bytes)
        SL_GPU(gpu, cuMemcpyDtoHAsync_v2(to, sl_gpu_to_address(from), bytes, gpu->compute_stream));
}

static sl_status synchronize_device(sl_device *device, sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    SL_GPU(gpu, cuStreamSynchronize(gpu->compute_stream));
    return sl_gpu_get_status(gpu, err);
}

static void record_event(sl_device *device)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    SL_GPU(gpu, cuEventRecord(gpu->download_event, gpu->compute_stream));
}

static sl_status download_after_event(sl_device *device, void *to, const void *from, size_t bytes,
                                      sl_error *err)
{
    sl_gpu *gpu = sl_gpu_make_current(device);
    SL_GPU(gpu, cuStreamWaitEvent(gpu->copy_stream, gpu->download_event, 0));
    if (bytes)
        SL_GPU(gpu, cuMemcpyDtoHAsync_v2(to, sl_gpu_to_address(from), bytes, gpu->copy_stream));
    SL_GPU(gpu, cuStreamSynchronize(gpu->copy_stream));
    return sl_gpu_get_status(gpu, err);
}

const sl_memory_ops sl_gpu_memory = {.alloc = alloc_memory,
                                     .release = release_memory,
                                     .upload = upload_memory,
                                     .download = download_memory,
                                     .synchronize = synchronize_device,
                                     .upload_bytes = upload_bytes,
                                     .record_event = record_event,
                                     .download_after_event = download_after_event,
                                     .get_free_bytes = get_free_bytes};
