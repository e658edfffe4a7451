/* Softmax, SoftmaxWithLoss, InfogainLoss and Accuracy: layers over an axis of class scores. */
#include "formats/caffe/blob.h"
#include "formats/caffe/path_resolver.h"
#include "train/layers/loss.h"
#include "train/layers/registry.h"

typedef struct score_blob {
    sl_view view;
    int axis;
    sl_class_scores classes;
    sl_tensor labels; /* Set by emit_with_labels(). */
} score_blob;

static sl_status read_scores(const sl_layer *layer, const void *settings, int axis, score_blob *s,
                             sl_error *err)
{
    SL_TRY(sl_layer_read_axis(layer, settings, axis, &s->axis, err));
    s->view = layer->bottoms[0];
    sl_axis_split split = sl_view_split(layer->graph, &s->view, s->axis, s->axis + 1);
    s->classes = (sl_class_scores){.outer = split.outer, .channels = split.channels, .inner = split.inner};
    return SL_OK;
}

static sl_view emit_softmax(const sl_layer *layer, const score_blob *s)
{
    sl_op op = {.kind = SL_OP_SOFTMAX, .in = {s->view.tensor}, .classes = s->classes};
    return sl_view_emit(layer->graph, s->view, op);
}

/* Completes `op` with the scores and the labels, emits it, and makes its scalar result the first top. */
static sl_status emit_with_labels(sl_layer *layer, score_blob *s, sl_op op, sl_error *err)
{
    SL_TRY(sl_loss_read_labels(layer, &s->classes, &s->labels, err));
    op.in[0] = s->view.tensor;
    op.in[1] = s->labels;
    op.classes = s->classes;
    layer->tops[0] = (sl_view){.tensor = sl_graph_emit(layer->graph, op)};
    return SL_OK;
}

/* 1 for each label that is not ignored. Such labels are never negative. */
static sl_tensor emit_valid_mask(const sl_layer *layer, const score_blob *s)
{
    return sl_loss_emit_valid_mask(layer->graph, s->labels,
                                   s->classes.has_ignored_label ? s->classes.ignored_label : -1);
}

sl_status sl_lower_softmax(sl_layer *layer, sl_error *err)
{
    const Caffe__SoftmaxParameter *settings = layer->settings.softmax_param;
    score_blob s;
    SL_TRY(read_scores(layer, settings, settings->axis, &s, err));
    layer->tops[0] = emit_softmax(layer, &s);
    return SL_OK;
}

/* Shared by the two losses. Their second top is the probabilities. */
static sl_status read_loss_scores(sl_layer *layer, const void *settings, int axis, score_blob *s,
                                  sl_error *err)
{
    const Caffe__LossParameter *loss = layer->settings.loss_param;
    SL_TRY(read_scores(layer, settings, axis, s, err));
    if (layer->top_count > 1)
        layer->tops[1] = emit_softmax(layer, s);
    s->classes.has_ignored_label = loss->has_ignore_label;
    s->classes.ignored_label = loss->ignore_label;
    s->classes.divisor = sl_loss_get_divisor(loss, s->classes.outer * s->classes.inner,
                                             sl_shape_count_between(&s->view.shape, 0, s->axis));
    return SL_OK;
}

sl_status sl_lower_softmax_loss(sl_layer *layer, sl_error *err)
{
    const Caffe__SoftmaxParameter *softmax = layer->settings.softmax_param;
    score_blob s;
    SL_TRY(read_loss_scores(layer, softmax, softmax->axis, &s, err));
    SL_TRY(emit_with_labels(layer, &s, (sl_op){.kind = SL_OP_SOFTMAX_LOSS}, err));
    sl_loss_set_reduction(layer, layer->settings.loss_param, s.axis,
                          s.classes.has_ignored_label ? emit_valid_mask(layer, &s) : SL_NO_TENSOR);
    if (sl_loss_is_normalized_by_size(layer->settings.loss_param))
        layer->tops[0].tensor = sl_loss_rescale_to_valid_rows(layer, layer->tops[0].tensor);
    return SL_OK;
}

static sl_status load_infogain(sl_layer *layer, const char *name, size_t count, sl_tensor *matrix,
                               sl_error *err)
{
    sl_path path;
    sl_document *file;
    float *values;
    SL_TRY(sl_resolve_path(name, SL_FILE, sl_document_get_path(layer->document), &path, err));
    SL_TRY(layer->host->add_constant(layer, count, matrix, &values, err));
    SL_TRY(sl_document_read_binary(path.text, &caffe__blob_proto__descriptor, &file, err));
    sl_status status = sl_blob_read_values(sl_document_get_root(file), values, count, err);
    sl_document_close(file);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", path.text);
}

