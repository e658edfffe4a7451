#include "train/predict/deployment.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "train/evaluation/scores.h"
#include "train/model/output_heads.h"

/* A snapshot records the resize and crop of training. A test net's own settings take precedence. */
static Caffe__TransformationParameter apply_net_geometry(const sl_deployment *d,
                                                         Caffe__TransformationParameter preprocessing)
{
    const Caffe__TransformationParameter *net_transform = d->deployed.preprocessing;
    int height, width;
    if (d->deployed.data && net_transform && sl_transform_get_fixed_size(net_transform, &height, &width)) {
        preprocessing.resize_param = net_transform->resize_param;
        preprocessing.random_resized_crop = net_transform->random_resized_crop;
        preprocessing.crop_size = net_transform->crop_size;
        preprocessing.crop_h = net_transform->crop_h;
        preprocessing.crop_w = net_transform->crop_w;
    }
    return preprocessing;
}

static void choose_preprocessing(sl_deployment *d)
{
    static const Caffe__TransformationParameter identity = CAFFE__TRANSFORMATION_PARAMETER__INIT;
    const sl_deployment_options *options = &d->options;
    const Caffe__TransformationParameter *known = d->saved_metadata && d->saved_metadata->preprocessing
                                                      ? d->saved_metadata->preprocessing
                                                      : d->deployed.preprocessing;
    bool replaces_mean = options->mean_file || options->mean_count;
    d->preprocessing_unknown = !known && !d->deployed.data && !replaces_mean && options->scale == 0;
    Caffe__TransformationParameter chosen = apply_net_geometry(d, known ? *known : identity);
    sl_model_metadata_set_preprocessing(&chosen, &d->metadata);
    Caffe__TransformationParameter *preprocessing = &d->metadata.preprocessing;
    if (replaces_mean) {
        preprocessing->mean_image = nullptr;
        preprocessing->mean_file = (char *)options->mean_file;
        preprocessing->mean_value = (float *)options->mean_values;
        preprocessing->n_mean_value = options->mean_count;
    }
    if (options->scale != 0)
        preprocessing->scale = options->scale;
    caffe__layer_parameter__init(&d->transform_layer);
    d->transform_layer.transform_param = preprocessing;
}

static void set_warp_resize(sl_deployment *d, int height, int width)
{
    caffe__resize_parameter__init(&d->metadata.resize);
    d->metadata.resize.height = (uint32_t)height;
    d->metadata.resize.width = (uint32_t)width;
    d->metadata.preprocessing.resize_param = &d->metadata.resize;
    d->metadata.preprocessing.random_resized_crop = nullptr;
}

/* The size of the training images. Channels are 0 if unknown. */
static sl_status find_stored_shape(sl_deployment *d, sl_image_shape *shape, sl_error *err)
{
    *shape = (sl_image_shape){0};
    if (d->saved_metadata)
        *shape = (sl_image_shape){(int32_t)SL_MIN(d->saved_metadata->channels, 4),
                                  (int32_t)d->saved_metadata->height, (int32_t)d->saved_metadata->width};
    sl_mean mean = {0};
    sl_status status = sl_transform_read_mean(&d->metadata.preprocessing,
                                              sl_document_get_path(d->options.source.document), &mean, err);
    if (mean.values)
        *shape = (sl_image_shape){mean.channels, mean.height, mean.width};
    free(mean.values);
    return status == SL_NOT_FOUND ? sl_fail_with_prefix(err, status, "the mean image (--mean replaces it)")
                                  : status;
}

/* For weights without metadata: infers the channel count from the first layer's filters. */
static int infer_input_channels(const sl_deployment *d)
{
    const Caffe__NetParameter *model = sl_document_get_root(d->weights);
    sl_blob_shape shape;
    sl_error ignored;
    for (size_t i = 0; i < model->n_layer; i++)
        if (model->layer[i]->n_blobs)
            return sl_blob_read_shape(model->layer[i]->blobs[0], &shape, &ignored) == SL_OK &&
                           shape.axes == 4 && shape.sizes[1] == 1
                       ? 1
                       : 3;
    return 3;
}

/* `requested` is the net's input shape, or zero if the preprocessing determines it. Images are first resized
 * to the size of the training images, and then cropped as in training. */
static sl_status open_transform(sl_deployment *d, sl_image_shape requested, sl_error *err)
{
    Caffe__TransformationParameter *preprocessing = &d->metadata.preprocessing;
    sl_image_shape stored;
    SL_TRY(find_stored_shape(d, &stored, err));
    bool resizes = preprocessing->resize_param || preprocessing->random_resized_crop,
         has_mean = preprocessing->mean_file || preprocessing->mean_image;
    int height = 0, width = 0;
    sl_transform_get_fixed_size(preprocessing, &height, &width);
    if (!resizes && stored.height)
        set_warp_resize(d, stored.height, stored.width);
    else if (!resizes && height)
        set_warp_resize(d, height, width);
    sl_transform_get_fixed_size(preprocessing, &height, &width);
    if (requested.height && (requested.height != height || requested.width != width)) {
        preprocessing->crop_size = 0;
        preprocessing->crop_h = (uint32_t)requested.height;
        preprocessing->crop_w = (uint32_t)requested.width;
        if (!has_mean)
            set_warp_resize(d, requested.height, requested.width);
    } else if (!height) {
        return sl_fail(
            err, SL_INVALID,
            "%s: the size of the net's input is unknown; give --shape C,H,W, or use its deploy prototxt",
            sl_document_get_path(d->options.source.document));
    }
    int channels = requested.channels ? requested.channels
                   : stored.channels  ? stored.channels
                                      : infer_input_channels(d);
    return sl_transform_open(&d->transform, d->options.source.document, &d->transform_layer,
                             CAFFE__PHASE__TEST, (sl_image_shape){channels, 1, 1}, err);
}

