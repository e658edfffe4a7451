#include "train/backend/cuda/compile.h"

#include <stdio.h>
#include <string.h>

#include "common/store/checksum.h"
#include "train/backend/cuda/disk_cache.h"

typedef struct header {
    const char *name;
    const void *text;
} header;

/* NVRTC has the maths functions and memcpy built in, but none of C's headers. */
static const header headers[] = {
    {"string.h", ""},
    {"stddef.h", ""},
    {"float.h", "#define FLT_MIN 0x1p-126f\n#define FLT_MAX 0x1.fffffep127f\n"},
    {"math.h", "#undef NAN\n#undef INFINITY\n"
               "#define NAN __int_as_float(0x7fc00000)\n#define INFINITY __int_as_float(0x7f800000)\n"},
    {"stdint.h",
     "typedef unsigned char uint8_t;\ntypedef unsigned short uint16_t;\ntypedef int int32_t;\n"
     "typedef unsigned uint32_t;\ntypedef unsigned long long uint64_t;\n#define UINT32_MAX 0xffffffffu\n"},

    /* The kernels, and every header that they include. */
    /* clang-format off */
    {"common/base/box.h", (const unsigned char[]){
#embed "common/base/box.h"
     , 0}},
    {"common/base/checked_math.h", (const unsigned char[]){
#embed "common/base/checked_math.h"
     , 0}},
    {"common/base/random.h", (const unsigned char[]){
#embed "common/base/random.h"
     , 0}},
    {"train/backend/cuda/kernels/all.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/all.h"
     , 0}},
    {"train/backend/cuda/kernels/batch_norm.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/batch_norm.h"
     , 0}},
    {"train/backend/cuda/kernels/depthwise.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/depthwise.h"
     , 0}},
    {"train/backend/cuda/kernels/detect.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/detect.h"
     , 0}},
    {"train/backend/cuda/kernels/elementwise.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/elementwise.h"
     , 0}},
    {"train/backend/cuda/kernels/launch.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/launch.h"
     , 0}},
    {"train/backend/cuda/kernels/lrn.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/lrn.h"
     , 0}},
    {"train/backend/cuda/kernels/macros.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/macros.h"
     , 0}},
    {"train/backend/cuda/kernels/match.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/match.h"
     , 0}},
    {"train/backend/cuda/kernels/multibox.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/multibox.h"
     , 0}},
    {"train/backend/cuda/kernels/pooling.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/pooling.h"
     , 0}},
    {"train/backend/cuda/kernels/reduce.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/reduce.h"
     , 0}},
    {"train/backend/cuda/kernels/scalar_ops.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/scalar_ops.h"
     , 0}},
    {"train/backend/cuda/kernels/softmax.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/softmax.h"
     , 0}},
    {"train/backend/cuda/kernels/top_k.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/top_k.h"
     , 0}},
    {"train/backend/cuda/kernels/vector.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/vector.h"
     , 0}},
    {"train/backend/cuda/kernels/window.h", (const unsigned char[]){
#embed "train/backend/cuda/kernels/window.h"
     , 0}},
    {"train/ir/box_math.h", (const unsigned char[]){
#embed "train/ir/box_math.h"
     , 0}},
    {"train/ir/detection.h", (const unsigned char[]){
#embed "train/ir/detection.h"
     , 0}},
    {"train/ir/match_rules.h", (const unsigned char[]){
#embed "train/ir/match_rules.h"
     , 0}},
    {"train/ir/op.h", (const unsigned char[]){
#embed "train/ir/op.h"
     , 0}},
    {"train/ir/scalar_math.h", (const unsigned char[]){
#embed "train/ir/scalar_math.h"
     , 0}},
    {"train/ir/scalar_ops.h", (const unsigned char[]){
#embed "train/ir/scalar_ops.h"
     , 0}},
    /* clang-format on */
};

static const char main_file[] = "#include \"train/backend/cuda/kernels/all.h\"\n";

