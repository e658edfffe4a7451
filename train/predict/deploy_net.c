#include "train/predict/deploy_net.h"

#include <string.h>

#include "common/base/checked_math.h"
#include "common/base/hash_table.h"
#include "formats/caffe/data_layer.h"

typedef Caffe__LayerParameter layer;

/* Storage for the layers that may replace a loss. */
typedef struct inference_head {
    layer reshape, softmax, flatten, detect;
    Caffe__ReshapeParameter reshape_param;
    Caffe__BlobShape shape;
    int64_t dims[3];
    Caffe__SoftmaxParameter softmax_param;
    Caffe__DetectionOutputParameter detect_param;
    Caffe__NonMaximumSuppressionParameter suppression;
    char *bottoms[3];
} inference_head;

enum { MAX_HEAD_LAYERS = 4 };

typedef struct builder {
    Caffe__NetParameter *net;
    sl_arena *arena;
    sl_string_map used_names;  /* The names of its layers and tops. */
    sl_string_map label_blobs; /* The blobs that depend on labels. */
} builder;

static bool has_rule_for(Caffe__NetStateRule *const *rules, size_t count, Caffe__Phase phase)
{
    for (size_t i = 0; i < count; i++)
        if (rules[i]->has_phase && rules[i]->phase == phase)
            return true;
    return false;
}

static bool is_only_for_training(const layer *l)
{
    return has_rule_for(l->exclude, l->n_exclude, CAFFE__PHASE__TEST) ||
           (has_rule_for(l->include, l->n_include, CAFFE__PHASE__TRAIN) &&
            !has_rule_for(l->include, l->n_include, CAFFE__PHASE__TEST));
}

static bool is_data_layer(const layer *l)
{
    return sl_layer_has_type(l, "Data") || sl_layer_has_type(l, "AnnotatedData") ||
           sl_layer_has_type(l, "ImageData") || sl_layer_has_type(l, "MemoryData");
}

static bool needs_labels(const builder *b, const layer *l)
{
    for (size_t i = 0; i < l->n_bottom; i++)
        if (sl_string_map_get(&b->label_blobs, l->bottom[i]))
            return true;
    return sl_layer_has_type(l, "Accuracy") || sl_layer_has_type(l, "DetectionEvaluate") ||
           (l->type && strstr(l->type, "Loss"));
}

static bool is_replaceable_loss(const layer *l)
{
    return (sl_layer_has_type(l, "SoftmaxWithLoss") && l->n_bottom) ||
           (sl_layer_has_type(l, "MultiBoxLoss") && l->n_bottom > 2 && l->multibox_loss_param);
}

static sl_status keep_layer(builder *b, layer *l, sl_error *err)
{
    b->net->layer[b->net->n_layer++] = l;
    for (size_t i = 0; i < l->n_top; i++) {
        SL_TRY(sl_string_map_put(&b->used_names, b->arena, l->top[i], l, err));
        SL_TRY(sl_string_map_put(&b->label_blobs, b->arena, l->top[i], nullptr, err));
    }
    return l->name ? sl_string_map_put(&b->used_names, b->arena, l->name, l, err) : SL_OK;
}

static sl_status drop_layer(builder *b, layer *l, sl_error *err)
{
    for (size_t i = is_data_layer(l) ? 1 : 0; i < l->n_top; i++)
        SL_TRY(sl_string_map_put(&b->label_blobs, b->arena, l->top[i], l, err));
    return SL_OK;
}

/* Appends a layer that reads `bottom`. Its name and top are `name`, with underscores added to make it
 * unique. */
static sl_status append_layer(builder *b, layer *added, const char *type, const char *name, char **bottom,
                              sl_error *err)
{
    while (name && sl_string_map_get(&b->used_names, name))
        name = sl_arena_printf(b->arena, "%s_", name);
    caffe__layer_parameter__init(added);
    added->type = (char *)type;
    added->name = (char *)name;
    added->top = &added->name;
    added->bottom = bottom;
    added->n_top = added->n_bottom = 1;
    return name ? keep_layer(b, added, err) : sl_fail_memory(err);
}

static sl_status append_probabilities(builder *b, const layer *loss, inference_head *head, sl_error *err)
{
    const Caffe__MultiBoxLossParameter *loss_param = loss->multibox_loss_param;
    caffe__blob_shape__init(&head->shape);
    head->shape.dim = memcpy(head->dims, (int64_t[]){0, -1, loss_param->num_classes}, sizeof head->dims);
    head->shape.n_dim = SL_COUNT(head->dims);
    caffe__reshape_parameter__init(&head->reshape_param);
    head->reshape_param.shape = &head->shape;
    SL_TRY(append_layer(b, &head->reshape, "Reshape", "scores_by_prior", &loss->bottom[1], err));
    head->reshape.reshape_param = &head->reshape_param;

    bool logistic = loss_param->conf_loss_type == CAFFE__MULTI_BOX_LOSS_PARAMETER__CONF_LOSS_TYPE__LOGISTIC;
    caffe__softmax_parameter__init(&head->softmax_param);
    head->softmax_param.has_axis = true;
    head->softmax_param.axis = 2;
    SL_TRY(append_layer(b, &head->softmax, logistic ? "Sigmoid" : "Softmax", "prob_by_prior",
                        head->reshape.top, err));
    head->softmax.softmax_param = logistic ? nullptr : &head->softmax_param;
    return append_layer(b, &head->flatten, "Flatten", "prob", head->softmax.top,
                        err); /* As Caffe-SSD expects. */
}

