/* ONNX export: iterates over a net's layers, and translates each into ONNX nodes. */
#include <string.h>

#include "common/base/hash_table.h"
#include "common/base/log.h"
#include "train/export/export.h"
#include "train/export/metadata.h"
#include "train/export/onnx/translation.h"
#include "train/layers/registry.h"
#include "train/model/blobs.h"

/* Input layers and layers that only produce constants need no entry. */
// clang-format off
static const struct {
    const char *type;
    sl_translate_fn *translate;
} translators[] = {
    {"AbsVal",               sl_translate_unary},
    {"ArgMax",               sl_translate_arg_max},
    {"BatchNorm",            sl_translate_batch_norm},
    {"BatchReindex",         sl_translate_batch_reindex},
    {"Bias",                 sl_translate_bias},
    {"BNLL",                 sl_translate_unary},
    {"Clip",                 sl_translate_unary},
    {"Concat",               sl_translate_concat},
    {"Convolution",          sl_translate_convolution},
    {"ConvolutionDepthwise", sl_translate_convolution},
    {"Crop",                 sl_translate_crop},
    {"Deconvolution",        sl_translate_convolution},
    {"DepthwiseConvolution", sl_translate_convolution},
    {"DetectionOutput",      sl_translate_detection_output},
    {"Dropout",              sl_translate_reshape},
    {"Eltwise",              sl_translate_eltwise},
    {"ELU",                  sl_translate_unary},
    {"Embed",                sl_translate_embed},
    {"Exp",                  sl_translate_unary},
    {"Flatten",              sl_translate_reshape},
    {"Im2col",               sl_translate_by_ops},
    {"InnerProduct",         sl_translate_inner_product},
    {"Log",                  sl_translate_unary},
    {"LRN",                  sl_translate_lrn},
    {"LSTM",                 sl_translate_by_ops},
    {"LSTMUnit",             sl_translate_by_ops},
    {"MVN",                  sl_translate_mvn},
    {"Normalize",            sl_translate_normalize},
    {"Parameter",            sl_translate_parameter},
    {"Permute",              sl_translate_permute},
    {"Pooling",              sl_translate_pooling},
    {"Power",                sl_translate_unary},
    {"PReLU",                sl_translate_prelu},
    {"Reduction",            sl_translate_reduction},
    {"ReLU",                 sl_translate_unary},
    {"ReLU6",                sl_translate_unary},
    {"Reshape",              sl_translate_reshape},
    {"RNN",                  sl_translate_by_ops},
    {"Scale",                sl_translate_scale},
    {"Sigmoid",              sl_translate_unary},
    {"Slice",                sl_translate_slice},
    {"Softmax",              sl_translate_softmax},
    {"Split",                sl_translate_reshape},
    {"SPP",                  sl_translate_spp},
    {"Swish",                sl_translate_unary},
    {"TanH",                 sl_translate_unary},
    {"Threshold",            sl_translate_unary},
    {"Tile",                 sl_translate_tile},
};
// clang-format on

typedef struct exporter {
    const sl_deployment *deployment;
    sl_onnx_options options;
    /* The same net with batch size + 1, which reveals the dynamic dimensions. NULL for a fixed batch size. */
    const sl_net *probe_net;
    int batch;
    sl_onnx model;
    sl_arena arena;
    sl_translation t;
    sl_exported_blob *blobs; /* By top. */
    size_t blob_count;
    sl_string_map blobs_by_name;
} exporter;

/* Returns SL_END unless at most one dimension is dynamic, and proportional to the batch size. */
static sl_status infer_dims(const exporter *e, size_t top, sl_onnx_dims *dims)
{
    sl_shape shape = sl_lowered_get_top(e->t.net, top).shape;
    sl_shape probe_shape = e->probe_net ? sl_lowered_get_top(e->probe_net, top).shape : shape;
    *dims = sl_dims_from_shape(&shape);
    for (int axis = 0, varying = 0; axis < shape.axes; axis++) {
        if (shape.sizes[axis] == probe_shape.sizes[axis])
            continue;
        if (varying++ ||
            (int64_t)probe_shape.sizes[axis] * e->batch != (int64_t)shape.sizes[axis] * (e->batch + 1))
            return SL_END;
        dims->sizes[axis] = SL_ONNX_DYNAMIC_DIM;
    }
    return SL_OK;
}

/* Returns SL_END if a parameter shape of the layer depends on the batch size. */
static sl_status check_parameters(const exporter *e)
{
    sl_view parameter;
    for (size_t i = 0; e->probe_net && (parameter = sl_lowered_get_parameter(e->t.net, e->t.index, i)).tensor;
         i++) {
        sl_shape probe_shape = sl_lowered_get_parameter(e->probe_net, e->t.index, i).shape;
        if (!sl_shape_equal(&parameter.shape, &probe_shape))
            return SL_END;
    }
    return SL_OK;
}

