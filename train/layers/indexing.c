/* Embed, BatchReindex, Filter and ArgMax: layers that gather rows by index, or compute indices. */
#include "train/layers/registry.h"

enum { MAX_ROWS = 1 << 24 }; /* Indices are floats. */

sl_status sl_lower_embed(sl_layer *layer, sl_error *err)
{
    const Caffe__EmbedParameter *s = layer->settings.embed_param;
    sl_view y = sl_view_convert_layout(layer->graph, layer->bottoms[0], false);
    int rows, outputs;
    SL_TRY(sl_layer_read_int(layer, s, "input_dim", s->input_dim, 1, MAX_ROWS, &rows, err));
    SL_TRY(sl_layer_read_int(layer, s, "num_output", s->num_output, 1, INT32_MAX, &outputs, err));
    if (y.shape.axes == SL_MAX_AXES)
        return sl_layer_fail(layer, nullptr, nullptr, err, SL_UNSUPPORTED,
                             "its top would have more than %d axes; merge some", SL_MAX_AXES);
    y.shape.sizes[y.shape.axes++] = outputs;
    layer->host->expect_labels(layer, 0, &(sl_class_scores){.channels = rows});

    sl_parameter_request weights = {.shape = {2, {rows, outputs}}, .filler = s->weight_filler};
    sl_parameter_request bias_request = {.shape = {1, {outputs}}, .filler = s->bias_filler};
    sl_tensor table, bias;
    SL_TRY(layer->host->add_parameter(layer, weights, &table, err));
    y.tensor = sl_emit_gather(layer->graph, table, 1, rows, y.tensor);
    if (s->bias_term) {
        SL_TRY(layer->host->add_parameter(layer, bias_request, &bias, err));
        y.tensor = sl_emit_bias(layer->graph, y.tensor, bias);
    }
    layer->tops[0] = y;
    return SL_OK;
}

static sl_status read_batch(const sl_layer *layer, size_t bottom, int *batch, sl_error *err)
{
    const sl_shape *shape = &layer->bottoms[bottom].shape;
    return sl_layer_read_int(layer, nullptr, "its batch size", shape->axes ? shape->sizes[0] : 0, 1, MAX_ROWS,
                             batch, err);
}

sl_status sl_lower_batch_reindex(sl_layer *layer, sl_error *err)
{
    sl_view y = layer->bottoms[0], indices = layer->bottoms[1];
    int batch;
    SL_TRY(read_batch(layer, 0, &batch, err));
    if (indices.shape.axes != 1)
        return sl_layer_fail_invalid(layer, nullptr, "bottom", err, "its indices are %s; give them one axis",
                                     sl_shape_format(&indices.shape).text);
    y.shape.sizes[0] = indices.shape.sizes[0];
    y.tensor = sl_emit_gather(layer->graph, y.tensor, 1, batch, indices.tensor);
    layer->tops[0] = y;
    return SL_OK;
}

/* Filters with the same selector share one op, so that their tops are known to have the same rows. Nets need
 * that, since Caffe makes them filter scores and labels in separate layers. */
static const sl_op *emit_selection(sl_graph *graph, sl_tensor selector, int rows)
{
    for (size_t i = graph->op_count; i-- > 0;) /* Skips the copies that propagate_down inserts. */
        if (graph->ops[i].out[0] == selector && graph->ops[i].detached && graph->ops[i].kind == SL_OP_ADD)
            selector = graph->ops[i].in[0];
    for (size_t i = 0; i < graph->op_count; i++)
        if (graph->ops[i].kind == SL_OP_NONZERO && graph->ops[i].in[0] == selector)
            return &graph->ops[i];
    sl_op select = {
        .kind = SL_OP_NONZERO, .in = {selector}, .out = {SL_NEW_TENSOR, SL_NEW_TENSOR}, .rows.rows = rows};
    sl_graph_emit(graph, select);
    return sl_graph_get_last_op(graph);
}

sl_status sl_lower_filter(sl_layer *layer, sl_error *err)
{
    size_t blobs = layer->bottom_count - 1;
    const sl_view *selector = &layer->bottoms[blobs];
    if (layer->top_count != blobs)
        return sl_layer_fail_invalid(layer, nullptr, "top", err,
                                     "give it one top for each bottom but the last (%zu)", blobs);
    int batch = 0;
    for (size_t i = 0; i <= blobs; i++) {
        SL_TRY(read_batch(layer, i, &batch, err));
        if ((size_t)batch != sl_shape_count_elements(&selector->shape))
            return sl_layer_fail_invalid(
                layer, nullptr, "bottom", err,
                "its last bottom is %s; give it one value for each of the %d rows of '%s'",
                sl_shape_format(&selector->shape).text, batch, layer->definition->bottom[i]);
    }
    const sl_op *select = emit_selection(layer->graph, selector->tensor, batch);
    sl_tensor selected_rows = select->out[0];
    layer->valid_rows = select->out[1];
    for (size_t i = 0; i < blobs; i++) {
        layer->tops[i] = layer->bottoms[i];
        layer->tops[i].tensor =
            sl_emit_gather(layer->graph, layer->bottoms[i].tensor, 1, batch, selected_rows);
    }
    return SL_OK;
}

sl_status sl_lower_arg_max(sl_layer *layer, sl_error *err)
{
    const Caffe__ArgMaxParameter *s = layer->settings.argmax_param;
    sl_view y = layer->bottoms[0];
    int axis = 1, batch, top_k, count;
    SL_TRY(read_batch(layer, 0, &batch, err));
    if (s->has_axis)
        SL_TRY(sl_layer_read_axis(layer, s, s->axis, &axis, err));
    sl_axis_split split = sl_view_split(layer->graph, &y, axis, s->has_axis ? axis + 1 : y.shape.axes);
    SL_TRY(sl_layer_read_int(layer, nullptr, "the number of values to rank", (int64_t)split.channels, 1,
                             MAX_ROWS, &count, err));
    SL_TRY(sl_layer_read_int(layer, s, "top_k", s->top_k, 1, count, &top_k, err));
    sl_op op = {.kind = SL_OP_TOP_K,
                .in = {y.tensor},
                .out = {SL_NEW_TENSOR, s->out_max_val ? SL_NEW_TENSOR : SL_NO_TENSOR},
                .rows = {split.outer, split.channels, split.inner, .index_count = top_k}};
    sl_concat_part parts[] = {{sl_graph_emit(layer->graph, op), top_k}, {SL_NO_TENSOR, top_k}};
    parts[1].tensor = sl_graph_get_last_op(layer->graph)->out[1];
    if (s->has_axis) {
        y.shape.sizes[axis] = top_k;
        y.tensor = parts[s->out_max_val ? 1 : 0].tensor;
    } else {
        int rows = s->out_max_val ? 2 : 1;
        sl_shape shape = {SL_MAX(y.shape.axes, 3), {batch, rows, top_k, 1, 1, 1, 1, 1}};
        y = (sl_view){sl_emit_concat(layer->graph, batch, parts, rows), shape, false};
    }
    layer->tops[0] = y;
    return SL_OK;
}
