/* ONNX translation of DetectionOutput, with the row format of SL_OP_DETECT. ONNX's NonMaxSuppression has
 * neither top_k nor keep_top_k and returns a variable-length list, so the other nodes use a fixed-size
 * candidate table. */
#include <math.h>

#include "train/export/onnx/translation.h"

/* For each image, the top `per_class` priors of each of the `classes` non-background classes. */
typedef struct candidates {
    int64_t batch, classes, per_class, count;
    sl_onnx_value labels; /* [classes][1] integers */
    sl_onnx_value scores; /* [batch][classes][per_class] */
    sl_onnx_value boxes;  /* [batch][classes][per_class][4] */
} candidates;

static sl_onnx_value emit_reshape(sl_translation *t, sl_onnx_value x, sl_onnx_dims dims)
{
    return SL_NODE(t, "Reshape", x, sl_onnx_add_list(t->model, dims));
}

static sl_onnx_value emit_min_corner(sl_translation *t, sl_onnx_value boxes)
{
    return sl_node_slice(t, boxes, -1, 0, 2);
}

static sl_onnx_value emit_max_corner(sl_translation *t, sl_onnx_value boxes)
{
    return sl_node_slice(t, boxes, -1, 2, 2);
}

/* For each image, gathers the rows of `table` at `indices`. */
static sl_onnx_value emit_batched_gather(sl_translation *t, sl_onnx_value table, sl_onnx_value indices)
{
    indices = SL_NODE(t, "Unsqueeze", indices, SL_LIST(t, -1));
    return sl_onnx_set_integer(t->model, SL_NODE(t, "GatherND", table, indices), "batch_dims", 1);
}

static sl_onnx_value emit_expand_like(sl_translation *t, sl_onnx_value x, sl_onnx_value like)
{
    return SL_NODE(t, "Expand", x, SL_NODE(t, "Shape", like));
}

/* As sl_box_decode(). Returns [batch][priors][1 or classes][4]. */
static sl_onnx_value emit_decode_boxes(sl_translation *t, const sl_heads *heads, int64_t batch)
{
    sl_onnx_value offsets =
        sl_node_reshape(t, t->bottoms[0].array,
                        SL_ONNX_DIMS(batch, heads->priors, heads->shared_offsets ? 1 : heads->classes, 4));
    sl_onnx_value priors_and_variances =
        sl_node_reshape(t, t->bottoms[2].array, SL_ONNX_DIMS(2, heads->priors, 1, 4));
    sl_onnx_value priors = sl_node_slice(t, priors_and_variances, 0, 0, 1), low = emit_min_corner(t, priors);
    if (!heads->variance_in_offsets)
        offsets = SL_NODE(t, "Mul", offsets, sl_node_slice(t, priors_and_variances, 0, 1, 1));
    if (heads->code == SL_CODE_CORNER)
        return SL_NODE(t, "Add", priors, offsets);
    sl_onnx_value size = SL_NODE(t, "Sub", emit_max_corner(t, priors), low);
    if (heads->code == SL_CODE_CORNER_SIZE)
        return SL_NODE(t, "Add", priors, SL_NODE(t, "Mul", offsets, SL_NODE_CONCAT(t, -1, size, size)));
    sl_onnx_value half = sl_node_linear(t, size, 0.5f, 0);
    sl_onnx_value center = SL_NODE(t, "Add", low, SL_NODE(t, "Mul", emit_min_corner(t, offsets), size));
    center = SL_NODE(t, "Add", center, half);
    half = SL_NODE(t, "Mul", SL_NODE(t, "Exp", emit_max_corner(t, offsets)), half);
    low = SL_NODE(t, "Sub", center, half);
    return SL_NODE_CONCAT(t, -1, low, SL_NODE(t, "Add", center, half));
}

static sl_status emit_candidates(sl_translation *t, const sl_detect *d, candidates *c, sl_error *err)
{
    const sl_heads *heads = &d->heads;
    int64_t *labels;
    SL_LAYER_ALLOC(&t->layer, labels, heads->classes, err);
    *c = (candidates){.batch = t->bottoms->array.dims.sizes[0]};
    for (int label = 0; label < heads->classes; label++)
        if (label != heads->background)
            labels[c->classes++] = label;
    if (!c->classes)
        return sl_layer_fail(&t->layer, nullptr, nullptr, err, SL_UNSUPPORTED,
                             "its only class is the background; set background_label_id to -1");
    c->per_class = d->nms.top_k < 0 ? heads->priors : SL_MIN(d->nms.top_k, heads->priors);
    c->count = c->classes * c->per_class;
    c->labels = sl_onnx_add_integers(t->model, SL_ONNX_DIMS(c->classes, 1), labels);

    sl_onnx_value scores =
        sl_node_reshape(t, t->bottoms[1].array, SL_ONNX_DIMS(c->batch, heads->priors, heads->classes));
    scores = sl_node_transpose(t, scores, SL_ONNX_DIMS(0, 2, 1));
    scores = SL_NODE(t, "Gather", scores, sl_onnx_add_integers(t->model, SL_ONNX_DIMS(c->classes), labels));
    c->scores =
        SL_NODE(t, "TopK", sl_onnx_set_integer(t->model, scores, "axis", 1), SL_LIST(t, c->per_class));
    sl_onnx_value indices = sl_onnx_add_second_result(t->model);
    if (!heads->shared_offsets)
        indices = SL_NODE(t, "Add", SL_NODE(t, "Mul", indices, sl_onnx_add_integer(t->model, heads->classes)),
                          c->labels);
    c->boxes = emit_batched_gather(
        t, emit_reshape(t, emit_decode_boxes(t, heads, c->batch), SL_ONNX_DIMS(0, -1, 4)), indices);
    return SL_OK;
}

