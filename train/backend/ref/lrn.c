/* Local response normalisation. */
#include <math.h>

#include "train/backend/ref/kernels.h"
#include "train/backend/ref/window.h"

static span get_centered_span(size_t center, int count, int size)
{
    return clip_span((int64_t)center - (count - 1) / 2, count, size);
}

static input_window get_lrn_window(const sl_lrn *lrn, size_t output)
{
    int side = lrn->within_channel ? lrn->size : 1, channels = lrn->within_channel ? 1 : lrn->size;
    size_t pixel = output / lrn->channels, image_size = (size_t)lrn->h * lrn->w * lrn->channels;
    return (input_window){.rows = get_centered_span(pixel / lrn->w % lrn->h, side, lrn->h),
                          .columns = get_centered_span(pixel % lrn->w, side, lrn->w),
                          .channels = get_centered_span(output % lrn->channels, channels, lrn->channels),
                          .image_start = output - output % image_size,
                          .width = lrn->w,
                          .depth = lrn->channels,
                          .divisor = (double)side * side * channels};
}

static double compute_lrn_base(const sl_lrn *lrn, const input_window *b, const float *x)
{
    double squares = 0;
    for (size_t i = 0; i < count_window_inputs(b); i++) {
        double value = x[get_window_offset(b, i)];
        squares += value * value;
    }
    return lrn->k + lrn->alpha * squares / b->divisor;
}

void sl_ref_lrn(const sl_call *call)
{
    const sl_lrn *lrn = &call->op->lrn;
    const float *x = call->in[0];
    for (size_t i = 0, count = sl_op_get_sizes(call->op).out[0]; i < count; i++) {
        input_window b = get_lrn_window(lrn, i);
        call->out[0][i] = (float)(x[i] * pow(compute_lrn_base(lrn, &b, x), -lrn->beta));
    }
}

void sl_ref_lrn_backward(const sl_call *call)
{
    const sl_lrn *lrn = &call->op->lrn;
    const float *dy = call->in[0], *x = call->in[1];
    double *dx = sl_ref_clear_accumulators(call);
    for (size_t i = 0, count = sl_op_get_sizes(call->op).out[0]; i < count; i++) {
        input_window b = get_lrn_window(lrn, i);
        double base = compute_lrn_base(lrn, &b, x), direct = dy[i] * pow(base, -lrn->beta);
        double dbase = -lrn->beta * direct * x[i] / base;
        dx[i] += direct;
        for (size_t j = 0; j < count_window_inputs(&b); j++)
            dx[get_window_offset(&b, j)] += dbase * lrn->alpha / b.divisor * 2 * x[get_window_offset(&b, j)];
    }
    sl_ref_store_accumulators(call);
}
