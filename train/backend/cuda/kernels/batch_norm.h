/* BatchNorm, Scale and Normalize: per-channel reductions and affine transforms. */
#ifndef SL_BACKEND_CUDA_KERNELS_BATCH_NORM_H
#define SL_BACKEND_CUDA_KERNELS_BATCH_NORM_H

#include "train/backend/cuda/kernels/elementwise.h"
#include "train/backend/cuda/kernels/reduce.h"

enum { LANE_ROWS = SL_BLOCK / SL_LANES };

static inline float compute_inv_std(const sl_affine *affine, const float *moments, uint32_t channel)
{
    return moments ? 1 / sqrtf(moments[affine->channels + channel] + affine->epsilon) : 1;
}

/* Coefficients for the vector of channels from `channel`. Without moments, they are the identity. */
typedef struct normalization {
    float_vector mean, inv_std;
} normalization;

FORCE_INLINE normalization load_normalization(const sl_affine *affine, const float *moments, uint32_t channel,
                                              uint32_t width)
{
    normalization result = {load_vector_or(moments, channel, 0, width), broadcast_value(1)};
    EACH_LANE(j)
        result.inv_std.lanes[j] = compute_inv_std(affine, moments, channel + j);
    return result;
}

/* `tile` is [row_count][SL_LANES]. */
static inline float sum_tile_column(const float *tile, uint32_t column, uint32_t row_count)
{
    float sum = 0;
    for (uint32_t row = 0; row < row_count; row++)
        sum += tile[row * SL_LANES + column];
    return sum;
}

/* Thread t's element of a [LANE_ROWS][SL_LANES] tile, whose columns sum to those of
 * partials[part_count][column_count] from `first_column`. */
static inline float sum_partials(const float *partials, uint32_t part_count, uint32_t column_count,
                                 uint32_t first_column, uint32_t t)
{
    uint32_t column = first_column + t % SL_LANES;
    float sum = 0;
    if (column < column_count)
        for (uint32_t part = t / SL_LANES; part < part_count; part += LANE_ROWS)
            sum += partials[part * column_count + column];
    return sum;
}

/* Moments are computed about this pivot, so that a large mean does not cause cancellation in the variance. It
 * is the mean of a few values from across the batch, since any one of them could be an outlier. */
FORCE_INLINE float_vector compute_pivot(const sl_launch *k, uint32_t channel, uint32_t width)
{
    enum { SAMPLES = 8 };
    uint32_t outer = (uint32_t)k->op.affine.outer, channels = (uint32_t)k->op.affine.channels;
    float_vector mean = broadcast_value(0);
    UNROLL
    for (uint32_t i = 0; i < SAMPLES; i++) {
        uint32_t row = (outer / SAMPLES * i + i * i) % outer;
        float_vector x =
            load_vector(k->in[0], (row * channels + channel) * (uint32_t)k->op.affine.inner, width);
        EACH_LANE(j)
            mean.lanes[j] += x.lanes[j] / SAMPLES;
    }
    return mean;
}

/* Stage one of moments and affine_sums, over k->count values per channel: two sums for each channel and part,
 * as [2][parts][channels] in the scratch space. A block handles one part of SL_LANES channels. */
VECTOR_KERNEL(channel_partial_sums)
{
    SHARED float_vector first_sums[SL_BLOCK], second_sums[SL_BLOCK];
    uint32_t channels = (uint32_t)k->op.affine.channels,
             inner = width == 1 ? (uint32_t)k->op.affine.inner : 1;
    uint32_t tile_count = SL_DIV_UP(channels, SL_LANES), part = BLOCK / tile_count,
             start = BLOCK % tile_count * SL_LANES;
    uint32_t tile_rows = LANE_ROWS * width;
    bool moments = k->op.kind == SL_OP_MOMENTS;
    EACH_THREAD(t) {
        uint32_t channel = start + t * width % SL_LANES, count = channel < channels ? k->count : 0;
        float_vector first = broadcast_value(0), second = first, center = first;
        if (count)
            center = moments ? compute_pivot(k, channel, width) : load_vector_or(k->in[2], channel, 0, width);
        for (uint32_t i = part * tile_rows + t * width / SL_LANES; i < count; i += k->parts * tile_rows) {
            uint32_t index =
                inner == 1 ? i * channels + channel : (i / inner * channels + channel) * inner + i % inner;
            float_vector value = load_vector(k->in[0], index, width);
            float_vector x = moments ? value : load_vector_or(k->in[1], index, 0, width);
            EACH_LANE(j) {
                float deviation = x.lanes[j] - center.lanes[j], term = moments ? deviation : value.lanes[j];
                first.lanes[j] += term;
                second.lanes[j] += term * deviation;
            }
        }
        store_vector((float *)first_sums, t * width, first, width);
        store_vector((float *)second_sums, t * width, second, width);
    }
    float *sums = (float *)k->scratch + (size_t)part * channels + start;
    EACH_IN_BLOCK(lane, SL_MIN((uint32_t)SL_LANES, channels - start)) {
        sums[lane] = sum_tile_column((const float *)first_sums, lane, tile_rows);
        sums[k->parts * channels + lane] = sum_tile_column((const float *)second_sums, lane, tile_rows);
    }
}

