#include "train/ir/op.h"

const sl_op_traits sl_op_traits_table[SL_OP_COUNT] = {
    [SL_OP_FILL] = {.name = "fill"},
    [SL_OP_ADD] = {.name = "add", .in_place = true, .supports_relu = true},
    [SL_OP_BINARY] = {.name = "binary", .in_place = true},
    [SL_OP_MAXIMUM_BACKWARD] = {.name = "maximum_backward", .in_place = true},
    [SL_OP_CONCAT] = {.name = "concat", .supports_relu = true},
    [SL_OP_SLICE] = {.name = "slice"},
    [SL_OP_PERMUTE] = {.name = "permute"},
    [SL_OP_SUM] = {.name = "sum"},
    [SL_OP_TILE] = {.name = "tile"},
    [SL_OP_GATHER] = {.name = "gather"},
    [SL_OP_SCATTER] = {.name = "scatter"},
    [SL_OP_TOP_K] = {.name = "top_k"},
    [SL_OP_ONE_HOT] = {.name = "one_hot"},
    [SL_OP_NONZERO] = {.name = "nonzero"},
    [SL_OP_PRELU] = {.name = "prelu", .in_place = true},
    [SL_OP_SAVE_STATE] = {.name = "save_state", .updates = true},
    [SL_OP_UNARY] = {.name = "unary", .in_place = true},
    [SL_OP_UNARY_BACKWARD] = {.name = "unary_backward", .in_place = true},
    [SL_OP_DROPOUT] = {.name = "dropout", .in_place = true},
    [SL_OP_MATMUL] = {.name = "matmul", .supports_relu = true},
    [SL_OP_CONV] = {.name = "conv", .supports_relu = true},
    [SL_OP_CONV_BACKWARD_DATA] = {.name = "conv_backward_data"},
    [SL_OP_CONV_BACKWARD_WEIGHTS] = {.name = "conv_backward_weights"},
    [SL_OP_PROLOGUE] = {.name = "prologue"},
    [SL_OP_POOL] = {.name = "pool", .supports_relu = true, .integer_outputs = 0x2},
    [SL_OP_STOCHASTIC_POOL] = {.name = "stochastic_pool", .integer_outputs = 0x2},
    [SL_OP_POOL_BACKWARD] = {.name = "pool_backward"},
    [SL_OP_LRN] = {.name = "lrn"},
    [SL_OP_LRN_BACKWARD] = {.name = "lrn_backward"},
    [SL_OP_MOMENTS] = {.name = "moments"},
    [SL_OP_LOAD_RUNNING_STATS] = {.name = "load_running_stats"},
    [SL_OP_UPDATE_RUNNING_STATS] = {.name = "update_running_stats", .updates = true},
    [SL_OP_AFFINE] = {.name = "affine", .in_place = true, .supports_relu = true},
    [SL_OP_AFFINE_SUMS] = {.name = "affine_sums"},
    [SL_OP_AFFINE_BACKWARD] = {.name = "affine_backward", .in_place = true},
    [SL_OP_NORMALIZE] = {.name = "normalize"},
    [SL_OP_NORMALIZE_BACKWARD] = {.name = "normalize_backward"},
    [SL_OP_SOFTMAX] = {.name = "softmax"},
    [SL_OP_SOFTMAX_BACKWARD] = {.name = "softmax_backward"},
    [SL_OP_SOFTMAX_LOSS] = {.name = "softmax_loss"},
    [SL_OP_SOFTMAX_LOSS_BACKWARD] = {.name = "softmax_loss_backward"},
    [SL_OP_ACCURACY] = {.name = "accuracy"},
    [SL_OP_MATCH] = {.name = "match", .integer_outputs = 0x1},
    [SL_OP_MULTIBOX_LOSS] = {.name = "multibox_loss"},
    [SL_OP_MULTIBOX_LOSS_BACKWARD] = {.name = "multibox_loss_backward"},
    [SL_OP_DETECT] = {.name = "detect"},
    [SL_OP_SUM_SQUARES] = {.name = "sum_squares"},
    [SL_OP_UPDATE] = {.name = "update", .updates = true},
};

