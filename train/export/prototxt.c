/* Exports a deploy prototxt that Caffe, Caffe-SSD and OpenCV all interpret identically. */
#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/path.h"
#include "formats/caffe/data_layer.h"
#include "formats/caffe/text/printer.h"
#include "train/export/export.h"
#include "train/export/metadata.h"
#include "train/model/lowered.h"

/* A copy of one layer, and of the parameter messages in it that are modified. */
typedef struct layer_copy {
    Caffe__LayerParameter layer;
    Caffe__InputParameter input;
    Caffe__ConvolutionParameter convolution;
    Caffe__PriorBoxParameter priors;
    Caffe__DetectionOutputParameter detection;
    Caffe__NonMaximumSuppressionParameter suppression;
} layer_copy;

static void clear_training_fields(Caffe__LayerParameter *layer)
{
    bool has_shared_params = false;
    for (size_t i = 0; i < layer->n_param; i++)
        has_shared_params |= layer->param[i]->name != nullptr;
    layer->n_param = has_shared_params ? layer->n_param : 0;
    layer->n_include = layer->n_exclude = layer->n_loss_weight = layer->n_propagate_down = layer->n_blobs = 0;
    layer->has_retargeted = false;
}

/* `inputs` are those that the layer feeds. */
static sl_status make_input(layer_copy *d, const sl_net_input *inputs, sl_arena *arena, sl_error *err)
{
    const Caffe__LayerParameter *original = inputs->layer;
    caffe__layer_parameter__init(&d->layer);
    caffe__input_parameter__init(&d->input);
    d->layer.name = original->name;
    d->layer.type = "Input";
    d->layer.top = original->top;
    d->layer.input_param = &d->input;
    d->input.n_shape = d->layer.n_top = original->n_top;
    d->input.shape = sl_arena_alloc(arena, original->n_top, sizeof *d->input.shape);
    sl_blob *blobs = sl_arena_alloc(arena, original->n_top, sizeof *blobs);
    if (!d->input.shape || !blobs)
        return sl_fail_memory(err);
    for (size_t top = 0; top < original->n_top; top++)
        d->input.shape[top] =
            sl_blob_fill(&blobs[top], inputs[top].shape.sizes, inputs[top].shape.axes, nullptr)->shape;
    return SL_OK;
}

static void make_convolution(layer_copy *d, const sl_conv *conv)
{
    d->convolution = *d->layer.convolution_param;
    d->convolution.has_num_output = d->convolution.has_group = true;
    d->convolution.num_output = (uint32_t)conv->out_channels;
    d->convolution.group = (uint32_t)conv->groups;
    d->layer.convolution_param = &d->convolution;
    d->layer.type = "Convolution";
}

/* Writes defaults explicitly: OpenCV's differ from Caffe-SSD's, and some fields have none. */
static void set_prior_box_defaults(layer_copy *d)
{
    d->priors = *d->layer.prior_box_param;
    d->priors.has_flip = d->priors.has_clip = d->priors.has_offset = true;
    d->layer.prior_box_param = &d->priors;
}

static void set_detection_defaults(layer_copy *d, const sl_detect *detect)
{
    Caffe__DetectionOutputParameter *s = &d->detection;
    *s = *d->layer.detection_output_param;
    caffe__non_maximum_suppression_parameter__init(&d->suppression);
    if (s->nms_param)
        d->suppression = *s->nms_param;
    d->suppression.has_nms_threshold = true;
    s->nms_param = &d->suppression;
    s->has_num_classes = s->has_share_location = s->has_background_label_id = s->has_code_type = true;
    s->has_keep_top_k = s->has_variance_encoded_in_target = true;
    s->keep_top_k = detect->keep_top_k;
    s->has_visualize = s->has_visualize_threshold = false;
    s->save_output_param = nullptr;
    s->save_file = nullptr;
    d->layer.detection_output_param = s;
}

static void adapt_to_op(layer_copy *d, const sl_op *op)
{
    if (op->kind == SL_OP_CONV && !sl_layer_has_type(&d->layer, "Convolution"))
        make_convolution(d, &op->conv); /* The depthwise layer types of Caffe forks. */
    if (op->kind == SL_OP_DETECT)
        set_detection_defaults(d, &op->detect);
}

static sl_status print_layers(const sl_net *net, sl_arena *arena, sl_buffer *text, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(net);
    Caffe__NetParameter deploy = CAFFE__NET_PARAMETER__INIT;
    deploy.name = *info->name ? (char *)info->name : nullptr;
    deploy.n_layer = info->layer_count;
    deploy.layer = sl_arena_alloc(arena, deploy.n_layer, sizeof *deploy.layer);
    layer_copy *copies = sl_arena_alloc(arena, deploy.n_layer, sizeof *copies);
    if (!deploy.layer || !copies)
        return sl_fail_memory(err);
    for (size_t i = 0, input = 0; i < deploy.n_layer; i++) {
        layer_copy *d = &copies[i];
        d->layer = *info->layers[i];
        deploy.layer[i] = &d->layer;
        clear_training_fields(&d->layer);
        size_t first = input;
        while (input < info->input_count && info->inputs[input].layer == info->layers[i])
            input++;
        if (input > first && !sl_layer_has_type(&d->layer, "DummyData"))
            SL_TRY(make_input(d, &info->inputs[first], arena, err));
        if (sl_layer_has_type(&d->layer, "PriorBox"))
            set_prior_box_defaults(d);
    }
    const sl_graph *graph = sl_lowered_get_graph(net);
    for (const sl_op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        adapt_to_op(&copies[op->layer], op);
    return sl_text_format_print(&deploy.base, text, err);
}

/* `mean_file` may be NULL. */
static sl_status print_net(const sl_deployment *deployment, const char *mean_file, sl_arena *arena,
                           sl_buffer *text, sl_error *err)
{
    sl_export_metadata metadata;
    SL_TRY(sl_export_metadata_build(deployment, (sl_export_metadata_options){.mean_file = mean_file}, arena,
                                    &metadata, err));
    if (deployment->has_image_input)
        SL_TRY(sl_buffer_printf(text, err,
                                "# Resize the image, center-crop it, and feed (pixels - mean) * scale.\n"));
    for (size_t i = 0; i < metadata.count; i++)
        SL_TRY(sl_buffer_printf(text, err, "# %s: %s\n", metadata.entries[i].key, metadata.entries[i].json));
    return print_layers(deployment->net, arena, text, err);
}

static sl_status write_files(const sl_deployment *deployment, const char *path, sl_arena *arena,
                             sl_buffer *text, sl_error *err)
{
    const sl_mean *mean = &deployment->transform.mean_image;
    const char *dot = strrchr(sl_path_get_basename(path), '.');
    sl_path mean_path;
    SL_TRY(sl_path_format(&mean_path, err, "%.*s.mean.binaryproto",
                          (int)(dot ? (size_t)(dot - path) : strlen(path)), path));
    SL_TRY(print_net(deployment, mean->values ? sl_path_get_basename(mean_path.text) : nullptr, arena, text,
                     err));
    if (mean->values) {
        SL_TRY(sl_mean_write(mean_path.text, mean, err));
        sl_log("The mean image is in %s", mean_path.text);
    }
    return sl_write_file(path, sl_buffer_get_bytes(text), err);
}

sl_status sl_export_prototxt(const sl_deployment *deployment, const char *path, sl_error *err)
{
    sl_arena arena = {0};
    sl_buffer text = {0};
    sl_status status = write_files(deployment, path, &arena, &text, err);
    sl_buffer_free(&text);
    sl_arena_free(&arena);
    return status;
}
