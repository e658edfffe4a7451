/* The parts of NVIDIA's libraries that we call, declared here so that building needs no toolkit.
 *
 * Handles use NVIDIA's struct tags and its enums are `unsigned`, so a test can have the compiler compare each
 * declaration with the toolkit's. */
#ifndef SL_CUDA_API_H
#define SL_CUDA_API_H

#include <stddef.h>

#include "common/base/error.h"
#include "train/backend/backend.h"

typedef unsigned long long sl_cu_address;
typedef struct CUctx_st *sl_cu_context;
typedef struct CUstream_st *sl_cu_stream;
typedef struct CUevent_st *sl_cu_event;
typedef struct CUmod_st *sl_cu_module;
typedef struct CUfunc_st *sl_cu_function;
typedef struct CUgraph_st *sl_cu_graph;
typedef struct CUgraphExec_st *sl_cu_executable;
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the tag is NVIDIA's. */
typedef struct _nvrtcProgram *sl_nvrtc_program;
typedef struct CUuuid_st *sl_cu_uuid;
typedef struct ncclComm *sl_nccl;
typedef struct cublasContext *sl_cublas;
typedef struct cudnnContext *sl_cudnn;
typedef struct cudnnTensorStruct *sl_cudnn_tensor;
typedef struct cudnnFilterStruct *sl_cudnn_filter;
typedef struct cudnnConvolutionStruct *sl_cudnn_conv;
typedef struct cudnnConvolutionFwdAlgoPerfStruct *sl_cudnn_forward_perf;
typedef struct cudnnConvolutionBwdDataAlgoPerfStruct *sl_cudnn_data_perf;
typedef struct cudnnConvolutionBwdFilterAlgoPerfStruct *sl_cudnn_filter_perf;

/* The layout of all three cudnnConvolution*AlgoPerf structs. */
typedef struct sl_cudnn_algo_perf {
    unsigned algo, status;
    float time;
    size_t memory;
    unsigned determinism, mathType;
    int reserved[3];
} sl_cudnn_algo_perf;

/* X(name, value). Ours have SL_ before the name. Every library's status for success is 0. */
#define SL_CUDA_CONSTANTS(X)                                                                                 \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                           \
    X(CUDA_ERROR_NOT_READY, 600)                                                                             \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                      \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                      \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                             \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                            \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                                \
    X(MAJOR_VERSION, 0)                                                                                      \
    X(MINOR_VERSION, 1)                                                                                      \
    X(CUDA_R_32F, 0)                                                                                         \
    X(CUBLAS_OP_N, 0)                                                                                        \
    X(CUBLAS_OP_T, 1)                                                                                        \
    X(CUBLAS_COMPUTE_32F, 68)                                                                                \
    X(CUBLAS_COMPUTE_32F_FAST_16BF, 75)                                                                      \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                                      \
    X(CUBLAS_GEMM_DEFAULT, -1)                                                                               \
    X(CUDNN_STATUS_INTERNAL_ERROR, 4000)                                                                     \
    X(CUDNN_DATA_FLOAT, 0)                                                                                   \
    X(CUDNN_DATA_BFLOAT16, 9)                                                                                \
    X(CUDNN_TENSOR_NHWC, 1)                                                                                  \
    X(CUDNN_CROSS_CORRELATION, 1)                                                                            \
    X(CUDNN_DEFAULT_MATH, 0)                                                                                 \
    X(CUDNN_TENSOR_OP_MATH, 1)                                                                               \
    X(CUDNN_FMA_MATH, 3)                                                                                     \
    X(CUDNN_DETERMINISTIC, 1)

#define SL_NCCL_CONSTANTS(X) X(ncclUint8, 1) X(ncclFloat32, 7) X(ncclAvg, 4)

#define SL_CUDA_CONSTANT(name, value) SL_##name = (value),
enum { SL_CUDA_CONSTANTS(SL_CUDA_CONSTANT) SL_NCCL_CONSTANTS(SL_CUDA_CONSTANT) };

