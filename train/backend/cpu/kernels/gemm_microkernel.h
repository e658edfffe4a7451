/* The GEMM microkernel of every matmul and convolution: a register tile of a few rows by one panel of
 * columns. Elements of A are broadcast in place, so A is never packed and a convolution needs no im2col. */
#ifndef SL_BACKEND_CPU_KERNELS_GEMM_MICROKERNEL_H
#define SL_BACKEND_CPU_KERNELS_GEMM_MICROKERNEL_H

#include "train/backend/cpu/kernels/prefetch.h"

enum {
    PANEL_VECTORS = REGISTERS == 32 ? 4 : 3,
    MAX_PANEL_WIDTH = PANEL_VECTORS * LANES,
    ROW_MULTIPLE = REGISTERS == 32 ? 24 : 12, /* A multiple of this many rows leaves no partial tile. */
};

/* One loop of the reduction over k: `count` iterations, with the strides of A and B. */
typedef struct reduction_loop {
    ptrdiff_t count, a_step, b_step;
} reduction_loop;

/* C[row][0..columns) = the sum over outer, middle and inner of A[row, k] * B[k][0..columns). */
typedef struct gemm_args {
    const float *a, *b;
    float *c;
    ptrdiff_t rows, a_stride, c_stride;
    const ptrdiff_t *a_rows, *c_rows; /* If not NULL, each row's offset, replacing the stride. */
    reduction_loop outer, middle, inner;
    int columns; /* At most MAX_PANEL_WIDTH. */
    const float *bias;
    bool accumulate; /* Adds to C. */
    bool relu;
    bool bf16_pairs;          /* Each element of A and B holds two bfloat16 values. */
    prefetch_queue *prefetch; /* May be NULL. */
} gemm_args;

#define SINGLE_ITERATION ((reduction_loop){.count = 1})

#define run_microkernel ISA(run_microkernel)
void run_microkernel(const gemm_args *p);

/* Estimates the inner loop's iterations for a GEMM of this size. */
INLINE size_t estimate_gemm_iterations(size_t rows, size_t columns, size_t depth)
{
    return rows * SL_DIV_UP(columns, LANES) * depth / 2 / ROW_MULTIPLE;
}

/* A split of `columns` columns into panels, all `width` wide except perhaps the last. */
typedef struct panel_layout {
    int columns, width, count;
} panel_layout;

#define plan_panels ISA(plan_panels)
panel_layout plan_panels(int columns);

INLINE int get_panel_columns(panel_layout panels, ptrdiff_t panel)
{
    return (int)SL_MIN(panels.width, panels.columns - panel * panels.width);
}

/* A row count, near `max_size`, that splits `rows` into at least `parts` equal blocks of whole tiles. */
INLINE size_t choose_row_block(size_t rows, size_t max_size, size_t parts)
{
    size_t blocks = SL_ROUND_UP(SL_DIV_UP(rows, max_size), parts);
    return SL_ROUND_UP(SL_DIV_UP(rows, blocks), ROW_MULTIPLE);
}

#endif
