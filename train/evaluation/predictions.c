#include "train/evaluation/predictions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/data_layer.h"
#include "train/model/blobs.h"

/* The label blob of the first data layer, if a layer reads it as classes. */
static const sl_net_input *find_labels(const sl_net_info *net_info, const sl_loader_info *loader_info)
{
    for (const sl_net_input *input = net_info->inputs; input < net_info->inputs + net_info->input_count;
         input++) {
        if (sl_layer_has_type(input->layer, "DummyData") || input->top == 0)
            continue;
        if (input->top == (loader_info->steps ? SL_TOP_TARGETS : 1))
            return input->classes && !loader_info->max_boxes ? input : nullptr;
    }
    return nullptr;
}

/* The last Accuracy layer, or else the last loss over classes: auxiliary heads come earlier. */
static const Caffe__LayerParameter *find_classifier(const sl_net_info *net_info, const sl_net_input *labels)
{
    const Caffe__LayerParameter *classifier = labels->classifier;
    for (size_t i = 0; i < net_info->layer_count; i++) {
        const Caffe__LayerParameter *layer = net_info->layers[i];
        if (layer->n_bottom > 1 && strcmp(layer->bottom[1], labels->name) == 0 &&
            (sl_layer_has_type(layer, "Accuracy") || sl_layer_has_type(layer, classifier->type)))
            classifier = layer;
    }
    return classifier->n_bottom > 1 ? classifier : nullptr; /* An Embed layer reads classes too. */
}

/* Retaining a blob would discard what a host program has written to such a layer. */
static bool has_input_layer(const sl_net_info *net_info)
{
    for (size_t i = 0; i < net_info->input_count; i++)
        if (sl_layer_has_type(net_info->inputs[i].layer, "Input"))
            return true;
    return false;
}

static int get_ignored_label(const Caffe__LayerParameter *layer)
{
    if (layer->accuracy_param && layer->accuracy_param->has_ignore_label)
        return layer->accuracy_param->ignore_label;
    return layer->loss_param && layer->loss_param->has_ignore_label ? layer->loss_param->ignore_label : -1;
}

sl_status sl_predictions_init(sl_predictions *predictions, sl_net *net, sl_net *partial_net,
                              sl_loader *loader, uint64_t records, sl_error *err)
{
    *predictions = (sl_predictions){.loader = loader, .records = records, .iteration = -1};
    if (!loader || has_input_layer(sl_net_get_info(net)))
        return SL_OK;
    const sl_net_input *labels = find_labels(sl_net_get_info(net), sl_loader_get_info(loader));
    const Caffe__LayerParameter *classifier =
        labels ? find_classifier(sl_net_get_info(net), labels) : nullptr;
    if (!classifier)
        return SL_OK;
    const char *name = classifier->bottom[0];
    sl_shape shape;
    SL_TRY(sl_net_get_blob_shape(net, name, &shape, err));
    size_t count = sl_shape_count_elements(&shape), classes = count / sl_shape_count_elements(&labels->shape);
    int last = shape.axes - 1;
    while (last > 0 && shape.sizes[last] == 1)
        last--;
    if (classes < 2 || (size_t)shape.sizes[last] != classes) /* A label's scores are not contiguous. */
        return SL_OK;
    predictions->values = malloc(count * sizeof *predictions->values);
    if (!predictions->values)
        return sl_fail_memory(err);
    predictions->scores = name;
    predictions->classes = classes;
    predictions->ignored_label = get_ignored_label(classifier);
    SL_TRY(sl_net_keep_blobs(net, &name, 1, false, err));
    return partial_net ? sl_net_keep_blobs(partial_net, &name, 1, false, err) : SL_OK;
}

void sl_predictions_free(sl_predictions *predictions)
{
    free(predictions->values);
    free(predictions->confusion.cells);
    free(predictions->precision.classes);
}

