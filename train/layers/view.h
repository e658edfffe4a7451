/* Blob views, and their two memory layouts: Caffe's (NCHW) and channels-last (NHWC). */
#ifndef SL_LAYERS_VIEW_H
#define SL_LAYERS_VIEW_H

#include "train/ir/emit.h"
#include "train/layers/shape.h"

/* A tensor seen as a Caffe blob. It is never empty. */
typedef struct sl_view {
    sl_tensor tensor;
    sl_shape shape;
    bool channels_last; /* In memory, axis 1 comes last. */
} sl_view;

/* The position of a Caffe axis in the memory layout. */
int sl_view_get_physical_axis(const sl_view *view, int axis);
/* The same blob in the given layout. Emits an op only if values have to move. */
sl_view sl_view_convert_layout(sl_graph *graph, sl_view view, bool channels_last);
/* Emits `op`, whose result has the shape and layout of `like`. */
sl_view sl_view_emit(sl_graph *graph, sl_view like, sl_op op);

typedef struct sl_axis_split {
    size_t outer, channels, inner;
} sl_axis_split;

/* Views the blob as [outer][channels][inner], where `channels` spans axes [first_axis, end_axis) and the
 * other two together span the rest, each in Caffe's order. Converts the layout of *view if necessary. */
sl_axis_split sl_view_split(sl_graph *graph, sl_view *view, int first_axis, int end_axis);
/* The same, for an .affine op. */
sl_affine sl_view_split_affine(sl_graph *graph, sl_view *view, int first_axis, int end_axis);
/* Likewise for one axis in the current layout, so that the order within the other two is unspecified. */
sl_axis_split sl_view_split_at_axis(const sl_view *view, int axis);

#endif
