/* Convolution, Deconvolution and Im2col, over any number of spatial axes.
 *
 * The ops support two spatial axes. With more, each tap of the leading axes is a separate 2D convolution over
 * the planes that it reads. */
#include "train/layers/registry.h"
#include "train/layers/window.h"

/* Indices are floats, which are exact only up to 2^24. */
enum { MAX_POSITIONS = 1 << 24, MAX_LEADING_TAPS = 1024 };

typedef enum conv_variant { STANDARD, DEPTHWISE, TRANSPOSED } conv_variant;

/* A deconvolution has the windows of the convolution that it transposes: its top is their input. */
typedef struct conv_geometry {
    int axis, spatial_axes; /* `axis` is the channel axis. */
    sl_window windows[SL_MAX_AXES];
    sl_shape top;
} conv_geometry;

static sl_status compute_window_sizes(const sl_layer *layer, bool transposed, conv_geometry *g, sl_error *err)
{
    for (int i = 0; i < g->spatial_axes; i++) {
        sl_window *window = &g->windows[i];
        int *size = &g->top.sizes[g->axis + 1 + i];
        if (transposed) {
            window->out = *size;
            SL_TRY(
                sl_layer_read_int(layer, nullptr, "a side of its top",
                                  (int64_t)window->stride * (*size - 1) - sl_window_get_slide_range(window),
                                  1, SL_MAX_IMAGE_SIDE, size, err));
            window->in = *size;
        } else {
            window->in = *size;
            int64_t slide_range = sl_window_get_slide_range(window);
            *size = window->out = slide_range < 0 ? 0 : (int)(slide_range / window->stride + 1);
        }
    }
    return sl_window_check_fit(layer, g->windows, g->spatial_axes, err);
}

static sl_status read_geometry(const sl_layer *layer, bool transposed, conv_geometry *g, sl_error *err)
{
    const Caffe__ConvolutionParameter *s = layer->settings.convolution_param;
    const sl_window_setting settings[] = {
        {SL_LIST_FIELD(s, kernel_size), SL_SPLIT_FIELDS(s, kernel), .min = 1},
        {SL_LIST_FIELD(s, stride), SL_SPLIT_FIELDS(s, stride), .min = 1, .fallback = 1},
        {SL_LIST_FIELD(s, pad), SL_SPLIT_FIELDS(s, pad)},
        {SL_LIST_FIELD(s, dilation), .member = offsetof(sl_window, dilation), .min = 1, .fallback = 1}};
    *g = (conv_geometry){.top = layer->bottoms[0].shape};
    SL_TRY(sl_layer_read_axis(layer, s, s->axis, &g->axis, err));
    g->spatial_axes = g->top.axes - g->axis - 1;
    for (size_t i = 0; i < SL_COUNT(settings); i++)
        SL_TRY(sl_window_read(layer, s, settings[i], g->windows, g->spatial_axes, err));
    return compute_window_sizes(layer, transposed, g, err);
}

/* The flattened input, output and kernel sizes of the leading spatial axes. */
typedef struct flat_sizes {
    size_t in, out, taps;
} flat_sizes;

static sl_status compute_flat_sizes(const sl_layer *layer, const conv_geometry *g, int axes, flat_sizes *e,
                                    sl_error *err)
{
    *e = (flat_sizes){1, 1, 1};
    for (int i = 0; i < axes; i++) {
        e->in *= g->windows[i].in;
        e->out *= g->windows[i].out;
        e->taps *= g->windows[i].kernel;
        if (e->in > MAX_POSITIONS || e->out > MAX_POSITIONS || e->taps > MAX_POSITIONS)
            return sl_layer_fail(layer, nullptr, nullptr, err, SL_UNSUPPORTED,
                                 "it slides over more than %d positions; use a smaller input", MAX_POSITIONS);
    }
    return SL_OK;
}

/* For each output of the first `axes` spatial axes, the input index that `tap` reads, or -1 in the
 * padding. */
static void compute_source_indices(const conv_geometry *g, int axes, size_t tap, size_t outputs,
                                   float *sources)
{
    for (size_t output = 0; output < outputs; output++) {
        size_t rest = output, rest_of_tap = tap, step = 1, source = 0;
        bool inside = true;
        for (int i = axes - 1; i >= 0; i--) {
            const sl_window *w = &g->windows[i];
            int64_t index =
                (int64_t)(rest % w->out * w->stride + rest_of_tap % w->kernel * w->dilation) - w->pad;
            inside &= index >= 0 && index < w->in;
            source += (size_t)index * step;
            step *= w->in;
            rest /= w->out;
            rest_of_tap /= w->kernel;
        }
        sources[output] = inside ? (float)source : -1;
    }
}

