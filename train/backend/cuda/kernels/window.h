/* Index arithmetic for sliding windows over NHWC tensors. */
#ifndef SL_BACKEND_CUDA_KERNELS_WINDOW_H
#define SL_BACKEND_CUDA_KERNELS_WINDOW_H

#include "common/base/checked_math.h"
#include "train/backend/cuda/kernels/vector.h"

typedef struct nhwc_index {
    int image, row, column, channel;
} nhwc_index;

static inline nhwc_index unflatten_index(uint32_t offset, uint32_t height, uint32_t width, uint32_t channels)
{
    uint32_t pixel = offset / channels, line = pixel / width;
    nhwc_index index = {(int)(line / height), (int)(line % height), (int)(pixel % width),
                        (int)(offset % channels)};
    return index;
}

typedef struct index_range {
    int first, end;
} index_range;

static inline index_range clip_range(int first, int count, int size)
{
    index_range range = {SL_MAX(first, 0), first + SL_MIN(count, size - first)};
    return range;
}

#endif
