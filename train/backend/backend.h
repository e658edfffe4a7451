/* The interface between the trainer and a device: memory operations, and a table of kernels for the ops. */
#ifndef SL_BACKEND_BACKEND_H
#define SL_BACKEND_BACKEND_H

#include "common/base/checked_math.h"
#include "common/base/error.h"
#include "common/base/string_utils.h"
#include "train/ir/op.h"

typedef struct sl_device sl_device;

/* One op with its operands in device memory; absent ones are NULL. Operands have only float alignment on the
 * host, and 16-byte alignment on a GPU. `scratch` is aligned to 64 bytes and uninitialized. */
typedef struct sl_call {
    const sl_op *op;
    sl_device *device;
    const float *in[SL_OP_INPUTS];
    float *out[SL_OP_OUTPUTS];
    void *scratch;
    /* For constant weights, if the kernel requests it: memory that persists between runs. It holds what the
     * kernel last wrote, unless this is the first run or the weights have changed. */
    void *cache;
    bool cache_is_filled;
} sl_call;

/* `accepts` and `scratch` are called once, at plan time; `run` never allocates. */
typedef struct sl_kernel {
    const char *name;
    bool winograd;
    bool (*accepts)(const sl_op *op);      /* NULL accepts every op of the kind. */
    bool (*is_preferred)(const sl_op *op); /* Over the later candidates. NULL means always. */
    size_t (*scratch)(const sl_op *op, const sl_device *device); /* In bytes. NULL means none. */
    size_t (*cache)(const sl_op *op, const sl_device *device);   /* Likewise. */
    void (*run)(const sl_call *call);
} sl_kernel;

/* The candidates for each op kind, best first and NULL-terminated. */
typedef const sl_kernel *const *sl_kernel_table[SL_OP_COUNT];
#define SL_KERNELS(...) ((const sl_kernel *const[]){__VA_ARGS__, nullptr})

/* The precision of convolution and matmul operands. Everything else stays float32. */
typedef enum sl_number_format { SL_FP32, SL_TF32, SL_BF16 } sl_number_format;
#define SL_NUMBER_FORMAT_NAMES "fp32|tf32|bf16"

typedef struct sl_device_options {
    const char *backend; /* One of SL_BACKEND_NAMES. NULL or "cpu" selects the fastest for this CPU. */
    int threads;         /* 0 means one for each core. */
    int gpu;             /* The device index, for the backend "cuda". */
    sl_number_format format;
    bool deterministic; /* A CPU always is. */
    bool no_winograd;   /* On a CPU. */
} sl_device_options;

#define SL_BACKEND_NAMES "cpu|avx512|avx2|portable|ref|cuda"

/* Host bytes that the upload converts to (byte - mean[i % period]) * scale. */
typedef struct sl_byte_batch {
    const uint8_t *bytes;
    size_t count, period;
    const float *mean; /* In device memory. */
    float scale;
} sl_byte_batch;

typedef struct sl_memory_ops {
    void *(*alloc)(sl_device *device, size_t bytes);
    void (*release)(sl_device *device, void *memory, size_t bytes);
    void (*upload)(sl_device *device, void *to, const void *from, size_t bytes);
    void (*download)(sl_device *device, void *to, const void *from, size_t bytes);
    /* The rest are NULL on the host. */
    sl_status (*synchronize)(sl_device *device, sl_error *err);
    void (*upload_bytes)(sl_device *device, float *to, const sl_byte_batch *batch);
    void (*record_event)(sl_device *device);
    sl_status (*download_after_event)(sl_device *device, void *to, const void *from, size_t bytes,
                                      sl_error *err);
    size_t (*get_free_bytes)(sl_device *device);
} sl_memory_ops;

/* A sequence of kernel launches that is identical in every run. Zero all but `issue` before the first. */
typedef struct sl_launch_sequence {
    void (*issue)(const struct sl_launch_sequence *sequence);
    unsigned run_count;
    void *captured_graph; /* Owned by the backend. */
} sl_launch_sequence;

typedef struct sl_gpu_info {
    char name[96], bus_id[24];
    size_t memory;
    int architecture; /* 86 for compute capability 8.6. */
    int sm_count;
} sl_gpu_info;

/* Enumerates GPUs and their libraries without opening a device. */
typedef struct sl_gpu_query_ops {
    /* Fails, giving the remedy, if there is no driver or it finds no GPU. */
    sl_status (*count_gpus)(int *count, sl_error *err);
    sl_status (*describe_gpu)(int index, sl_gpu_info *info, sl_error *err);
    int library_count; /* Of the libraries that every GPU needs. */
    const char *(*get_library_name)(int library);
    /* Such as "13.0". For the driver, the newest CUDA version that it supports. */
    sl_status (*get_library_version)(int library, sl_short_text *version, sl_error *err);
} sl_gpu_query_ops;

enum { SL_GPU_COMM_EVENTS = 64, SL_GPU_COMM_VALUES = 1 << 21 };

typedef struct sl_gpu_uuid {
    char bytes[16];
} sl_gpu_uuid;

typedef struct sl_nccl_id {
    char internal[128];
} sl_nccl_id;

typedef struct sl_gpu_comm sl_gpu_comm;

/* Collectives on a GPU's memory, by NCCL or staged through the host, on a stream beside the kernels.
 * Errors are sticky on the device. */
