/* MultiBoxLoss, DetectionOutput and DetectionEvaluate. */
#include <math.h>

#include "formats/caffe/message/reflection.h"
#include "train/layers/loss.h"
#include "train/layers/registry.h"

static sl_box_code convert_code_type(Caffe__PriorBoxParameter__CodeType type)
{
    if (type == CAFFE__PRIOR_BOX_PARAMETER__CODE_TYPE__CENTER_SIZE)
        return SL_CODE_CENTER_SIZE;
    return type == CAFFE__PRIOR_BOX_PARAMETER__CODE_TYPE__CORNER ? SL_CODE_CORNER : SL_CODE_CORNER_SIZE;
}

static sl_status check_head(const sl_layer *layer, int bottom, const sl_heads *heads, size_t per_prior,
                            const char *what, sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[bottom].shape;
    if (shape->axes && shape->sizes[0] == heads->batch &&
        sl_shape_count_elements(shape) / heads->batch == heads->priors * per_prior)
        return SL_OK;
    return sl_layer_fail_invalid(
        layer, nullptr, "bottom", err,
        "'%s' is %s, but %d priors with %zu %s each need %d x %zu; set each head's num_output to "
        "%zu times the priors in one of its cells",
        layer->definition->bottom[bottom], sl_shape_format(shape).text, heads->priors, per_prior, what,
        heads->batch, heads->priors * per_prior, per_prior);
}

/* Completes `heads` from the first three bottoms, and makes those the first inputs. */
static sl_status read_heads(const sl_layer *layer, const void *settings, uint32_t classes, sl_heads *heads,
                            sl_tensor *in, sl_error *err)
{
    const sl_shape *offsets = &layer->bottoms[0].shape, *priors = &layer->bottoms[2].shape;
    SL_TRY(sl_layer_read_int(layer, settings, "num_classes", classes, 1, 1 << 24, &heads->classes, err));
    if (priors->axes < 3 || priors->sizes[0] != 1 || priors->sizes[1] != 2 ||
        sl_shape_count_elements(priors) % 8)
        return sl_layer_fail_invalid(
            layer, nullptr, "bottom", err,
            "'%s' is %s; the third bottom must come from PriorBox layers, joined on axis 2",
            layer->definition->bottom[2], sl_shape_format(priors).text);
    heads->priors = (int)(sl_shape_count_elements(priors) / 8);
    heads->batch = offsets->axes ? offsets->sizes[0] : 1;
    SL_TRY(check_head(layer, 0, heads, heads->shared_offsets ? 4 : 4 * (size_t)classes, "offsets", err));
    SL_TRY(check_head(layer, 1, heads, classes, "classes", err));
    for (int i = 0; i < 3; i++)
        in[i] = sl_view_convert_layout(layer->graph, layer->bottoms[i], false).tensor;
    return SL_OK;
}

static sl_status read_nms_params(const sl_layer *layer, const Caffe__NonMaximumSuppressionParameter *settings,
                                 sl_nms_params *nms, sl_error *err)
{
    static const Caffe__NonMaximumSuppressionParameter defaults =
        CAFFE__NON_MAXIMUM_SUPPRESSION_PARAMETER__INIT;
    settings = settings ? settings : &defaults;
    *nms =
        (sl_nms_params){settings->nms_threshold, settings->eta, settings->has_top_k ? settings->top_k : -1};
    if (nms->threshold >= 0 && nms->eta > 0 && nms->eta <= 1)
        return SL_OK;
    return sl_layer_fail_invalid(layer, settings, nullptr, err,
                                 "give an nms_threshold of at least 0, and an eta above 0 and at most 1");
}

static sl_status check_rows(const sl_layer *layer, size_t bottom, int values, const char *origin,
                            sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[bottom].shape;
    if (shape->axes >= 2 && shape->sizes[shape->axes - 1] == values)
        return SL_OK;
    return sl_layer_fail_invalid(
        layer, nullptr, "bottom", err, "'%s' is %s, not rows of %d; it must come from %s",
        layer->definition->bottom[bottom], sl_shape_format(shape).text, values, origin);
}

#define BOX_ORIGIN "an AnnotatedData layer that reads a store with boxes"

