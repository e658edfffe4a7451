/* Ops that split into independent work items of scalar code. The ref backend and the GPU run these same
 * functions. */
#ifndef SL_IR_SCALAR_OPS_H
#define SL_IR_SCALAR_OPS_H

#include "common/base/checked_math.h"
#include "train/ir/scalar_math.h"

static inline size_t sl_scalar_op_count_items(const sl_op *op)
{
    const sl_rows *r = &op->rows;
    switch (op->kind) {
    case SL_OP_SUM:
    case SL_OP_SCATTER:
    case SL_OP_TOP_K:
        return r->outer * r->inner;
    case SL_OP_GATHER:
        return r->outer * r->index_count * r->inner;
    case SL_OP_NONZERO:
        return 1;
    case SL_OP_SAVE_STATE:
        return op->fill.count;
    case SL_OP_STOCHASTIC_POOL:
        return (size_t)op->pool.batch * op->pool.h.out * op->pool.w.out * op->pool.channels;
    default:
        return r->outer * r->rows * r->inner;
    }
}

static inline bool sl_is_valid_row(const sl_rows *r, float index)
{
    return index > -1 && index < (float)r->rows;
}

/* The value that a gather returns for an out-of-range index. */
static inline float sl_gather_get_fill_value(float index)
{
    return index == -1 ? 0 : NAN;
}

/* A column is one (outer, inner) pair. Returns its offset in a tensor of `rows` rows. */
static inline size_t sl_get_column_offset(const sl_rows *r, size_t rows, size_t column)
{
    return column / r->inner * rows * r->inner + column % r->inner;
}

static inline size_t sl_get_column_index(const sl_rows *r, size_t i)
{
    return i / r->inner / r->rows * r->inner + i % r->inner;
}

static inline float sl_sum_column(const sl_rows *r, const float *x)
{
    double sum = 0;
    for (size_t row = 0; row < r->rows; row++)
        sum += x[row * r->inner];
    return (float)sum * r->factor;
}

static inline float sl_gather_element(const sl_rows *r, const float *x, const float *indices, size_t i)
{
    size_t lookup = i / r->inner;
    float index = indices[lookup % r->index_count];
    if (!sl_is_valid_row(r, index))
        return sl_gather_get_fill_value(index);
    return x[(lookup / r->index_count * r->rows + (size_t)index) * r->inner + i % r->inner];
}

static inline void sl_scatter_column(const sl_rows *r, const float *x, const float *indices, float *y)
{
    for (size_t row = 0; row < r->rows; row++)
        y[row * r->inner] = 0;
    for (size_t lookup = 0; lookup < r->index_count; lookup++)
        if (sl_is_valid_row(r, indices[lookup]))
            y[(size_t)indices[lookup] * r->inner] += x[lookup * r->inner];
}

/* Top-k by insertion sort. */
static inline void sl_select_column_top_k(const sl_rows *r, const float *x, float *indices, float *values)
{
    size_t step = r->inner;
    for (size_t row = 0; row < r->rows; row++) {
        size_t position = SL_MIN(row, r->index_count);
        for (; position > 0 && x[row * step] >= x[(size_t)indices[(position - 1) * step] * step]; position--)
            if (position < r->index_count)
                indices[position * step] = indices[(position - 1) * step];
        if (position < r->index_count)
            indices[position * step] = (float)row;
    }
    for (size_t position = 0; values && position < r->index_count; position++)
        values[position * step] = x[(size_t)indices[position * step] * step];
}

static inline float sl_compute_one_hot(const sl_rows *r, float label, size_t row)
{
    return !sl_is_valid_row(r, label) ? NAN : (size_t)label == row ? 1 : 0;
}

static inline void sl_find_nonzero(size_t rows, const float *flags, float *indices, float *positions)
{
    size_t count = 0;
    for (size_t row = 0; row < rows; row++)
        if (flags[row] != 0)
            indices[count++] = (float)row;
    for (size_t position = 0; position < rows; position++) {
        positions[position] = position < count ? (float)position : -1;
        indices[position] = position < count ? indices[position] : -1;
    }
}

/* Scans the window of output i until the running sum reaches `threshold`, and returns that sum. */
static inline float sl_sum_window_until(const sl_pooling *pool, const float *x, size_t i, float threshold,
                                        float *last, int32_t *selected)
{
    size_t pixel = i / pool->channels, image = pixel / pool->w.out / pool->h.out;
    int top = (int)(pixel / pool->w.out % pool->h.out) * pool->h.stride - pool->h.pad;
    int left = (int)(pixel % pool->w.out) * pool->w.stride - pool->w.pad;
    float sum = 0;
    x += image * pool->h.in * pool->w.in * pool->channels + i % pool->channels;
    for (int row = SL_MAX(top, 0); row < SL_MIN(top + pool->h.kernel, pool->h.in); row++) {
        for (int column = SL_MAX(left, 0); column < SL_MIN(left + pool->w.kernel, pool->w.in); column++) {
            *selected = row * pool->w.in + column;
            sum += *last = x[(size_t)*selected * pool->channels];
            if (sum >= threshold)
                return sum;
        }
    }
    return sum;
}

static inline void sl_sample_window(const sl_pooling *pool, const float *const *in, float *const *out,
                                    size_t i)
{
    uint64_t key;
    int32_t selected = -1;
    float y = 0, total = sl_sum_window_until(pool, in[0], i, INFINITY, &y, &selected);
    memcpy(&key, in[1], sizeof key);
    float sample = sl_sample_uniform(key, pool->stream, pool->random_offset + i);
    sl_sum_window_until(pool, in[0], i, total * (1 - sample), &y, &selected);
    out[0][i] = y;
    memcpy(&out[1][i], &selected, sizeof selected);
}

static inline void sl_scalar_op_run_item(const sl_op *op, const float *const *in, float *const *out, size_t i)
{
    const sl_rows *r = &op->rows;
    switch (op->kind) {
    case SL_OP_SUM:
        out[0][i] = sl_sum_column(r, in[0] + sl_get_column_offset(r, r->rows, i));
        break;
    case SL_OP_TILE:
        out[0][i] = r->factor * in[0][sl_get_column_index(r, i)];
        break;
    case SL_OP_GATHER:
        out[0][i] = sl_gather_element(r, in[0], in[1], i);
        break;
    case SL_OP_SCATTER:
        sl_scatter_column(r, in[0] + sl_get_column_offset(r, r->index_count, i), in[1],
                          out[0] + sl_get_column_offset(r, r->rows, i));
        break;
    case SL_OP_TOP_K:
        sl_select_column_top_k(r, in[0] + sl_get_column_offset(r, r->rows, i),
                               out[0] + sl_get_column_offset(r, r->index_count, i),
                               out[1] ? out[1] + sl_get_column_offset(r, r->index_count, i) : nullptr);
        break;
    case SL_OP_ONE_HOT:
        out[0][i] = sl_compute_one_hot(r, in[0][sl_get_column_index(r, i)], i / r->inner % r->rows);
        break;
    case SL_OP_NONZERO:
        sl_find_nonzero(r->rows, in[0], out[0], out[1]);
        break;
    case SL_OP_PRELU:
        out[0][i] = in[1][i] > 0 ? in[0][i] : in[0][i] * in[2][i / r->inner % r->rows];
        break;
    case SL_OP_STOCHASTIC_POOL:
        sl_sample_window(&op->pool, in, out, i);
        break;
    default:
        out[0][i] = in[0][i];
    }
}

#endif
