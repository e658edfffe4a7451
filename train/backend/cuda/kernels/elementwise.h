/* Elementwise kernels. Unless noted, the operands are those of op.h. */
#ifndef SL_CUDA_KERNELS_ELEMENTWISE_H
#define SL_CUDA_KERNELS_ELEMENTWISE_H

#include <string.h>

#include "common/base/checked_math.h"
#include "train/backend/cuda/kernels/vector.h"
#include "train/ir/scalar_math.h"

KERNEL(fill)
{
    EACH_ITEM(i, k->count)
        k->out[0][i] = k->op.fill.value;
}

VECTOR_KERNEL(add)
{
    EACH_VECTOR(i, k->count) {
        float_vector a = load_vector(k->in[0], i, width), b = load_vector_or(k->in[1], i, 0, width);
        EACH_LANE(j)
            a.lanes[j] = k->op.add.alpha * a.lanes[j] + (k->in[1] ? k->op.add.beta * b.lanes[j] : 0);
        store_result(k, i, a, width);
    }
}

KERNEL(binary)
{
    EACH_ITEM(i, k->count) {
        float a = k->in[0][i], b = k->in[1][i];
        k->out[0][i] = k->op.binary.maximum ? SL_MAX(a, b) : a * b;
    }
}

KERNEL(maximum_backward)
{
    EACH_ITEM(i, k->count) {
        float a = k->in[1][i], b = k->in[2][i];
        k->out[0][i] = a > b || (a == b && k->op.binary.a_wins_ties) ? k->in[0][i] : 0;
    }
}

VECTOR_KERNEL(concat)
{
    const size_t *lengths = k->op.concat.lengths;
    uint32_t total = k->count / (uint32_t)k->op.concat.outer;
    EACH_VECTOR(i, k->count) {
        uint32_t column = i % total, part = 0;
        while (column >= lengths[part])
            column -= (uint32_t)lengths[part++];
        store_result(
            k, i, load_vector_or(k->in[part], i / total * (uint32_t)lengths[part] + column, 0, width), width);
    }
}

VECTOR_KERNEL(slice)
{
    uint32_t length = (uint32_t)k->op.slice.length, total = (uint32_t)k->op.slice.total;
    const float *x = k->in[0] + k->op.slice.start;
    EACH_VECTOR(i, k->count)
        store_vector(k->out[0], i, load_vector(x, i / length * total + i % length, width), width);
}

KERNEL(permute)
{
    const sl_permute *permute = &k->op.permute;
    EACH_ITEM(to, k->count) {
        uint32_t from = 0, rest = to;
        for (int axis = permute->axes - 1; axis >= 0; axis--) {
            uint32_t size = (uint32_t)permute->sizes[permute->order[axis]], offset = rest % size;
            for (int later = permute->order[axis] + 1; later < permute->axes; later++)
                offset *= (uint32_t)permute->sizes[later];
            from += offset;
            rest /= size;
        }
        k->out[0][to] = k->in[0][from];
    }
}

VECTOR_KERNEL(unary)
{
    EACH_VECTOR(i, k->count) {
        float_vector x = load_vector(k->in[0], i, width);
        UNROLL
        EACH_LANE(j)
            x.lanes[j] = sl_unary_evaluate(&k->op.unary, x.lanes[j]);
        store_vector(k->out[0], i, x, width);
    }
}

VECTOR_KERNEL(unary_backward)
{
    EACH_VECTOR(i, k->count) {
        float_vector dy = load_vector(k->in[0], i, width), saved = load_vector(k->in[1], i, width);
        UNROLL
        EACH_LANE(j)
            dy.lanes[j] *= sl_unary_compute_derivative(&k->op.unary, saved.lanes[j]);
        store_vector(k->out[0], i, dy, width);
    }
}

KERNEL(dropout)
{
    const uint64_t *key = (const uint64_t *)k->in[1];
    EACH_ITEM(i, k->count)
        k->out[0][i] = k->in[0][i] * sl_dropout_get_factor(&k->op.dropout, *key, i);
}

