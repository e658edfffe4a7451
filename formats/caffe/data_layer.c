#include "formats/caffe/data_layer.h"

#include <string.h>

bool sl_layer_has_type(const Caffe__LayerParameter *layer, const char *type)
{
    return layer->type && strcmp(layer->type, type) == 0;
}

const Caffe__ImageDataParameter *sl_layer_get_image_data_param(const Caffe__LayerParameter *layer)
{
    static const Caffe__ImageDataParameter defaults = CAFFE__IMAGE_DATA_PARAMETER__INIT;
    if (!sl_layer_has_type(layer, "ImageData"))
        return nullptr;
    return layer->image_data_param ? layer->image_data_param : &defaults;
}

static int64_t get_dummy_batch_size(const Caffe__DummyDataParameter *dummy)
{
    if (dummy->n_num)
        return dummy->num[0];
    return dummy->n_shape && dummy->shape[0]->n_dim ? dummy->shape[0]->dim[0] : 0;
}

static sl_data_settings get_declared_settings(const Caffe__LayerParameter *layer)
{
    const Caffe__ImageDataParameter *images = sl_layer_get_image_data_param(layer);
    const Caffe__MemoryDataParameter *memory = layer->memory_data_param;
    const Caffe__DummyDataParameter *dummy = layer->dummy_data_param;
    const Caffe__DataParameter *data = layer->data_param;
    if (images)
        return (sl_data_settings){"image_data_param", layer->image_data_param, images->source,
                                  images->batch_size};
    if (sl_layer_has_type(layer, "MemoryData"))
        return (sl_data_settings){"memory_data_param", memory, nullptr, memory ? memory->batch_size : 0};
    if (sl_layer_has_type(layer, "DummyData"))
        return (sl_data_settings){"dummy_data_param", dummy, nullptr,
                                  dummy ? get_dummy_batch_size(dummy) : 0};
    return (sl_data_settings){"data_param", data, data ? data->source : nullptr, data ? data->batch_size : 0};
}

sl_data_settings sl_layer_get_data_settings(const Caffe__LayerParameter *layer)
{
    sl_data_settings settings = get_declared_settings(layer);
    if (!settings.block)
        settings.block = layer;
    return settings;
}
