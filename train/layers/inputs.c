/* Layers whose tops are filled from outside the net. */
#include "train/layers/registry.h"

/* `data` holds the part of the shape that the layer's own settings specify. */
static sl_status add_image_inputs(sl_layer *layer, sl_batch_shape data, sl_error *err)
{
    SL_TRY(layer->host->describe_data(layer, &data, err));
    SL_TRY(sl_layer_add_input(layer, 0, (sl_shape){4, {data.batch, data.channels, data.height, data.width}},
                              err));
    if (layer->top_count == 1)
        return SL_OK;
    if (!data.max_boxes)
        return sl_layer_add_input(layer, 1, (sl_shape){1, {data.batch}}, err);
    sl_shape by_image = {3, {data.batch, data.max_boxes, SL_BOX_VALUES}};
    SL_TRY(sl_layer_check_size(layer, "its boxes", &by_image, err));
    return sl_layer_add_input(layer, 1, (sl_shape){4, {1, 1, data.batch * data.max_boxes, SL_BOX_VALUES}},
                              err);
}

sl_status sl_lower_data(sl_layer *layer, sl_error *err)
{
    return add_image_inputs(layer, (sl_batch_shape){0}, err);
}

sl_status sl_lower_image_data(sl_layer *layer, sl_error *err)
{
    enum { MAX_SIDE = 16384 };
    const Caffe__ImageDataParameter *images = layer->settings.image_data_param;
    if (images->new_height || images->new_width) {
        int side;
        SL_TRY(sl_layer_read_int(layer, images, "new_height", images->new_height, 1, MAX_SIDE, &side, err));
        SL_TRY(sl_layer_read_int(layer, images, "new_width", images->new_width, 1, MAX_SIDE, &side, err));
    }
    return sl_lower_data(layer, err);
}

sl_status sl_lower_memory_data(sl_layer *layer, sl_error *err)
{
    const Caffe__MemoryDataParameter *memory = layer->settings.memory_data_param;
    int64_t batch = layer->batch_size ? (int64_t)layer->batch_size : memory->batch_size;
    sl_batch_shape data = {0};
    SL_TRY(sl_layer_read_int(layer, memory, "batch_size", batch, 1, INT32_MAX, &data.batch, err));
    SL_TRY(sl_layer_read_int(layer, memory, "channels", memory->channels, 1, INT32_MAX, &data.channels, err));
    SL_TRY(sl_layer_read_int(layer, memory, "height", memory->height, 1, INT32_MAX, &data.height, err));
    SL_TRY(sl_layer_read_int(layer, memory, "width", memory->width, 1, INT32_MAX, &data.width, err));
    return add_image_inputs(layer, data, err);
}

sl_status sl_lower_sequence_data(sl_layer *layer, sl_error *err)
{
    const Caffe__SequenceDataParameter *settings = layer->settings.sequence_data_param;
    int steps;
    SL_TRY(sl_layer_read_int(layer, settings, "steps", settings->steps, 1, INT32_MAX, &steps, err));
    sl_batch_shape data = {0};
    SL_TRY(layer->host->describe_data(layer, &data, err));
    for (size_t top = 0; top < layer->top_count; top++)
        SL_TRY(sl_layer_add_input(layer, top, (sl_shape){2, {steps, data.batch}}, err));
    return SL_OK;
}

sl_status sl_lower_input(sl_layer *layer, sl_error *err)
{
    const Caffe__InputParameter *input = layer->settings.input_param;
    if (input->n_shape != 1 && input->n_shape != layer->top_count)
        return sl_layer_fail_invalid(layer, input, "shape", err,
                                     "input_param has %zu shapes; give one for all tops, or one for each",
                                     input->n_shape);
    for (size_t top = 0; top < layer->top_count; top++) {
        sl_shape shape;
        SL_TRY(sl_layer_read_shape(layer, input->shape[input->n_shape == 1 ? 0 : top], layer->batch_size,
                                   &shape, err));
        SL_TRY(sl_layer_add_input(layer, top, shape, err));
    }
    return SL_OK;
}
