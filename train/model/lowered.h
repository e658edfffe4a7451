/* Read access to a net's lowered graph, before any optimization pass, for exporters. */
#ifndef SL_MODEL_LOWERED_H
#define SL_MODEL_LOWERED_H

#include "train/layers/layer.h"
#include "train/model/net.h"

/* Its ops are in the order of their layers. */
const sl_graph *sl_lowered_get_graph(const sl_net *net);

/* Tops are numbered as in blobs.h. */
sl_view sl_lowered_get_top(const sl_net *net, size_t top);

/* Returns the values of a constant that a layer computed during lowering, or NULL for any other tensor. */
const float *sl_lowered_get_constant(const sl_net *net, sl_tensor tensor);

/* One of a layer's parameter blobs, in caffemodel order. The view has no tensor if `index` is out of
 * range. */
sl_view sl_lowered_get_parameter(const sl_net *net, size_t layer, size_t index);
/* Values are in Caffe's layout. */
sl_status sl_lowered_read_parameter(const sl_net *net, size_t layer, size_t index, float *values,
                                    sl_error *err);

#endif
