/* Matrix multiplication. */
#include "train/backend/ref/kernels.h"

void sl_ref_matmul(const sl_call *call)
{
    const sl_matmul *matmul = &call->op->matmul;
    const float *a = call->in[0], *b = call->in[1], *bias = call->in[2];
    size_t rows = matmul->m, columns = matmul->n, depth = matmul->k;
    for (size_t m = 0; m < rows; m++)
        for (size_t n = 0; n < columns; n++) {
            double sum = bias ? bias[n] : 0;
            for (size_t k = 0; k < depth; k++)
                sum += (double)a[matmul->transpose_a ? k * rows + m : m * depth + k] *
                       b[matmul->transpose_b ? n * depth + k : k * columns + n];
            call->out[0][m * columns + n] = sl_ref_round_result(call->op, sum);
        }
}
