/* Copies, transposes and bfloat16 pairing for GEMM operand packing. Strides are in floats. */
#ifndef SL_BACKEND_CPU_KERNELS_PACKING_H
#define SL_BACKEND_CPU_KERNELS_PACKING_H

#include "train/backend/cpu/kernels/kernels.h"

/* Copies `rows` rows of `columns`, rounded up to whole vectors. */
INLINE void copy_rows(const float *from, ptrdiff_t from_stride, float *to, ptrdiff_t to_stride,
                      ptrdiff_t rows, ptrdiff_t columns)
{
    for (ptrdiff_t row = 0; row < rows; row++, from += from_stride, to += to_stride)
        for (ptrdiff_t i = 0; i < columns; i += LANES)
            store(to + i, load(from + i));
}

/* Rounds `count` up to whole vectors. */
INLINE void add_values(float *sums, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store(sums + i, load(sums + i) + load(values + i));
}

/* `from` is [rows][columns]. Writes nothing outside the [columns][rows] block. */
#define transpose_matrix ISA(transpose_matrix)
void transpose_matrix(const float *from, ptrdiff_t from_stride, float *to, ptrdiff_t to_stride,
                      ptrdiff_t rows, ptrdiff_t columns);

/* Packs `count` bfloat16 pairs. `second` may be NULL, for zeros, and `to` may be `first`. */
INLINE void pack_bf16_pairs(float *to, const float *first, const float *second, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i += LANES)
        store_partial(to + i, pack_bf16_pair(load(first + i), second ? load(second + i) : (vec){0}),
                      count - i);
}

/* Pairs the first half of `rows` rows of `width` with the second, in place. */
INLINE void pack_bf16_halves(float *values, ptrdiff_t rows, ptrdiff_t width)
{
    ptrdiff_t first = SL_DIV_UP(rows, 2) * width, second = rows * width - first;
    pack_bf16_pairs(values, values, values + first, second);
    pack_bf16_pairs(values + second, values + second, nullptr, first - second);
}

#endif
