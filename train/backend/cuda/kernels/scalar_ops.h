/* The ops of train/ir/scalar_ops.h. */
#ifndef SL_BACKEND_CUDA_KERNELS_SCALAR_OPS_H
#define SL_BACKEND_CUDA_KERNELS_SCALAR_OPS_H

#include "train/backend/cuda/kernels/reduce.h"
#include "train/ir/scalar_ops.h"

KERNEL(scalar_op)
{
    EACH_ITEM(i, k->count)
        sl_scalar_op_run_item(&k->op, k->in, k->out, i);
}

/* A sum over many rows uses a whole block. */
KERNEL(block_row_sums)
{
    SHARED float sums[SL_BLOCK];
    const sl_rows *r = &k->op.rows;
    for (uint32_t column = BLOCK; column < k->count; column += BLOCKS) {
        const float *x = k->in[0] + sl_get_column_offset(r, r->rows, column);
        EACH_THREAD(t) {
            float sum = 0;
            for (size_t row = t; row < r->rows; row += SL_BLOCK)
                sum += x[row * r->inner];
            sums[t] = sum;
        }
        float sum = reduce_block_sum(sums);
        EACH_IN_BLOCK(i, 1)
            k->out[0][column] = sum * r->factor;
    }
}

#endif
