#include "train/backend/cpu/kernels/packing.h"

void transpose_matrix(const float *from, ptrdiff_t from_stride, float *to, ptrdiff_t to_stride,
                      ptrdiff_t rows, ptrdiff_t columns)
{
    if (rows < TRANSPOSE_TILE || columns < TRANSPOSE_TILE) {
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t j = 0; j < columns; j++)
                to[j * to_stride + i] = from[i * from_stride + j];
        return;
    }
    /* The last tile of a partial edge overlaps the previous one. */
    for (ptrdiff_t row = 0; row < rows; row += TRANSPOSE_TILE) {
        ptrdiff_t i = SL_MIN(row, rows - TRANSPOSE_TILE);
        for (ptrdiff_t column = 0; column < columns; column += TRANSPOSE_TILE) {
            ptrdiff_t j = SL_MIN(column, columns - TRANSPOSE_TILE);
            transpose_tile(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
        }
    }
}
