#include "train/layers/dummy_data.h"

#include <string.h>

#include "train/layers/filler.h"
#include "train/layers/registry.h"

const Caffe__FillerParameter *sl_dummy_data_get_filler(const Caffe__DummyDataParameter *settings, size_t top)
{
    return settings->n_data_filler ? settings->data_filler[top % settings->n_data_filler] : nullptr;
}

static sl_status check_value_count(const sl_layer *layer, const char *field, size_t count, sl_error *err)
{
    if (count == 1 || count == layer->top_count)
        return SL_OK;
    return sl_layer_fail_invalid(layer, layer->settings.dummy_data_param, field, err,
                                 "'%s' is given %zu times; give one for all tops, or one for each", field,
                                 count);
}

static sl_status read_legacy_shape(const sl_layer *layer, size_t top, sl_shape *shape, sl_error *err)
{
    const Caffe__DummyDataParameter *dummy = layer->settings.dummy_data_param;
    const char *const fields[] = {"num", "channels", "height", "width"};
    const size_t counts[] = {dummy->n_num, dummy->n_channels, dummy->n_height, dummy->n_width};
    const uint32_t *const sizes[] = {dummy->num, dummy->channels, dummy->height, dummy->width};
    if (dummy->n_shape)
        return sl_layer_fail_invalid(layer, dummy, "shape", err,
                                     "give either shape, or num, channels, height and width, but not both");
    *shape = (sl_shape){.axes = 4};
    for (int axis = 0; axis < 4; axis++) {
        SL_TRY(check_value_count(layer, fields[axis], counts[axis], err));
        SL_TRY(sl_layer_read_int(layer, dummy, fields[axis], sizes[axis][counts[axis] == 1 ? 0 : top], 1,
                                 INT32_MAX, &shape->sizes[axis], err));
    }
    return SL_OK;
}

static sl_status read_dummy_shape(const sl_layer *layer, size_t top, sl_shape *shape, sl_error *err)
{
    const Caffe__DummyDataParameter *dummy = layer->settings.dummy_data_param;
    if (dummy->n_num || dummy->n_channels || dummy->n_height || dummy->n_width) {
        SL_TRY(read_legacy_shape(layer, top, shape, err));
    } else {
        SL_TRY(check_value_count(layer, "shape", dummy->n_shape, err));
        SL_TRY(sl_layer_read_shape(layer, dummy->shape[dummy->n_shape == 1 ? 0 : top], 0, shape, err));
    }
    /* Not every top is a batch: some are scalars or matrices. */
    if (layer->batch_size && shape->axes && shape->sizes[0] == layer->defined_batch_size)
        shape->sizes[0] = layer->batch_size;
    return sl_layer_check_size(layer, "a top", shape, err);
}

static sl_status lower_dummy_top(sl_layer *layer, size_t top, sl_error *err)
{
    sl_parameter_request request = {.filler =
                                        sl_dummy_data_get_filler(layer->settings.dummy_data_param, top)};
    SL_TRY(read_dummy_shape(layer, top, &request.shape, err));
    SL_TRY(sl_filler_check(layer, &request, err));
    const char *type = request.filler ? request.filler->type : "constant";
    bool uniform = strcmp(type, "constant") == 0;
    if (!uniform && strcmp(type, "bilinear") != 0)
        return sl_layer_add_input(layer, top, request.shape, err);
    sl_view *view = &layer->tops[top];
    *view = (sl_view){.shape = request.shape, .channels_last = uniform && request.shape.axes == 4};
    float *values;
    SL_TRY(
        layer->host->add_constant(layer, sl_shape_count_elements(&view->shape), &view->tensor, &values, err));
    sl_filler_generate(&request, 0, values);
    return SL_OK;
}

sl_status sl_lower_dummy_data(sl_layer *layer, sl_error *err)
{
    size_t fillers = layer->settings.dummy_data_param->n_data_filler;
    if (fillers)
        SL_TRY(check_value_count(layer, "data_filler", fillers, err));
    for (size_t top = 0; top < layer->top_count; top++)
        SL_TRY(lower_dummy_top(layer, top, err));
    return SL_OK;
}
