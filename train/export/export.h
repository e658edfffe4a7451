/* Exports a trained net as a deploy prototxt or as ONNX. Both functions write atomically. */
#ifndef SL_EXPORT_EXPORT_H
#define SL_EXPORT_EXPORT_H

#include "train/predict/deployment.h"

/* A Caffe deploy net for the same weights. A mean image is written beside it, as NAME.mean.binaryproto. */
sl_status sl_export_prototxt(const sl_deployment *deployment, const char *path, sl_error *err);

typedef struct sl_onnx_options {
    bool fixed_batch;           /* Otherwise the batch axis is dynamic, if the layers allow that. */
    bool include_preprocessing; /* The graph subtracts the mean and scales. */
} sl_onnx_options;

/* SL_UNSUPPORTED, naming the layer and a remedy, if ONNX cannot express one. */
sl_status sl_export_onnx(sl_deployment *deployment, sl_onnx_options options, const char *path, sl_error *err);

#endif
