/* Max and average pooling. */
#include <string.h>

#include "train/backend/ref/kernels.h"
#include "train/backend/ref/window.h"

static span get_pool_span(const sl_window *window, size_t out, double *divisor)
{
    int64_t first = (int64_t)out * window->stride - window->pad;
    *divisor *= (double)SL_MIN(window->kernel, (int64_t)window->in + window->pad - first);
    return clip_span(first, window->kernel, window->in);
}

static input_window get_pool_window(const sl_pooling *pool, size_t output)
{
    size_t pixel = output / pool->channels, image = pixel / pool->w.out / pool->h.out;
    input_window b = {.width = pool->w.in, .depth = pool->channels, .divisor = 1};
    b.image_start = image * pool->h.in * b.width * b.depth;
    b.rows = get_pool_span(&pool->h, pixel / pool->w.out % pool->h.out, &b.divisor);
    b.columns = get_pool_span(&pool->w, pixel % pool->w.out, &b.divisor);
    b.channels = (span){(int64_t)(output % pool->channels), 1};
    return b;
}

static double compute_window_mean(const input_window *b, const float *x)
{
    double mean = 0;
    for (size_t i = 0; i < count_window_inputs(b); i++)
        mean += x[get_window_offset(b, i)] / b->divisor;
    return mean;
}

static double compute_window_max(const input_window *b, const float *x, int32_t *argmax)
{
    float best = 0;
    for (size_t i = 0; i < count_window_inputs(b); i++) {
        size_t offset = get_window_offset(b, i);
        if (i == 0 || x[offset] > best) {
            best = x[offset];
            *argmax = (int32_t)((offset - b->image_start) / b->depth);
        }
    }
    return best;
}

void sl_ref_pool(const sl_call *call)
{
    const sl_pooling *pool = &call->op->pool;
    for (size_t i = 0, count = sl_op_get_sizes(call->op).out[0]; i < count; i++) {
        input_window b = get_pool_window(pool, i);
        int32_t argmax = -1;
        double y = pool->average ? compute_window_mean(&b, call->in[0])
                                 : compute_window_max(&b, call->in[0], &argmax);
        if (call->out[0])
            call->out[0][i] = sl_ref_round_result(call->op, y);
        if (call->out[1])
            memcpy(&call->out[1][i], &argmax, sizeof argmax);
    }
}

void sl_ref_pool_backward(const sl_call *call)
{
    const sl_pooling *pool = &call->op->pool;
    double *dx = sl_ref_clear_accumulators(call);
    for (size_t i = 0, count = sl_op_get_sizes(call->op).in[0]; i < count; i++) {
        input_window b = get_pool_window(pool, i);
        if (pool->average) {
            for (size_t j = 0; j < count_window_inputs(&b); j++)
                dx[get_window_offset(&b, j)] += call->in[0][i] / b.divisor;
            continue;
        }
        int32_t argmax;
        memcpy(&argmax, &call->in[1][i], sizeof argmax);
        if (argmax >= 0)
            dx[b.image_start + argmax * b.depth + b.channels.first] += call->in[0][i];
    }
    sl_ref_store_accumulators(call);
}
