/* Elementwise layers (activations and Dropout), which preserve their input's memory layout. */
#include <math.h>

#include "train/layers/registry.h"

static sl_status lower_unary(sl_layer *layer, sl_unary unary, sl_error *err)
{
    if (isnan(unary.a) || isnan(unary.b) || isnan(unary.c))
        return sl_layer_fail_invalid(layer, nullptr, nullptr, err,
                                     "one of its settings is not a number; correct it");
    layer->tops[0] = layer->bottoms[0];
    layer->tops[0].tensor = sl_emit_unary(layer->graph, layer->bottoms[0].tensor, unary);
    return SL_OK;
}

#define UNARY_LAYER(name, ...)                                                                               \
    sl_status sl_lower_##name(sl_layer *layer, sl_error *err)                                                \
    {                                                                                                        \
        return lower_unary(layer, (sl_unary){.function = __VA_ARGS__}, err);                                 \
    }

UNARY_LAYER(relu, SL_RELU, .a = layer->settings.relu_param->negative_slope)
UNARY_LAYER(sigmoid, SL_SIGMOID)
UNARY_LAYER(tanh, SL_TANH)
UNARY_LAYER(elu, SL_ELU, .a = layer->settings.elu_param->alpha)
UNARY_LAYER(swish, SL_SWISH, .a = layer->settings.swish_param->beta)
UNARY_LAYER(bnll, SL_SOFTPLUS)
UNARY_LAYER(abs_val, SL_ABS)
UNARY_LAYER(threshold, SL_STEP, .a = layer->settings.threshold_param->threshold)

sl_status sl_lower_relu6(sl_layer *layer, sl_error *err)
{
    const Caffe__ReLUParameter *settings[] = {layer->settings.relu6_param, layer->settings.relu_param};
    for (size_t i = 0; i < SL_COUNT(settings); i++)
        if (settings[i]->negative_slope != 0)
            return sl_layer_fail(
                layer, settings[i], "negative_slope", err, SL_UNSUPPORTED,
                "forks disagree on what negative_slope does to ReLU6; use a ReLU and then a Clip");
    return lower_unary(layer, (sl_unary){.function = SL_RELU6}, err);
}

sl_status sl_lower_clip(sl_layer *layer, sl_error *err)
{
    const Caffe__ClipParameter *settings = layer->definition->clip_param;
    if (!settings || settings->min > settings->max)
        return sl_layer_fail_invalid(layer, settings, "min", err,
                                     "give clip_param a min, and a max at least as large");
    return lower_unary(layer, (sl_unary){.function = SL_CLIP, .a = settings->min, .b = settings->max}, err);
}

sl_status sl_lower_power(sl_layer *layer, sl_error *err)
{
    const Caffe__PowerParameter *s = layer->settings.power_param;
    return lower_unary(layer, (sl_unary){.function = SL_POWER, .a = s->scale, .b = s->shift, .c = s->power},
                       err);
}

static sl_status read_base(const sl_layer *layer, const void *settings, float base, float *log_base,
                           sl_error *err)
{
    *log_base = base == -1 ? 1 : logf(base);
    if (!isfinite(*log_base))
        return sl_layer_fail_invalid(layer, settings, "base", err,
                                     "base is %g; give a positive one, or -1 for e", base);
    return SL_OK;
}

sl_status sl_lower_exp(sl_layer *layer, sl_error *err)
{
    const Caffe__ExpParameter *s = layer->settings.exp_param;
    float log_base;
    SL_TRY(read_base(layer, s, s->base, &log_base, err));
    return lower_unary(
        layer, (sl_unary){.function = SL_EXP, .a = log_base * s->scale, .b = log_base * s->shift}, err);
}

sl_status sl_lower_log(sl_layer *layer, sl_error *err)
{
    const Caffe__LogParameter *s = layer->settings.log_param;
    float log_base;
    SL_TRY(read_base(layer, s, s->base, &log_base, err));
    if (log_base == 0)
        return sl_layer_fail_invalid(layer, s, "base", err, "there is no logarithm to base 1; give another");
    return lower_unary(layer, (sl_unary){.function = SL_LOG, .a = s->scale, .b = s->shift, .c = 1 / log_base},
                       err);
}

sl_status sl_lower_prelu(sl_layer *layer, sl_error *err)
{
    const Caffe__PReLUParameter *settings = layer->settings.prelu_param;
    sl_view x = layer->bottoms[0];
    int axis;
    SL_TRY(sl_layer_read_axis(layer, nullptr, 1, &axis, err));
    sl_parameter_request request = {.filler = settings->filler, .value = 0.25f};
    if (!settings->channel_shared)
        request.shape = sl_shape_slice(&x.shape, 1, 2);
    sl_tensor slopes;
    SL_TRY(layer->host->add_parameter(layer, request, &slopes, err));
    sl_axis_split split = sl_view_split_at_axis(&x, 1);
    if (settings->channel_shared)
        slopes = sl_emit_repeat(layer->graph, slopes, split.channels);
    sl_rows rows = {.outer = split.outer, .rows = split.channels, .inner = split.inner};
    layer->tops[0] = sl_view_emit(
        layer->graph, x, (sl_op){.kind = SL_OP_PRELU, .in = {x.tensor, x.tensor, slopes}, .rows = rows});
    return SL_OK;
}

/* Each element gets the random number that it would have in the global batch, where the ranks' segments
 * interleave. */
static sl_status emit_dropout(const sl_layer *layer, float ratio, sl_tensor *x, sl_error *err)
{
    sl_graph *graph = layer->graph;
    size_t segments = layer->ranks > 1 ? SL_MAX(layer->batch_axis.segments, 1) : 1;
    size_t count = sl_graph_get_element_count(graph, *x), length = count / segments;
    sl_concat_part *parts;
    SL_LAYER_ALLOC(layer, parts, segments, err);
    for (size_t segment = 0; segment < segments; segment++) {
        sl_tensor values = sl_emit_slice(graph, *x, (sl_slice){1, count, segment * length, length});
        sl_op op = {.kind = SL_OP_DROPOUT,
                    .in = {values, layer->random_key},
                    .dropout = {length, ratio, (uint32_t)graph->layer,
                                sl_layer_get_global_offset(layer, segment, length)}};
        parts[segment] = (sl_concat_part){sl_graph_emit(graph, op), length};
    }
    *x = sl_emit_concat(graph, 1, parts, segments);
    return SL_OK;
}

sl_status sl_lower_dropout(sl_layer *layer, sl_error *err)
{
    const Caffe__DropoutParameter *settings = layer->settings.dropout_param;
    float ratio = settings->dropout_ratio;
    if (!(ratio >= 0 && ratio < 1))
        return sl_layer_fail_invalid(layer, settings, "dropout_ratio", err,
                                     "dropout_ratio is %g; give a value of at least 0 and below 1", ratio);
    layer->tops[0] = layer->bottoms[0];
    return layer->training && ratio > 0 ? emit_dropout(layer, ratio, &layer->tops[0].tensor, err) : SL_OK;
}
