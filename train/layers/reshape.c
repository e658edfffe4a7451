/* Flatten, Reshape, Permute, Split and Silence: layers that only rearrange values, or pass them on. */
#include "train/layers/registry.h"

/* Replaces axes [first, end) of the first bottom with `middle`, which holds as many values. */
static sl_status replace_axes(sl_layer *layer, int first, int end, const sl_shape *middle, sl_error *err)
{
    const sl_shape *x = &layer->bottoms[0].shape;
    sl_shape shape = sl_shape_slice(x, 0, first);
    if (first + middle->axes + x->axes - end > SL_MAX_AXES)
        return sl_layer_fail(layer, nullptr, nullptr, err, SL_UNSUPPORTED,
                             "its top would have more than %d axes; merge some", SL_MAX_AXES);
    for (int axis = 0; axis < middle->axes; axis++)
        shape.sizes[shape.axes++] = middle->sizes[axis];
    for (int axis = end; axis < x->axes; axis++)
        shape.sizes[shape.axes++] = x->sizes[axis];
    layer->tops[0] =
        (sl_view){sl_view_convert_layout(layer->graph, layer->bottoms[0], false).tensor, shape, false};
    return SL_OK;
}

sl_status sl_lower_flatten(sl_layer *layer, sl_error *err)
{
    const Caffe__FlattenParameter *settings = layer->settings.flatten_param;
    int first, last;
    SL_TRY(sl_layer_read_axis(layer, settings, settings->axis, &first, err));
    SL_TRY(sl_layer_read_axis(layer, settings, settings->end_axis, &last, err));
    if (last < first)
        return sl_layer_fail_invalid(layer, settings, "end_axis", err, "end_axis lies before axis; raise it");
    sl_shape flat = {1, {(int)sl_shape_count_between(&layer->bottoms[0].shape, first, last + 1)}};
    return replace_axes(layer, first, last + 1, &flat, err);
}

/* A size of 0 copies the bottom's, and one of -1 is inferred. */
static sl_status resolve_sizes(const sl_layer *layer, int first, size_t count, sl_shape *middle,
                               sl_error *err)
{
    const Caffe__BlobShape *blob_shape = layer->settings.reshape_param->shape;
    const sl_shape *x = &layer->bottoms[0].shape;
    int inferred = -1;
    SL_TRY(sl_layer_read_int(layer, blob_shape, "the number of dims",
                             blob_shape ? (int64_t)blob_shape->n_dim : 0, 0, SL_MAX_AXES, &middle->axes,
                             err));
    for (int axis = 0; blob_shape && axis < middle->axes; axis++) {
        int *size = &middle->sizes[axis];
        SL_TRY(sl_layer_read_int(layer, blob_shape, "dim", blob_shape->dim[axis], inferred < 0 ? -1 : 0,
                                 INT32_MAX, size, err));
        if (*size == 0 && first + axis >= x->axes)
            return sl_layer_fail_invalid(layer, blob_shape, "dim", err,
                                         "dim 0 copies axis %d, which the bottom (%s) lacks; give a size",
                                         first + axis, sl_shape_format(x).text);
        inferred = *size < 0 ? axis : inferred;
        *size = *size < 0 ? 1 : *size ? *size : x->sizes[first + axis];
    }
    size_t specified_count = sl_shape_count_elements(middle);
    if (inferred < 0 ? count != specified_count : count % specified_count)
        return sl_layer_fail_invalid(
            layer, blob_shape, "dim", err,
            "the %zu values of '%s' (%s) are not %s%zu; change the dims or the layer before", count,
            layer->definition->bottom[0], sl_shape_format(x).text, inferred < 0 ? "" : "a multiple of ",
            specified_count);
    if (inferred >= 0)
        middle->sizes[inferred] = (int)(count / specified_count);
    return SL_OK;
}

sl_status sl_lower_reshape(sl_layer *layer, sl_error *err)
{
    const Caffe__ReshapeParameter *settings = layer->settings.reshape_param;
    const sl_shape *x = &layer->bottoms[0].shape;
    int first, axes;
    SL_TRY(sl_layer_read_int(layer, settings, "axis", settings->axis, -x->axes - 1, x->axes, &first, err));
    first += first < 0 ? x->axes + 1 : 0;
    SL_TRY(
        sl_layer_read_int(layer, settings, "num_axes", settings->num_axes, -1, x->axes - first, &axes, err));
    int end = axes < 0 ? x->axes : first + axes;
    sl_shape middle;
    SL_TRY(resolve_sizes(layer, first, sl_shape_count_between(x, first, end), &middle, err));
    return replace_axes(layer, first, end, &middle, err);
}

sl_status sl_lower_permute(sl_layer *layer, sl_error *err)
{
    const Caffe__PermuteParameter *settings = layer->settings.permute_param;
    const sl_view *x = &layer->bottoms[0];
    int order[SL_MAX_AXES], count = 0, axis;
    bool listed[SL_MAX_AXES] = {0};
    for (size_t i = 0; i < settings->n_order; i++) {
        SL_TRY(sl_layer_read_int(layer, settings, "order", settings->order[i], 0, x->shape.axes - 1, &axis,
                                 err));
        if (listed[axis])
            return sl_layer_fail_invalid(layer, settings, "order", err,
                                         "order has %d twice; list each axis once", axis);
        listed[order[count++] = axis] = true;
    }
    for (axis = 0; axis < x->shape.axes; axis++)
        if (!listed[axis])
            order[count++] = axis;

    sl_op op = {.kind = SL_OP_PERMUTE, .in = {x->tensor}, .permute.axes = count};
    sl_view y = {.tensor = x->tensor, .shape.axes = count};
    bool moves_data = false;
    for (axis = 0; axis < count; axis++) {
        y.shape.sizes[axis] = x->shape.sizes[order[axis]];
        op.permute.sizes[sl_view_get_physical_axis(x, axis)] = x->shape.sizes[axis];
        op.permute.order[axis] = sl_view_get_physical_axis(x, order[axis]);
        moves_data |= op.permute.order[axis] != axis;
    }
    layer->tops[0] = moves_data ? sl_view_emit(layer->graph, y, op) : y;
    return SL_OK;
}

sl_status sl_lower_split(sl_layer *layer, sl_error *)
{
    for (size_t top = 0; top < layer->top_count; top++)
        layer->tops[top] = layer->bottoms[0];
    return SL_OK;
}
