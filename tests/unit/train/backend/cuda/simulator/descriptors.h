/* cuDNN's descriptors. Only packed, channels-last tensors are simulated. */
#ifndef SL_TESTS_BACKEND_CUDA_SIMULATOR_DESCRIPTORS_H
#define SL_TESTS_BACKEND_CUDA_SIMULATOR_DESCRIPTORS_H

#include "tests/unit/train/backend/cuda/simulator/simulator.h"

/* A filter's n is its output channels, and its c is the input channels of one group. */
typedef struct sim_tensor {
    sim_object object;
    unsigned type;
    int n, c, size[2];
} sim_tensor;

typedef struct sim_convolution {
    sim_object object;
    int pad[2], stride[2], dilation[2], groups;
    bool flipped;
    unsigned math;
} sim_convolution;

typedef struct sim_conv_problem {
    sim_tensor x, w, y;
    sim_convolution conv;
} sim_conv_problem;

/* Checks that the four descriptors are consistent. */
sim_conv_problem sim_get_conv_problem(sl_cudnn_tensor x, sl_cudnn_filter w, sl_cudnn_conv conv,
                                      sl_cudnn_tensor y);
size_t sim_count_elements(const sim_tensor *tensor);

#endif
