#include "train/backend/backend.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/string_utils.h"
#include "common/platform/memory.h"

const sl_backend *const sl_backends[] = {
#ifdef __x86_64__
    &sl_backend_avx512, &sl_backend_avx2,
#endif
    &sl_backend_portable, &sl_backend_ref, nullptr};
const sl_backend *const sl_gpu_backend = &sl_backend_cuda;

bool sl_is_backend_available(const sl_backend *backend)
{
    return !backend->is_available || backend->is_available();
}

static void *alloc_host_memory(sl_device *, size_t bytes)
{
    return bytes < SIZE_MAX - SL_HOST_PADDING ? sl_pages_alloc(bytes + SL_HOST_PADDING) : nullptr;
}

static void release_host_memory(sl_device *, void *memory, size_t bytes)
{
    sl_pages_free(memory, bytes + SL_HOST_PADDING);
}

static void copy_host_memory(sl_device *, void *to, const void *from, size_t bytes)
{
    if (bytes)
        memcpy(to, from, bytes);
}

const sl_memory_ops sl_host_memory = {.alloc = alloc_host_memory,
                                      .release = release_host_memory,
                                      .upload = copy_host_memory,
                                      .download = copy_host_memory};

sl_status sl_device_open_backend(const sl_backend *backend, const sl_device_options *options,
                                 sl_device **device, sl_error *err)
{
    sl_device *created = malloc(sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    *created = (sl_device){
        .backend = backend, .threads = 1, .format = options->format, .no_winograd = options->no_winograd};
    sl_status status = backend->open ? backend->open(options, created, err) : SL_OK;
    if (status == SL_OK)
        *device = created;
    else
        free(created);
    return status;
}

void sl_device_close(sl_device *device)
{
    if (device && device->backend->close)
        device->backend->close(device);
    free(device);
}

sl_status sl_device_alloc(sl_device *device, size_t bytes, void **memory, sl_error *err)
{
    *memory = device->backend->memory->alloc(device, bytes);
    if (*memory)
        return SL_OK;
    SL_TRY(sl_device_synchronize(device, err)); /* An earlier device error is the more likely cause. */
    device->failed_alloc_bytes = bytes;
    return sl_fail(err, SL_NO_MEMORY, "cannot allocate %s of memory; lower --batch-size and raise iter_size",
                   sl_format_size(bytes).text);
}

void sl_device_release(sl_device *device, void *memory, size_t bytes)
{
    if (memory)
        device->backend->memory->release(device, memory, bytes);
}

void sl_upload(sl_device *device, void *to, const void *from, size_t bytes)
{
    device->backend->memory->upload(device, to, from, bytes);
}

void sl_upload_parameters(sl_device *device, void *to, const void *from, size_t bytes)
{
    device->parameter_version++;
    sl_upload(device, to, from, bytes);
}

sl_status sl_download(sl_device *device, void *to, const void *from, size_t bytes, sl_error *err)
{
    device->backend->memory->download(device, to, from, bytes);
    return sl_device_synchronize(device, err);
}

sl_status sl_device_synchronize(sl_device *device, sl_error *err)
{
    return device->backend->memory->synchronize ? device->backend->memory->synchronize(device, err) : SL_OK;
}

void sl_device_record_event(sl_device *device)
{
    if (device->backend->memory->record_event)
        device->backend->memory->record_event(device);
}

sl_status sl_download_after_event(sl_device *device, void *to, const void *from, size_t bytes, sl_error *err)
{
    const sl_memory_ops *memory = device->backend->memory;
    return memory->record_event ? memory->download_after_event(device, to, from, bytes, err)
                                : sl_download(device, to, from, bytes, err);
}

const sl_kernel *sl_device_select_kernel(const sl_device *device, const sl_op *op)
{
    for (const sl_kernel *const *candidate = (*device->backend->kernels)[op->kind]; candidate && *candidate;
         candidate++)
        if (!((*candidate)->winograd && device->no_winograd) &&
            (!(*candidate)->accepts || (*candidate)->accepts(op)) &&
            (!(*candidate)->is_preferred || (*candidate)->is_preferred(op)))
            return *candidate;
    return nullptr;
}
