/* Uniform access to the parameters that all data layers have, each in its own parameter block. */
#ifndef SL_CAFFE_DATA_LAYER_H
#define SL_CAFFE_DATA_LAYER_H

#include "formats/caffe/schema/net.pb-c.h"

bool sl_layer_has_type(const Caffe__LayerParameter *layer, const char *type);

/* Unset fields are zero, or the schema's default. */
typedef struct sl_data_settings {
    const char *block_name;
    const void *block; /* The layer itself if it has none, so errors have a source location. */
    const char *source;
    int64_t batch_size; /* For DummyData, the first axis of the first top. */
} sl_data_settings;

sl_data_settings sl_layer_get_data_settings(const Caffe__LayerParameter *layer);

/* NULL unless the layer is of type ImageData. */
const Caffe__ImageDataParameter *sl_layer_get_image_data_param(const Caffe__LayerParameter *layer);

#endif
