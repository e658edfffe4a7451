/* 3x3 depthwise convolution and its two gradients. The channel count is a multiple of SL_VECTOR_WIDTH. */
#ifndef SL_BACKEND_CUDA_KERNELS_DEPTHWISE_H
#define SL_BACKEND_CUDA_KERNELS_DEPTHWISE_H

#include "train/backend/cuda/kernels/batch_norm.h"

typedef struct depthwise_taps {
    float_vector taps[SL_DEPTHWISE_TAPS];
} depthwise_taps;

FORCE_INLINE depthwise_taps load_depthwise_filter(const float *weights, uint32_t channel)
{
    depthwise_taps filter;
    UNROLL
    for (uint32_t i = 0; i < SL_DEPTHWISE_TAPS * SL_VECTOR_WIDTH; i++)
        filter.taps[i % SL_DEPTHWISE_TAPS].lanes[i / SL_DEPTHWISE_TAPS] =
            weights[channel * SL_DEPTHWISE_TAPS + i];
    return filter;
}

/* The input position that `tap` of output `position` reads or, if transposed, the output position whose `tap`
 * reads input `position`. -1 if there is none. The stride is 1 or 2. */
FORCE_INLINE int find_tap_position(const sl_window *window, int position, int tap, bool transposed)
{
    int offset = tap * window->dilation - window->pad;
    int source = transposed ? position - offset : position * window->stride + offset;
    if (source < 0 || (transposed && (source & (window->stride - 1))))
        return -1;
    source >>= transposed ? window->stride - 1 : 0;
    return source < (transposed ? window->out : window->in) ? source : -1;
}

/* The 3x3 vectors of x that an output pixel reads or, if transposed, those of dy that reach an input pixel.
 */
FORCE_INLINE depthwise_taps load_patch(const sl_conv *conv, const float *source, uint32_t pixel,
                                       uint32_t channel, bool transposed)
{
    uint32_t row_count = transposed ? conv->h.in : conv->h.out,
             row_length = transposed ? conv->w.in : conv->w.out;
    int source_rows = transposed ? conv->h.out : conv->h.in,
        source_columns = transposed ? conv->w.out : conv->w.in;
    uint32_t line = pixel / row_length, image = line / row_count;
    depthwise_taps patch;
    UNROLL
    for (int tap = 0; tap < SL_DEPTHWISE_TAPS; tap++) {
        int row = find_tap_position(&conv->h, (int)(line % row_count), tap / 3, transposed);
        int column = find_tap_position(&conv->w, (int)(pixel % row_length), tap % 3, transposed);
        uint32_t index = ((image * source_rows + row) * source_columns + column) * conv->channels + channel;
        patch.taps[tap] =
            row < 0 || column < 0 ? broadcast_value(0) : load_vector(source, index, SL_VECTOR_WIDTH);
    }
    return patch;
}

FORCE_INLINE void accumulate_product(float_vector *sum, float_vector a, float_vector b)
{
    for (int j = 0; j < SL_VECTOR_WIDTH; j++)
        sum->lanes[j] = fmaf(a.lanes[j], b.lanes[j], sum->lanes[j]);
}

FORCE_INLINE void convolve_depthwise(const sl_launch *k, bool transposed)
{
    const uint32_t width = SL_VECTOR_WIDTH;
    EACH_COLUMN(channel) {
        depthwise_taps filter = load_depthwise_filter(k->in[1], channel);
        float_vector bias = load_vector_or(k->in[2], channel, 0, width);
        EACH_ROW(i) {
            depthwise_taps patch = load_patch(&k->op.conv, k->in[0], i / k->period, channel, transposed);
            float_vector y = bias;
            UNROLL
            for (int tap = 0; tap < SL_DEPTHWISE_TAPS; tap++)
                accumulate_product(&y, patch.taps[tap], filter.taps[tap]);
            store_result(k, i, y, width);
        }
    }
}

KERNEL(depthwise_forward)
{
    convolve_depthwise(k, false);
}

KERNEL(depthwise_backward_data)
{
    convolve_depthwise(k, true);
}

/* The first stage of the weight gradient, over k->count output pixels: partial sums [parts][channels][taps]
 * in the scratch space. A block has one part of SL_LANES channels. */
KERNEL(depthwise_weight_partial_sums)
{
    enum { TILE_COLUMNS = SL_LANES / SL_VECTOR_WIDTH, TILE_ROWS = SL_BLOCK / TILE_COLUMNS };
    SHARED float_vector tile[SL_DEPTHWISE_TAPS][SL_BLOCK];
    uint32_t channels = (uint32_t)k->op.conv.channels, tile_count = SL_DIV_UP(channels, SL_LANES);
    uint32_t part = BLOCK / tile_count, first_channel = BLOCK % tile_count * SL_LANES;
    EACH_THREAD(t) {
        uint32_t channel = first_channel + t % TILE_COLUMNS * SL_VECTOR_WIDTH;
        uint32_t pixel_count = channel < channels ? k->count : 0;
        depthwise_taps sums = {};
        for (uint32_t pixel = part * TILE_ROWS + t / TILE_COLUMNS; pixel < pixel_count;
             pixel += k->parts * TILE_ROWS) {
            float_vector dy = load_vector(k->in[0], pixel * channels + channel, SL_VECTOR_WIDTH);
            depthwise_taps patch = load_patch(&k->op.conv, k->in[1], pixel, channel, false);
            UNROLL
            for (int tap = 0; tap < SL_DEPTHWISE_TAPS; tap++)
                accumulate_product(&sums.taps[tap], patch.taps[tap], dy);
        }
        UNROLL
        for (int tap = 0; tap < SL_DEPTHWISE_TAPS; tap++)
            tile[tap][t] = sums.taps[tap];
    }
    float *partials = (float *)k->scratch + ((size_t)part * channels + first_channel) * SL_DEPTHWISE_TAPS;
    EACH_IN_BLOCK(i, SL_DEPTHWISE_TAPS * SL_LANES)
        if (first_channel + i % SL_LANES < channels)
            partials[i % SL_LANES * SL_DEPTHWISE_TAPS + i / SL_LANES] =
                sum_tile_column((const float *)tile[i / SL_LANES], i % SL_LANES, TILE_ROWS);
}

/* The second stage, for k->count weights. A block has SL_LANES of them. */
KERNEL(depthwise_weight_final_sums)
{
    SHARED float sums[SL_BLOCK];
    uint32_t first = BLOCK * SL_LANES;
    EACH_THREAD(t)
        sums[t] = sum_partials((const float *)k->scratch, k->parts, k->count, first, t);
    EACH_IN_BLOCK(lane, SL_MIN((uint32_t)SL_LANES, k->count - first))
        k->out[0][first + lane] = sum_tile_column(sums, lane, LANE_ROWS);
}

#endif
