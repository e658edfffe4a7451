/* A trained net prepared for inference: the deploy net with its weights, preprocessing and class names. */
#ifndef SL_PREDICT_DEPLOYMENT_H
#define SL_PREDICT_DEPLOYMENT_H

#include "train/loader/transform.h"
#include "train/model/model_metadata.h"
#include "train/predict/deploy_net.h"

/* Everything that the pointers reference must outlive the deployment. */
typedef struct sl_deployment_options {
    sl_net_source source; /* A deploy, test or training net. Its class count is changed to the weights'. */
    sl_device *device;
    const char *weights;
    int classes; /* If positive, the class count, for weights without metadata. */
    /* Each, if set, overrides the weights' metadata, which overrides the net's data layer. */
    const char *mean_file;
    const float *mean_values;
    size_t mean_count;
    float scale;
    bool rgb;
    sl_image_shape shape; /* Of the input, for a net with a data layer. */
} sl_deployment_options;

/* Holds pointers into itself, so it must not be moved. Callers may replace the class names, and only read the
 * rest. */
typedef struct sl_deployment {
    sl_deployment_options options;
    sl_net *net;
    size_t output; /* Index of the primary output, if the net has outputs. */
    const char *const *class_names;
    size_t class_count;
    bool has_image_input; /* It has one input, of four axes, which `transform` prepares. */
    sl_transform transform;

    sl_document *weights;
    const Caffe__ModelDescription *saved_metadata; /* May be NULL. */
    sl_deploy_net deployed;
    sl_model_metadata metadata;
    bool preprocessing_unknown; /* Neither net, weights nor options specify it. */
    Caffe__LayerParameter transform_layer;
    sl_arena arena;
} sl_deployment;

/* With a batch size of 0, Input layers keep theirs and a data layer gets 1. Close it even after a failure. */
sl_status sl_deployment_open(sl_deployment *deployment, const sl_deployment_options *options, int batch_size,
                             sl_error *err);
/* Accepts a zeroed deployment. */
void sl_deployment_close(sl_deployment *deployment);

/* Opens a second net that shares the parameters, for another batch size. Close it before the deployment. */
sl_status sl_deployment_open_net(sl_deployment *deployment, int batch_size, sl_net **net, sl_error *err);

/* Whether the primary output is detections rather than class scores. */
bool sl_deployment_is_detector(const sl_deployment *deployment);

#endif