/* X(result, symbol, parameters) */
/* clang-format off */
#define SL_DRIVER_FUNCTIONS(X) \
    X(unsigned, cuInit, (unsigned)) \
    X(unsigned, cuDriverGetVersion, (int *)) \
    X(unsigned, cuGetErrorString, (unsigned, const char **)) \
    X(unsigned, cuDeviceGetCount, (int *)) \
    X(unsigned, cuDeviceGet, (int *, int)) \
    X(unsigned, cuDeviceGetName, (char *, int, int)) \
    X(unsigned, cuDeviceGetPCIBusId, (char *, int, int)) \
    X(unsigned, cuDeviceGetUuid_v2, (sl_cu_uuid, int)) \
    X(unsigned, cuDeviceGetAttribute, (int *, unsigned, int)) \
    X(unsigned, cuDeviceTotalMem_v2, (size_t *, int)) \
    X(unsigned, cuDevicePrimaryCtxRetain, (sl_cu_context *, int)) \
    X(unsigned, cuDevicePrimaryCtxRelease_v2, (int)) \
    X(unsigned, cuCtxSetCurrent, (sl_cu_context)) \
    X(unsigned, cuMemGetInfo_v2, (size_t *, size_t *)) \
    X(unsigned, cuMemAlloc_v2, (sl_cu_address *, size_t)) \
    X(unsigned, cuMemFree_v2, (sl_cu_address)) \
    X(unsigned, cuMemHostAlloc, (void **, size_t, unsigned)) \
    X(unsigned, cuMemFreeHost, (void *)) \
    X(unsigned, cuMemsetD8Async, (sl_cu_address, unsigned char, size_t, sl_cu_stream)) \
    X(unsigned, cuMemcpyHtoDAsync_v2, (sl_cu_address, const void *, size_t, sl_cu_stream)) \
    X(unsigned, cuMemcpyDtoHAsync_v2, (void *, sl_cu_address, size_t, sl_cu_stream)) \
    X(unsigned, cuMemcpyDtoDAsync_v2, (sl_cu_address, sl_cu_address, size_t, sl_cu_stream)) \
    X(unsigned, cuStreamCreate, (sl_cu_stream *, unsigned)) \
    X(unsigned, cuStreamDestroy_v2, (sl_cu_stream)) \
    X(unsigned, cuStreamSynchronize, (sl_cu_stream)) \
    X(unsigned, cuStreamQuery, (sl_cu_stream)) \
    X(unsigned, cuStreamWaitEvent, (sl_cu_stream, sl_cu_event, unsigned)) \
    X(unsigned, cuEventCreate, (sl_cu_event *, unsigned)) \
    X(unsigned, cuEventDestroy_v2, (sl_cu_event)) \
    X(unsigned, cuEventRecord, (sl_cu_event, sl_cu_stream)) \
    X(unsigned, cuEventSynchronize, (sl_cu_event)) \
    X(unsigned, cuStreamBeginCapture_v2, (sl_cu_stream, unsigned)) \
    X(unsigned, cuStreamEndCapture, (sl_cu_stream, sl_cu_graph *)) \
    X(unsigned, cuGraphInstantiateWithFlags, (sl_cu_executable *, sl_cu_graph, unsigned long long)) \
    X(unsigned, cuGraphLaunch, (sl_cu_executable, sl_cu_stream)) \
    X(unsigned, cuGraphDestroy, (sl_cu_graph)) \
    X(unsigned, cuGraphExecDestroy, (sl_cu_executable)) \
    X(unsigned, cuModuleLoadData, (sl_cu_module *, const void *)) \
    X(unsigned, cuModuleUnload, (sl_cu_module)) \
    X(unsigned, cuModuleGetFunction, (sl_cu_function *, sl_cu_module, const char *)) \
    X(unsigned, cuLaunchKernel, (sl_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                                 unsigned, sl_cu_stream, void **, void **))

