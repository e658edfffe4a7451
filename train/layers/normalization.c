/* The normalization layers: LRN, BatchNorm, MVN and Normalize. */
#include <math.h>

#include "train/layers/registry.h"

enum { MAX_LRN_SIZE = 4095 };

sl_status sl_lower_lrn(sl_layer *layer, sl_error *err)
{
    const Caffe__LRNParameter *settings = layer->settings.lrn_param;
    sl_view x;
    SL_TRY(sl_layer_get_nhwc_bottom(layer, 0, &x, err));
    const int *sizes = x.shape.sizes;
    sl_lrn lrn = {.batch = sizes[0],
                  .channels = sizes[1],
                  .h = sizes[2],
                  .w = sizes[3],
                  .alpha = settings->alpha,
                  .beta = settings->beta};
    SL_TRY(sl_layer_read_int(layer, settings, "local_size", settings->local_size, 1, MAX_LRN_SIZE, &lrn.size,
                             err));
    if (lrn.size % 2 == 0)
        return sl_layer_fail_invalid(layer, settings, "local_size", err, "local_size is %d; make it odd",
                                     lrn.size);
    lrn.within_channel = settings->norm_region == CAFFE__LRNPARAMETER__NORM_REGION__WITHIN_CHANNEL;
    lrn.k = lrn.within_channel ? 1 : settings->k;
    if (lrn.k != settings->k)
        sl_layer_warn(layer, settings, "k", "as in Caffe, k has no effect WITHIN_CHANNEL");
    layer->tops[0] = sl_view_emit(layer->graph, x, (sl_op){.kind = SL_OP_LRN, .in = {x.tensor}, .lrn = lrn});
    return SL_OK;
}

/* `sums` are the running mean, variance and weight. */
static sl_tensor emit_moments(sl_graph *graph, sl_tensor x, sl_affine affine, const sl_tensor sums[3])
{
    if (!affine.uses_batch_stats)
        return sl_graph_emit(
            graph,
            (sl_op){.kind = SL_OP_LOAD_RUNNING_STATS, .in = {sums[0], sums[1], sums[2]}, .affine = affine});
    sl_tensor moments = sl_graph_emit(graph, (sl_op){.kind = SL_OP_MOMENTS, .in = {x}, .affine = affine});
    sl_op update = {.kind = SL_OP_UPDATE_RUNNING_STATS,
                    .in = {moments},
                    .out = {sums[0], sums[1], sums[2]},
                    .affine = affine};
    sl_graph_emit(graph, update);
    return moments;
}

sl_status sl_lower_batch_norm(sl_layer *layer, sl_error *err)
{
    const Caffe__BatchNormParameter *settings = layer->settings.batch_norm_param;
    if (!(settings->eps >= 0 && isfinite(settings->eps)))
        return sl_layer_fail_invalid(layer, settings, "eps", err, "eps is %g; give a small positive value",
                                     settings->eps);
    float decay = settings->moving_average_fraction;
    if (!(decay >= 0 && decay <= 1))
        return sl_layer_fail_invalid(layer, settings, "moving_average_fraction", err,
                                     "moving_average_fraction is %g; give a value from 0 to 1", decay);
    /* A blob without a channel axis is one channel. */
    sl_view x = layer->bottoms[0];
    sl_affine affine = sl_view_split_affine(layer->graph, &x, 1, x.shape.axes > 1 ? 2 : 1);
    affine.epsilon = settings->eps;
    affine.running_decay = decay;
    affine.uses_batch_stats = settings->has_use_global_stats ? !settings->use_global_stats : layer->training;
    if (affine.uses_batch_stats && layer->valid_rows)
        return sl_layer_fail(
            layer, nullptr, nullptr, err, SL_UNSUPPORTED,
            "it takes statistics over a batch that a Filter layer changes; move the Filter after it");

    sl_tensor sums[3];
    for (int i = 0; i < 3; i++) {
        sl_parameter_request sum = {.shape = {1, {i < 2 ? (int)affine.channels : 1}}, .statistic = true};
        SL_TRY(layer->host->add_parameter(layer, sum, &sums[i], err));
    }
    sl_tensor moments = emit_moments(layer->graph, x.tensor, affine, sums);
    sl_op op = {.kind = SL_OP_AFFINE, .in = {x.tensor, moments}, .affine = affine};
    layer->tops[0] = sl_view_emit(layer->graph, x, op);
    return SL_OK;
}

