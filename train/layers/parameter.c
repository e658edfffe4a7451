/* Parameter: a plain blob of weights. */
#include "train/layers/registry.h"

sl_status sl_lower_parameter(sl_layer *layer, sl_error *err)
{
    sl_view *y = &layer->tops[0];
    const Caffe__BlobShape *blob_shape = layer->settings.parameter_param->shape;
    if (blob_shape)
        SL_TRY(sl_layer_read_shape(layer, blob_shape, 0, &y->shape, err));
    sl_tensor values;
    SL_TRY(layer->host->add_parameter(layer, (sl_parameter_request){.shape = y->shape}, &values, err));
    y->tensor =
        sl_emit_scaled(layer->graph, values, 1); /* A copy, so that solver updates do not change the top. */
    return SL_OK;
}