static sl_status read_mining(const sl_layer *layer, const Caffe__MultiBoxLossParameter *s, sl_multibox *m,
                             sl_error *err)
{
    m->mining = s->mining_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__MINING_TYPE__NONE ? SL_MINE_NONE
                : s->mining_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__MINING_TYPE__MAX_NEGATIVE
                    ? SL_MINE_NEGATIVES
                    : SL_MINE_EXAMPLES;
    bool mines = m->mining != SL_MINE_NONE;
    if (s->has_do_neg_mining && !s->do_neg_mining == mines)
        return sl_layer_fail_invalid(layer, s, "do_neg_mining", err,
                                     "do_neg_mining contradicts mining_type; keep only mining_type");
    if (mines && !s->share_location)
        return sl_layer_fail_invalid(layer, s, "share_location", err,
                                     "mining needs share_location; set it, or use mining_type: NONE");
    if (!(s->neg_pos_ratio >= 0 && isfinite(s->neg_pos_ratio)))
        return sl_layer_fail_invalid(layer, s, "neg_pos_ratio", err,
                                     "neg_pos_ratio is %g; give a value such as 3", s->neg_pos_ratio);
    SL_TRY(sl_layer_read_int(layer, s, "sample_size", s->sample_size, 0, INT32_MAX, &m->example_count, err));
    if (s->nms_param)
        SL_TRY(read_nms_params(layer, s->nms_param, &m->mining_nms, err));
    m->mining_nms.eta = 1;
    return SL_OK;
}

static sl_status read_background(const sl_layer *layer, const Caffe__MultiBoxLossParameter *s, sl_multibox *m,
                                 sl_error *err)
{
    if (m->agnostic && (m->heads.classes != 2 || s->background_label_id != 0))
        return sl_layer_fail_invalid(
            layer, s, "map_object_to_agnostic", err,
            "map_object_to_agnostic needs num_classes: 2 and background_label_id: 0");
    return sl_layer_read_int(layer, s, "background_label_id", s->background_label_id, 0,
                             m->logistic ? INT32_MAX : m->heads.classes - 1, &m->heads.background, err);
}

sl_status sl_lower_multibox_loss(sl_layer *layer, sl_error *err)
{
    const Caffe__MultiBoxLossParameter *s = layer->settings.multibox_loss_param;
    /* A term that propagate_down disables is left out of the loss value too. */
    const protobuf_c_boolean *propagate_down =
        layer->definition->n_propagate_down ? layer->definition->propagate_down : nullptr;
    sl_op op = {.kind = SL_OP_MATCH};
    sl_multibox *m = &op.multibox;
    *m = (sl_multibox){
        .heads = {.shared_offsets = s->share_location,
                  .variance_in_offsets = s->encode_variance_in_target,
                  .code = convert_code_type(s->code_type)},
        .skips_difficult = !s->use_difficult_gt,
        .agnostic = s->map_object_to_agnostic,
        .matches_predictions = !s->use_prior_for_matching,
        .bipartite_only = s->match_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__MATCH_TYPE__BIPARTITE,
        .ignores_cross_boundary = s->ignore_cross_boundary_bbox,
        .match_iou = s->overlap_threshold,
        .negative_iou = s->neg_overlap,
        .negatives_per_positive = s->neg_pos_ratio,
        .nms_uses_priors = s->use_prior_for_nms,
        .squared = s->loc_loss_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__LOC_LOSS_TYPE__L2,
        .logistic = s->conf_loss_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__CONF_LOSS_TYPE__LOGISTIC,
        .backprop_inside_only = s->bp_inside,
        .localization_weight = !propagate_down || propagate_down[0] ? s->loc_weight : 0,
        .confidence_weight = !propagate_down || propagate_down[1] ? 1 : 0,
    };
    SL_TRY(read_heads(layer, s, s->num_classes, &m->heads, op.in, err));
    SL_TRY(read_background(layer, s, m, err));
    SL_TRY(read_mining(layer, s, m, err));
    SL_TRY(check_rows(layer, 3, SL_BOX_VALUES, BOX_ORIGIN, err));
    op.in[3] = sl_view_convert_layout(layer->graph, layer->bottoms[3], false).tensor;
    m->box_rows = (int)(sl_shape_count_elements(&layer->bottoms[3].shape) / SL_BOX_VALUES);
    m->divisor = sl_loss_get_divisor(layer->settings.loss_param, (size_t)m->heads.batch * m->heads.priors,
                                     m->heads.batch);
    layer->host->expect_boxes(layer, 3, m, layer->host->get_constant_values(layer, op.in[2]));

    op.in[4] = sl_graph_emit(layer->graph, op);
    op.kind = SL_OP_MULTIBOX_LOSS;
    layer->tops[0] = (sl_view){.tensor = sl_graph_emit(layer->graph, op)};
    sl_tensor match_indices = sl_emit_function(layer->graph, op.in[4], SL_FROM_INTEGER);
    sl_unary is_positive = {.function = SL_STEP, .a = SL_MATCH_NEGATIVE};
    sl_loss_set_reduction(layer, layer->settings.loss_param, 1,
                          sl_emit_unary(layer->graph, match_indices, is_positive));
    return SL_OK;
}

