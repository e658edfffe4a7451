/* 128-bit memory accesses. A vector kernel is compiled for a `width` of SL_VECTOR_WIDTH floats and of 1. The
 * host sets k->vectorized if no vector would straddle a row. */
#ifndef SL_BACKEND_CUDA_KERNELS_VECTOR_H
#define SL_BACKEND_CUDA_KERNELS_VECTOR_H

#include "train/backend/cuda/kernels/macros.h"

typedef struct float_vector {
    alignas(16) float lanes[SL_VECTOR_WIDTH];
} float_vector;

#define VECTOR_KERNEL(name)                                                                                  \
    FORCE_INLINE void run_##name##_vectors(const sl_launch *k, uint32_t width);                              \
    KERNEL(name)                                                                                             \
    {                                                                                                        \
        if (k->vectorized)                                                                                   \
            run_##name##_vectors(k, SL_VECTOR_WIDTH);                                                        \
        else                                                                                                 \
            run_##name##_vectors(k, 1);                                                                      \
    }                                                                                                        \
    FORCE_INLINE void run_##name##_vectors(const sl_launch *k, uint32_t width)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared. */
#define EACH_LANE(j) for (uint32_t j = 0; j < width; j++)

/* Spreads the vectors of [0, count) over all threads. `i` is the index of a vector's first element. */
#define EACH_VECTOR(i, count)                                                                                \
    EACH_ITEM(vector_, (count) / width)                                                                      \
        for (uint32_t i = vector_ * width, end_ = i + 1; i < end_; i++)

/* For a row-major matrix of k->count elements with rows of k->period: gives each thread one column of
 * vectors, so that it loads per-channel coefficients once. EACH_ROW then visits every k->parts-th row, and
 * `i` is the index of the vector's first element. */
#define EACH_COLUMN(column)                                                                                  \
    EACH_VECTOR(first_, k->parts * k->period)                                                                \
        for (uint32_t column = first_ % k->period, column_end_ = column + 1; column < column_end_; column++)
#define EACH_ROW(i) for (uint32_t i = first_; i < k->count; i += k->parts * k->period)
/* NOLINTEND(bugprone-macro-parentheses) */

FORCE_INLINE float_vector broadcast_value(float value)
{
    float_vector vector = {{value, value, value, value}};
    return vector;
}

FORCE_INLINE float_vector load_vector(const float *values, uint32_t index, uint32_t width)
{
    return width == 1 ? broadcast_value(values[index]) : *(const float_vector *)(values + index);
}

/* For an operand that may be absent. */
FORCE_INLINE float_vector load_vector_or(const float *values, uint32_t index, float fallback, uint32_t width)
{
    return values ? load_vector(values, index, width) : broadcast_value(fallback);
}

FORCE_INLINE void store_vector(float *values, uint32_t index, float_vector vector, uint32_t width)
{
    if (width == 1)
        values[index] = vector.lanes[0];
    else
        *(float_vector *)(values + index) = vector;
}

/* Writes to out[0], through the op's fused ReLU. */
FORCE_INLINE void store_result(const sl_launch *k, uint32_t index, float_vector y, uint32_t width)
{
    EACH_LANE(j)
        y.lanes[j] = k->op.relu && y.lanes[j] < 0 ? 0 : y.lanes[j];
    store_vector(k->out[0], index, y, width);
}

#endif