size_t sl_predictions_count_samples(const sl_predictions *predictions)
{
    return (size_t)SL_MIN(predictions->records, SL_SAMPLE_IMAGES);
}

uint64_t sl_predictions_get_sample_record(const sl_predictions *predictions, size_t sample)
{
    return SL_DIV_UP(sample * predictions->records, sl_predictions_count_samples(predictions));
}

static bool is_sampled(const sl_predictions *predictions, uint64_t record, size_t *sample)
{
    *sample = (size_t)(record * sl_predictions_count_samples(predictions) / predictions->records);
    return *sample < SL_SAMPLE_IMAGES && sl_predictions_get_sample_record(predictions, *sample) == record;
}

void sl_predictions_start(sl_predictions *predictions)
{
    predictions->confusion.count = 0;
    predictions->has_batches = false;
    memset(&predictions->pending, 0, sizeof predictions->pending);
}

static int32_t compute_argmax(const float *scores, size_t classes)
{
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        best = scores[i] > scores[best] ? i : best;
    return (int32_t)best;
}

/* The softmax of the top score, unless the scores are already probabilities. */
static float compute_confidence(const float *scores, size_t classes, float max_score)
{
    float sum = 0, exp_sum = 0;
    bool negative = false;
    for (size_t i = 0; i < classes; i++) {
        sum += scores[i];
        exp_sum += expf(scores[i] - max_score);
        negative |= scores[i] < 0;
    }
    float confidence = !negative && fabsf(sum - 1) < 1e-4f ? max_score : 1 / exp_sum;
    return isfinite(confidence) ? confidence : 0;
}

/* Ties go to the earlier record, which comes first for any number of ranks. */
static void insert_misclassified(sl_class_prediction *misclassified, sl_class_prediction prediction)
{
    for (int i = SL_SAMPLE_MISCLASSIFIED - 1; i >= 0 && prediction.confidence > misclassified[i].confidence;
         i--) {
        if (i + 1 < SL_SAMPLE_MISCLASSIFIED)
            misclassified[i + 1] = misclassified[i];
        misclassified[i] = prediction;
    }
}

static void sample_prediction(sl_predictions *predictions, const sl_batch *batch, size_t row,
                              sl_class_prediction prediction)
{
    const float *scores = predictions->values + row * predictions->classes;
    sl_prediction_samples *samples = &predictions->pending;
    sl_class_prediction *slot = nullptr;
    if (batch->packed) {
        size_t streams = (size_t)sl_loader_get_info(predictions->loader)->batch_size;
        if (!predictions->has_batches && row % streams < SL_SAMPLE_STREAMS &&
            row / streams < SL_SAMPLE_TOKENS)
            slot = &samples->tokens[row % streams][row / streams];
    } else {
        size_t sample;
        prediction.record = batch->records[row];
        if (is_sampled(predictions, prediction.record, &sample))
            slot = &samples->images[sample];
    }
    bool is_misclassified = !batch->packed && prediction.predicted_label != prediction.true_label;
    if (slot || is_misclassified)
        prediction.confidence =
            compute_confidence(scores, predictions->classes, scores[prediction.predicted_label]);
    if (slot)
        *slot = prediction;
    if (is_misclassified)
        insert_misclassified(samples->misclassified, prediction);
}

sl_status sl_predictions_add(sl_predictions *predictions, sl_net *net, const sl_batch *batch, sl_error *err)
{
    if (!predictions->scores)
        return SL_OK;
    SL_TRY(sl_net_read_blob(net, predictions->scores, predictions->values, err));
    const sl_loader_info *loader_info = sl_loader_get_info(predictions->loader);
    const float *labels = batch->packed ? batch->packed->tops[SL_TOP_TARGETS] : batch->labels;
    size_t rows =
        batch->packed ? (size_t)loader_info->steps * (size_t)loader_info->batch_size : (size_t)batch->count;
    size_t classes = predictions->classes;
    for (size_t row = 0; row < rows; row++) {
        if (!(labels[row] >= 0 && labels[row] < (float)classes) ||
            (int)labels[row] == predictions->ignored_label)
            continue;
        sl_class_prediction prediction = {.true_label = (int32_t)labels[row],
                                          .predicted_label =
                                              compute_argmax(predictions->values + row * classes, classes)};
        SL_TRY(sl_confusion_add(&predictions->confusion,
                                (sl_confusion_cell){prediction.true_label, prediction.predicted_label, 1},
                                err));
        sample_prediction(predictions, batch, row, prediction);
    }
    predictions->has_batches = true;
    return SL_OK;
}

