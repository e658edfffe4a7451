/* Concat, Slice, Crop and Tile: layers that concatenate, slice or repeat blobs along an axis. */
#include <string.h>

#include "train/layers/registry.h"

/* Reads `axis`, or the legacy field that it replaced. */
static sl_status read_axis(const sl_layer *layer, const void *settings, bool has_axis, int value,
                           const char *legacy_field, const uint32_t *legacy_value, int *axis, sl_error *err)
{
    if (has_axis && legacy_value)
        return sl_layer_fail_invalid(layer, settings, legacy_field, err,
                                     "axis and %s are both given; keep axis", legacy_field);
    return sl_layer_read_axis(layer, settings, legacy_value ? (int)SL_MIN(*legacy_value, INT32_MAX) : value,
                              axis, err);
}

static sl_status infer_concat_shape(const sl_layer *layer, int axis, sl_shape *shape, sl_error *err)
{
    int64_t total = 0;
    for (size_t i = 0; i < layer->bottom_count; i++) {
        const sl_shape *part = &layer->bottoms[i].shape;
        *shape = layer->bottoms[0].shape;
        shape->sizes[axis] = part->sizes[axis];
        if (!sl_shape_equal(shape, part))
            return sl_layer_fail_invalid(layer, nullptr, "bottom", err,
                                         "'%s' is %s but '%s' is %s; they may differ only along axis %d",
                                         layer->definition->bottom[0],
                                         sl_shape_format(&layer->bottoms[0].shape).text,
                                         layer->definition->bottom[i], sl_shape_format(part).text, axis);
        total += part->sizes[axis];
    }
    SL_TRY(sl_layer_read_int(layer, nullptr, "the concatenated size", total, 1, INT32_MAX,
                             &shape->sizes[axis], err));
    return sl_layer_check_size(layer, "its top", shape, err);
}

/* Priors are concatenated once, here, instead of at every step. */
static sl_status concat_constants(sl_layer *layer, size_t outer, sl_view *y, sl_error *err)
{
    float *values;
    SL_TRY(layer->host->add_constant(layer, sl_shape_count_elements(&y->shape), &y->tensor, &values, err));
    for (size_t row = 0; row < outer; row++) {
        for (const sl_view *part = layer->bottoms; part < layer->bottoms + layer->bottom_count; part++) {
            size_t length = sl_shape_count_elements(&part->shape) / outer;
            memcpy(values, layer->host->get_constant_values(layer, part->tensor) + row * length,
                   length * sizeof *values);
            values += length;
        }
    }
    return SL_OK;
}

static sl_status emit_concat(sl_layer *layer, size_t outer, sl_view *y, sl_error *err)
{
    sl_concat_part *parts;
    SL_LAYER_ALLOC(layer, parts, layer->bottom_count, err);
    for (size_t i = 0; i < layer->bottom_count; i++)
        parts[i] =
            (sl_concat_part){sl_view_convert_layout(layer->graph, layer->bottoms[i], y->channels_last).tensor,
                             sl_shape_count_elements(&layer->bottoms[i].shape) / outer};
    y->tensor = sl_emit_concat(layer->graph, outer, parts, layer->bottom_count);
    return SL_OK;
}

sl_status sl_lower_concat(sl_layer *layer, sl_error *err)
{
    const Caffe__ConcatParameter *s = layer->settings.concat_param;
    int axis;
    SL_TRY(read_axis(layer, s, s->has_axis, s->axis, "concat_dim",
                     s->has_concat_dim ? &s->concat_dim : nullptr, &axis, err));
    sl_view *y = &layer->tops[0];
    *y = (sl_view){.channels_last = layer->bottoms[0].channels_last};
    SL_TRY(infer_concat_shape(layer, axis, &y->shape, err));

    size_t outer = sl_view_split_at_axis(y, axis).outer;
    bool constant = true;
    for (size_t i = 0; i < layer->bottom_count; i++)
        constant &= !layer->bottoms[i].channels_last &&
                    layer->host->get_constant_values(layer, layer->bottoms[i].tensor);
    return constant ? concat_constants(layer, outer, y, err) : emit_concat(layer, outer, y, err);
}

