/* The optimizer step, and the squared norm for gradient clipping. */
#include "train/backend/ref/kernels.h"
#include "train/ir/scalar_math.h"

void sl_ref_sum_squares(const sl_call *call)
{
    double sum = 0;
    for (size_t i = 0; i < call->op->fill.count; i++)
        sum += (double)call->in[0][i] * call->in[0][i];
    call->out[0][0] = (float)sum;
}

void sl_ref_update(const sl_call *call)
{
    const sl_update *update = &call->op->update;
    float *weights = call->out[0], rate = call->in[1][0] * update->rate_scale;
    for (size_t i = 0; i < update->count; i++) {
        float decay_term = update->l1 ? (float)((weights[i] > 0) - (weights[i] < 0)) : weights[i];
        float gradient = call->in[0][i] * sl_update_get_gradient_scale(update, call->in[2]), step, unused = 0;
        float *second_history = call->out[2] ? &call->out[2][i] : &unused;
        SL_UPDATE_STEP(*update, rate, call->in[1][1], gradient, decay_term, call->out[1][i], *second_history,
                       step, sqrtf);
        weights[i] -= step;
    }
}