/* Returns the symbolic name of a blob's dynamic dimension, if that equals the batch size and not a
 * multiple. */
static const char *get_dim_symbol(const exporter *e, const sl_exported_blob *blob)
{
    for (int axis = 0; axis < blob->array.dims.axes; axis++)
        if (blob->array.dims.sizes[axis] == SL_ONNX_DYNAMIC_DIM && blob->view.shape.sizes[axis] == e->batch)
            return "batch";
    return nullptr;
}

static sl_status emit_input_normalization(exporter *e, sl_onnx_value *x, sl_error *err)
{
    sl_mean mean;
    SL_TRY(sl_export_get_input_mean(e->deployment, &e->arena, &mean, err));
    sl_onnx_dims dims = SL_ONNX_DIMS(mean.channels, mean.height, mean.width);
    *x = SL_NODE(&e->t, "Sub", *x, sl_onnx_add_floats(&e->model, dims, mean.values));
    *x = sl_node_linear(&e->t, *x, e->deployment->transform.geometry_settings.transform->scale, 0);
    return SL_OK;
}

/* Sets the values of the tops that are inputs or constants, and counts them. */
static sl_status add_sources(exporter *e, bool is_input_layer, size_t *count, sl_error *err)
{
    sl_translation *t = &e->t;
    *count = 0;
    for (sl_exported_blob *top = t->tops; top < t->tops + t->layer.top_count; top++) {
        bool constant = sl_lowered_get_constant(t->net, top->view.tensor);
        if (constant && sl_dims_count(top->array.dims, 0, SL_MAX_AXES) == SL_ONNX_DYNAMIC_DIM)
            return SL_END;
        if (constant)
            top->array.value = sl_translation_get_constant(t, top->view.tensor, top->array.dims);
        else if (is_input_layer)
            top->array.value =
                sl_onnx_add_input(t->model, top->name, top->array.dims, get_dim_symbol(e, top));
        if (is_input_layer && !constant && e->options.include_preprocessing)
            SL_TRY(emit_input_normalization(e, &top->array.value, err));
        top->has_consumer = is_input_layer; /* An unused input is not a graph output either. */
        *count += constant || is_input_layer;
    }
    return SL_OK;
}

static sl_status connect_blobs(exporter *e, sl_error *err)
{
    sl_translation *t = &e->t;
    sl_exported_blob *bottoms;
    SL_LAYER_ALLOC(&t->layer, bottoms, t->layer.bottom_count, err);
    for (size_t i = 0; i < t->layer.bottom_count; i++) {
        sl_exported_blob *blob = sl_string_map_get(&e->blobs_by_name, t->layer.definition->bottom[i]);
        blob->has_consumer = true;
        bottoms[i] = *blob;
    }
    t->bottoms = bottoms;
    t->tops = &e->blobs[e->blob_count];
    for (sl_exported_blob *top = t->tops; top < t->tops + t->layer.top_count; top++, e->blob_count++) {
        top->name = sl_net_get_top(t->net, e->blob_count).name;
        top->view = sl_lowered_get_top(t->net, e->blob_count);
        SL_TRY(infer_dims(e, e->blob_count, &top->array.dims));
        SL_TRY(sl_string_map_put(&e->blobs_by_name, &e->arena, top->name, top, err));
    }
    return SL_OK;
}

/* Sets t->ops and t->end_ops to the ops of the current layer. */
static sl_status advance_to_layer_ops(sl_translation *t, sl_error *err)
{
    const sl_graph *graph = sl_lowered_get_graph(t->net);
    t->ops = t->end_ops;
    for (; t->end_ops < graph->ops + graph->op_count && t->end_ops->layer == (int)t->index; t->end_ops++)
        if (t->end_ops->kind == SL_OP_DROPOUT || t->end_ops->kind == SL_OP_STOCHASTIC_POOL)
            return sl_layer_fail(
                &t->layer, nullptr, "phase", err, SL_UNSUPPORTED,
                "in phase TRAIN it draws random numbers, which ONNX cannot repeat; remove its phase");
    return SL_OK;
}

static sl_status add_layer(exporter *e, const Caffe__LayerParameter *definition, sl_error *err)
{
    sl_translation *t = &e->t;
    t->layer = (sl_layer){.document = e->deployment->options.source.document,
                          .definition = definition,
                          .quiet = true,
                          .memory = &e->arena};
    e->model.scope = sl_layer_get_name(definition);
    const sl_layer_type *type;
    size_t sources;
    SL_TRY(sl_layer_prepare(&t->layer, &e->arena, &type, err));
    SL_TRY(advance_to_layer_ops(t, err));
    SL_TRY(connect_blobs(e, err));
    SL_TRY(check_parameters(e));
    SL_TRY(add_sources(e, type->is_input, &sources, err));
    if (sources == t->layer.top_count)
        return SL_OK;
    for (size_t i = 0; i < SL_COUNT(translators); i++)
        if (strcmp(type->name, translators[i].type) == 0)
            return translators[i].translate(t, err);
    return sl_layer_fail(&t->layer, nullptr, "type", err, SL_UNSUPPORTED,
                         "%s cannot be exported to ONNX; do its work outside the net, or export a .prototxt",
                         type->name);
}