/* Uses the NMS settings of the SSD paper's test nets. */
static sl_status append_detection_output(builder *b, const layer *loss, inference_head *head, sl_error *err)
{
    const Caffe__MultiBoxLossParameter *loss_param = loss->multibox_loss_param;
    SL_TRY(append_probabilities(b, loss, head, err));
    caffe__non_maximum_suppression_parameter__init(&head->suppression);
    head->suppression.nms_threshold = 0.45f;
    head->suppression.has_top_k = true;
    head->suppression.top_k = 400;
    Caffe__DetectionOutputParameter *output_param = &head->detect_param;
    caffe__detection_output_parameter__init(output_param);
    output_param->num_classes = loss_param->num_classes;
    output_param->share_location = loss_param->share_location;
    output_param->background_label_id = (int32_t)loss_param->background_label_id;
    output_param->code_type = loss_param->code_type;
    output_param->variance_encoded_in_target = loss_param->encode_variance_in_target;
    output_param->nms_param = &head->suppression;
    output_param->keep_top_k = 200;
    output_param->has_confidence_threshold = true;
    output_param->confidence_threshold = 0.01f;
    memcpy(head->bottoms, (char *[]){loss->bottom[0], head->flatten.name, loss->bottom[2]},
           sizeof head->bottoms);
    SL_TRY(append_layer(b, &head->detect, "DetectionOutput", "detection_out", head->bottoms, err));
    head->detect.detection_output_param = output_param;
    head->detect.n_bottom = SL_COUNT(head->bottoms);
    return SL_OK;
}

static sl_status replace_loss(builder *b, const layer *loss, sl_error *err)
{
    inference_head *head = sl_arena_alloc(b->arena, 1, sizeof *head);
    if (!head)
        return sl_fail_memory(err);
    if (sl_layer_has_type(loss, "MultiBoxLoss"))
        return append_detection_output(b, loss, head, err);
    SL_TRY(append_layer(b, &head->softmax, "Softmax", "prob", loss->bottom, err));
    head->softmax.softmax_param = loss->softmax_param;
    return SL_OK;
}

/* Adds a copy of the test net's data layer, without state rules and with one top. */
static sl_status add_data_layer(builder *b, const Caffe__NetParameter *net, sl_deploy_net *deployed,
                                sl_error *err)
{
    const layer *chosen = nullptr;
    for (size_t i = 0; i < net->n_layer; i++) {
        const layer *next = net->layer[i];
        if (sl_layer_has_type(next, "SequenceData"))
            return sl_fail(err, SL_INVALID,
                           "the net reads sequences, not images; run it with 'train test' or, to export it, "
                           "put an Input layer in place of SequenceData");
        if (is_data_layer(next) && (!chosen || (is_only_for_training(chosen) && !is_only_for_training(next))))
            chosen = next;
    }
    if (!chosen)
        return SL_OK;
    layer *copy = sl_arena_alloc(b->arena, 1, sizeof *copy);
    if (!copy)
        return sl_fail_memory(err);
    *copy = *chosen;
    copy->n_include = copy->n_exclude = copy->n_propagate_down = copy->n_loss_weight = 0;
    copy->n_top = SL_MIN(copy->n_top, 1);
    deployed->data = copy;
    deployed->preprocessing = copy->transform_param;
    return keep_layer(b, copy, err);
}

sl_status sl_deploy_convert_net(const Caffe__NetParameter *net, sl_arena *arena, sl_deploy_net *deployed,
                                sl_error *err)
{
    *deployed = (sl_deploy_net){.net = *net};
    builder b = {.net = &deployed->net, .arena = arena};
    b.net->layer = sl_arena_alloc(arena, net->n_layer + MAX_HEAD_LAYERS, sizeof *b.net->layer);
    b.net->n_layer = 0;
    if (!b.net->layer)
        return sl_fail_memory(err);
    SL_TRY(add_data_layer(&b, net, deployed, err));
    const layer *loss = nullptr;
    bool has_detection_output = false;
    for (size_t i = 0; i < net->n_layer; i++) {
        layer *next = net->layer[i];
        if (is_replaceable_loss(next))
            loss = next; /* Earlier losses are auxiliary. */
        if (is_only_for_training(next) && !is_data_layer(next))
            continue;
        bool kept = !is_data_layer(next) && !needs_labels(&b, next);
        SL_TRY((kept ? keep_layer : drop_layer)(&b, next, err));
        if (!sl_layer_has_type(next, "DetectionOutput"))
            continue;
        has_detection_output = true;
        if (!deployed->data) /* Caffe-SSD repeats it there for visualization. */
            deployed->preprocessing = next->transform_param;
    }
    return loss && !has_detection_output ? replace_loss(&b, loss, err) : SL_OK;
}
