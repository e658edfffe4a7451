/* Pooling and its gradient. The gradient is gathered, so no two threads write one element. */
#ifndef SL_BACKEND_CUDA_KERNELS_POOLING_H
#define SL_BACKEND_CUDA_KERNELS_POOLING_H

#include "train/backend/cuda/kernels/window.h"

static inline index_range get_input_range(const sl_window *window, int out)
{
    return clip_range(out * window->stride - window->pad, window->kernel, window->in);
}

static inline index_range get_output_range(const sl_window *window, int in)
{
    int padded = in + window->pad;
    index_range range = {padded < window->kernel ? 0 : (padded - window->kernel) / window->stride + 1,
                         SL_MIN(padded / window->stride + 1, window->out)};
    return range;
}

static inline float get_padded_length(const sl_window *window, int out)
{
    return (float)SL_MIN(window->kernel, window->in + 2 * window->pad - out * window->stride);
}

typedef struct index_vector {
    alignas(16) int32_t lanes[SL_VECTOR_WIDTH];
} index_vector;

VECTOR_KERNEL(pool)
{
    const sl_pooling *pool = &k->op.pool;
    EACH_VECTOR(i, k->count) {
        nhwc_index to = unflatten_index(i, pool->h.out, pool->w.out, pool->channels);
        index_range rows = get_input_range(&pool->h, to.row), columns = get_input_range(&pool->w, to.column);
        int start = to.image * pool->h.in * pool->w.in * pool->channels + to.channel;
        float_vector y = broadcast_value(0);
        index_vector argmax = {{-1, -1, -1, -1}};
        for (int row = rows.first; row < rows.end; row++)
            for (int column = columns.first; column < columns.end; column++) {
                int pixel = row * pool->w.in + column;
                float_vector x = load_vector(k->in[0], start + pixel * pool->channels, width);
                EACH_LANE(j)
                    if (pool->average || argmax.lanes[j] < 0 || x.lanes[j] > y.lanes[j]) {
                        y.lanes[j] = pool->average ? y.lanes[j] + x.lanes[j] : x.lanes[j];
                        argmax.lanes[j] = pixel;
                    }
            }
        if (pool->average && argmax.lanes[0] >= 0)
            EACH_LANE(j)
                y.lanes[j] /= get_padded_length(&pool->h, to.row) * get_padded_length(&pool->w, to.column);
        if (k->out[0])
            store_result(k, i, y, width);
        if (k->out[1] && width == 1)
            ((int32_t *)k->out[1])[i] = argmax.lanes[0];
        else if (k->out[1])
            ((index_vector *)k->out[1])[i / width] = argmax;
    }
}

VECTOR_KERNEL(pool_backward)
{
    const sl_pooling *pool = &k->op.pool;
    EACH_VECTOR(i, k->count) {
        nhwc_index to = unflatten_index(i, pool->h.in, pool->w.in, pool->channels);
        index_range rows = get_output_range(&pool->h, to.row),
                    columns = get_output_range(&pool->w, to.column);
        float_vector dx = broadcast_value(0);
        for (int row = rows.first; row < rows.end; row++)
            for (int column = columns.first; column < columns.end; column++) {
                int offset =
                    ((to.image * pool->h.out + row) * pool->w.out + column) * pool->channels + to.channel;
                float_vector dy = load_vector(k->in[0], offset, width);
                if (pool->average) {
                    float area = get_padded_length(&pool->h, row) * get_padded_length(&pool->w, column);
                    EACH_LANE(j)
                        dx.lanes[j] += dy.lanes[j] / area;
                    continue;
                }
                index_vector argmax = {};
                if (width == 1)
                    argmax.lanes[0] = ((const int32_t *)k->in[1])[offset];
                else
                    argmax = ((const index_vector *)k->in[1])[offset / width];
                EACH_LANE(j)
                    dx.lanes[j] += argmax.lanes[j] == to.row * pool->w.in + to.column ? dy.lanes[j] : 0;
            }
        store_vector(k->out[0], i, dx, width);
    }
}

#endif