static sl_status read_infogain(sl_layer *layer, size_t classes, sl_tensor *matrix, sl_error *err)
{
    const Caffe__InfogainLossParameter *settings = layer->settings.infogain_loss_param;
    sl_shape square = {2, {(int)classes, (int)classes}};
    SL_TRY(sl_layer_check_size(layer, "its matrix", &square, err));
    bool has_matrix_bottom = layer->bottom_count > 2;
    if (has_matrix_bottom ? sl_shape_count_elements(&layer->bottoms[2].shape) != classes * classes
                          : !settings->source)
        return sl_layer_fail_invalid(
            layer, nullptr, "bottom", err,
            "give it a matrix of %s, as a third bottom or as infogain_loss_param's source",
            sl_shape_format(&square).text);
    if (has_matrix_bottom) {
        if (settings->source)
            sl_layer_warn(layer, settings, "source", "source has no effect beside a third bottom");
        *matrix = sl_layer_get_nchw_bottom(layer, 2);
        return SL_OK;
    }
    sl_status status = load_infogain(layer, settings->source, classes * classes, matrix, err);
    if (status != SL_OK)
        sl_layer_prefix_error(layer, settings, "source", err);
    return status;
}

/* Emits the gradient explicitly, since through the softmax it would underflow with the probabilities. */
static sl_tensor emit_infogain(sl_graph *graph, sl_tensor x, sl_tensor gains, sl_class_scores classes)
{
    sl_tensor p = sl_graph_emit(graph, (sl_op){.kind = SL_OP_SOFTMAX, .in = {x}, .classes = classes});
    sl_tensor terms = sl_emit_multiply(graph, gains, sl_emit_function(graph, p, SL_NEGATIVE_LOG));
    sl_tensor totals =
        sl_emit_repeat(graph, sl_emit_segment_sums(graph, gains, classes.outer, 1), classes.channels);
    sl_tensor gradients =
        sl_emit_detach(graph, sl_emit_subtract(graph, sl_emit_multiply(graph, p, totals), gains));
    sl_tensor zeros = sl_emit_subtract(graph, x, sl_emit_detach(graph, x));
    return sl_emit_add(graph, sl_emit_detach(graph, terms), sl_emit_multiply(graph, zeros, gradients));
}

sl_status sl_lower_infogain_loss(sl_layer *layer, sl_error *err)
{
    const Caffe__InfogainLossParameter *settings = layer->settings.infogain_loss_param;
    sl_graph *graph = layer->graph;
    score_blob s;
    sl_tensor labels, matrix, valid_mask = SL_NO_TENSOR;
    SL_TRY(read_loss_scores(layer, settings, settings->axis, &s, err));
    SL_TRY(sl_loss_read_labels(layer, &s.classes, &labels, err));
    SL_TRY(read_infogain(layer, s.classes.channels, &matrix, err));
    if (s.classes.has_ignored_label) {
        valid_mask = sl_loss_emit_valid_mask(graph, labels, s.classes.ignored_label);
        labels = sl_emit_power(
            graph, sl_emit_multiply(graph, sl_emit_power(graph, labels, 1, 1, 1), valid_mask), 1, -1, 1);
    }
    sl_permute classes_last = {
        3, {(int)s.classes.outer, (int)s.classes.channels, (int)s.classes.inner}, {0, 2, 1}};
    sl_tensor x = s.view.tensor;
    if (s.classes.inner > 1)
        x = sl_graph_emit(graph, (sl_op){.kind = SL_OP_PERMUTE, .in = {x}, .permute = classes_last});
    sl_class_scores rows = {
        .outer = s.classes.outer * s.classes.inner, .channels = s.classes.channels, .inner = 1};
    sl_tensor terms = emit_infogain(graph, x, sl_emit_gather(graph, matrix, 1, rows.channels, labels), rows);
    sl_loss_set_reduction(layer, layer->settings.loss_param, s.axis, SL_NO_TENSOR);
    sl_loss_emit_normalized(layer, terms, layer->settings.loss_param, s.classes.divisor, rows.outer,
                            valid_mask);
    return SL_OK;
}

static void set_accuracy_reduction(sl_layer *layer, const score_blob *s)
{
    sl_tensor valid_mask = emit_valid_mask(layer, s);
    sl_rows classes = {1, s->classes.channels, 1, .index_count = s->classes.outer * s->classes.inner};
    sl_op by_class = {.kind = SL_OP_SCATTER, .in = {valid_mask, s->labels}, .rows = classes};
    sl_loss_set_weighted_reduction(layer, valid_mask);
    layer->reductions[1] =
        (sl_batch_reduction){SL_REDUCE_WEIGHTED_MEAN, sl_graph_emit(layer->graph, by_class)};
}

sl_status sl_lower_accuracy(sl_layer *layer, sl_error *err)
{
    const Caffe__AccuracyParameter *settings = layer->settings.accuracy_param;
    score_blob s;
    SL_TRY(read_scores(layer, settings, settings->axis, &s, err));
    int classes = (int)s.classes.channels;
    SL_TRY(sl_layer_read_int(layer, settings, "top_k", settings->top_k, 1, classes, &s.classes.top_k, err));
    s.classes.has_ignored_label = settings->has_ignore_label;
    s.classes.ignored_label = settings->ignore_label;
    bool by_class = layer->top_count > 1;
    sl_op op = {.kind = SL_OP_ACCURACY, .out = {SL_NEW_TENSOR, by_class ? SL_NEW_TENSOR : SL_NO_TENSOR}};
    SL_TRY(emit_with_labels(layer, &s, op, err));
    if (by_class)
        layer->tops[1] =
            (sl_view){.tensor = sl_graph_get_last_op(layer->graph)->out[1], .shape = {1, {classes}}};
    set_accuracy_reduction(layer, &s);
    layer->valid_rows = SL_NO_TENSOR;
    return SL_OK;
}
