#include "train/layers/layer.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/log.h"

void sl_layer_prefix_error(const sl_layer *layer, const void *message, const char *field, sl_error *err)
{
    const Caffe__LayerParameter *definition = layer->definition;
    sl_source_location location =
        sl_document_get_location(layer->document, message ? message : definition, field);
    if (strcmp(location.text, sl_document_get_path(layer->document)) == 0)
        location = sl_document_get_location(layer->document, definition, nullptr);
    sl_error_add_prefix(err, "%s: layer '%s'", location.text, sl_layer_get_name(definition));
}

void sl_layer_warn(const sl_layer *layer, const void *message, const char *field, const char *text)
{
    if (layer->quiet)
        return;
    sl_error warning;
    sl_error_set(&warning, "%s", text);
    sl_layer_prefix_error(layer, message, field, &warning);
    sl_log("%s", warning.message);
}

sl_status sl_layer_read_int(const sl_layer *layer, const void *message, const char *field, int64_t value,
                            int min, int max, int *number, sl_error *err)
{
    if (value < min || value > max)
        return sl_layer_fail_invalid(layer, message, field, err,
                                     "%s is %" PRId64 "; give a value from %d to %d", field, value, min, max);
    *number = (int)value;
    return SL_OK;
}

sl_status sl_layer_read_axis(const sl_layer *layer, const void *message, int value, int *axis, sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[0].shape;
    if (value < -shape->axes || value >= shape->axes)
        return sl_layer_fail_invalid(
            layer, message, "axis", err,
            "bottom '%s' (%s) has no axis %d; set axis to one that it has, counting from 0",
            layer->definition->bottom[0], sl_shape_format(shape).text, value);
    *axis = value < 0 ? value + shape->axes : value;
    if (*axis == 0 && layer->valid_rows)
        return sl_layer_fail(
            layer, message, "axis", err, SL_UNSUPPORTED,
            "it works along axis 0, whose length a Filter layer changes; move the Filter after it");
    return SL_OK;
}

sl_status sl_layer_check_size(const sl_layer *layer, const char *description, const sl_shape *shape,
                              sl_error *err)
{
    size_t count = sl_shape_count_elements(shape);
    if (count == 0 || count > SL_MAX_TENSOR_VALUES)
        return sl_layer_fail_invalid(layer, nullptr, nullptr, err,
                                     "%s would be %s; resize it to hold from 1 to %d values", description,
                                     sl_shape_format(shape).text, SL_MAX_TENSOR_VALUES);
    return SL_OK;
}

sl_status sl_layer_read_shape(const sl_layer *layer, const Caffe__BlobShape *blob_shape, int batch_size,
                              sl_shape *shape, sl_error *err)
{
    if (blob_shape->n_dim > SL_MAX_AXES)
        return sl_layer_fail(layer, blob_shape, "dim", err, SL_UNSUPPORTED,
                             "a shape has %zu axes; merge some, to leave at most %d", blob_shape->n_dim,
                             SL_MAX_AXES);
    *shape = (sl_shape){.axes = (int)blob_shape->n_dim};
    for (int axis = 0; axis < shape->axes; axis++) {
        int64_t size = axis == 0 && batch_size ? batch_size : blob_shape->dim[axis];
        SL_TRY(sl_layer_read_int(layer, blob_shape, "dim", size, 1, INT32_MAX, &shape->sizes[axis], err));
    }
    return SL_OK;
}

sl_status sl_layer_add_input(sl_layer *layer, size_t top, sl_shape shape, sl_error *err)
{
    SL_TRY(sl_layer_check_size(layer, "a top", &shape, err));
    sl_tensor tensor = sl_graph_add_tensor(layer->graph, sl_shape_count_elements(&shape));
    layer->tops[top] = (sl_view){tensor, shape, .channels_last = shape.axes == 4};
    return SL_OK;
}

sl_status sl_layer_get_nhwc_bottom(const sl_layer *layer, size_t bottom, sl_view *images, sl_error *err)
{
    const sl_view *view = &layer->bottoms[bottom];
    if (view->shape.axes != 4)
        return sl_layer_fail_invalid(
            layer, nullptr, "bottom", err,
            "bottom '%s' is %s; give this layer four axes: batch, channels, height, width",
            layer->definition->bottom[bottom], sl_shape_format(&view->shape).text);
    *images = sl_view_convert_layout(layer->graph, *view, true);
    return SL_OK;
}

sl_status sl_layer_check_same_shapes(const sl_layer *layer, sl_error *err)
{
    const sl_view *x = layer->bottoms;
    char *const *names = layer->definition->bottom;
    for (size_t i = 1; i < layer->bottom_count; i++)
        if (!sl_shape_equal(&x[i].shape, &x[0].shape))
            return sl_layer_fail_invalid(
                layer, nullptr, "bottom", err, "'%s' is %s but '%s' is %s; give them one shape", names[0],
                sl_shape_format(&x[0].shape).text, names[i], sl_shape_format(&x[i].shape).text);
    return SL_OK;
}

sl_tensor sl_layer_get_nchw_bottom(const sl_layer *layer, size_t bottom)
{
    return sl_view_convert_layout(layer->graph, layer->bottoms[bottom], false).tensor;
}

sl_tensor sl_layer_mask_rows(const sl_layer *layer, sl_tensor rows)
{
    sl_tensor valid_rows = layer->valid_rows;
    return valid_rows ? sl_emit_gather(layer->graph, rows, 1,
                                       sl_graph_get_element_count(layer->graph, valid_rows), valid_rows)
                      : rows;
}