/* Selects the newest architecture that NVRTC supports and the GPU can run. */
static sl_status choose_target(const sl_cuda_api *api, int architecture, int *target, sl_error *err)
{
    int count, supported[256];
    SL_CUDA_TRY(api, nvrtcGetNumSupportedArchs(&count), err);
    if (count > (int)SL_COUNT(supported))
        return sl_fail(err, SL_UNSUPPORTED,
                       "NVRTC lists %d GPU architectures, more than expected; use CUDA 13", count);
    SL_CUDA_TRY(api, nvrtcGetSupportedArchs(supported), err);
    *target = 0;
    for (int i = 0; i < count; i++)
        if (supported[i] <= architecture)
            *target = SL_MAX(*target, supported[i]);
    if (*target)
        return SL_OK;
    return sl_fail(err, SL_UNSUPPORTED,
                   "this NVRTC cannot compile for compute capability %d.%d; use CUDA 12, or a newer GPU",
                   architecture / 10, architecture % 10);
}

static sl_status report_log(const sl_cuda_api *api, sl_nvrtc_program program, unsigned status, sl_buffer *log,
                            sl_error *err)
{
    size_t size;
    SL_CUDA_TRY(api, nvrtcGetProgramLogSize(program, &size), err);
    SL_TRY(sl_buffer_resize(log, size, err));
    SL_CUDA_TRY(api, nvrtcGetProgramLog(program, (char *)log->data), err);
    return sl_fail(err, SL_UNSUPPORTED,
                   "NVRTC cannot compile the GPU kernels (%s); reinstall the CUDA toolkit\n%s",
                   api->nvrtcGetErrorString(status), (const char *)log->data);
}

static sl_status compile_program(const sl_cuda_api *api, sl_nvrtc_program program, int target, bool native,
                                 sl_buffer *image, sl_error *err)
{
    char target_option[48];
    snprintf(target_option, sizeof target_option, "--gpu-architecture=%s_%d", native ? "sm" : "compute",
             target);
    /* FMA would round IoUs differently from the CPU, and so break ties between priors differently. Our
     * kernels are memory-bound anyway. */
    const char *options[] = {target_option, "--std=c++17", "--device-as-default-execution-space",
                             "--fmad=false"};
    unsigned status = api->nvrtcCompileProgram(program, SL_COUNT(options), options);
    if (status)
        return report_log(api, program, status, image, err);
    size_t size;
    if (native)
        SL_CUDA_TRY(api, nvrtcGetCUBINSize(program, &size), err);
    else
        SL_CUDA_TRY(api, nvrtcGetPTXSize(program, &size), err);
    SL_TRY(sl_buffer_resize(image, size, err));
    if (native)
        SL_CUDA_TRY(api, nvrtcGetCUBIN(program, (char *)image->data), err);
    else
        SL_CUDA_TRY(api, nvrtcGetPTX(program, (char *)image->data), err);
    return SL_OK;
}

sl_status sl_cuda_compile(const sl_cuda_api *api, int architecture, sl_buffer *image, sl_error *err)
{
    const char *names[SL_COUNT(headers)], *texts[SL_COUNT(headers)];
    for (size_t i = 0; i < SL_COUNT(headers); i++) {
        names[i] = headers[i].name;
        texts[i] = headers[i].text;
    }
    int target;
    sl_nvrtc_program program;
    SL_TRY(choose_target(api, architecture, &target, err));
    SL_CUDA_TRY(api, nvrtcCreateProgram(&program, main_file, "shardline.cu", SL_COUNT(headers), texts, names),
                err);
    sl_status status = compile_program(api, program, target, target == architecture, image, err);
    api->nvrtcDestroyProgram(&program);
    return status;
}

sl_status sl_cuda_compile_cached(const sl_cuda_api *api, int architecture, sl_buffer *image, sl_error *err)
{
    int key_fields[3] = {architecture};
    SL_CUDA_TRY(api, nvrtcVersion(&key_fields[1], &key_fields[2]), err);
    uint64_t key = sl_checksum_bytes((sl_bytes){(const uint8_t *)key_fields, sizeof key_fields}, 0);
    for (size_t i = 0; i < SL_COUNT(headers); i++)
        key = sl_checksum_bytes((sl_bytes){headers[i].text, strlen(headers[i].text)}, key);
    if (sl_cuda_cache_read(key, image))
        return SL_OK;
    SL_TRY(sl_cuda_compile(api, architecture, image, err));
    sl_cuda_cache_write(key, sl_buffer_get_bytes(image));
    return SL_OK;
}
