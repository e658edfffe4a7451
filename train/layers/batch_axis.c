/* Tracks the batch axis through the layers, so that data-parallel ranks can each take a shard of the
 * batch. */
#include "formats/caffe/data_layer.h"
#include "train/layers/layer.h"

static bool has_type(const sl_layer *layer, const char *type)
{
    return sl_layer_has_type(layer->definition, type);
}

static sl_batch_axis make_batch_axis(const sl_shape *shape, int axis)
{
    return (sl_batch_axis){shape->sizes[axis], axis, sl_shape_count_between(shape, 0, axis)};
}

/* For a layer without bottoms. */
static sl_batch_axis infer_source_batch_axis(const sl_layer *layer, const sl_shape *shape)
{
    int64_t batch = layer->batch_size ? layer->batch_size : layer->defined_batch_size;
    if (!shape->axes || has_type(layer, "Parameter") ||
        (has_type(layer, "DummyData") && shape->sizes[0] != batch))
        return (sl_batch_axis){0};
    return make_batch_axis(shape, has_type(layer, "SequenceData"));
}

static sl_batch_axis infer_reshaped_batch_axis(sl_batch_axis batch_axis, const sl_shape *to)
{
    size_t rows = batch_axis.segments * (size_t)batch_axis.records;
    batch_axis.axis = 0;
    while (batch_axis.axis + 1 < to->axes && sl_shape_count_between(to, 0, batch_axis.axis + 1) < rows)
        batch_axis.axis++;
    return batch_axis;
}

/* The axes that `order` omits follow the others. */
static int get_permuted_axis(const Caffe__PermuteParameter *settings, int axis)
{
    int position = (int)settings->n_order + axis;
    for (size_t i = 0; i < settings->n_order; i++) {
        if (settings->order[i] == (uint32_t)axis)
            return (int)i;
        position -= settings->order[i] < (uint32_t)axis;
    }
    return position;
}

/* Concatenating or slicing axes up to the batch axis scales the segment count in proportion. */
static sl_batch_axis propagate_batch_axis(sl_batch_axis batch_axis, const sl_shape *from, const sl_shape *to,
                                          int axis)
{
    if (batch_axis.axis >= from->axes || axis >= to->axes)
        return (sl_batch_axis){batch_axis.records, 0, 1};
    size_t segments = batch_axis.segments * sl_shape_count_between(to, 0, axis + 1) /
                      sl_shape_count_between(from, 0, batch_axis.axis + 1);
    return (sl_batch_axis){batch_axis.records, axis,
                           segments && sl_shape_count_elements(to) % segments == 0 ? segments : 1};
}

sl_batch_axis sl_layer_infer_batch_axis(const sl_layer *layer, size_t top)
{
    const sl_view *y = &layer->tops[top];
    if (!layer->bottom_count)
        return infer_source_batch_axis(layer, &y->shape);
    sl_batch_axis batch_axis = layer->batch_axis;
    if (!batch_axis.records || has_type(layer, "PriorBox"))
        return (sl_batch_axis){0};
    if (has_type(layer, "Reshape") || has_type(layer, "Flatten"))
        return infer_reshaped_batch_axis(batch_axis, &y->shape);
    if (has_type(layer, "LSTM") || has_type(layer, "RNN") || has_type(layer, "LSTMUnit"))
        return make_batch_axis(&y->shape, 1);
    int axis = has_type(layer, "Permute") ? get_permuted_axis(layer->settings.permute_param, batch_axis.axis)
                                          : batch_axis.axis;
    return propagate_batch_axis(batch_axis, &layer->bottoms[layer->batched_bottom].shape, &y->shape, axis);
}

void sl_layer_set_reduction(sl_layer *layer, int axes)
{
    layer->reductions[0] =
        (sl_batch_reduction){.kind = layer->batch_axis.axis < axes ? SL_REDUCE_MEAN : SL_REDUCE_SUM};
}

uint64_t sl_layer_get_global_offset(const sl_layer *layer, size_t segment, size_t length)
{
    return layer->batch_axis.records
               ? ((uint64_t)segment * (uint64_t)layer->ranks + (uint64_t)layer->rank) * length
               : 0;
}