/* The graph outputs are the blobs that no layer reads, starting with the primary output. */
static sl_status add_outputs(exporter *e, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(e->t.net);
    const sl_exported_blob *first =
        info->output_count ? sl_string_map_get(&e->blobs_by_name, info->outputs[e->deployment->output].name)
                           : nullptr;
    size_t count = 0;
    for (int later = 0; later < 2; later++) {
        for (const sl_exported_blob *blob = e->blobs; blob < e->blobs + e->blob_count; blob++) {
            if (blob->has_consumer || later == (blob == first))
                continue;
            sl_onnx_add_output(&e->model, blob->array.value, blob->name, blob->array.dims,
                               get_dim_symbol(e, blob));
            count++;
        }
    }
    return count ? SL_OK
                 : sl_fail(
                       err, SL_INVALID,
                       "%s: without its losses the net computes nothing; add a layer whose top is the result",
                       sl_document_get_path(e->deployment->options.source.document));
}

static sl_status add_metadata(exporter *e, sl_error *err)
{
    sl_export_metadata metadata;
    SL_TRY(sl_export_metadata_build(
        e->deployment, (sl_export_metadata_options){.net_normalizes = e->options.include_preprocessing},
        &e->arena, &metadata, err));
    for (size_t i = 0; i < metadata.count; i++)
        sl_onnx_add_metadata(&e->model, metadata.entries[i].key, metadata.entries[i].json);
    return SL_OK;
}

static sl_status write_net(exporter *e, const char *path, sl_error *err)
{
    const sl_net *net = e->deployment->net;
    const sl_net_info *info = sl_net_get_info(net);
    const sl_graph *graph = sl_lowered_get_graph(net);
    sl_translation *t = &e->t;
    *t = (sl_translation){.model = &e->model, .net = net, .end_ops = graph->ops};
    t->initializers = sl_arena_alloc(&e->arena, graph->tensor_count, sizeof *t->initializers);
    t->results = sl_arena_alloc(&e->arena, graph->tensor_count, sizeof *t->results);
    e->blobs = sl_arena_alloc(&e->arena, sl_net_get_top_count(net), sizeof *e->blobs);
    if (!t->initializers || !t->results || !e->blobs)
        return sl_fail_memory(err);
    for (; t->index < info->layer_count; t->index++)
        SL_TRY(add_layer(e, info->layers[t->index], err));
    SL_TRY(add_outputs(e, err));
    SL_TRY(add_metadata(e, err));
    return sl_onnx_write(&e->model, info->name, path, err);
}

/* Returns SL_END, with a message that names the layer, if the batch axis cannot be dynamic. */
static sl_status try_export(exporter e, const char *path, sl_error *err)
{
    sl_status status = write_net(&e, path, err);
    if (status == SL_END)
        status =
            sl_layer_fail(&e.t.layer, nullptr, nullptr, err, SL_END, "it depends on the size of the batch");
    sl_onnx_free(&e.model);
    sl_arena_free(&e.arena);
    return status;
}

static sl_status try_export_dynamic_batch(sl_deployment *deployment, exporter e, const char *path,
                                          sl_error *err)
{
    sl_net *probe_net;
    sl_status status = sl_deployment_open_net(deployment, e.batch + 1, &probe_net, err);
    if (status != SL_OK)
        return status == SL_NO_MEMORY ? status : SL_END;
    e.probe_net = probe_net;
    status = try_export(e, path, err);
    sl_net_close(probe_net);
    return status;
}

sl_status sl_export_onnx(sl_deployment *deployment, sl_onnx_options options, const char *path, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(deployment->net);
    if (options.include_preprocessing && !deployment->has_image_input)
        return sl_fail(err, SL_INVALID, "%s: --pixels needs a net with one input, of images; remove it",
                       sl_document_get_path(deployment->options.source.document));
    if (info->is_stateful)
        sl_log("Recurrent layers will start each run from zeros; set expose_hidden to carry their state");
    exporter e = {.deployment = deployment, .options = options};
    e.batch = info->input_count && info->inputs->shape.axes ? info->inputs->shape.sizes[0] : 0;
    if (options.fixed_batch || e.batch == 0 || e.batch == INT32_MAX)
        return try_export(e, path, err);
    sl_status status = try_export_dynamic_batch(deployment, e, path, err);
    if (status != SL_END)
        return status;
    sl_log("The batch is fixed at %d. For any other: %s", e.batch, err->message);
    return try_export(e, path, err);
}
