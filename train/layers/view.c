#include "train/layers/view.h"

int sl_view_get_physical_axis(const sl_view *view, int axis)
{
    return !view->channels_last || axis == 0 ? axis : axis == 1 ? view->shape.axes - 1 : axis - 1;
}

sl_axis_split sl_view_split_at_axis(const sl_view *view, int axis)
{
    sl_axis_split split = {1, (size_t)view->shape.sizes[axis], 1};
    for (int other = 0; other < view->shape.axes; other++) {
        int order = sl_view_get_physical_axis(view, other) - sl_view_get_physical_axis(view, axis);
        split.outer *= order < 0 ? view->shape.sizes[other] : 1;
        split.inner *= order > 0 ? view->shape.sizes[other] : 1;
    }
    return split;
}

sl_view sl_view_emit(sl_graph *graph, sl_view like, sl_op op)
{
    like.tensor = sl_graph_emit(graph, op);
    return like;
}

sl_view sl_view_convert_layout(sl_graph *graph, sl_view view, bool channels_last)
{
    if (view.channels_last != channels_last && sl_shape_has_distinct_layouts(&view.shape)) {
        sl_permute permute = sl_shape_get_layout_permutation(&view.shape, channels_last);
        view = sl_view_emit(graph, view,
                            (sl_op){.kind = SL_OP_PERMUTE, .in = {view.tensor}, .permute = permute});
    }
    view.channels_last = channels_last;
    return view;
}

sl_axis_split sl_view_split(sl_graph *graph, sl_view *view, int first_axis, int end_axis)
{
    const sl_shape *shape = &view->shape;
    size_t channels = sl_shape_count_between(shape, first_axis, end_axis);
    if (first_axis == end_axis || (view->channels_last && first_axis == 1 && end_axis == 2))
        return (sl_axis_split){sl_shape_count_elements(shape) / channels, channels, 1};
    *view = sl_view_convert_layout(graph, *view, false);
    return (sl_axis_split){sl_shape_count_between(shape, 0, first_axis), channels,
                           sl_shape_count_between(shape, end_axis, shape->axes)};
}

sl_affine sl_view_split_affine(sl_graph *graph, sl_view *view, int first_axis, int end_axis)
{
    sl_axis_split split = sl_view_split(graph, view, first_axis, end_axis);
    return (sl_affine){.outer = split.outer, .channels = split.channels, .inner = split.inner};
}
