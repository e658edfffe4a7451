/* Pooling and SPP. */
#include <float.h>

#include "common/base/random.h"
#include "train/layers/registry.h"
#include "train/layers/window.h"

typedef Caffe__PoolingParameter__PoolMethod pool_method;
#define METHOD(name) CAFFE__POOLING_PARAMETER__POOL_METHOD__##name

/* Caffe rounds up, but with padding on either axis it drops a last window that starts past the input. */
static int compute_pooled_size(const sl_window *window, bool ceil_mode, bool padded)
{
    int64_t distance = sl_window_get_slide_range(window), steps = distance / window->stride,
            remainder_size = distance % window->stride;
    steps += ceil_mode ? remainder_size > 0 : -(remainder_size < 0);
    if (padded && steps * window->stride >= (int64_t)window->in + window->pad)
        steps--;
    return (int)(steps + 1);
}

/* The expected value of stochastic pooling: the sum of the squares divided by the sum. */
static sl_tensor emit_expectation(sl_graph *graph, sl_op op)
{
    op.pool.average = true;
    sl_tensor mean = sl_graph_emit(graph, op);
    op.in[0] = sl_emit_power(graph, op.in[0], 1, 0, 2);
    sl_tensor squares = sl_graph_emit(graph, op);
    return sl_emit_multiply(graph, squares, sl_emit_power(graph, mean, 1, FLT_MIN, -1));
}

/* Completes the windows, and pools `x`. `mask` may be NULL. */
static sl_status emit_pooling(sl_layer *layer, sl_view x, sl_window windows[2], pool_method method,
                              bool ceil_mode, sl_view *y, sl_view *mask, sl_error *err)
{
    sl_window *h = &windows[0], *w = &windows[1];
    bool padded = h->pad || w->pad, stochastic = method == METHOD(STOCHASTIC);
    if (h->pad >= h->kernel || w->pad >= w->kernel)
        return sl_layer_fail_invalid(layer, layer->definition->pooling_param, "pad", err,
                                     "its pad is %d x %d; make it smaller than the %d x %d kernel", h->pad,
                                     w->pad, h->kernel, w->kernel);
    if (padded && stochastic)
        return sl_layer_fail_invalid(layer, layer->definition->pooling_param, "pad", err,
                                     "stochastic pooling cannot pad; remove the pad, or use MAX or AVE");
    h->out = compute_pooled_size(h, ceil_mode, padded);
    w->out = compute_pooled_size(w, ceil_mode, padded);
    SL_TRY(sl_window_check_fit(layer, windows, 2, err));

    const int *sizes = x.shape.sizes;
    sl_graph *graph = layer->graph;
    sl_op op = {.kind = SL_OP_POOL,
                .in = {x.tensor},
                .out = {SL_NEW_TENSOR, mask ? SL_NEW_TENSOR : SL_NO_TENSOR},
                .pool = {sizes[0], sizes[1], *h, *w, .average = method == METHOD(AVE)}};
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): y points into the layer's tops. */
    *y = (sl_view){.shape = {4, {sizes[0], sizes[1], h->out, w->out}}, .channels_last = true};
    if (stochastic && layer->training) {
        /* The levels of a pyramid share a layer, but differ in size. */
        op.pool.stream =
            (uint32_t)sl_random_hash((uint64_t)graph->layer, (uint64_t)h->out * w->out) | 1u << 31;
        op.pool.random_offset = sl_layer_get_global_offset(layer, 0, sl_shape_count_elements(&y->shape));
        op.kind = SL_OP_STOCHASTIC_POOL;
        op.in[1] = layer->random_key;
        op.out[1] = SL_NEW_TENSOR;
    }
    y->tensor = stochastic && !layer->training ? emit_expectation(graph, op) : sl_graph_emit(graph, op);
    if (mask) {
        *mask = *y;
        mask->tensor = sl_emit_function(graph, sl_graph_get_last_op(graph)->out[1], SL_FROM_INTEGER);
    }
    return SL_OK;
}

