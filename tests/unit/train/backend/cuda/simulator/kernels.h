/* Our kernels, compiled for the CPU. */
#ifndef SL_TESTS_BACKEND_CUDA_SIMULATOR_KERNELS_H
#define SL_TESTS_BACKEND_CUDA_SIMULATOR_KERNELS_H

#include "train/backend/cuda/kernels/launch.h"

/* Runs the blocks sequentially, and likewise the threads between two barriers, in randomized order. */
void sim_run_kernel(sl_cuda_kernel kernel, uint32_t blocks, const sl_launch *launch);

#endif
