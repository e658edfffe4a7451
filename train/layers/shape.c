#include "train/layers/shape.h"

#include <stdckdint.h>
#include <string.h>

#include "common/base/checked_math.h"
#include "formats/caffe/blob.h"

size_t sl_shape_count_between(const sl_shape *shape, int first_axis, int end_axis)
{
    size_t count = 1;
    for (int axis = first_axis; axis < end_axis; axis++)
        if (ckd_mul(&count, count, shape->sizes[axis]))
            return SIZE_MAX;
    return count;
}

size_t sl_shape_count_elements(const sl_shape *shape)
{
    return sl_shape_count_between(shape, 0, shape->axes);
}

sl_shape sl_shape_slice(const sl_shape *shape, int first_axis, int end_axis)
{
    sl_shape slice = {.axes = end_axis - first_axis};
    memcpy(slice.sizes, shape->sizes + first_axis, slice.axes * sizeof *slice.sizes);
    return slice;
}

bool sl_shape_equal(const sl_shape *a, const sl_shape *b)
{
    return a->axes == b->axes && memcmp(a->sizes, b->sizes, a->axes * sizeof *a->sizes) == 0;
}

sl_short_text sl_shape_format(const sl_shape *shape)
{
    return sl_blob_format_shape(shape->sizes, shape->axes);
}

bool sl_shape_has_distinct_layouts(const sl_shape *shape)
{
    return shape->axes > 2 && shape->sizes[1] > 1 && sl_shape_count_between(shape, 2, shape->axes) > 1;
}

sl_permute sl_shape_get_layout_permutation(const sl_shape *shape, bool to_channels_last)
{
    int channels = shape->sizes[1], pixels = (int)sl_shape_count_between(shape, 2, shape->axes);
    int rows = to_channels_last ? channels : pixels, columns = to_channels_last ? pixels : channels;
    return (sl_permute){.axes = 3, .sizes = {shape->sizes[0], rows, columns}, .order = {0, 2, 1}};
}
