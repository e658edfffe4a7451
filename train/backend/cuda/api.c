#include "train/backend/cuda/api.h"

#include <string.h>

#include "common/base/checked_math.h"
#include "common/base/string_utils.h"
#include "common/platform/library.h"

typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

#define SYMBOL(result, name, parameters) {#name, offsetof(sl_cuda_api, name)},
#define SYMBOLS(list) ((const symbol[]){list(SYMBOL){0}})

typedef struct library {
    const char *name, *remedy;
    const symbol *symbols;
    sl_library_names files[2]; /* Newest first. */
} library;

static const library libraries[] = {
    [SL_DRIVER] = {"driver",
                   "NVIDIA's driver",
                   SYMBOLS(SL_DRIVER_FUNCTIONS),
                   {{"libcuda.so.1", "nvcuda.dll"}}},
    [SL_NVRTC] = {"NVRTC",
                  "the CUDA toolkit, 12 or 13",
                  SYMBOLS(SL_NVRTC_FUNCTIONS),
                  {{"libnvrtc.so.13", "nvrtc64_130_0.dll"}, {"libnvrtc.so.12", "nvrtc64_120_0.dll"}}},
    [SL_CUBLAS] = {"cuBLAS",
                   "the CUDA toolkit, 12 or 13",
                   SYMBOLS(SL_CUBLAS_FUNCTIONS),
                   {{"libcublas.so.13", "cublas64_13.dll"}, {"libcublas.so.12", "cublas64_12.dll"}}},
    [SL_CUDNN] = {"cuDNN", "cuDNN 9", SYMBOLS(SL_CUDNN_FUNCTIONS), {{"libcudnn.so.9", "cudnn64_9.dll"}}},
    [SL_NCCL] = {"NCCL", "NCCL 2.10 or later", SYMBOLS(SL_NCCL_FUNCTIONS), {{"libnccl.so.2", "nccl.dll"}}},
};

const char *sl_cuda_get_library_name(sl_cuda_library which)
{
    return libraries[which].name;
}

sl_status sl_cuda_load(sl_cuda_api *api, sl_cuda_library which, sl_error *err)
{
    const library *requested = &libraries[which];
    sl_library *opened;
    sl_error reason, fallback_reason;
    if (sl_library_open(requested->files[0], &opened, &reason) != SL_OK &&
        (!requested->files[1].posix ||
         sl_library_open(requested->files[1], &opened, &fallback_reason) != SL_OK))
        return sl_fail(err, SL_UNSUPPORTED,
                       "NVIDIA's %s is missing (%s); install %s, or add its directory to %s", requested->name,
                       reason.message, requested->remedy, sl_library_path_variable);
    for (const symbol *next = requested->symbols; next->name; next++) {
        sl_library_function function = sl_library_find_symbol(opened, next->name);
        if (!function)
            return sl_fail(err, SL_UNSUPPORTED, "NVIDIA's %s lacks %s; update %s", requested->name,
                           next->name, requested->remedy);
        memcpy((char *)api + next->offset, &function, sizeof function);
    }
    return SL_OK;
}

void sl_cuda_format_error(const sl_cuda_api *api, const char *function, unsigned status, sl_error *err)
{
    const char *reason = nullptr;
    const char *remedy = "check the GPU with nvidia-smi, and the versions with 'train device_query'";
    if (sl_starts_with(function, "nvrtc")) {
        reason = api->nvrtcGetErrorString(status);
    } else if (sl_starts_with(function, "cublas")) {
        reason = api->cublasGetStatusString(status);
    } else if (sl_starts_with(function, "cudnn")) {
        reason = api->cudnnGetErrorString(status);
    } else if (sl_starts_with(function, "nccl")) {
        reason = api->ncclGetErrorString(status);
        remedy = "set NCCL_DEBUG=WARN to see why, or SHARDLINE_NO_NCCL=1 to do without it";
    } else {
        api->cuGetErrorString(status, &reason);
        if (status == SL_CUDA_ERROR_OUT_OF_MEMORY)
            remedy = "close other programs that use the GPU";
    }
    sl_error_set(err, "the GPU call %.*s failed: %s (%u); %s", (int)strcspn(function, "("), function,
                 reason ? reason : "unknown error", status, remedy);
}