static void warn_if_ignored(const sl_layer *layer, const void *settings, const char *field,
                            const char *reason)
{
    if (!sl_field_is_set(settings, sl_field_find_by_name(settings, field)))
        return;
    sl_error warning;
    sl_error_set(&warning, "%s has no effect; %s", field, reason);
    sl_layer_warn(layer, settings, field, warning.message);
}

#define DRAWING_HINT "'train predict' draws detections"

sl_status sl_lower_detection_output(sl_layer *layer, sl_error *err)
{
    const Caffe__DetectionOutputParameter *s = layer->settings.detection_output_param;
    sl_op op = {.kind = SL_OP_DETECT};
    sl_detect *d = &op.detect;
    d->heads = (sl_heads){.background = s->background_label_id,
                          .shared_offsets = s->share_location,
                          .variance_in_offsets = s->variance_encoded_in_target,
                          .code = convert_code_type(s->code_type)};
    d->score_threshold = s->has_confidence_threshold ? s->confidence_threshold : -INFINITY;
    SL_TRY(read_heads(layer, s, s->num_classes, &d->heads, op.in, err));
    SL_TRY(read_nms_params(layer, s->nms_param, &d->nms, err));
    warn_if_ignored(layer, s, "visualize", DRAWING_HINT);
    warn_if_ignored(layer, s, "visualize_threshold", DRAWING_HINT);
    warn_if_ignored(layer, s, "save_file", DRAWING_HINT);
    warn_if_ignored(layer, s, "save_output_param", "'train test' has --voc-results and --coco-results");
    int per_class = d->nms.top_k < 0 ? d->heads.priors : SL_MIN(d->nms.top_k, d->heads.priors);
    d->keep_top_k = per_class * d->heads.classes;
    if (s->keep_top_k >= 0)
        d->keep_top_k = SL_MIN(d->keep_top_k, s->keep_top_k);
    if (d->keep_top_k == 0)
        return sl_layer_fail_invalid(
            layer, s, "keep_top_k", err,
            "a top_k or keep_top_k of 0 keeps nothing; raise it, or remove it for no limit");
    sl_view y = {.shape = {4, {1, 1, d->heads.batch * d->keep_top_k, SL_DETECTION_VALUES}}};
    layer->tops[0] = sl_view_emit(layer->graph, y, op);
    return SL_OK;
}

/* Evaluation needs each image's size and all the batches, so the detections pass through to the test loop. */
sl_status sl_lower_detection_evaluate(sl_layer *layer, sl_error *err)
{
    SL_TRY(check_rows(layer, 0, SL_DETECTION_VALUES, "a DetectionOutput layer", err));
    SL_TRY(check_rows(layer, 1, SL_BOX_VALUES, BOX_ORIGIN, err));
    warn_if_ignored(layer, layer->settings.detection_evaluate_param, "name_size_file",
                    "sizes come from the data");
    warn_if_ignored(layer, layer->settings.detection_evaluate_param, "resize_param",
                    "sizes come from the data");
    layer->tops[0] = layer->bottoms[0];
    return SL_OK;
}