/* Stage two. A block handles SL_LANES channels. */
KERNEL(channel_final_sums)
{
    SHARED float first_sums[SL_BLOCK], second_sums[SL_BLOCK];
    const float *sums = (const float *)k->scratch;
    uint32_t channels = (uint32_t)k->op.affine.channels, start = BLOCK * SL_LANES;
    EACH_THREAD(t) {
        first_sums[t] = sum_partials(sums, k->parts, channels, start, t);
        second_sums[t] = sum_partials(sums + k->parts * channels, k->parts, channels, start, t);
    }
    EACH_IN_BLOCK(lane, SL_MIN((uint32_t)SL_LANES, channels - start)) {
        uint32_t channel = start + lane;
        float first = sum_tile_column(first_sums, lane, LANE_ROWS),
              second = sum_tile_column(second_sums, lane, LANE_ROWS);
        if (k->op.kind == SL_OP_MOMENTS) {
            float delta = first / (float)k->count, variance = second / (float)k->count - delta * delta;
            k->out[0][channel] = compute_pivot(k, channel, 1).lanes[0] + delta;
            k->out[0][channels + channel] = variance < 0 ? 0 : variance;
            continue;
        }
        if (k->out[0])
            k->out[0][channel] = second * compute_inv_std(&k->op.affine, k->in[2], channel);
        if (k->out[1])
            k->out[1][channel] = first;
    }
}

KERNEL(load_running_stats)
{
    uint32_t channels = (uint32_t)k->op.affine.channels;
    float weight = k->in[2][0];
    EACH_ITEM(i, k->count)
        k->out[0][i] = weight == 0 ? 0 : k->in[i / channels][i % channels] / weight;
}

KERNEL(update_running_stats)
{
    const sl_affine *affine = &k->op.affine;
    float sample_count = (float)(affine->outer * affine->inner),
          bessel_correction = sample_count > 1 ? sample_count / (sample_count - 1) : 1;
    EACH_ITEM(i, k->count) {
        k->out[0][i] = k->out[0][i] * affine->running_decay + k->in[0][i];
        k->out[1][i] = k->out[1][i] * affine->running_decay + k->in[0][k->count + i] * bessel_correction;
        if (i == 0)
            k->out[2][0] = k->out[2][0] * affine->running_decay + 1;
    }
}

VECTOR_KERNEL(affine)
{
    EACH_COLUMN(column) {
        uint32_t channel = column / (uint32_t)k->op.affine.inner;
        normalization norm = load_normalization(&k->op.affine, k->in[1], channel, width);
        float_vector scale = load_vector_or(k->in[2], channel, 1, width);
        float_vector shift = load_vector_or(k->in[3], channel, 0, width);
        EACH_ROW(i) {
            float_vector x = load_vector(k->in[0], i, width);
            EACH_LANE(j)
                x.lanes[j] = (x.lanes[j] - norm.mean.lanes[j]) * norm.inv_std.lanes[j] * scale.lanes[j] +
                             shift.lanes[j];
            store_result(k, i, x, width);
        }
    }
}

VECTOR_KERNEL(affine_backward)
{
    const sl_affine *affine = &k->op.affine;
    float inverse_count = 1 / (float)(affine->outer * affine->inner);
    EACH_COLUMN(column) {
        uint32_t channel = column / (uint32_t)affine->inner;
        normalization norm = load_normalization(affine, k->in[2], channel, width);
        float_vector scale = load_vector_or(k->in[3], channel, 1, width);
        float_vector dscale = load_vector_or(k->in[4], channel, 0, width);
        float_vector dshift = load_vector_or(k->in[5], channel, 0, width);
        EACH_ROW(i) {
            float_vector dy = load_vector(k->in[0], i, width), x = load_vector_or(k->in[1], i, 0, width);
            EACH_LANE(j) {
                float inverse = norm.inv_std.lanes[j],
                      normalized = (x.lanes[j] - norm.mean.lanes[j]) * inverse;
                if (affine->uses_batch_stats)
                    dy.lanes[j] -= (dshift.lanes[j] + dscale.lanes[j] * normalized) * inverse_count;
                dy.lanes[j] *= scale.lanes[j] * inverse;
            }
            store_vector(k->out[0], i, dy, width);
        }
    }
}

/* Forward or backward, with one thread group per position. */
KERNEL(normalize)
{
    SHARED float squares[SL_BLOCK], products[SL_BLOCK];
    const sl_affine *affine = &k->op.affine;
    bool backward = k->op.kind == SL_OP_NORMALIZE_BACKWARD;
    const float *input = k->in[0], *x = k->in[backward];
    EACH_GROUP_ROUND(first) {
        EACH_THREAD(t) {
            group_member member = get_group_member(k, affine->channels, affine->inner, first, t);
            float square = 0, product = 0;
            EACH_CHANNEL(c, offset, member) {
                square += x[offset] * x[offset];
                product += input[offset] * x[offset];
            }
            squares[t] = square;
            products[t] = product;
        }
        EACH_THREAD(t) {
            group_member member = get_group_member(k, affine->channels, affine->inner, first, t);
            float square = reduce_group_sum(k, squares, t) + affine->epsilon, inverse = 1 / sqrtf(square);
            float projection = backward ? reduce_group_sum(k, products, t) / square : 0;
            EACH_CHANNEL(c, offset, member)
                k->out[0][offset] = (input[offset] - projection * x[offset]) * inverse;
        }
    }
}

#endif
