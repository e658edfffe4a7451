/* Elementwise ops. */
#include <string.h>

#include "train/backend/ref/kernels.h"
#include "train/ir/scalar_math.h"

void sl_ref_fill(const sl_call *call)
{
    for (size_t i = 0; i < call->op->fill.count; i++)
        call->out[0][i] = call->op->fill.value;
}

void sl_ref_add(const sl_call *call)
{
    const sl_add *add = &call->op->add;
    const float *a = call->in[0], *b = call->in[1];
    for (size_t i = 0; i < add->count; i++)
        call->out[0][i] =
            sl_ref_round_result(call->op, (double)add->alpha * a[i] + (b ? (double)add->beta * b[i] : 0));
}

void sl_ref_binary(const sl_call *call)
{
    const float *a = call->in[0], *b = call->in[1];
    for (size_t i = 0; i < call->op->binary.count; i++)
        call->out[0][i] = call->op->binary.maximum ? SL_MAX(a[i], b[i]) : a[i] * b[i];
}

void sl_ref_maximum_backward(const sl_call *call)
{
    const float *a = call->in[1], *b = call->in[2];
    for (size_t i = 0; i < call->op->binary.count; i++)
        call->out[0][i] = a[i] > b[i] || (a[i] == b[i] && call->op->binary.a_wins_ties) ? call->in[0][i] : 0;
}

void sl_ref_unary(const sl_call *call)
{
    for (size_t i = 0; i < call->op->unary.count; i++)
        call->out[0][i] = sl_unary_evaluate(&call->op->unary, call->in[0][i]);
}

void sl_ref_unary_backward(const sl_call *call)
{
    for (size_t i = 0; i < call->op->unary.count; i++)
        call->out[0][i] = call->in[0][i] * sl_unary_compute_derivative(&call->op->unary, call->in[1][i]);
}

void sl_ref_dropout(const sl_call *call)
{
    uint64_t key;
    memcpy(&key, call->in[1], sizeof key);
    for (size_t i = 0; i < call->op->dropout.count; i++)
        call->out[0][i] = call->in[0][i] * sl_dropout_get_factor(&call->op->dropout, key, i);
}
