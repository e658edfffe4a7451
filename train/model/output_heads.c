#include "train/model/output_heads.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "train/layers/layer.h"

typedef struct retarget_state {
    const sl_document *document;
    const Caffe__NetParameter *net;
    int64_t classes;
    bool apply_changes;
    /* By layer: the class count that its top currently holds scores for, or WHOLE_OUTPUT if the output is
     * exactly one score per class. */
    int64_t *score_classes;
    sl_buffer *text;
    size_t match_count;
} retarget_state;

enum { WHOLE_OUTPUT = -1 };

static bool has_any_type(const Caffe__LayerParameter *layer, const char *types)
{
    size_t length = layer->type ? strlen(layer->type) : 0;
    for (const char *at = types; length && (at = strstr(at, layer->type)); at += length)
        if ((at == types || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

/* Marks every earlier layer with that top, since each phase may have its own. In a chain of in-place layers
 * this also reaches the first, which determines the size. */
static void mark_producers(const retarget_state *state, size_t consumer, size_t bottom, int64_t score_classes)
{
    const Caffe__LayerParameter *layer = state->net->layer[consumer];
    for (size_t i = 0; i < consumer && bottom < layer->n_bottom; i++)
        if (state->net->layer[i]->n_top && strcmp(state->net->layer[i]->top[0], layer->bottom[bottom]) == 0 &&
            state->score_classes[i] <= 0)
            state->score_classes[i] = score_classes;
}

static sl_status record_change(retarget_state *state, const Caffe__LayerParameter *layer, const char *field,
                               int64_t old_value, int64_t new_value, sl_error *err)
{
    state->match_count++;
    if (old_value == new_value)
        return SL_OK;
    return sl_buffer_printf(state->text, err, "\n  %s: layer '%s': %s %" PRId64 " -> %" PRId64,
                            sl_document_get_location(state->document, layer, nullptr).text,
                            sl_layer_get_name(layer), field, old_value, new_value);
}

static sl_status set_count(retarget_state *state, const Caffe__LayerParameter *layer, const char *field,
                           uint32_t *count, int64_t new_value, sl_error *err)
{
    SL_TRY(record_change(state, layer, field, *count, new_value, err));
    if (state->apply_changes)
        *count = (uint32_t)SL_MIN(new_value, UINT32_MAX);
    return SL_OK;
}

static sl_status resize_head(retarget_state *state, Caffe__LayerParameter *layer, uint32_t *outputs,
                             int64_t score_classes, sl_error *err)
{
    int64_t new_value =
        score_classes == WHOLE_OUTPUT ? state->classes : *outputs / score_classes * state->classes;
    layer->retargeted |= state->apply_changes && new_value != *outputs;
    return set_count(state, layer, "num_output", outputs, new_value, err);
}

static sl_status resize_reshape(retarget_state *state, const Caffe__LayerParameter *layer,
                                int64_t score_classes, sl_error *err)
{
    const Caffe__BlobShape *shape = layer->reshape_param ? layer->reshape_param->shape : nullptr;
    int64_t *last = shape && shape->n_dim ? &shape->dim[shape->n_dim - 1] : nullptr;
    if (!last || *last != score_classes)
        return SL_OK;
    SL_TRY(record_change(state, layer, "the last dim", score_classes, state->classes, err));
    if (state->apply_changes)
        *last = state->classes;
    return SL_OK;
}

static sl_status resize_detector(retarget_state *state, size_t index, uint32_t *classes, bool shared_offsets,
                                 sl_error *err)
{
    if (*classes)
        mark_producers(state, index, 1, *classes);
    if (*classes && !shared_offsets)
        mark_producers(state, index, 0, *classes);
    return set_count(state, state->net->layer[index], "num_classes", classes, state->classes, err);
}

static bool embeds_vocabulary(const retarget_state *state, size_t index)
{
    const Caffe__LayerParameter *layer = state->net->layer[index];
    if (!has_any_type(layer, "Embed") || !layer->embed_param || !layer->n_bottom)
        return false;
    for (size_t i = 0; i < index; i++) {
        const Caffe__LayerParameter *data = state->net->layer[i];
        if (has_any_type(data, "SequenceData") && data->n_top && strcmp(data->top[0], layer->bottom[0]) == 0)
            return true;
    }
    return false;
}

static sl_status retarget_layer(retarget_state *state, size_t index, sl_error *err)
{
    Caffe__LayerParameter *layer = state->net->layer[index];
    Caffe__MultiBoxLossParameter *loss = layer->multibox_loss_param;
    Caffe__DetectionOutputParameter *output = layer->detection_output_param;
    int64_t score_classes = state->score_classes[index];
    if (loss && !loss->map_object_to_agnostic)
        return resize_detector(state, index, &loss->num_classes, loss->share_location, err);
    if (output)
        return resize_detector(state, index, &output->num_classes, output->share_location, err);
    if (layer->detection_evaluate_param)
        return set_count(state, layer, "num_classes", &layer->detection_evaluate_param->num_classes,
                         state->classes, err);
    if (embeds_vocabulary(state, index)) {
        layer->retargeted |= state->apply_changes && layer->embed_param->input_dim != state->classes;
        return set_count(state, layer, "input_dim", &layer->embed_param->input_dim, state->classes, err);
    }
    if (!score_classes && has_any_type(layer, "Softmax SoftmaxWithLoss Accuracy"))
        mark_producers(state, index, 0, WHOLE_OUTPUT);
    if (!score_classes)
        return SL_OK;
    if (layer->convolution_param && has_any_type(layer, "Convolution"))
        return resize_head(state, layer, &layer->convolution_param->num_output, score_classes, err);
    if (layer->inner_product_param && has_any_type(layer, "InnerProduct"))
        return resize_head(state, layer, &layer->inner_product_param->num_output, score_classes, err);
    if (has_any_type(layer, "BatchNorm Scale"))
        layer->retargeted |= state->apply_changes;
    if (has_any_type(
            layer,
            "BatchNorm Concat Dropout Eltwise Flatten Permute Pooling ReLU Reshape Scale Sigmoid Softmax"))
        for (size_t bottom = 0; bottom < layer->n_bottom; bottom++)
            mark_producers(state, index, bottom, score_classes);
    return resize_reshape(state, layer, score_classes, err);
}

static sl_status retarget_layers(retarget_state *state, sl_error *err)
{
    state->score_classes = calloc(state->net->n_layer + 1, sizeof *state->score_classes);
    sl_status status = state->score_classes ? SL_OK : sl_fail_memory(err);
    for (size_t index = state->net->n_layer; index-- > 0 && status == SL_OK;)
        status = retarget_layer(state, index, err);
    free(state->score_classes);
    return status;
}

sl_status sl_heads_retarget(const sl_document *document, Caffe__NetParameter *net, int classes, sl_error *err)
{
    sl_buffer text = {0};
    retarget_state state = {document, net, classes, true, nullptr, &text, 0};
    sl_status status = retarget_layers(&state, err);
    if (status == SL_OK && !state.match_count)
        status =
            sl_fail(err, SL_INVALID, "%s: no layer that scores classes was found; set num_output by hand",
                    sl_document_get_path(document));
    if (status == SL_OK && text.size)
        sl_log("Changing the net to %d classes:%s", classes, (const char *)text.data);
    sl_buffer_free(&text);
    return status;
}

sl_status sl_heads_list_changes(const sl_document *document, const Caffe__NetParameter *net, int classes,
                                sl_buffer *text, sl_error *err)
{
    return retarget_layers(&(retarget_state){document, net, classes, false, nullptr, text, 0}, err);
}