#define SL_NVRTC_FUNCTIONS(X) \
    X(unsigned, nvrtcVersion, (int *, int *)) \
    X(const char *, nvrtcGetErrorString, (unsigned)) \
    X(unsigned, nvrtcGetNumSupportedArchs, (int *)) \
    X(unsigned, nvrtcGetSupportedArchs, (int *)) \
    X(unsigned, nvrtcCreateProgram, (sl_nvrtc_program *, const char *, const char *, int, \
                                     const char *const *, const char *const *)) \
    X(unsigned, nvrtcDestroyProgram, (sl_nvrtc_program *)) \
    X(unsigned, nvrtcCompileProgram, (sl_nvrtc_program, int, const char *const *)) \
    X(unsigned, nvrtcGetProgramLogSize, (sl_nvrtc_program, size_t *)) \
    X(unsigned, nvrtcGetProgramLog, (sl_nvrtc_program, char *)) \
    X(unsigned, nvrtcGetCUBINSize, (sl_nvrtc_program, size_t *)) \
    X(unsigned, nvrtcGetCUBIN, (sl_nvrtc_program, char *)) \
    X(unsigned, nvrtcGetPTXSize, (sl_nvrtc_program, size_t *)) \
    X(unsigned, nvrtcGetPTX, (sl_nvrtc_program, char *))

#define SL_CUBLAS_FUNCTIONS(X) \
    X(unsigned, cublasGetProperty, (unsigned, int *)) \
    X(const char *, cublasGetStatusString, (unsigned)) \
    X(unsigned, cublasCreate_v2, (sl_cublas *)) \
    X(unsigned, cublasDestroy_v2, (sl_cublas)) \
    X(unsigned, cublasSetStream_v2, (sl_cublas, sl_cu_stream)) \
    X(unsigned, cublasSetWorkspace_v2, (sl_cublas, void *, size_t)) \
    X(unsigned, cublasGemmEx, (sl_cublas, unsigned, unsigned, int, int, int, const void *, const void *, \
                               unsigned, int, const void *, unsigned, int, const void *, void *, unsigned, \
                               int, unsigned, int))

/* cuDNN's three directions differ only in the descriptor types of their two inputs and their result. */
#define SL_CUDNN_DIRECTION(X, name, a, b, result, perf) \
    X(unsigned, cudnnFindConvolution##name##Algorithm, \
      (sl_cudnn, a, b, sl_cudnn_conv, result, int, int *, perf)) \
    X(unsigned, cudnnGetConvolution##name##Algorithm_v7, \
      (sl_cudnn, a, b, sl_cudnn_conv, result, int, int *, perf)) \
    X(unsigned, cudnnGetConvolution##name##WorkspaceSize, \
      (sl_cudnn, a, b, sl_cudnn_conv, result, unsigned, size_t *)) \
    X(unsigned, cudnnConvolution##name, \
      (sl_cudnn, const void *, a, const void *, b, const void *, sl_cudnn_conv, unsigned, void *, size_t, \
       const void *, result, void *))

#define SL_CUDNN_FUNCTIONS(X) \
    X(size_t, cudnnGetVersion, (void)) \
    X(const char *, cudnnGetErrorString, (unsigned)) \
    X(unsigned, cudnnCreate, (sl_cudnn *)) \
    X(unsigned, cudnnDestroy, (sl_cudnn)) \
    X(unsigned, cudnnSetStream, (sl_cudnn, sl_cu_stream)) \
    X(unsigned, cudnnCreateTensorDescriptor, (sl_cudnn_tensor *)) \
    X(unsigned, cudnnDestroyTensorDescriptor, (sl_cudnn_tensor)) \
    X(unsigned, cudnnSetTensor4dDescriptor, (sl_cudnn_tensor, unsigned, unsigned, int, int, int, int)) \
    X(unsigned, cudnnCreateFilterDescriptor, (sl_cudnn_filter *)) \
    X(unsigned, cudnnDestroyFilterDescriptor, (sl_cudnn_filter)) \
    X(unsigned, cudnnSetFilter4dDescriptor, (sl_cudnn_filter, unsigned, unsigned, int, int, int, int)) \
    X(unsigned, cudnnCreateConvolutionDescriptor, (sl_cudnn_conv *)) \
    X(unsigned, cudnnDestroyConvolutionDescriptor, (sl_cudnn_conv)) \
    X(unsigned, cudnnSetConvolution2dDescriptor, \
      (sl_cudnn_conv, int, int, int, int, int, int, unsigned, unsigned)) \
    X(unsigned, cudnnSetConvolutionGroupCount, (sl_cudnn_conv, int)) \
    X(unsigned, cudnnSetConvolutionMathType, (sl_cudnn_conv, unsigned)) \
    X(unsigned, cudnnGetConvolution2dForwardOutputDim, \
      (sl_cudnn_conv, sl_cudnn_tensor, sl_cudnn_filter, int *, int *, int *, int *)) \
    SL_CUDNN_DIRECTION(X, Forward, sl_cudnn_tensor, sl_cudnn_filter, sl_cudnn_tensor, \
                       sl_cudnn_forward_perf) \
    SL_CUDNN_DIRECTION(X, BackwardData, sl_cudnn_filter, sl_cudnn_tensor, sl_cudnn_tensor, \
                       sl_cudnn_data_perf) \
    SL_CUDNN_DIRECTION(X, BackwardFilter, sl_cudnn_tensor, sl_cudnn_tensor, sl_cudnn_filter, \
                       sl_cudnn_filter_perf)

