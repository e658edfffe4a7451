/* GPU collectives on a separate communication stream: by NCCL, or staged through the host. Errors are sticky
 * on the device. */
#ifndef SL_BACKEND_CUDA_COLLECTIVES_H
#define SL_BACKEND_CUDA_COLLECTIVES_H

#include "train/backend/backend.h"
#include "train/backend/cuda/api.h"

struct sl_gpu_comm {
    sl_device *device;
    sl_cu_stream stream;
    sl_cu_event events[SL_GPU_COMM_EVENTS];
    float *pinned; /* SL_GPU_COMM_VALUES floats, allocated on first use. */
    sl_nccl nccl;
    int ranks;
    sl_cu_address bf16_buffer; /* For NCCL: 2 * SL_GPU_COMM_VALUES values. */
};

/* nccl.c: these entries of sl_collective_ops. */
sl_status sl_nccl_load(sl_gpu_comm *comm, sl_error *err);
sl_status sl_nccl_create_id(sl_gpu_comm *comm, sl_nccl_id *id, sl_error *err);
sl_status sl_nccl_init_rank(sl_gpu_comm *comm, const sl_nccl_id *id, int rank, int ranks, sl_error *err);
sl_status sl_nccl_start_all_reduce(sl_gpu_comm *comm, size_t event, float *values, size_t count,
                                   bool in_bfloat16, sl_error *err);
sl_status sl_nccl_test(sl_gpu_comm *comm, bool *done, sl_error *err);
void sl_nccl_abort(sl_gpu_comm *comm);

#endif
