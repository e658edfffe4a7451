#include "train/model/validate_data.h"

#include <string.h>

#include "common/base/log.h"
#include "formats/caffe/data_layer.h"
#include "train/ir/box_math.h"
#include "train/layers/layer.h"
#include "train/model/output_heads.h"

sl_status sl_data_count_classes(const sl_loader *loader, int *classes, sl_error *err)
{
    const sl_loader_info *data_info = loader ? sl_loader_get_info(loader) : nullptr;
    if (!data_info || !(data_info->has_label_range || data_info->class_count))
        return sl_fail(
            err, SL_INVALID,
            "%s does not tell how many classes there are; give --num-classes N, or import it into a store",
            data_info ? data_info->source : "random input");
    int64_t by_label = data_info->has_label_range ? (int64_t)data_info->max_label + 1 : 1;
    *classes = (int)SL_MIN(SL_MAX((int64_t)data_info->class_count, by_label), INT32_MAX);
    return SL_OK;
}

sl_status sl_data_check_class_names(const char *const *names, size_t count, const char *train_source,
                                    const sl_loader *test_loader, sl_error *err)
{
    if (!test_loader)
        return SL_OK;
    const sl_loader_info *data_info = sl_loader_get_info(test_loader);
    for (size_t label = 0; label < SL_MIN(count, data_info->class_count); label++)
        if (strcmp(names[label], data_info->class_names[label]) != 0)
            return sl_fail(err, SL_INVALID,
                           "label %zu is '%s' in %s but '%s' in %s, so the scores would be wrong; import the "
                           "test data again with --labels and the training store's labelmap.prototxt",
                           label, names[label], train_source, data_info->class_names[label],
                           data_info->source);
    return SL_OK;
}

/* `status` is the result of the label validation. */
static sl_status compare_class_counts(const sl_model_options *options, const sl_loader *loader,
                                      const sl_net_input *input, sl_status status, sl_error *err)
{
    int classes;
    sl_error ignored;
    sl_buffer changes = {0};
    if (sl_data_count_classes(loader, &classes, &ignored) == SL_OK && classes != input->classes)
        (void)sl_heads_list_changes(options->source.document, options->source.definition, classes, &changes,
                                    &ignored);
    if (changes.size && status == SL_INVALID)
        sl_error_set(err, "%s\nThe data has %d classes. '--num-classes auto' makes these changes:%s",
                     err->message, classes, (const char *)changes.data);
    else if (changes.size && status == SL_OK && options->phase == CAFFE__PHASE__TRAIN)
        sl_log("Warning: the net has %d classes, but the data has %d. '--num-classes auto' makes these "
               "changes:%s",
               input->classes, classes, (const char *)changes.data);
    sl_buffer_free(&changes);
    return status;
}

typedef struct prior_coverage {
    size_t boxes, matched;
    double log_width, log_height; /* Sums over the unmatched boxes. */
} prior_coverage;

static void add_box_coverage(const sl_net_input *input, sl_rect box, prior_coverage *stats)
{
    float best_iou = 0, iou_threshold = input->multibox.match_iou;
    for (size_t prior = 0; prior < (size_t)input->multibox.heads.priors && best_iou < iou_threshold; prior++)
        best_iou = fmaxf(best_iou, sl_rect_compute_iou(box, sl_rect_load(input->priors + 4 * prior)));
    stats->boxes++;
    stats->matched += best_iou >= iou_threshold;
    stats->log_width += best_iou < iou_threshold ? logf(box.x2 - box.x1) : 0;
    stats->log_height += best_iou < iou_threshold ? logf(box.y2 - box.y1) : 0;
}

