/* The backend for NVIDIA GPUs. Its libraries are loaded when a device is opened or queried. */
#ifndef SL_BACKEND_CUDA_H
#define SL_BACKEND_CUDA_H

#include "common/base/string_utils.h"
#include "train/backend/backend.h"
#include "train/backend/cuda/api.h"

extern const sl_gpu_query_ops sl_cuda_query_ops;
extern const sl_collective_ops sl_cuda_collective_ops;

sl_status sl_gpu_describe(int index, sl_gpu_info *info, sl_error *err);

#endif