typedef struct sl_collective_ops {
    /* Close *gpu_comm even if this fails. Call abort_nccl before close. */
    sl_status (*open)(sl_device *device, sl_gpu_comm **gpu_comm, sl_gpu_uuid *uuid, sl_error *err);
    void (*close)(sl_gpu_comm *gpu_comm);
    /* Records event `event_index` after the queued kernels. Calls with that index wait for it. */
    void (*record_event)(sl_gpu_comm *gpu_comm, size_t event_index);

    /* Copies at most SL_GPU_COMM_VALUES to a staging buffer, *on_host, which is valid until the next
     * download. */
    sl_status (*download)(sl_gpu_comm *gpu_comm, size_t event_index, const float *values, size_t count,
                          float **on_host, sl_error *err);
    /* Starts copying the staging buffer back. */
    void (*start_upload)(sl_gpu_comm *gpu_comm, float *values, size_t count);
    sl_status (*synchronize)(sl_gpu_comm *gpu_comm, sl_error *err);

    sl_status (*load_nccl)(sl_gpu_comm *gpu_comm, sl_error *err);
    sl_status (*create_nccl_id)(sl_gpu_comm *gpu_comm, sl_nccl_id *id, sl_error *err);
    /* These two may block on the other ranks, without a timeout. The all-reduce averages. */
    sl_status (*init_nccl_rank)(sl_gpu_comm *gpu_comm, const sl_nccl_id *id, int rank, int rank_count,
                                sl_error *err);
    sl_status (*start_all_reduce)(sl_gpu_comm *gpu_comm, size_t event_index, float *values, size_t count,
                                  bool in_bfloat16, sl_error *err);
    /* Sets *done if every all-reduce is complete. */
    sl_status (*test_all_reduce)(sl_gpu_comm *gpu_comm, bool *done, sl_error *err);
    /* Aborts unfinished all-reduces. Safe to call before init_nccl_rank. */
    void (*abort_nccl)(sl_gpu_comm *gpu_comm);
} sl_collective_ops;

typedef struct sl_backend {
    const char *name;
    bool (*is_available)(void); /* NULL means always. */
    sl_status (*open)(const sl_device_options *options, sl_device *device, sl_error *err); /* May be NULL. */
    void (*close)(sl_device *device);                                                      /* May be NULL. */
    const sl_memory_ops *memory;
    const sl_kernel_table *kernels;
    bool supports_conv_fusion; /* Accepts graphs from sl_graph_fold_batch_norm() and
                                  sl_graph_fuse_convolutions(). */
    /* NULL unless the device can capture a sequence and replay it. */
    sl_status (*replay)(sl_device *device, sl_launch_sequence *sequence, sl_error *err);
    void (*release_sequence)(sl_device *device, sl_launch_sequence *sequence);
    /* NULL for a CPU. */
    const sl_gpu_query_ops *query;
    const sl_collective_ops *collectives;
} sl_backend;

struct sl_device {
    const sl_backend *backend;
    int threads; /* For a GPU, the host threads that loaders may use. */
    void *state; /* Owned by the backend. */
    sl_number_format format;
    bool no_winograd;
    uint64_t parameter_version; /* Incremented by every write to the parameters. */
    size_t failed_alloc_bytes;  /* The size of the last allocation that failed. */
};

/* Each is defined in its backend's directory. `ref` is the oracle that the others are tested against. */
extern const sl_backend sl_backend_avx512, sl_backend_avx2, sl_backend_portable, sl_backend_ref,
    sl_backend_cuda;
/* The CPU backends, fastest first, NULL-terminated. */
extern const sl_backend *const sl_backends[];
extern const sl_backend *const sl_gpu_backend;
/* Falls back to the ref backend's kernel, for ops too small or too rare to optimize. */
extern const sl_kernel sl_cpu_fallback_kernel;

/* For backends that use host memory. Reads may run up to SL_HOST_PADDING bytes past an allocation. */
extern const sl_memory_ops sl_host_memory;
enum { SL_HOST_PADDING = 64 };

/* Whether this processor can run `backend`. */
bool sl_is_backend_available(const sl_backend *backend);

/* One thread at a time may use a device and all that is built on it. */
sl_status sl_device_open_backend(const sl_backend *backend, const sl_device_options *options,
                                 sl_device **device, sl_error *err);
void sl_device_close(sl_device *device);

/* Zeroed, and aligned to 64 bytes. */
sl_status sl_device_alloc(sl_device *device, size_t bytes, void **memory, sl_error *err);
void sl_device_release(sl_device *device, void *memory, size_t bytes);

/* Kernels and copies take effect in call order. After a copy returns, its host buffer may be reused. A device
 * may report an error late, from a download or sl_device_synchronize(). */
void sl_upload(sl_device *device, void *to, const void *from, size_t bytes);
sl_status sl_download(sl_device *device, void *to, const void *from, size_t bytes, sl_error *err);
sl_status sl_device_synchronize(sl_device *device, sl_error *err);

/* Also invalidates what programs have cached from the parameters. */
void sl_upload_parameters(sl_device *device, void *to, const void *from, size_t bytes);

/* Downloads memory as of the last recorded event, without waiting for later kernels, which must not write
 * it. */
void sl_device_record_event(sl_device *device);
sl_status sl_download_after_event(sl_device *device, void *to, const void *from, size_t bytes, sl_error *err);

/* The best kernel for `op`, or NULL. */
const sl_kernel *sl_device_select_kernel(const sl_device *device, const sl_op *op);

#endif
