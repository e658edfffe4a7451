/* Convolution through cuDNN. */
#ifndef SL_CUDA_CUDNN_H
#define SL_CUDA_CUDNN_H

#include "train/backend/cuda/cuda.h"

typedef struct sl_cudnn_descriptors {
    sl_cudnn_tensor x, y;
    sl_cudnn_filter weights;
    sl_cudnn_conv conv;
} sl_cudnn_descriptors;

/* Needs no GPU. Fails unless cuDNN computes the same output shape. Free the descriptors even after a
 * failure. */
sl_status sl_cudnn_create_descriptors(const sl_cuda_api *api, const sl_conv *conv, sl_number_format format,
                                      sl_cudnn_descriptors *descriptors, sl_error *err);
void sl_cudnn_free_descriptors(const sl_cuda_api *api, const sl_cudnn_descriptors *descriptors);

sl_status sl_cudnn_open(sl_device *device, sl_error *err);
void sl_cudnn_close(sl_device *device);
sl_short_text sl_cudnn_get_version(const sl_cuda_api *api);

/* For all three convolution ops. */
extern const sl_kernel sl_cudnn_kernel;

#endif
