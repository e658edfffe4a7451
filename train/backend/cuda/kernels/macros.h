/* The macros by which our kernels differ from C. Tests redefine them, to run the kernels on a CPU.
 *
 * KERNEL(name) { ... }   defines the function sl_kernel_<name>; its sl_launch is *k.
 * BLOCK, BLOCKS          this block's index, and the number of blocks.
 * EACH_ITEM(i, count)    a grid-stride loop over [0, count), in no defined order.
 * EACH_THREAD(t)         runs its body once in each thread of the block, with a barrier on either side.
 * SHARED                 marks an array that the block's threads share. It is uninitialized.
 *
 * Code outside the two loops runs in every thread alike, so it may only read memory. There are no atomics,
 * and so every result is deterministic. */
#ifndef SL_BACKEND_CUDA_KERNELS_MACROS_H
#define SL_BACKEND_CUDA_KERNELS_MACROS_H

#include "train/backend/cuda/kernels/launch.h"

#ifdef __CUDACC__
#define KERNEL(name)                                                                                         \
    static __forceinline__ void name##_body(const sl_launch *k);                                             \
    extern "C" __global__ void __launch_bounds__(SL_BLOCK)                                                   \
        sl_kernel_##name(const __grid_constant__ sl_launch launch)                                           \
    {                                                                                                        \
        name##_body(&launch);                                                                                \
    }                                                                                                        \
    static __forceinline__ void name##_body(const sl_launch *k)
#define BLOCK blockIdx.x
#define BLOCKS gridDim.x
#define EACH_ITEM(i, count)                                                                                  \
    for (uint32_t i = blockIdx.x * SL_BLOCK + threadIdx.x; i < (count); i += gridDim.x * SL_BLOCK)
#define EACH_THREAD(t)                                                                                       \
    for (uint32_t t = (__syncthreads(), threadIdx.x), once_ = 1; once_; once_ = 0, __syncthreads())
#define SHARED __shared__
#define FORCE_INLINE static __forceinline__
#define UNROLL _Pragma("unroll")
#endif

/* A block-stride loop over [0, count), with a barrier on either side. */
#define EACH_IN_BLOCK(i, count)                                                                              \
    EACH_THREAD(thread_)                                                                                     \
        for (uint32_t i = thread_; (i) < (count); (i) += SL_BLOCK)

#endif
