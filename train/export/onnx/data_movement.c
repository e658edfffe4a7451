/* ONNX translation of data movement layers: reshape, permute, concat, slice, crop, tile, gather and
 * argmax. */
#include "train/export/onnx/translation.h"

/* Also for Split and Silence. */
sl_status sl_translate_reshape(sl_translation *t, sl_error *)
{
    for (sl_exported_blob *top = t->tops; top < t->tops + t->layer.top_count; top++)
        top->array.value = sl_node_reshape(t, t->bottoms->array, top->array.dims);
    return SL_OK;
}

sl_status sl_translate_permute(sl_translation *t, sl_error *)
{
    const Caffe__PermuteParameter *s = t->layer.settings.permute_param;
    sl_onnx_dims order = {0};
    bool listed[SL_MAX_AXES] = {0};
    for (size_t i = 0; i < s->n_order; i++)
        listed[order.sizes[order.axes++] = s->order[i]] = true;
    for (int axis = 0; axis < t->tops->array.dims.axes; axis++)
        if (!listed[axis])
            order.sizes[order.axes++] = axis;
    return sl_translation_set_top(t, sl_node_transpose(t, sl_translation_get_bottom(t, 0), order));
}

sl_status sl_translate_concat(sl_translation *t, sl_error *err)
{
    const Caffe__ConcatParameter *s = t->layer.settings.concat_param;
    sl_onnx_value *inputs;
    SL_LAYER_ALLOC(&t->layer, inputs, t->layer.bottom_count, err);
    for (size_t i = 0; i < t->layer.bottom_count; i++)
        inputs[i] = sl_translation_get_bottom(t, i);
    int axis = sl_translation_resolve_axis(t, s->has_concat_dim ? (int)s->concat_dim : s->axis);
    return sl_translation_set_top(t, sl_node_concat(t, axis, inputs, t->layer.bottom_count));
}

sl_status sl_translate_slice(sl_translation *t, sl_error *)
{
    const Caffe__SliceParameter *s = t->layer.settings.slice_param;
    int axis = sl_translation_resolve_axis(t, s->has_slice_dim ? (int)s->slice_dim : s->axis);
    if (t->bottoms->array.dims.sizes[axis] == SL_ONNX_DYNAMIC_DIM)
        return SL_END;
    int64_t start = 0;
    for (sl_exported_blob *top = t->tops; top < t->tops + t->layer.top_count; top++) {
        top->array.value =
            sl_node_slice(t, sl_translation_get_bottom(t, 0), axis, start, top->array.dims.sizes[axis]);
        start += top->array.dims.sizes[axis];
    }
    return SL_OK;
}

sl_status sl_translate_crop(sl_translation *t, sl_error *)
{
    const Caffe__CropParameter *s = t->layer.settings.crop_param;
    sl_shaped_value x = t->bottoms->array;
    for (int first = sl_translation_resolve_axis(t, s->axis), axis = first; axis < x.dims.axes; axis++) {
        int64_t size = t->tops->array.dims.sizes[axis];
        if (size == SL_ONNX_DYNAMIC_DIM || x.dims.sizes[axis] == SL_ONNX_DYNAMIC_DIM)
            return SL_END;
        x.value =
            sl_node_slice(t, x.value, axis, s->n_offset ? s->offset[(axis - first) % s->n_offset] : 0, size);
    }
    return sl_translation_set_top(t, x.value);
}

sl_status sl_translate_tile(sl_translation *t, sl_error *)
{
    const Caffe__TileParameter *s = t->layer.settings.tile_param;
    sl_onnx_dims repeats = sl_dims_pad((sl_onnx_dims){0}, t->tops->array.dims.axes);
    repeats.sizes[sl_translation_resolve_axis(t, s->axis)] = s->tiles;
    return sl_translation_set_top(
        t, SL_NODE(t, "Tile", sl_translation_get_bottom(t, 0), sl_onnx_add_list(t->model, repeats)));
}

static sl_onnx_value emit_gather_rows(sl_translation *t, sl_onnx_value table, sl_onnx_value indices)
{
    return SL_NODE(t, "Gather", table, sl_node_cast(t, indices, SL_ONNX_INT64));
}

sl_status sl_translate_embed(sl_translation *t, sl_error *err)
{
    const Caffe__EmbedParameter *s = t->layer.settings.embed_param;
    sl_onnx_value table, bias;
    SL_TRY(sl_translation_get_parameter(t, 0, SL_ONNX_DIMS(s->input_dim, s->num_output), &table, err));
    sl_onnx_value rows = emit_gather_rows(t, table, sl_translation_get_bottom(t, 0));
    if (!s->bias_term)
        return sl_translation_set_top(t, rows);
    SL_TRY(sl_translation_get_parameter(t, 1, SL_ONNX_DIMS(s->num_output), &bias, err));
    return sl_translation_set_top(t, SL_NODE(t, "Add", rows, bias));
}

sl_status sl_translate_batch_reindex(sl_translation *t, sl_error *)
{
    return sl_translation_set_top(
        t, emit_gather_rows(t, sl_translation_get_bottom(t, 0), sl_translation_get_bottom(t, 1)));
}

/* Ties go to the higher index in Caffe and to the lower in ONNX, so TopK runs on the reversed axis. */
sl_status sl_translate_arg_max(sl_translation *t, sl_error *)
{
    const Caffe__ArgMaxParameter *s = t->layer.settings.argmax_param;
    sl_onnx_dims dims = t->bottoms->array.dims;
    int axis = s->has_axis ? sl_translation_resolve_axis(t, s->axis) : 2;
    if (!s->has_axis)
        dims = SL_ONNX_DIMS(dims.sizes[0], 1, sl_dims_count(dims, 1, dims.axes));
    if (dims.sizes[axis] == SL_ONNX_DYNAMIC_DIM)
        return SL_END;
    sl_onnx_value x = sl_node_reshape(t, t->bottoms->array, dims);
    x = SL_NODE(t, "Slice", x, SL_LIST(t, -1), SL_LIST(t, INT64_MIN), SL_LIST(t, axis), SL_LIST(t, -1));
    sl_onnx_value values =
        sl_onnx_set_integer(t->model, SL_NODE(t, "TopK", x, SL_LIST(t, s->top_k)), "axis", axis);
    sl_onnx_value indices = sl_node_cast(t, sl_onnx_add_second_result(t->model), SL_ONNX_FLOAT);
    indices = SL_NODE(t, "Sub", sl_onnx_add_float(t->model, (float)(dims.sizes[axis] - 1)), indices);
    if (s->has_axis)
        return sl_translation_set_top(t, s->out_max_val ? values : indices);
    sl_shaped_value y = {s->out_max_val ? SL_NODE_CONCAT(t, 1, indices, values) : indices,
                         SL_ONNX_DIMS(dims.sizes[0], s->out_max_val ? 2 : 1, s->top_k)};
    return sl_translation_set_top(t, sl_node_reshape(t, y, t->tops->array.dims));
}