/* Samples augmented images, since the priors are matched against those. */
static sl_status log_prior_coverage(sl_loader *loader, const sl_net_input *input, sl_error *err)
{
    enum { SAMPLE_IMAGES = 64 };
    const sl_loader_info *data_info = sl_loader_get_info(loader);
    prior_coverage stats = {0};
    const sl_batch *batch;
    SL_TRY(sl_loader_start(loader, 0, SAMPLE_IMAGES, err));
    for (sl_status status; (status = sl_loader_next(loader, &batch, err)) != SL_END;) {
        SL_TRY(status);
        for (size_t row = 0; row < (size_t)batch->count * data_info->max_boxes; row++)
            if (batch->labels[row * SL_BOX_VALUES + SL_BOX_IMAGE] >= 0)
                add_box_coverage(input, sl_rect_load(batch->labels + row * SL_BOX_VALUES + SL_BOX_CORNERS),
                                 &stats);
    }
    if (!stats.boxes)
        return SL_OK;
    sl_log("%.0f%% of %zu sampled boxes overlap one of the %d priors by %g or more",
           100.0 * (double)stats.matched / (double)stats.boxes, stats.boxes, input->multibox.heads.priors,
           input->multibox.match_iou);
    double unmatched = (double)(stats.boxes - stats.matched);
    if (stats.matched < stats.boxes / 2)
        sl_log("Warning: most boxes fit no prior of layer '%s', and will be learnt poorly. They are "
               "typically %.0f x %.0f pixels; give a PriorBox layer such a min_size and aspect_ratio, or "
               "enlarge the input",
               input->classifier->name, data_info->width * exp(stats.log_width / unmatched),
               data_info->height * exp(stats.log_height / unmatched));
    return SL_OK;
}

sl_status sl_data_validate_labels(const sl_model_options *options, sl_loader *loader,
                                  const sl_net_input *input, sl_error *err)
{
    if (input->top != 1 || !input->classes || input->multibox.agnostic)
        return SL_OK;
    sl_label_rule rule = {
        input->classes,          input->has_ignored_label,         input->ignored_label,
        input->classifier->name, input->multibox.heads.priors > 0, input->multibox.heads.background};
    SL_TRY(compare_class_counts(options, loader, input, sl_loader_require_labels(loader, &rule, err), err));
    return input->priors && options->backward ? log_prior_coverage(loader, input, err) : SL_OK;
}

static sl_status check_vocabulary_size(const sl_model_options *options, const sl_loader_info *data_info,
                                       const Caffe__LayerParameter *layer, size_t capacity, sl_error *err)
{
    if (capacity >= data_info->class_count)
        return SL_OK;
    return sl_fail(err, SL_INVALID,
                   "%s: layer '%s' is sized for %zu tokens, but the vocabulary of %s has %zu; set the "
                   "input_dim of Embed and the num_output of the scores to that, or give --num-classes auto",
                   sl_document_get_location(options->source.document, layer, nullptr).text,
                   sl_layer_get_name(layer), capacity, data_info->source, data_info->class_count);
}

sl_status sl_data_validate_vocabulary(const sl_model_options *options, const sl_net *net,
                                      const sl_loader *loader, const sl_net_input *input, sl_error *err)
{
    const sl_loader_info *data_info = sl_loader_get_info(loader);
    const sl_net_info *info = sl_net_get_info(net);
    for (size_t i = 0; i < info->layer_count && input->top == SL_TOP_TOKENS; i++) {
        const Caffe__LayerParameter *layer = info->layers[i];
        if (sl_layer_has_type(layer, "Embed") && layer->embed_param &&
            strcmp(layer->bottom[0], input->name) == 0)
            SL_TRY(check_vocabulary_size(options, data_info, layer, layer->embed_param->input_dim, err));
    }
    if (input->top != SL_TOP_TARGETS || !input->classes)
        return SL_OK;
    SL_TRY(check_vocabulary_size(options, data_info, input->classifier, (size_t)input->classes, err));
    if (options->phase == CAFFE__PHASE__TRAIN ||
        (input->has_ignored_label && input->ignored_label == SL_NO_TARGET))
        return SL_OK;
    return sl_fail(
        err, SL_INVALID,
        "%s: a test ends with unused slots, whose target is -1; give every loss and Accuracy layer "
        "that reads '%s' an ignore_label: -1",
        sl_document_get_location(options->source.document, input->classifier, nullptr).text, input->name);
}
