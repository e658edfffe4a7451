/* The context and helpers for translating one lowered layer into ONNX nodes.
 *
 * Nodes use Caffe's NCHW layout, which is also ONNX's. Settings come from the layer's ops where those hold
 * them, so defaults and validation stay in train/layers. To add a layer type, add an entry to `translators`
 * in net.c. */
#ifndef SL_EXPORT_ONNX_TRANSLATION_H
#define SL_EXPORT_ONNX_TRANSLATION_H

#include "formats/onnx/model.h"
#include "train/model/lowered.h"

/* At most one dimension is dynamic. */
typedef struct sl_shaped_value {
    sl_onnx_value value;
    sl_onnx_dims dims;
} sl_shaped_value;

typedef struct sl_exported_blob {
    const char *name;
    sl_shaped_value array;
    sl_view view;
    bool has_consumer;
} sl_exported_blob;

typedef struct sl_translation {
    sl_onnx *model;
    const sl_net *net;
    sl_shaped_value *initializers; /* By tensor: the parameters and constants already added to the model. */
    sl_shaped_value *results;      /* By tensor, for sl_translate_by_ops(). */

    size_t index;
    sl_layer layer; /* Only its definition, settings and counts are filled in. */
    const sl_op *ops, *end_ops;
    const sl_exported_blob *bottoms;
    sl_exported_blob *tops; /* The translator sets their values. */
} sl_translation;

/* Returns SL_END if the layer needs a fixed batch size. */
typedef sl_status sl_translate_fn(sl_translation *t, sl_error *err);

sl_translate_fn sl_translate_convolution, sl_translate_pooling, sl_translate_spp, sl_translate_lrn;
sl_translate_fn sl_translate_unary, sl_translate_prelu, sl_translate_eltwise, sl_translate_reduction;
sl_translate_fn sl_translate_inner_product, sl_translate_parameter, sl_translate_softmax;
sl_translate_fn sl_translate_batch_norm, sl_translate_scale, sl_translate_bias, sl_translate_normalize;
sl_translate_fn sl_translate_mvn, sl_translate_reshape, sl_translate_permute;
sl_translate_fn sl_translate_concat, sl_translate_slice, sl_translate_crop, sl_translate_tile;
sl_translate_fn sl_translate_embed, sl_translate_batch_reindex, sl_translate_arg_max;
sl_translate_fn sl_translate_detection_output, sl_translate_by_ops;

#define SL_NODE(t, ...) SL_ONNX_NODE((t)->model, __VA_ARGS__)
#define SL_LIST(t, ...) sl_onnx_add_list((t)->model, SL_ONNX_DIMS(__VA_ARGS__))

static inline sl_onnx_value sl_translation_get_bottom(const sl_translation *t, size_t bottom)
{
    return t->bottoms[bottom].array.value;
}

/* Sets the first top to `value`. */
static inline sl_status sl_translation_set_top(sl_translation *t, sl_onnx_value value)
{
    t->tops[0].array.value = value;
    return SL_OK;
}

sl_onnx_dims sl_dims_from_shape(const sl_shape *shape);
bool sl_dims_equal(sl_onnx_dims a, sl_onnx_dims b);
/* The product of the sizes of axes [first, end), which is dynamic if one of them is. */
int64_t sl_dims_count(sl_onnx_dims dims, int first, int end);
/* The axis list [first, end). */
sl_onnx_dims sl_dims_make_range(int first, int end);
/* Appends sizes of 1 until `dims` has `axes` axes. */
sl_onnx_dims sl_dims_pad(sl_onnx_dims dims, int axes);

/* Returns the layer's first op of `kind`, which must exist. */
const sl_op *sl_translation_find_op(const sl_translation *t, sl_op_kind kind);
/* Resolves a possibly negative `axis` of the first bottom. */
int sl_translation_resolve_axis(const sl_translation *t, int axis);

/* Returns the initializer for a parameter blob or constant tensor, with any `dims` of the same element
 * count. */
sl_status sl_translation_get_parameter(sl_translation *t, size_t index, sl_onnx_dims dims,
                                       sl_onnx_value *value, sl_error *err);
sl_onnx_value sl_translation_get_constant(sl_translation *t, sl_tensor tensor, sl_onnx_dims dims);

/* These emit no node for a no-op. */
sl_onnx_value sl_node_reshape(sl_translation *t, sl_shaped_value x, sl_onnx_dims dims);
sl_onnx_value sl_node_linear(sl_translation *t, sl_onnx_value x, float scale, float shift);

sl_onnx_value sl_node_unary(sl_translation *t, sl_onnx_value x, const sl_unary *function);
sl_onnx_value sl_node_cast(sl_translation *t, sl_onnx_value x, sl_onnx_type type);
sl_onnx_value sl_node_transpose(sl_translation *t, sl_onnx_value x, sl_onnx_dims order);
sl_onnx_value sl_node_slice(sl_translation *t, sl_onnx_value x, int axis, int64_t start, int64_t length);
sl_onnx_value sl_node_concat(sl_translation *t, int axis, const sl_onnx_value *inputs, size_t count);
#define SL_NODE_CONCAT(t, axis, ...)                                                                         \
    sl_node_concat(t, axis, (sl_onnx_value[]){__VA_ARGS__}, SL_COUNT(((sl_onnx_value[]){__VA_ARGS__})))
/* Pads the end of each axis of x with `counts` copies of the scalar `pad_value`. */
sl_onnx_value sl_node_pad(sl_translation *t, sl_onnx_value x, sl_onnx_dims counts, sl_onnx_value pad_value);
/* Reduced axes are kept, with size 1. */
sl_onnx_value sl_node_reduce_mean(sl_translation *t, sl_onnx_value x, sl_onnx_dims axes);
sl_onnx_value sl_node_gemm(sl_translation *t, sl_onnx_value a, sl_onnx_value b, sl_onnx_value bias,
                           const sl_matmul *matmul);

#endif
