#include "train/layers/loss.h"

#include <math.h>

#define MODE(name) CAFFE__LOSS_PARAMETER__NORMALIZATION_MODE__##name

static Caffe__LossParameter__NormalizationMode get_normalization_mode(const Caffe__LossParameter *loss)
{
    bool uses_legacy_field = !loss->has_normalization && loss->has_normalize;
    return !uses_legacy_field ? loss->normalization : loss->normalize ? MODE(VALID) : MODE(BATCH_SIZE);
}

size_t sl_loss_get_batch_size(const sl_layer *layer)
{
    return layer->bottoms[0].shape.axes ? layer->bottoms[0].shape.sizes[0] : 1;
}

float sl_loss_get_divisor(const Caffe__LossParameter *loss, size_t all, size_t batch)
{
    if (sl_loss_is_normalized_by_size(loss))
        return (float)(get_normalization_mode(loss) == MODE(FULL) ? all : batch);
    return get_normalization_mode(loss) == MODE(NONE);
}

bool sl_loss_is_normalized_by_size(const Caffe__LossParameter *loss)
{
    return get_normalization_mode(loss) == MODE(FULL) || get_normalization_mode(loss) == MODE(BATCH_SIZE);
}

sl_status sl_loss_read_labels(sl_layer *layer, sl_class_scores *classes, sl_tensor *labels, sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[1].shape;
    size_t needed = classes->outer * classes->inner;
    if (sl_shape_count_elements(shape) != needed)
        return sl_layer_fail_invalid(
            layer, nullptr, "bottom", err,
            "scores of %s need %zu labels, but '%s' is %s; list the scores first and then "
            "one label for each prediction",
            sl_shape_format(&layer->bottoms[0].shape).text, needed, layer->definition->bottom[1],
            sl_shape_format(shape).text);
    layer->host->expect_labels(layer, 1, classes);
    *labels = sl_layer_get_nchw_bottom(layer, 1);
    if (layer->valid_rows) {
        classes->ignored_label = classes->has_ignored_label ? classes->ignored_label : -1;
        classes->has_ignored_label = true;
        float ignored = (float)classes->ignored_label;
        *labels = sl_layer_mask_rows(layer, sl_emit_power(layer->graph, *labels, 1, -ignored, 1));
        *labels = sl_emit_power(layer->graph, *labels, 1, ignored, 1);
    }
    return SL_OK;
}

sl_tensor sl_loss_emit_valid_mask(sl_graph *graph, sl_tensor labels, int ignored_label)
{
    return sl_emit_unary(graph, labels, (sl_unary){.function = SL_NOT_EQUAL, .a = (float)ignored_label});
}

sl_tensor sl_loss_set_weighted_reduction(sl_layer *layer, sl_tensor flags)
{
    layer->reductions[0] =
        (sl_batch_reduction){SL_REDUCE_WEIGHTED_MEAN, sl_emit_segment_sums(layer->graph, flags, 1, 1)};
    return layer->reductions[0].counts;
}

void sl_loss_set_reduction(sl_layer *layer, const Caffe__LossParameter *loss, int batch_axes,
                           sl_tensor valid_mask)
{
    if (get_normalization_mode(loss) == MODE(VALID) && valid_mask)
        sl_loss_set_weighted_reduction(layer, valid_mask);
    else if (get_normalization_mode(loss) == MODE(NONE))
        sl_layer_set_reduction(layer, 0);
    else
        sl_layer_set_reduction(layer,
                               get_normalization_mode(loss) == MODE(BATCH_SIZE) ? batch_axes : SL_MAX_AXES);
}

/* `total` divided by the number of ones in `flags`, or by 1 if there are none. */
static sl_tensor divide_by_flag_count(sl_layer *layer, sl_tensor total, sl_tensor flags)
{
    sl_graph *graph = layer->graph;
    sl_unary at_least_one = {.function = SL_CLIP, .a = 1, .b = INFINITY};
    sl_tensor count = sl_emit_unary(graph, sl_loss_set_weighted_reduction(layer, flags), at_least_one);
    return sl_emit_multiply(graph, total, sl_emit_power(graph, count, 1, 0, -1));
}

sl_tensor sl_loss_rescale_to_valid_rows(sl_layer *layer, sl_tensor mean)
{
    if (!layer->valid_rows)
        return mean;
    sl_graph *graph = layer->graph;
    sl_tensor total =
        sl_emit_scaled(graph, mean, (float)sl_graph_get_element_count(graph, layer->valid_rows));
    return divide_by_flag_count(layer, total, sl_loss_emit_valid_mask(graph, layer->valid_rows, -1));
}

void sl_loss_emit_batch_mean(sl_layer *layer, sl_tensor terms, float factor)
{
    factor /= (float)sl_loss_get_batch_size(layer);
    sl_tensor mean = sl_emit_segment_sums(layer->graph, sl_layer_mask_rows(layer, terms), 1, factor);
    sl_layer_set_reduction(layer, 1);
    layer->tops[0] = (sl_view){.tensor = sl_loss_rescale_to_valid_rows(layer, mean)};
}

void sl_loss_emit_normalized(sl_layer *layer, sl_tensor terms, const Caffe__LossParameter *loss,
                             float divisor, size_t all, sl_tensor valid_mask)
{
    bool divides_by_count = divisor == 0 && valid_mask,
         by_size = sl_loss_is_normalized_by_size(loss) || (divisor == 0 && !valid_mask);
    float factor = divides_by_count ? 1 : 1 / (divisor != 0 ? divisor : (float)all);
    sl_tensor total = sl_emit_segment_sums(layer->graph, sl_layer_mask_rows(layer, terms), 1, factor);
    if (divides_by_count)
        total = divide_by_flag_count(layer, total, sl_layer_mask_rows(layer, valid_mask));
    layer->tops[0] = (sl_view){.tensor = by_size ? sl_loss_rescale_to_valid_rows(layer, total) : total};
}
