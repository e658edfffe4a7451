/* Blob shapes, in Caffe's axis order. */
#ifndef SL_LAYERS_SHAPE_H
#define SL_LAYERS_SHAPE_H

#include "common/base/string_utils.h"
#include "train/ir/op.h"

/* In Caffe's axis order, whatever the memory layout. */
typedef struct sl_shape {
    int axes, sizes[SL_MAX_AXES];
} sl_shape;

/* The shape of one image from a data layer, after cropping, and the batch size. */
typedef struct sl_batch_shape {
    int batch, channels, height, width;
    int max_boxes; /* Per image, or 0 if it has one label instead. */
} sl_batch_shape;

/* Element counts saturate at SIZE_MAX instead of overflowing. */
size_t sl_shape_count_elements(const sl_shape *shape);
size_t sl_shape_count_between(const sl_shape *shape, int first_axis, int end_axis);

/* Axes [first_axis, end_axis). */
sl_shape sl_shape_slice(const sl_shape *shape, int first_axis, int end_axis);
bool sl_shape_equal(const sl_shape *a, const sl_shape *b);
sl_short_text sl_shape_format(const sl_shape *shape);

/* Whether the channels-first and channels-last layouts differ. */
bool sl_shape_has_distinct_layouts(const sl_shape *shape);
/* The permutation from the other layout into this one, for a shape whose layouts differ. */
sl_permute sl_shape_get_layout_permutation(const sl_shape *shape, bool to_channels_last);

#endif