/* Saturates, so that a huge shape is rejected as too large instead of overflowing. */
static size_t multiply_saturating(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static size_t compute_volume(size_t n, size_t h, size_t w, size_t c)
{
    return multiply_saturating(multiply_saturating(n, h), multiply_saturating(w, c));
}

static sl_op_sizes get_conv_sizes(const sl_op *op)
{
    const sl_conv *conv = &op->conv;
    size_t x = compute_volume(conv->batch, conv->h.in, conv->w.in, conv->channels);
    size_t y = compute_volume(conv->batch, conv->h.out, conv->w.out, conv->out_channels);
    size_t weights =
        compute_volume(conv->out_channels, conv->h.kernel, conv->w.kernel, conv->channels / conv->groups);
    size_t bias = conv->out_channels, channels = conv->channels, prologue = SL_PROLOGUE_ROWS * channels;
    if (op->kind == SL_OP_CONV)
        return (sl_op_sizes){{x, weights, bias, prologue, y}, {y, 2 * bias}};
    if (op->kind == SL_OP_CONV_BACKWARD_DATA)
        return (sl_op_sizes){{y, weights, x, prologue, x}, {x, channels, channels}};
    return (sl_op_sizes){{y, x, 0, prologue}, {weights, bias}};
}

static sl_op_sizes get_pool_sizes(const sl_op *op)
{
    const sl_pooling *pool = &op->pool;
    size_t x = compute_volume(pool->batch, pool->h.in, pool->w.in, pool->channels);
    size_t y = compute_volume(pool->batch, pool->h.out, pool->w.out, pool->channels);
    size_t argmax = pool->average ? 0 : y;
    if (op->kind == SL_OP_POOL_BACKWARD)
        return (sl_op_sizes){{y, argmax}, {x}};
    return (sl_op_sizes){{x, op->kind == SL_OP_STOCHASTIC_POOL ? 2 : 0}, {y, argmax}};
}

static sl_op_sizes get_rows_sizes(const sl_op *op)
{
    const sl_rows *r = &op->rows;
    size_t reduced = multiply_saturating(r->outer, r->inner), full = multiply_saturating(reduced, r->rows),
           indexed = multiply_saturating(reduced, r->index_count);
    switch (op->kind) {
    case SL_OP_SUM:
        return (sl_op_sizes){{full}, {reduced}};
    case SL_OP_GATHER:
        return (sl_op_sizes){{full, r->index_count}, {indexed}};
    case SL_OP_SCATTER:
        return (sl_op_sizes){{indexed, r->index_count}, {full}};
    case SL_OP_TOP_K:
        return (sl_op_sizes){{full}, {indexed, indexed}};
    case SL_OP_NONZERO:
        return (sl_op_sizes){{r->rows}, {r->rows, r->rows}};
    case SL_OP_PRELU:
        return (sl_op_sizes){{full, full, r->rows}, {full}};
    default:
        return (sl_op_sizes){{reduced}, {full}};
    }
}

static sl_op_sizes get_affine_sizes(const sl_op *op)
{
    size_t c = op->affine.channels, x = compute_volume(op->affine.outer, c, op->affine.inner, 1);
    switch (op->kind) {
    case SL_OP_MOMENTS:
        return (sl_op_sizes){{x}, {2 * c}};
    case SL_OP_LOAD_RUNNING_STATS:
        return (sl_op_sizes){{c, c, 1}, {2 * c}};
    case SL_OP_UPDATE_RUNNING_STATS:
        return (sl_op_sizes){{2 * c}, {c, c, 1}};
    case SL_OP_AFFINE:
        return (sl_op_sizes){{x, 2 * c, c, c, x}, {x}};
    case SL_OP_PROLOGUE:
        return (sl_op_sizes){{0, 2 * c, c, c}, {SL_PROLOGUE_ROWS * c}};
    case SL_OP_AFFINE_SUMS:
        return (sl_op_sizes){{x, x, 2 * c}, {c, c}};
    case SL_OP_NORMALIZE:
        return (sl_op_sizes){{x}, {x}};
    case SL_OP_NORMALIZE_BACKWARD:
        return (sl_op_sizes){{x, x}, {x}};
    default:
        return (sl_op_sizes){{x, x, 2 * c, c, c, c}, {x}};
    }
}

static sl_op_sizes get_class_score_sizes(const sl_op *op)
{
    size_t labels = multiply_saturating(op->classes.outer, op->classes.inner),
           scores = multiply_saturating(labels, op->classes.channels);
    switch (op->kind) {
    case SL_OP_SOFTMAX:
        return (sl_op_sizes){{scores}, {scores}};
    case SL_OP_SOFTMAX_BACKWARD:
        return (sl_op_sizes){{scores, scores}, {scores}};
    case SL_OP_SOFTMAX_LOSS:
        return (sl_op_sizes){{scores, labels}, {1}};
    case SL_OP_SOFTMAX_LOSS_BACKWARD:
        return (sl_op_sizes){{1, scores, labels}, {scores}};
    default:
        return (sl_op_sizes){{scores, labels}, {1, op->classes.channels}};
    }
}

static sl_op_sizes get_concat_sizes(const sl_concat *concat)
{
    sl_op_sizes sizes = {0};
    for (int i = 0; i < SL_OP_INPUTS; i++) {
        sizes.in[i] = concat->outer * concat->lengths[i];
        sizes.out[0] += sizes.in[i];
    }
    return sizes;
}

/* The sizes of the offsets, the scores and the priors. */
static sl_op_sizes get_head_sizes(const sl_heads *heads)
{
    return (sl_op_sizes){
        {compute_volume(heads->batch, heads->priors, heads->shared_offsets ? 1 : heads->classes, 4),
         compute_volume(heads->batch, heads->priors, heads->classes, 1),
         compute_volume(2, heads->priors, 4, 1)},
        {0}};
}

static sl_op_sizes get_multibox_sizes(const sl_op *op)
{
    const sl_multibox *multibox = &op->multibox;
    sl_op_sizes sizes = get_head_sizes(&multibox->heads);
    size_t match_indices =
        compute_volume(multibox->heads.batch, sl_match_count_rounds(multibox), multibox->heads.priors, 1);
    sizes.in[3] = multiply_saturating(multibox->box_rows, SL_BOX_VALUES);
    sizes.in[4] = op->kind == SL_OP_MATCH ? 0 : match_indices;
    sizes.out[0] = op->kind == SL_OP_MATCH ? match_indices : 1;
    if (op->kind == SL_OP_MULTIBOX_LOSS_BACKWARD) {
        sizes.in[5] = 1;
        sizes.out[0] = sizes.in[0];
        sizes.out[1] = sizes.in[1];
    }
    return sizes;
}

sl_op_sizes sl_op_get_sizes(const sl_op *op)
{
    size_t count = 1;
    switch (op->kind) {
    case SL_OP_FILL:
        return (sl_op_sizes){{0}, {op->fill.count}};
    case SL_OP_ADD:
        return (sl_op_sizes){{op->add.count, op->add.count}, {op->add.count}};
    case SL_OP_BINARY:
    case SL_OP_MAXIMUM_BACKWARD:
        count = op->binary.count;
        return (sl_op_sizes){{count, count, op->kind == SL_OP_BINARY ? 0 : count}, {count}};
    case SL_OP_CONCAT:
        return get_concat_sizes(&op->concat);
    case SL_OP_SLICE:
        return (sl_op_sizes){{op->slice.outer * op->slice.total}, {op->slice.outer * op->slice.length}};
    case SL_OP_PERMUTE:
        for (int axis = 0; axis < op->permute.axes; axis++)
            count = multiply_saturating(count, op->permute.sizes[axis]);
        return (sl_op_sizes){{count}, {count}};
    case SL_OP_SUM:
    case SL_OP_TILE:
    case SL_OP_GATHER:
    case SL_OP_SCATTER:
    case SL_OP_TOP_K:
    case SL_OP_ONE_HOT:
    case SL_OP_NONZERO:
    case SL_OP_PRELU:
        return get_rows_sizes(op);
    case SL_OP_SAVE_STATE:
        return (sl_op_sizes){{op->fill.count}, {op->fill.count}};
    case SL_OP_UNARY:
        return (sl_op_sizes){{op->unary.count}, {op->unary.count}};
    case SL_OP_UNARY_BACKWARD:
        return (sl_op_sizes){{op->unary.count, op->unary.count}, {op->unary.count}};
    case SL_OP_DROPOUT:
        return (sl_op_sizes){{op->dropout.count, 2}, {op->dropout.count}};
    case SL_OP_MATMUL: {
        size_t m = op->matmul.m, n = op->matmul.n, k = op->matmul.k;
        return (sl_op_sizes){{m * k, k * n, n}, {m * n}};
    }
    case SL_OP_CONV:
    case SL_OP_CONV_BACKWARD_DATA:
    case SL_OP_CONV_BACKWARD_WEIGHTS:
        return get_conv_sizes(op);
    case SL_OP_POOL:
    case SL_OP_STOCHASTIC_POOL:
    case SL_OP_POOL_BACKWARD:
        return get_pool_sizes(op);
    case SL_OP_LRN:
    case SL_OP_LRN_BACKWARD:
        count = compute_volume(op->lrn.batch, op->lrn.h, op->lrn.w, op->lrn.channels);
        return (sl_op_sizes){{count, op->kind == SL_OP_LRN ? 0 : count}, {count}};
    case SL_OP_MOMENTS:
    case SL_OP_LOAD_RUNNING_STATS:
    case SL_OP_UPDATE_RUNNING_STATS:
    case SL_OP_PROLOGUE:
    case SL_OP_AFFINE:
    case SL_OP_AFFINE_SUMS:
    case SL_OP_AFFINE_BACKWARD:
    case SL_OP_NORMALIZE:
    case SL_OP_NORMALIZE_BACKWARD:
        return get_affine_sizes(op);
    case SL_OP_SOFTMAX:
    case SL_OP_SOFTMAX_BACKWARD:
    case SL_OP_SOFTMAX_LOSS:
    case SL_OP_SOFTMAX_LOSS_BACKWARD:
    case SL_OP_ACCURACY:
        return get_class_score_sizes(op);
    case SL_OP_MATCH:
    case SL_OP_MULTIBOX_LOSS:
    case SL_OP_MULTIBOX_LOSS_BACKWARD:
        return get_multibox_sizes(op);
    case SL_OP_DETECT: {
        sl_op_sizes sizes = get_head_sizes(&op->detect.heads);
        sizes.out[0] = compute_volume(op->detect.heads.batch, op->detect.keep_top_k, SL_DETECTION_VALUES, 1);
        return sizes;
    }
    case SL_OP_SUM_SQUARES:
        return (sl_op_sizes){{op->fill.count}, {1}};
    case SL_OP_UPDATE:
        return (sl_op_sizes){{op->update.count, 2, 1},
                             {op->update.count, op->update.count, op->update.count}};
    case SL_OP_COUNT:
        break;
    }
    return (sl_op_sizes){{0}, {0}};
}