static sl_view emit_axis_slice(sl_graph *graph, sl_view x, int axis, int start, int length)
{
    sl_axis_split split = sl_view_split_at_axis(&x, axis);
    x.shape.sizes[axis] = length;
    x.tensor = sl_emit_slice(
        graph, x.tensor,
        (sl_slice){split.outer, split.channels * split.inner, start * split.inner, length * split.inner});
    return x;
}

sl_status sl_lower_slice(sl_layer *layer, sl_error *err)
{
    const Caffe__SliceParameter *s = layer->settings.slice_param;
    int axis;
    SL_TRY(read_axis(layer, s, s->has_axis, s->axis, "slice_dim", s->has_slice_dim ? &s->slice_dim : nullptr,
                     &axis, err));
    int size = layer->bottoms[0].shape.sizes[axis], start = 0;
    size_t tops = layer->top_count;
    if (s->n_slice_point ? s->n_slice_point != tops - 1 : size % tops != 0)
        return sl_layer_fail_invalid(layer, s, "slice_point", err,
                                     "it has %zu tops for an axis of %d; give %zu slice_point values", tops,
                                     size, tops - 1);
    for (size_t top = 0; top < tops; top++) {
        int end = (int)(size * (top + 1) / tops);
        if (top < s->n_slice_point)
            SL_TRY(sl_layer_read_int(layer, s, "slice_point", s->slice_point[top], start + 1, size - 1, &end,
                                     err));
        layer->tops[top] = emit_axis_slice(layer->graph, layer->bottoms[0], axis, start, end - start);
        start = end;
    }
    return SL_OK;
}

sl_status sl_lower_crop(sl_layer *layer, sl_error *err)
{
    const Caffe__CropParameter *s = layer->settings.crop_param;
    const sl_shape *crop_shape = &layer->bottoms[1].shape;
    sl_view y = layer->bottoms[0];
    int first;
    SL_TRY(sl_layer_read_axis(layer, s, s->axis, &first, err));
    if (s->n_offset > 1 && first + s->n_offset != (size_t)y.shape.axes)
        return sl_layer_fail_invalid(layer, s, "offset", err,
                                     "it has %zu offsets; give one, or one for each of the %d cropped axes",
                                     s->n_offset, y.shape.axes - first);
    for (int axis = first; axis < y.shape.axes; axis++) {
        int64_t offset = s->n_offset ? s->offset[(axis - first) % s->n_offset] : 0;
        if (axis >= crop_shape->axes || offset + crop_shape->sizes[axis] > y.shape.sizes[axis])
            return sl_layer_fail_invalid(
                layer, s, "offset", err,
                "on axis %d, a crop of %s from %lld does not fit %s; list the larger bottom "
                "first, or lower the offset",
                axis, sl_shape_format(crop_shape).text, (long long)offset,
                sl_shape_format(&layer->bottoms[0].shape).text);
        y = emit_axis_slice(layer->graph, y, axis, (int)offset, crop_shape->sizes[axis]);
    }
    layer->tops[0] = y;
    return SL_OK;
}

sl_status sl_lower_tile(sl_layer *layer, sl_error *err)
{
    const Caffe__TileParameter *s = layer->settings.tile_param;
    sl_view y = layer->bottoms[0];
    int axis, tiles;
    SL_TRY(sl_layer_read_axis(layer, s, s->axis, &axis, err));
    SL_TRY(sl_layer_read_int(layer, s, "tiles", s->tiles, 1, INT32_MAX / y.shape.sizes[axis], &tiles, err));
    sl_axis_split split = sl_view_split_at_axis(&y, axis);
    sl_rows rows = {split.outer, (size_t)tiles, split.channels * split.inner, .factor = 1};
    y.shape.sizes[axis] *= tiles;
    layer->tops[0] =
        sl_view_emit(layer->graph, y, (sl_op){.kind = SL_OP_TILE, .in = {y.tensor}, .rows = rows});
    return SL_OK;
}