#define SL_NCCL_FUNCTIONS(X) \
    X(unsigned, ncclGetVersion, (int *)) \
    X(const char *, ncclGetErrorString, (unsigned)) \
    X(unsigned, ncclGetUniqueId, (sl_nccl_id *)) \
    X(unsigned, ncclCommInitRank, (sl_nccl *, int, sl_nccl_id, int)) \
    X(unsigned, ncclCommGetAsyncError, (sl_nccl, unsigned *)) \
    X(unsigned, ncclCommAbort, (sl_nccl)) \
    X(unsigned, ncclGroupStart, (void)) \
    X(unsigned, ncclGroupEnd, (void)) \
    X(unsigned, ncclSend, (const void *, size_t, unsigned, int, sl_nccl, sl_cu_stream)) \
    X(unsigned, ncclRecv, (void *, size_t, unsigned, int, sl_nccl, sl_cu_stream)) \
    X(unsigned, ncclAllGather, (const void *, void *, size_t, unsigned, sl_nccl, sl_cu_stream)) \
    X(unsigned, ncclAllReduce, (const void *, void *, size_t, unsigned, unsigned, sl_nccl, sl_cu_stream))
/* clang-format on */

#define SL_CUDA_FUNCTIONS(X)                                                                                 \
    SL_DRIVER_FUNCTIONS(X) SL_NVRTC_FUNCTIONS(X) SL_CUBLAS_FUNCTIONS(X) SL_CUDNN_FUNCTIONS(X)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define SL_CUDA_MEMBER(result, symbol, parameters) result(*symbol) parameters;
typedef struct sl_cuda_api {
    SL_CUDA_FUNCTIONS(SL_CUDA_MEMBER)
    SL_NCCL_FUNCTIONS(SL_CUDA_MEMBER)
} sl_cuda_api;

typedef enum sl_cuda_library {
    SL_DRIVER,
    SL_NVRTC,
    SL_CUBLAS,
    SL_CUDNN,
    SL_CUDA_LIBRARY_COUNT, /* Counts the libraries that every GPU needs. */
    SL_NCCL = SL_CUDA_LIBRARY_COUNT
} sl_cuda_library;

const char *sl_cuda_get_library_name(sl_cuda_library which);
/* Fills in one library's functions. It stays loaded until the process ends. */
sl_status sl_cuda_load(sl_cuda_api *api, sl_cuda_library which, sl_error *err);
/* Formats the `status` that `function`, a name or a call as source text, returned. */
void sl_cuda_format_error(const sl_cuda_api *api, const char *function, unsigned status, sl_error *err);

/* Calls `api`->`call`, and returns from the caller if that fails. */
#define SL_CUDA_TRY(api, call, err)                                                                          \
    do {                                                                                                     \
        unsigned returned_ = (api)->call;                                                                    \
        if (returned_) {                                                                                     \
            sl_cuda_format_error(api, #call, returned_, err);                                                \
            return SL_IO;                                                                                    \
        }                                                                                                    \
    } while (0)

#endif