/* Caffe divides by the standard deviation plus eps, which is BatchNorm with that sum squared as the
 * variance. */
static sl_tensor emit_standardized(sl_graph *graph, sl_tensor x, size_t groups, float eps)
{
    sl_affine affine = {1, groups, sl_graph_get_element_count(graph, x) / groups, .uses_batch_stats = true};
    sl_tensor moments = sl_graph_emit(graph, (sl_op){.kind = SL_OP_MOMENTS, .in = {x}, .affine = affine});
    sl_tensor variances = sl_emit_slice(graph, moments, (sl_slice){1, 2 * groups, groups, groups});
    sl_concat_part parts[] = {
        {sl_emit_slice(graph, moments, (sl_slice){1, 2 * groups, 0, groups}), groups},
        {sl_emit_power(graph, sl_emit_power(graph, variances, 1, 0, 0.5f), 1, eps, 2), groups}};
    sl_op op = {.kind = SL_OP_AFFINE, .in = {x, sl_emit_concat(graph, 1, parts, 2)}, .affine = affine};
    return sl_graph_emit(graph, op);
}

sl_status sl_lower_mvn(sl_layer *layer, sl_error *err)
{
    const Caffe__MVNParameter *settings = layer->settings.mvn_param;
    sl_graph *graph = layer->graph;
    sl_view x = layer->bottoms[0];
    if (x.shape.axes > 4)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its bottom is %s; give it at most four axes",
                                     sl_shape_format(&x.shape).text);
    if (!settings->across_channels || x.shape.axes < 4)
        x = sl_view_convert_layout(graph, x, false);
    while (x.shape.axes < 4)
        x.shape.sizes[x.shape.axes++] = 1;
    size_t groups = sl_shape_count_between(&x.shape, 0, settings->across_channels ? 1 : 2);
    size_t length = sl_shape_count_elements(&x.shape) / groups;
    /* A single value becomes 0, and dividing by eps would only amplify the rounding error in its gradient. */
    if (settings->normalize_variance && length > 1)
        x.tensor = emit_standardized(graph, x.tensor, groups, settings->eps);
    else
        x.tensor = sl_emit_subtract(
            graph, x.tensor,
            sl_emit_repeat(graph, sl_emit_segment_sums(graph, x.tensor, groups, 1 / (float)length), length));
    layer->tops[0] = x;
    return SL_OK;
}

sl_status sl_lower_normalize(sl_layer *layer, sl_error *err)
{
    const Caffe__NormalizeParameter *settings = layer->settings.norm_param;
    sl_view x = layer->bottoms[0];
    int channel_axis;
    SL_TRY(sl_layer_read_axis(layer, nullptr, 1, &channel_axis, err));
    size_t count = sl_shape_count_elements(&x.shape), batch = (size_t)x.shape.sizes[0];
    sl_affine by_channel = sl_view_split_affine(layer->graph, &x, 1, 2);
    sl_op l2_normalize = {.kind = SL_OP_NORMALIZE, .in = {x.tensor}, .affine = by_channel};
    if (settings->across_spatial)
        l2_normalize.affine = (sl_affine){.outer = batch, .channels = count / batch, .inner = 1};
    l2_normalize.affine.epsilon = settings->eps;

    sl_op op = {
        .kind = SL_OP_AFFINE, .in = {sl_graph_emit(layer->graph, l2_normalize)}, .affine = by_channel};
    sl_parameter_request scale = {
        .shape = {1, {x.shape.sizes[1]}}, .filler = settings->scale_filler, .value = 1};
    if (settings->channel_shared) {
        op.affine = (sl_affine){.outer = count, .channels = 1, .inner = 1};
        scale.shape = (sl_shape){0};
    }
    SL_TRY(layer->host->add_parameter(layer, scale, &op.in[2], err));
    layer->tops[0] = sl_view_emit(layer->graph, x, op);
    return SL_OK;
}
