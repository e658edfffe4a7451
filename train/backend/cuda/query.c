/* Queries GPUs and library versions. Creates no context. */
#include <stdio.h>

#include "train/backend/cuda/cuda.h"
#include "train/backend/cuda/cudnn.h"

static sl_status count_gpus(sl_cuda_api *api, int *count, sl_error *err)
{
    SL_TRY(sl_cuda_load(api, SL_DRIVER, err));
    SL_CUDA_TRY(api, cuInit(0), err);
    SL_CUDA_TRY(api, cuDeviceGetCount(count), err);
    return *count > 0
               ? SL_OK
               : sl_fail(err, SL_UNSUPPORTED, "NVIDIA's driver finds no GPU; check CUDA_VISIBLE_DEVICES");
}

static sl_status get_gpu_count(int *count, sl_error *err)
{
    sl_cuda_api api;
    return count_gpus(&api, count, err);
}

sl_status sl_gpu_describe(int index, sl_gpu_info *info, sl_error *err)
{
    sl_cuda_api api;
    int count, handle, major, minor;
    SL_TRY(count_gpus(&api, &count, err));
    if (index < 0 || index >= count)
        return sl_fail(err, SL_INVALID,
                       "there is no GPU %d; choose from 0 to %d, as 'train device_query' lists them", index,
                       count - 1);
    SL_CUDA_TRY(&api, cuDeviceGet(&handle, index), err);
    SL_CUDA_TRY(&api, cuDeviceGetName(info->name, sizeof info->name, handle), err);
    SL_CUDA_TRY(&api, cuDeviceGetPCIBusId(info->bus_id, sizeof info->bus_id, handle), err);
    SL_CUDA_TRY(&api, cuDeviceTotalMem_v2(&info->memory, handle), err);
    SL_CUDA_TRY(&api,
                cuDeviceGetAttribute(&info->sm_count, SL_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle),
                err);
    SL_CUDA_TRY(&api, cuDeviceGetAttribute(&major, SL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle),
                err);
    SL_CUDA_TRY(&api, cuDeviceGetAttribute(&minor, SL_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle),
                err);
    info->architecture = major * 10 + minor;
    return SL_OK;
}

static const char *get_library_name(int library)
{
    return sl_cuda_get_library_name(library);
}

static sl_status get_library_version(int library, sl_short_text *version, sl_error *err)
{
    sl_cuda_api api;
    int major, minor;
    SL_TRY(sl_cuda_load(&api, library, err));
    if (library == SL_CUDNN) {
        *version = sl_cudnn_get_version(&api);
        return SL_OK;
    }
    if (library == SL_DRIVER) {
        SL_CUDA_TRY(&api, cuDriverGetVersion(&major), err);
        minor = major % 1000 / 10;
        major /= 1000;
    } else if (library == SL_NVRTC) {
        SL_CUDA_TRY(&api, nvrtcVersion(&major, &minor), err);
    } else {
        SL_CUDA_TRY(&api, cublasGetProperty(SL_MAJOR_VERSION, &major), err);
        SL_CUDA_TRY(&api, cublasGetProperty(SL_MINOR_VERSION, &minor), err);
    }
    snprintf(version->text, sizeof version->text, "%d.%d", major, minor);
    return SL_OK;
}

const sl_gpu_query_ops sl_cuda_query_ops = {
    .count_gpus = get_gpu_count,
    .describe_gpu = sl_gpu_describe,
    .library_count = SL_CUDA_LIBRARY_COUNT,
    .get_library_name = get_library_name,
    .get_library_version = get_library_version,
};