typedef struct input_request {
    sl_deployment *deployment;
    int batch_size;
} input_request;

static sl_status describe_input(void *context, const Caffe__LayerParameter *, sl_batch_shape *shape,
                                sl_error *err)
{
    const input_request *request = context;
    sl_deployment *d = request->deployment;
    if (!d->net)
        SL_TRY(open_transform(d, d->options.shape, err));
    sl_image_shape image = d->transform.output;
    *shape = (sl_batch_shape){SL_MAX(request->batch_size, 1), image.channels, image.height, image.width, 0};
    return SL_OK;
}

/* Prefers a detection output, else the last layer's output. */
static size_t find_primary_output(const sl_net_info *info)
{
    size_t chosen = 0;
    for (size_t i = 0; i < info->output_count; i++) {
        if (sl_output_has_detections(&info->outputs[i]))
            return i;
        chosen = info->outputs[i].layer == info->layers[info->layer_count - 1] ? i : chosen;
    }
    return chosen;
}

sl_status sl_deployment_open_net(sl_deployment *deployment, int batch_size, sl_net **net, sl_error *err)
{
    const sl_net_source *source = &deployment->options.source;
    input_request request = {deployment, batch_size};
    sl_net_options net_options = {.device = deployment->options.device,
                                  .phase = CAFFE__PHASE__TEST,
                                  .state = source->state,
                                  .batch_size = batch_size,
                                  .share = deployment->net,
                                  .quiet = deployment->net != nullptr,
                                  .describe_data = describe_input,
                                  .context = &request};
    return sl_net_open(source->document, &deployment->deployed.net, &net_options, net, err);
}

static sl_status read_metadata(sl_deployment *d, sl_error *err)
{
    const sl_net_source *source = &d->options.source;
    SL_TRY(sl_document_read_binary(d->options.weights, &caffe__net_parameter__descriptor, &d->weights, err));
    d->saved_metadata = ((const Caffe__NetParameter *)sl_document_get_root(d->weights))->description;
    int classes = d->options.classes;
    if (d->saved_metadata) {
        d->class_names = (const char *const *)d->saved_metadata->class_name;
        d->class_count = d->saved_metadata->n_class_name;
        d->options.rgb |= d->saved_metadata->rgb;
        classes = classes > 0 ? classes : (int)d->saved_metadata->classes;
    }
    return classes > 0
               ? sl_heads_retarget(source->document, (Caffe__NetParameter *)source->definition, classes, err)
               : SL_OK;
}

static sl_status finalize_preprocessing(sl_deployment *d, const sl_shape *input, sl_error *err)
{
    if (d->preprocessing_unknown)
        sl_log("Warning: neither the net nor the weights specify the preprocessing, so pixels are fed as 0 "
               "to 255. If the net was trained otherwise, give --mean and --scale, or its training prototxt");
    if (!d->deployed.data)
        SL_TRY(open_transform(d, (sl_image_shape){input->sizes[1], input->sizes[2], input->sizes[3]}, err));
    sl_image_shape actual = d->transform.output;
    if (input->sizes[1] != actual.channels || input->sizes[2] != actual.height ||
        input->sizes[3] != actual.width)
        return sl_fail(
            err, SL_INVALID, "%s: its input is %s, but the preprocessing gives %d channels; check --mean",
            sl_document_get_path(d->options.source.document), sl_shape_format(input).text, actual.channels);
    return SL_OK;
}

sl_status sl_deployment_open(sl_deployment *deployment, const sl_deployment_options *options, int batch_size,
                             sl_error *err)
{
    *deployment = (sl_deployment){.options = *options};
    SL_TRY(read_metadata(deployment, err));
    SL_TRY(sl_deploy_convert_net(options->source.definition, &deployment->arena, &deployment->deployed, err));
    choose_preprocessing(deployment);
    batch_size = batch_size || !deployment->deployed.data ? batch_size : 1;
    SL_TRY(sl_deployment_open_net(deployment, batch_size, &deployment->net, err));
    const sl_net_info *info = sl_net_get_info(deployment->net);
    deployment->output = find_primary_output(info);
    deployment->has_image_input = info->input_count == 1 && info->inputs->shape.axes == 4;
    if (deployment->has_image_input)
        SL_TRY(finalize_preprocessing(deployment, &info->inputs->shape, err));
    SL_TRY(sl_net_load_weights_document(deployment->net, deployment->weights, err));
    return sl_net_require_loaded_weights(deployment->net, options->weights, err);
}

bool sl_deployment_is_detector(const sl_deployment *deployment)
{
    const sl_net_info *info = sl_net_get_info(deployment->net);
    return info->output_count && sl_output_has_detections(&info->outputs[deployment->output]);
}

void sl_deployment_close(sl_deployment *deployment)
{
    sl_net_close(deployment->net);
    sl_transform_close(&deployment->transform);
    sl_document_close(deployment->weights);
    sl_arena_free(&deployment->arena);
}