/* Views a blob as batch x channels x pixels, which has a channels-last layout for any channel axis. */
static sl_view view_as_images(sl_graph *graph, sl_view x, int axis)
{
    if (axis != 1) {
        const sl_shape shape = x.shape;
        x = sl_view_convert_layout(graph, x, false);
        x.shape = (sl_shape){3,
                             {(int)sl_shape_count_between(&shape, 0, axis), shape.sizes[axis],
                              (int)sl_shape_count_between(&shape, axis + 1, shape.axes)}};
    }
    return x;
}

static sl_view restore_top_shape(sl_graph *graph, sl_tensor y, const conv_geometry *g)
{
    if (g->axis == 1)
        return (sl_view){y, g->top, true};
    sl_view images = view_as_images(graph, (sl_view){y, g->top, false}, g->axis);
    images.channels_last = true;
    return (sl_view){sl_view_convert_layout(graph, images, false).tensor, g->top, false};
}

/* `op` is the convolution over the last two spatial axes. */
static sl_status emit_by_planes(sl_layer *layer, const conv_geometry *g, sl_op op, sl_tensor *y,
                                sl_error *err)
{
    sl_graph *graph = layer->graph;
    flat_sizes e;
    int planes, leading = g->spatial_axes - 2, taps;
    SL_TRY(compute_flat_sizes(layer, g, leading, &e, err));
    SL_TRY(sl_layer_read_int(layer, nullptr, "its kernel's depth", (int64_t)e.taps, 1, MAX_LEADING_TAPS,
                             &taps, err));
    SL_TRY(sl_layer_read_int(layer, nullptr, "its number of planes", (int64_t)e.out * op.conv.batch, 1,
                             INT32_MAX, &planes, err));
    sl_rows table = {op.conv.batch, e.in, (size_t)op.conv.h.in * op.conv.w.in * op.conv.channels,
                     .index_count = e.out};
    sl_tensor x = op.in[0], weights = op.in[1];
    size_t filter = sl_graph_get_element_count(graph, weights) / op.conv.out_channels;
    op.conv.batch = planes;
    for (int tap = 0; tap < taps; tap++) {
        sl_tensor sources, term;
        float *values;
        SL_TRY(layer->host->add_constant(layer, e.out, &sources, &values, err));
        compute_source_indices(g, leading, tap, e.out, values);
        op.in[1] = sl_emit_slice(
            graph, weights, (sl_slice){op.conv.out_channels, filter, filter / taps * tap, filter / taps});
        if (op.kind == SL_OP_CONV)
            op.in[0] = sl_graph_emit(graph, (sl_op){.kind = SL_OP_GATHER, .in = {x, sources}, .rows = table});
        term = sl_graph_emit(graph, op);
        if (op.kind != SL_OP_CONV)
            term = sl_graph_emit(graph, (sl_op){.kind = SL_OP_SCATTER, .in = {term, sources}, .rows = table});
        *y = tap ? sl_emit_add(graph, *y, term) : term;
    }
    return SL_OK;
}

static sl_status read_conv(const sl_layer *layer, conv_variant kind, conv_geometry *g, sl_conv *conv,
                           sl_error *err)
{
    const Caffe__ConvolutionParameter *s = layer->settings.convolution_param;
    const sl_window unit = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
    SL_TRY(read_geometry(layer, kind == TRANSPOSED, g, err));
    int channels = g->top.sizes[g->axis], outputs = channels, groups = channels;
    if (kind != DEPTHWISE || s->has_num_output)
        SL_TRY(sl_layer_read_int(layer, s, "num_output", s->num_output, 1, INT32_MAX, &outputs, err));
    if (kind != DEPTHWISE || s->has_group)
        SL_TRY(sl_layer_read_int(layer, s, "group", s->group, 1, INT32_MAX, &groups, err));
    if (channels % groups || outputs % groups)
        return sl_layer_fail_invalid(
            layer, s, "group", err,
            "group is %d; choose one that divides both the %d input channels and num_output, %d", groups,
            channels, outputs);
    g->top.sizes[g->axis] = outputs;
    *conv = (sl_conv){.batch = (int)sl_shape_count_between(&g->top, 0, g->axis),
                      .channels = kind == TRANSPOSED ? outputs : channels,
                      .out_channels = kind == TRANSPOSED ? channels : outputs,
                      .groups = groups,
                      .h = g->spatial_axes > 1 ? g->windows[g->spatial_axes - 2] : unit,
                      .w = g->spatial_axes > 0 ? g->windows[g->spatial_axes - 1] : unit};
    return SL_OK;
}