VECTOR_KERNEL(update)
{
    const sl_update *update = &k->op.update;
    float rate = k->in[1][0] * update->rate_scale, scale = sl_update_get_gradient_scale(update, k->in[2]);
    EACH_VECTOR(i, k->count) {
        float_vector gradients = load_vector(k->in[0], i, width), weights = load_vector(k->out[0], i, width);
        float_vector first = load_vector(k->out[1], i, width),
                     second = load_vector_or(k->out[2], i, 0, width);
        UNROLL
        EACH_LANE(j) {
            float weight = weights.lanes[j], gradient = gradients.lanes[j] * scale, step;
            float regularizer = update->l1 ? (float)((weight > 0) - (weight < 0)) : weight;
            SL_UPDATE_STEP(*update, rate, k->in[1][1], gradient, regularizer, first.lanes[j], second.lanes[j],
                           step, sqrtf);
            weights.lanes[j] = weight - step;
        }
        store_vector(k->out[0], i, weights, width);
        store_vector(k->out[1], i, first, width);
        if (k->out[2])
            store_vector(k->out[2], i, second, width);
    }
}

/* Bytes in the scratch space, mean[period] -> floats */
KERNEL(normalize_bytes)
{
    const uint8_t *bytes = (const uint8_t *)k->scratch;
    EACH_ITEM(i, k->count)
        k->out[0][i] = ((float)bytes[i] - k->in[0][(k->phase + i) % k->period]) * k->scale;
}

typedef struct bfloat16_vector {
    alignas(8) uint16_t lanes[SL_VECTOR_WIDTH];
} bfloat16_vector;

FORCE_INLINE float_vector load_bfloat16_vector(const void *values, uint32_t index, uint32_t width)
{
    if (width == 1)
        return broadcast_value(sl_from_bfloat16(((const uint16_t *)values)[index]));
    bfloat16_vector rounded = ((const bfloat16_vector *)values)[index / width];
    float_vector vector;
    for (int j = 0; j < SL_VECTOR_WIDTH; j++)
        vector.lanes[j] = sl_from_bfloat16(rounded.lanes[j]);
    return vector;
}

/* x -> bfloat16 values in the scratch space, rounded to nearest even */
VECTOR_KERNEL(to_bfloat16)
{
    EACH_VECTOR(i, k->count) {
        float_vector x = load_vector(k->in[0], i, width);
        bfloat16_vector rounded = {};
        EACH_LANE(j)
            rounded.lanes[j] = sl_to_bfloat16(x.lanes[j]);
        if (width == 1)
            ((uint16_t *)k->scratch)[i] = rounded.lanes[0];
        else
            ((bfloat16_vector *)k->scratch)[i / width] = rounded;
    }
}

/* Of bfloat16 values [parts][count] in the scratch space, overwrites the first part with the mean of all. */
KERNEL(mean_bfloat16)
{
    uint16_t *parts = (uint16_t *)k->scratch;
    EACH_ITEM(i, k->count) {
        float total = sl_from_bfloat16(parts[i]);
        for (uint32_t part = 1; part < k->parts; part++)
            total += sl_from_bfloat16(parts[part * k->count + i]);
        parts[i] = sl_to_bfloat16(total / (float)k->parts);
    }
}

/* bias[period]? -> y. The cuBLAS or cuDNN result is in y or, as bfloat16, in the scratch space. */
VECTOR_KERNEL(bias_relu_epilogue)
{
    EACH_VECTOR(i, k->count) {
        float_vector y =
            k->scratch ? load_bfloat16_vector(k->scratch, i, width) : load_vector(k->out[0], i, width);
        float_vector bias = load_vector_or(k->in[0], k->in[0] ? i % k->period : 0, 0, width);
        EACH_LANE(j)
            y.lanes[j] += bias.lanes[j];
        store_result(k, i, y, width);
    }
}

#endif
