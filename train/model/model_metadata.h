/* Model metadata that a snapshot stores (preprocessing, class names), for inference without the training
 * data. */
#ifndef SL_MODEL_MODEL_METADATA_H
#define SL_MODEL_MODEL_METADATA_H

#include "train/model/model.h"

/* Holds pointers into itself and into the model, so it must not be moved. */
typedef struct sl_model_metadata {
    Caffe__ModelDescription message;
    Caffe__TransformationParameter preprocessing;
    Caffe__ResizeParameter resize;
    sl_blob mean;
} sl_model_metadata;

/* Returns &metadata->message. */
const Caffe__ModelDescription *sl_model_metadata_init(const sl_model *model, sl_model_metadata *metadata);

/* Sets metadata->preprocessing to a copy of `transform` without random augmentation. */
void sl_model_metadata_set_preprocessing(const Caffe__TransformationParameter *transform,
                                         sl_model_metadata *metadata);

#endif