static sl_status check_conv_bottoms(const sl_layer *layer, sl_error *err)
{
    if (layer->top_count != layer->bottom_count)
        return sl_layer_fail_invalid(layer, nullptr, "top", err,
                                     "it has %zu bottoms and %zu tops; give one top for each bottom",
                                     layer->bottom_count, layer->top_count);
    const sl_view *x = layer->bottoms;
    for (size_t i = 1; i < layer->bottom_count; i++)
        if (!sl_shape_equal(&x[i].shape, &x[0].shape))
            return sl_layer_fail_invalid(
                layer, nullptr, "bottom", err,
                "its bottoms are %s and %s; for inputs that differ, use one layer each and "
                "share their parameters by name",
                sl_shape_format(&x[0].shape).text, sl_shape_format(&x[i].shape).text);
    return SL_OK;
}

static sl_status request_parameters(sl_layer *layer, const conv_geometry *g, sl_op *op, sl_tensor *bias,
                                    sl_error *err)
{
    const Caffe__ConvolutionParameter *s = layer->settings.convolution_param;
    if (g->spatial_axes > SL_MAX_AXES - 2)
        return sl_layer_fail(layer, s, "axis", err, SL_UNSUPPORTED, "it has %d spatial axes; merge some",
                             g->spatial_axes);
    sl_parameter_request weights = {
        .shape = {2, {op->conv.out_channels, op->conv.channels / op->conv.groups}},
        .channels_last = true,
        .filler = s->weight_filler};
    for (int i = 0; i < g->spatial_axes; i++)
        weights.shape.sizes[weights.shape.axes++] = g->windows[i].kernel;
    SL_TRY(layer->host->add_parameter(layer, weights, &op->in[1], err));
    sl_parameter_request bias_request = {.shape = {1, {g->top.sizes[g->axis]}}, .filler = s->bias_filler};
    return s->bias_term ? layer->host->add_parameter(layer, bias_request, bias, err) : SL_OK;
}

static sl_status lower_conv_variant(sl_layer *layer, conv_variant kind, sl_error *err)
{
    sl_graph *graph = layer->graph;
    conv_geometry g;
    sl_op op = {.kind = kind == TRANSPOSED ? SL_OP_CONV_BACKWARD_DATA : SL_OP_CONV};
    sl_tensor bias = SL_NO_TENSOR, y = SL_NO_TENSOR;
    SL_TRY(check_conv_bottoms(layer, err));
    SL_TRY(read_conv(layer, kind, &g, &op.conv, err));
    SL_TRY(request_parameters(layer, &g, &op, &bias, err));
    SL_TRY(sl_layer_check_size(layer, "its top", &g.top, err));
    if (kind != TRANSPOSED && g.spatial_axes <= 2)
        op.in[2] = bias;
    for (size_t i = 0; i < layer->bottom_count; i++) {
        op.in[0] =
            sl_view_convert_layout(graph, view_as_images(graph, layer->bottoms[i], g.axis), true).tensor;
        if (g.spatial_axes > 2)
            SL_TRY(emit_by_planes(layer, &g, op, &y, err));
        else
            y = sl_graph_emit(graph, op);
        layer->tops[i] = restore_top_shape(graph, bias && !op.in[2] ? sl_emit_bias(graph, y, bias) : y, &g);
    }
    return SL_OK;
}

sl_status sl_lower_convolution(sl_layer *layer, sl_error *err)
{
    return lower_conv_variant(layer, STANDARD, err);
}

sl_status sl_lower_depthwise(sl_layer *layer, sl_error *err)
{
    return lower_conv_variant(layer, DEPTHWISE, err);
}

sl_status sl_lower_deconvolution(sl_layer *layer, sl_error *err)
{
    return lower_conv_variant(layer, TRANSPOSED, err);
}

sl_status sl_lower_im2col(sl_layer *layer, sl_error *err)
{
    conv_geometry g;
    flat_sizes e;
    SL_TRY(read_geometry(layer, false, &g, err));
    SL_TRY(compute_flat_sizes(layer, &g, g.spatial_axes, &e, err));
    int *channels = &g.top.sizes[g.axis];
    size_t planes = sl_shape_count_between(&g.top, 0, g.axis + 1);
    SL_TRY(sl_layer_read_int(layer, nullptr, "its number of channels", (int64_t)e.taps * *channels, 1,
                             INT32_MAX, channels, err));
    SL_TRY(sl_layer_check_size(layer, "its top", &g.top, err));
    sl_tensor sources;
    float *values;
    SL_TRY(layer->host->add_constant(layer, e.taps * e.out, &sources, &values, err));
    for (size_t tap = 0; tap < e.taps; tap++)
        compute_source_indices(&g, g.spatial_axes, tap, e.out, values + tap * e.out);
    layer->tops[0] =
        (sl_view){sl_emit_gather(layer->graph, sl_layer_get_nchw_bottom(layer, 0), planes, e.in, sources),
                  g.top, false};
    return SL_OK;
}
