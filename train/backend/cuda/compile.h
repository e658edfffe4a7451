/* Runtime compilation of the embedded kernel source. Needs NVRTC but no GPU. */
#ifndef SL_CUDA_COMPILE_H
#define SL_CUDA_COMPILE_H

#include "common/base/buffer.h"
#include "train/backend/cuda/api.h"

/* Fills an empty buffer with a cubin, or with PTX for a GPU newer than NVRTC. Free it even after a failure.
 */
sl_status sl_cuda_compile(const sl_cuda_api *api, int architecture, sl_buffer *image, sl_error *err);
/* Like sl_cuda_compile(), through the disk cache. */
sl_status sl_cuda_compile_cached(const sl_cuda_api *api, int architecture, sl_buffer *image, sl_error *err);

#endif