static sl_status read_windows(const sl_layer *layer, sl_window windows[2], sl_error *err)
{
    const Caffe__PoolingParameter *s = layer->settings.pooling_param;
    sl_window_setting kernel = {SL_SINGLE_FIELD(s, kernel_size), SL_SPLIT_FIELDS(s, kernel), .min = 1};
    sl_window_setting stride = {SL_SINGLE_FIELD(s, stride), SL_SPLIT_FIELDS(s, stride), .min = 1,
                                .fallback = 1};
    sl_window_setting pad = {SL_SINGLE_FIELD(s, pad), SL_SPLIT_FIELDS(s, pad)};
    SL_TRY(sl_window_read(layer, s, stride, windows, 2, err));
    SL_TRY(sl_window_read(layer, s, pad, windows, 2, err));
    if (!s->global_pooling)
        return sl_window_read(layer, s, kernel, windows, 2, err);
    if (kernel.count || s->has_kernel_h || s->has_kernel_w || windows[0].pad || windows[1].pad ||
        windows[0].stride != 1 || windows[1].stride != 1)
        return sl_layer_fail_invalid(
            layer, s, "global_pooling", err,
            "global_pooling covers the whole image; remove the kernel, stride and pad");
    return SL_OK;
}

/* The window that splits an axis into `bins`, as SPP does. */
static sl_window make_bin_window(int size, int bins)
{
    int kernel = (int)SL_DIV_UP((int64_t)size, bins), pad = (int)(((int64_t)kernel * bins - size + 1) / 2);
    return (sl_window){.in = size, .kernel = kernel, .stride = kernel, .pad = pad, .dilation = 1};
}

sl_status sl_lower_pooling(sl_layer *layer, sl_error *err)
{
    const Caffe__PoolingParameter *s = layer->settings.pooling_param;
    sl_view x, *mask = layer->top_count > 1 ? &layer->tops[1] : nullptr;
    if (mask && s->pool != METHOD(MAX))
        return sl_layer_fail_invalid(layer, nullptr, "top", err,
                                     "only MAX pooling has a mask; remove the second top");
    SL_TRY(sl_layer_get_nhwc_bottom(layer, 0, &x, err));
    sl_window windows[] = {make_bin_window(x.shape.sizes[2], 1), make_bin_window(x.shape.sizes[3], 1)};
    SL_TRY(read_windows(layer, windows, err));
    bool ceil_mode = s->round_mode == CAFFE__POOLING_PARAMETER__ROUND_MODE__CEIL;
    return emit_pooling(layer, x, windows, s->pool, ceil_mode, &layer->tops[0], mask, err);
}

sl_status sl_lower_spp(sl_layer *layer, sl_error *err)
{
    enum { MAX_LEVELS = 12 };
    const Caffe__SPPParameter *s = layer->settings.spp_param;
    sl_view x, *y = &layer->tops[0];
    sl_concat_part parts[MAX_LEVELS];
    int levels;
    SL_TRY(sl_layer_get_nhwc_bottom(layer, 0, &x, err));
    SL_TRY(sl_layer_read_int(layer, s, "pyramid_height", s->pyramid_height, 1, MAX_LEVELS, &levels, err));
    int batch = x.shape.sizes[0];
    for (int level = 0; level < levels; level++) {
        sl_window windows[] = {make_bin_window(x.shape.sizes[2], 1 << level),
                               make_bin_window(x.shape.sizes[3], 1 << level)};
        if (windows[0].pad >= windows[0].kernel || windows[1].pad >= windows[1].kernel)
            return sl_layer_fail_invalid(
                layer, s, "pyramid_height", err,
                "its input, %s, cannot be cut into %d bins a side; lower pyramid_height",
                sl_shape_format(&x.shape).text, 1 << level);
        SL_TRY(emit_pooling(layer, x, windows, (pool_method)s->pool, true, y, nullptr, err));
        parts[level] = (sl_concat_part){sl_view_convert_layout(layer->graph, *y, false).tensor,
                                        sl_shape_count_elements(&y->shape) / batch};
    }
    if (levels > 1) {
        sl_tensor concatenated = sl_emit_concat(layer->graph, batch, parts, levels);
        *y = (sl_view){
            .tensor = concatenated,
            .shape = {2, {batch, (int)(sl_graph_get_element_count(layer->graph, concatenated) / batch)}}};
    }
    return SL_OK;
}
