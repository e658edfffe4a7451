/* The loss layers that do not include a softmax. */
#include "train/layers/loss.h"
#include "train/layers/registry.h"

/* The first two bottoms, in the same layout. Their shapes may differ after axis 0. */
static sl_status read_pair(const sl_layer *layer, sl_tensor pair[2], sl_error *err)
{
    const sl_view *x = layer->bottoms;
    bool same_batch = x[0].shape.axes && x[1].shape.axes ? x[0].shape.sizes[0] == x[1].shape.sizes[0] : true;
    if (!same_batch || sl_shape_count_elements(&x[0].shape) != sl_shape_count_elements(&x[1].shape))
        return sl_layer_check_same_shapes(layer, err);
    bool channels_last = x[0].channels_last && sl_shape_equal(&x[0].shape, &x[1].shape);
    for (int i = 0; i < 2; i++)
        pair[i] = sl_view_convert_layout(layer->graph, x[i], channels_last).tensor;
    return SL_OK;
}

static sl_tensor emit_squared_differences(sl_graph *graph, const sl_tensor pair[2])
{
    return sl_emit_power(graph, sl_emit_subtract(graph, pair[0], pair[1]), 1, 0, 2);
}

sl_status sl_lower_euclidean_loss(sl_layer *layer, sl_error *err)
{
    sl_tensor pair[2] = {0};
    SL_TRY(read_pair(layer, pair, err));
    sl_loss_emit_batch_mean(layer, emit_squared_differences(layer->graph, pair), 0.5f);
    return SL_OK;
}

sl_status sl_lower_smooth_l1_loss(sl_layer *layer, sl_error *err)
{
    sl_graph *graph = layer->graph;
    sl_tensor pair[2] = {0};
    SL_TRY(sl_layer_check_same_shapes(layer, err));
    SL_TRY(read_pair(layer, pair, err));
    sl_tensor differences = sl_emit_subtract(graph, pair[0], pair[1]);
    if (layer->bottom_count > 2)
        differences = sl_emit_multiply(
            graph, differences,
            sl_view_convert_layout(graph, layer->bottoms[2], layer->bottoms[0].channels_last).tensor);
    sl_loss_emit_batch_mean(layer, sl_emit_function(graph, differences, SL_SMOOTH_L1), 1);
    return SL_OK;
}

sl_status sl_lower_contrastive_loss(sl_layer *layer, sl_error *err)
{
    const Caffe__ContrastiveLossParameter *s = layer->settings.contrastive_loss_param;
    sl_graph *graph = layer->graph;
    sl_tensor pair[2] = {0};
    SL_TRY(read_pair(layer, pair, err));
    if (sl_shape_count_elements(&layer->bottoms[2].shape) != sl_loss_get_batch_size(layer))
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                     "its third bottom is %s; give it one label for each of the %zu pairs",
                                     sl_shape_format(&layer->bottoms[2].shape).text,
                                     sl_loss_get_batch_size(layer));
    sl_tensor squares =
        sl_emit_segment_sums(graph, emit_squared_differences(graph, pair), sl_loss_get_batch_size(layer), 1);
    sl_tensor hinge =
        s->legacy_version
            ? sl_emit_function(graph, sl_emit_power(graph, squares, -1, s->margin, 1), SL_RELU)
            : sl_emit_unary(graph, squares, (sl_unary){.function = SL_SQUARED_HINGE, .a = s->margin});
    sl_tensor similar = sl_loss_emit_valid_mask(graph, layer->bottoms[2].tensor, 0);
    sl_tensor similar_terms = sl_emit_multiply(graph, squares, similar);
    sl_tensor dissimilar_terms = sl_emit_multiply(graph, hinge, sl_emit_power(graph, similar, -1, 1, 1));
    sl_loss_emit_batch_mean(layer, sl_emit_add(graph, similar_terms, dissimilar_terms), 0.5f);
    return SL_OK;
}

/* For one label in each row of the first bottom. */
static sl_status emit_one_hot(sl_layer *layer, sl_tensor *one_hot, sl_error *err)
{
    size_t batch = sl_loss_get_batch_size(layer),
           count = sl_shape_count_elements(&layer->bottoms[0].shape) / batch;
    sl_tensor labels;
    SL_TRY(sl_loss_read_labels(layer, &(sl_class_scores){.outer = batch, .channels = count, .inner = 1},
                               &labels, err));
    sl_op op = {
        .kind = SL_OP_ONE_HOT, .in = {sl_layer_mask_rows(layer, labels)}, .rows = {batch, count, .inner = 1}};
    *one_hot = sl_graph_emit(layer->graph, op);
    return SL_OK;
}

sl_status sl_lower_hinge_loss(sl_layer *layer, sl_error *err)
{
    sl_graph *graph = layer->graph;
    sl_tensor one_hot;
    SL_TRY(emit_one_hot(layer, &one_hot, err));
    sl_tensor negated_margins =
        sl_emit_multiply(graph, sl_layer_get_nchw_bottom(layer, 0), sl_emit_power(graph, one_hot, -2, 1, 1));
    sl_tensor terms = sl_emit_function(graph, sl_emit_power(graph, negated_margins, 1, 1, 1), SL_RELU);
    if (layer->settings.hinge_loss_param->norm == CAFFE__HINGE_LOSS_PARAMETER__NORM__L2)
        terms = sl_emit_power(graph, terms, 1, 0, 2);
    sl_loss_emit_batch_mean(layer, terms, 1);
    return SL_OK;
}

sl_status sl_lower_multinomial_logistic_loss(sl_layer *layer, sl_error *err)
{
    sl_graph *graph = layer->graph;
    sl_tensor one_hot;
    SL_TRY(emit_one_hot(layer, &one_hot, err));
    sl_tensor label_probabilities =
        sl_emit_segment_sums(graph, sl_emit_multiply(graph, sl_layer_get_nchw_bottom(layer, 0), one_hot),
                             sl_loss_get_batch_size(layer), 1);
    sl_loss_emit_batch_mean(layer, sl_emit_function(graph, label_probabilities, SL_NEGATIVE_LOG), 1);
    return SL_OK;
}

sl_status sl_lower_sigmoid_cross_entropy_loss(sl_layer *layer, sl_error *err)
{
    Caffe__LossParameter loss = *layer->settings.loss_param;
    if (!loss.has_normalization)
        loss.normalization = CAFFE__LOSS_PARAMETER__NORMALIZATION_MODE__BATCH_SIZE;
    sl_graph *graph = layer->graph;
    sl_tensor pair[2] = {0}, valid_mask = SL_NO_TENSOR;
    SL_TRY(read_pair(layer, pair, err));
    sl_tensor softplus = sl_emit_function(graph, pair[0], SL_SOFTPLUS),
              targets = sl_emit_detach(graph, pair[1]);
    sl_tensor terms = sl_emit_subtract(graph, softplus, sl_emit_multiply(graph, pair[0], targets));
    if (loss.has_ignore_label) {
        valid_mask = sl_loss_emit_valid_mask(graph, targets, loss.ignore_label);
        terms = sl_emit_multiply(graph, terms, valid_mask);
    }
    size_t all = sl_graph_get_element_count(graph, terms);
    sl_loss_set_reduction(layer, &loss, 1, SL_NO_TENSOR);
    sl_loss_emit_normalized(layer, terms, &loss,
                            sl_loss_get_divisor(&loss, all, sl_loss_get_batch_size(layer)), all, valid_mask);
    return SL_OK;
}
