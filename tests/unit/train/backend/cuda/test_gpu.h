/* The GPU that tests run on: the simulator or, with SHARDLINE_GPU=N, that real GPU. */
#ifndef SL_TESTS_BACKEND_CUDA_TEST_GPU_H
#define SL_TESTS_BACKEND_CUDA_TEST_GPU_H

#include "train/backend/backend.h"

/* options.gpu applies only to the simulator. Skips the test if the GPU lacks options.format. */
sl_device *test_open_gpu(sl_device_options options);

#endif
