/* Pooling and SPP. */
#include <float.h>

#include "train/export/onnx/window.h"

/* Runtimes disagree on ONNX's ceil_mode, so Caffe's rounding becomes trailing padding. Rounding up may also
 * add a window that covers no input, which ONNX omits. */
typedef struct pool_plan {
    sl_window windows[2]; /* Excluding empty windows. */
    int64_t end_pads[2];
    sl_onnx_dims empty_windows; /* Count along each output axis. */
    bool global, padded, overhangs;
} pool_plan;

static pool_plan plan_pooling(const sl_pooling *pool)
{
    pool_plan plan = {{pool->h, pool->w}, .empty_windows.axes = 4, .global = true};
    for (int i = 0; i < 2; i++) {
        sl_window *w = &plan.windows[i];
        w->out -= plan.empty_windows.sizes[2 + i] = (int64_t)(w->out - 1) * w->stride - w->pad >= w->in;
        plan.end_pads[i] = SL_MAX((int64_t)(w->out - 1) * w->stride + w->kernel - w->pad - w->in, 0);
        plan.global &= w->kernel == w->in && !w->pad;
        plan.padded |= w->pad > 0;
        plan.overhangs |= plan.end_pads[i] > w->pad;
    }
    return plan;
}

static float compute_overhang_factor(const sl_window *w, int output)
{
    return (float)w->kernel / (float)SL_MIN(w->kernel, w->in + 2 * w->pad - (int64_t)output * w->stride);
}

/* Caffe's average counts the configured padding, but not the part of a window beyond it. */
static sl_onnx_value emit_average_pool(sl_translation *t, sl_onnx_value x, const pool_plan *plan)
{
    sl_onnx_value y =
        sl_set_window_attributes(t, SL_NODE(t, "AveragePool", x), plan->windows, 2, plan->end_pads);
    sl_onnx_set_integer(t->model, y, "count_include_pad", plan->padded);
    if (!plan->padded || !plan->overhangs)
        return y;
    const sl_window *h = &plan->windows[0], *w = &plan->windows[1];
    float *next;
    sl_onnx_value factors = sl_onnx_add_zeros(t->model, SL_ONNX_DIMS(h->out, w->out), &next);
    for (int row = 0; next && row < h->out; row++)
        for (int column = 0; column < w->out; column++)
            *next++ = compute_overhang_factor(h, row) * compute_overhang_factor(w, column);
    return SL_NODE(t, "Mul", y, factors);
}

/* `mask` may be NULL. */
static sl_onnx_value emit_pool(sl_translation *t, sl_onnx_value x, const sl_pooling *pool,
                               sl_onnx_value *mask)
{
    pool_plan plan = plan_pooling(pool);
    sl_onnx_value y;
    if (plan.global && !mask)
        y = SL_NODE(t, pool->average ? "GlobalAveragePool" : "GlobalMaxPool", x);
    else if (pool->average)
        y = emit_average_pool(t, x, &plan);
    else
        y = sl_set_window_attributes(t, SL_NODE(t, "MaxPool", x), plan.windows, 2, plan.end_pads);
    if (mask) { /* ONNX indices are relative to the blob, and Caffe's to the plane. */
        sl_onnx_value indices = sl_onnx_add_second_result(t->model);
        indices = SL_NODE(t, "Mod", indices, sl_onnx_add_integer(t->model, (int64_t)pool->h.in * pool->w.in));
        *mask = sl_node_pad(t, sl_node_cast(t, indices, SL_ONNX_FLOAT), plan.empty_windows,
                            sl_onnx_add_float(t->model, -1));
    }
    if (!plan.empty_windows.sizes[2] && !plan.empty_windows.sizes[3])
        return y;
    /* The negations keep ONNX Runtime from making these zeros the padding of a MaxPool, which ignores it. */
    return SL_NODE(
        t, "Neg",
        sl_node_pad(t, SL_NODE(t, "Neg", y), plan.empty_windows, sl_onnx_add_float(t->model, -0.0f)));
}

/* Stochastic pooling is lowered to averages, of the values and of their squares. */
static sl_onnx_value emit_bottom_pool(sl_translation *t, const sl_pooling *pool, bool stochastic,
                                      sl_onnx_value *mask)
{
    sl_onnx_value x = sl_translation_get_bottom(t, 0), y = emit_pool(t, x, pool, mask);
    if (!stochastic)
        return y;
    sl_onnx_value squares = emit_pool(t, SL_NODE(t, "Mul", x, x), pool, nullptr);
    return SL_NODE(t, "Div", squares, sl_node_linear(t, y, 1, FLT_MIN));
}

sl_status sl_translate_pooling(sl_translation *t, sl_error *)
{
    SL_TRY(sl_check_fixed_image_size(t));
    bool stochastic =
        t->layer.settings.pooling_param->pool == CAFFE__POOLING_PARAMETER__POOL_METHOD__STOCHASTIC;
    sl_onnx_value *mask = t->layer.top_count > 1 ? &t->tops[1].array.value : nullptr;
    return sl_translation_set_top(
        t, emit_bottom_pool(t, &sl_translation_find_op(t, SL_OP_POOL)->pool, stochastic, mask));
}

sl_status sl_translate_spp(sl_translation *t, sl_error *err)
{
    SL_TRY(sl_check_fixed_image_size(t));
    const Caffe__SPPParameter *s = t->layer.settings.spp_param;
    bool stochastic = s->pool == CAFFE__SPPPARAMETER__POOL_METHOD__STOCHASTIC;
    if (s->pyramid_height == 1)
        return sl_translation_set_top(
            t, emit_bottom_pool(t, &sl_translation_find_op(t, SL_OP_POOL)->pool, stochastic, nullptr));
    sl_onnx_value *levels;
    SL_LAYER_ALLOC(&t->layer, levels, s->pyramid_height, err);
    size_t count = 0, seen = 0;
    for (const sl_op *op = t->ops; op < t->end_ops; op++)
        if (op->kind == SL_OP_POOL && !(stochastic && seen++ % 2))
            levels[count++] = SL_NODE(t, "Flatten", emit_bottom_pool(t, &op->pool, stochastic, nullptr));
    return sl_translation_set_top(t, sl_node_concat(t, 1, levels, count));
}
