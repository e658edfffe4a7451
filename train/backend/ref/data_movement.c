/* Concat, slice and permute. */
#include "train/backend/ref/kernels.h"

void sl_ref_concat(const sl_call *call)
{
    const sl_concat *concat = &call->op->concat;
    float *y = call->out[0];
    for (size_t row = 0; row < concat->outer; row++)
        for (int part = 0; part < SL_OP_INPUTS; part++)
            for (size_t i = 0; i < concat->lengths[part]; i++)
                *y++ = sl_ref_round_result(
                    call->op, call->in[part] ? call->in[part][row * concat->lengths[part] + i] : 0);
}

void sl_ref_slice(const sl_call *call)
{
    const sl_slice *slice = &call->op->slice;
    for (size_t i = 0; i < slice->outer * slice->length; i++)
        call->out[0][i] = call->in[0][i / slice->length * slice->total + slice->start + i % slice->length];
}

void sl_ref_permute(const sl_call *call)
{
    const sl_permute *permute = &call->op->permute;
    size_t strides[SL_MAX_AXES], count = 1;
    for (int axis = permute->axes - 1; axis >= 0; axis--) {
        strides[axis] = count;
        count *= permute->sizes[axis];
    }
    for (size_t to = 0; to < count; to++) {
        size_t from = 0, rest = to;
        for (int axis = permute->axes - 1; axis >= 0; axis--) {
            int source = permute->order[axis];
            from += rest % permute->sizes[source] * strides[source];
            rest /= permute->sizes[source];
        }
        call->out[0][to] = call->in[0][from];
    }
}