sl_status sl_predictions_export(sl_predictions *predictions, sl_buffer *bytes, sl_error *err)
{
    sl_confusion *confusion = &predictions->confusion;
    sl_confusion_sort(confusion);
    SL_TRY(sl_buffer_append(bytes, predictions->pending.images, sizeof predictions->pending.images, err));
    SL_TRY(sl_buffer_append(bytes, predictions->pending.misclassified,
                            sizeof predictions->pending.misclassified, err));
    return sl_buffer_append(bytes, confusion->cells, confusion->count * sizeof *confusion->cells, err);
}

sl_status sl_predictions_import(sl_predictions *predictions, sl_bytes bytes, sl_error *err)
{
    size_t offset = 0;
    for (size_t i = 0; i < SL_SAMPLE_IMAGES + SL_SAMPLE_MISCLASSIFIED;
         i++, offset += sizeof(sl_class_prediction)) {
        sl_class_prediction prediction;
        memcpy(&prediction, bytes.data + offset, sizeof prediction);
        if (i >= SL_SAMPLE_IMAGES)
            insert_misclassified(predictions->pending.misclassified, prediction);
        else if (prediction.confidence > 0)
            predictions->pending.images[i] = prediction;
    }
    for (sl_confusion_cell cell; offset < bytes.size; offset += sizeof cell) {
        memcpy(&cell, bytes.data + offset, sizeof cell);
        SL_TRY(sl_confusion_add(&predictions->confusion, cell, err));
    }
    return SL_OK;
}

static void insert_detection(sl_top_detections *top, const sl_detection *detection)
{
    size_t index = top->count;
    top->count = SL_MIN(index + 1, SL_SAMPLE_BOXES);
    for (; index > 0 && top->items[index - 1].score < detection->score; index--)
        if (index < SL_SAMPLE_BOXES)
            top->items[index] = top->items[index - 1];
    if (index < SL_SAMPLE_BOXES)
        top->items[index] = *detection;
}

static sl_status store_detection_results(sl_predictions *predictions, const sl_detection_evaluator *evaluator,
                                         sl_error *err)
{
    size_t bytes = evaluator->result.class_count * sizeof *evaluator->result.classes, sample;
    sl_class_ap *classes = realloc(predictions->precision.classes, bytes + 1);
    if (!classes)
        return sl_fail_memory(err);
    predictions->precision = evaluator->result;
    predictions->precision.classes = memcpy(classes, evaluator->result.classes, bytes);
    memset(predictions->detections, 0, sizeof predictions->detections);
    for (size_t i = 0; i < evaluator->count; i++) {
        const sl_detection *detection = &evaluator->detections[i];
        if (detection->score >= SL_MIN_DISPLAY_SCORE && is_sampled(predictions, detection->record, &sample))
            insert_detection(&predictions->detections[sample], detection);
    }
    return SL_OK;
}

sl_status sl_predictions_end(sl_predictions *predictions, int iteration,
                             const sl_detection_evaluator *evaluator, sl_error *err)
{
    if (evaluator)
        SL_TRY(store_detection_results(predictions, evaluator, err));
    sl_confusion_sort(&predictions->confusion);
    sl_confusion_build_matrix(&predictions->confusion, predictions->classes, &predictions->matrix);
    predictions->samples = predictions->pending;
    predictions->iteration = iteration;
    return SL_OK;
}