/* Returns the candidates' scores as [batch][count], with -infinity for those that NMS suppresses. */
static sl_onnx_value emit_nms(sl_translation *t, const sl_detect *d, const candidates *c)
{
    /* ONNX would swap the corners of an inverted box; we treat it as empty. */
    sl_onnx_value low = emit_min_corner(t, c->boxes),
                  high = SL_NODE(t, "Max", low, emit_max_corner(t, c->boxes));
    sl_onnx_value boxes =
        emit_reshape(t, SL_NODE_CONCAT(t, -1, low, high), SL_ONNX_DIMS(-1, c->per_class, 4));
    sl_onnx_value scores = emit_reshape(t, c->scores, SL_ONNX_DIMS(-1, 1, c->per_class));
    sl_onnx_value selected = SL_NODE(
        t, "NonMaxSuppression", boxes, scores, SL_LIST(t, c->per_class),
        sl_onnx_add_float(t->model, SL_MIN(d->nms.threshold, 1)),
        d->score_threshold > -INFINITY ? sl_onnx_add_float(t->model, d->score_threshold) : SL_ONNX_NONE);
    sl_onnx_value negative_infinity = emit_expand_like(t, sl_onnx_add_float(t->model, -INFINITY), scores);
    scores = SL_NODE(t, "ScatterND", negative_infinity, selected, SL_NODE(t, "GatherND", scores, selected));
    return emit_reshape(t, scores, SL_ONNX_DIMS(-1, c->count));
}

/* Returns the indices of the top detections after NMS, as [batch][keep_top_k]. Ascending indices order them
 * by label and then by descending score. Unused entries are c->count. */
static sl_onnx_value emit_keep_top_k(sl_translation *t, sl_onnx_value scores, const candidates *c,
                                     int64_t keep_top_k)
{
    sl_onnx_value count = SL_LIST(t, SL_MIN(keep_top_k, c->count)),
                  unused = sl_onnx_add_integer(t->model, c->count);
    scores = SL_NODE(t, "TopK", scores, count);
    sl_onnx_value indices = sl_onnx_add_second_result(t->model);
    indices = SL_NODE(t, "Where", SL_NODE(t, "Greater", scores, sl_onnx_add_float(t->model, -INFINITY)),
                      indices, unused);
    indices = sl_onnx_set_integer(t->model, SL_NODE(t, "TopK", indices, count), "largest", 0);
    sl_onnx_add_second_result(t->model); /* TopK requires both outputs. */
    return sl_node_pad(t, indices, SL_ONNX_DIMS(0, SL_MAX(keep_top_k - c->count, 0)), unused);
}

/* Each candidate's label, score and corners, and then a row of -1. */
static sl_onnx_value emit_candidate_table(sl_translation *t, const candidates *c)
{
    sl_onnx_dims column = SL_ONNX_DIMS(c->batch, c->count, 1);
    sl_onnx_value labels =
        emit_reshape(t, emit_expand_like(t, sl_node_cast(t, c->labels, SL_ONNX_FLOAT), c->scores), column);
    sl_onnx_value scores = emit_reshape(t, c->scores, column);
    sl_onnx_value table =
        SL_NODE_CONCAT(t, -1, labels, scores, emit_reshape(t, c->boxes, SL_ONNX_DIMS(c->batch, c->count, 4)));
    return sl_node_pad(t, table, SL_ONNX_DIMS(0, 1, 0), sl_onnx_add_float(t->model, -1));
}

/* Prepends the image index to each row. */
static sl_onnx_value emit_image_ids(sl_translation *t, sl_onnx_value rows, int64_t keep_top_k)
{
    sl_onnx_value zero = sl_onnx_add_integer(t->model, 0),
                  batch = SL_NODE(t, "Gather", SL_NODE(t, "Shape", rows), zero);
    sl_onnx_value images =
        sl_node_cast(t, SL_NODE(t, "Range", zero, batch, sl_onnx_add_integer(t->model, 1)), SL_ONNX_FLOAT);
    images = emit_reshape(t, images, SL_ONNX_DIMS(-1, 1, 1));
    return SL_NODE_CONCAT(t, -1, SL_NODE(t, "Expand", images, SL_LIST(t, 1, keep_top_k, 1)), rows);
}

sl_status sl_translate_detection_output(sl_translation *t, sl_error *err)
{
    const sl_detect *d = &sl_translation_find_op(t, SL_OP_DETECT)->detect;
    if (d->nms.eta < 1 && d->nms.threshold > 0.5f)
        return sl_layer_fail(&t->layer, t->layer.settings.detection_output_param->nms_param, "eta", err,
                             SL_UNSUPPORTED,
                             "ONNX's suppression has a fixed threshold; remove eta, or export a .prototxt");
    candidates c;
    SL_TRY(emit_candidates(t, d, &c, err));
    sl_onnx_value indices = emit_keep_top_k(t, emit_nms(t, d, &c), &c, d->keep_top_k);
    sl_onnx_value rows =
        emit_image_ids(t, emit_batched_gather(t, emit_candidate_table(t, &c), indices), d->keep_top_k);
    return sl_translation_set_top(t, emit_reshape(t, rows, t->tops->array.dims));
}
