/* Reading and writing .caffemodel files. */
#include <math.h>
#include <string.h>

#include "common/base/log.h"
#include "formats/caffe/blob.h"
#include "formats/caffe/data_layer.h"
#include "train/model/batch_norm_folding.h"
#include "train/model/internal.h"

#define FINE_TUNING_HINT                                                                                     \
    "to fine-tune, rename the layer in the net, so that it starts from its fillers (--num-classes does "     \
    "that for class scores)"

static sl_status check_blobs(const sl_net_layer *layer, const Caffe__LayerParameter *saved, sl_error *err)
{
    if (saved->n_blobs != layer->use_count)
        return sl_fail(err, SL_INVALID,
                       "the file has %zu blobs where the net has %zu; check bias_term or, %s", saved->n_blobs,
                       layer->use_count, FINE_TUNING_HINT);
    for (size_t i = 0; i < saved->n_blobs; i++) {
        const sl_shape *expected = &layer->uses[i].shape;
        sl_blob_shape actual;
        SL_TRY(sl_blob_read_shape(saved->blobs[i], &actual, err));
        if (sl_blob_check_shape(saved->blobs[i], expected->sizes, expected->axes, err) != SL_OK)
            return sl_fail(err, SL_INVALID, "blob %zu is %s in the file but %s in the net; %s", i,
                           sl_blob_format_shape(actual.sizes, actual.axes).text,
                           sl_shape_format(expected).text, FINE_TUNING_HINT);
    }
    return SL_OK;
}

static sl_status load_layer(const sl_net *net, const sl_net_layer *layer, const Caffe__LayerParameter *saved,
                            sl_error *err)
{
    SL_TRY(check_blobs(layer, saved, err));
    for (size_t i = 0; i < saved->n_blobs; i++) {
        SL_TRY(sl_net_set_weights(net, layer->uses[i].weights, saved->blobs[i], err));
        layer->uses[i].weights->is_loaded = true;
    }
    return SL_OK;
}

/* Sets targets[i] to the net's layer that matches layer i of the file, or leaves it NULL. */
static sl_status match_layers(const sl_net *net, const Caffe__NetParameter *model, sl_arena *arena,
                              const sl_net_layer **targets, sl_error *err)
{
    sl_layer_matcher matcher = {.arena = arena};
    const void **matches = sl_arena_alloc(arena, net->info.layer_count, sizeof *matches);
    if (!matches)
        return sl_fail_memory(err);
    for (size_t i = 0; i < model->n_layer; i++)
        if (model->layer[i]->n_blobs)
            SL_TRY(sl_layer_matcher_add(&matcher, model->layer[i], &targets[i], err));
    for (sl_layer_match_level level = 0; level < SL_MATCH_LEVEL_COUNT; level++)
        for (size_t i = 0; i < net->info.layer_count; i++)
            if (net->layers[i].use_count)
                SL_TRY(sl_layer_matcher_claim(&matcher, net->info.layers[i], level, &matches[i], err));
    for (size_t i = 0; i < net->info.layer_count; i++)
        if (matches[i])
            *(const sl_net_layer **)matches[i] = &net->layers[i];
    return SL_OK;
}

/* Folds only where loading would otherwise fail: the net has a bias instead of the file's BatchNorm. */
static bool needs_folding(const sl_net *net, const sl_net_layer *const *targets,
                          const Caffe__NetParameter *model, size_t index)
{
    return !net->options.backward && targets[index]->use_count == 2 &&
           sl_caffemodel_can_fold_batch_norm(model, index) && !targets[index + 1];
}

static sl_status load_folded(const sl_net *net, const sl_net_layer *layer, const Caffe__NetParameter *model,
                             size_t index, sl_error *err)
{
    sl_arena memory = {0};
    Caffe__LayerParameter folded;
    sl_status status = sl_caffemodel_fold_batch_norm(model, index, &memory, &folded, err);
    if (status == SL_OK)
        status = load_layer(net, layer, &folded, err);
    sl_arena_free(&memory);
    return status;
}

/* Logs nothing if every layer was loaded. */
static sl_status log_loaded_layers(const sl_net *net, const bool *loaded, const char *path, sl_error *err)
{
    enum { MAX_LIST_BYTES = 1500 };
    sl_buffer lists[2] = {0};
    size_t counts[2] = {0};
    sl_status status = SL_OK;
    for (size_t i = 0; i < net->info.layer_count && status == SL_OK; i++) {
        sl_buffer *list = &lists[loaded[i]];
        if (net->layers[i].use_count && (++counts[loaded[i]], list->size < MAX_LIST_BYTES))
            status = sl_buffer_printf(list, err, "%s%s", list->size ? ", " : "",
                                      sl_layer_get_name(net->info.layers[i]));
    }
    for (int from_file = 1; from_file >= 0 && status == SL_OK && counts[0]; from_file--)
        sl_log("%s %s (%zu): %s%s",
               from_file ? "Layers loaded from" : "Randomly initialized layers, with no matching weights in",
               path, counts[from_file], (const char *)lists[from_file].data,
               lists[from_file].size < MAX_LIST_BYTES ? "" : ", ...");
    sl_buffer_free(&lists[0]);
    sl_buffer_free(&lists[1]);
    return status;
}

static sl_status load_layers(const sl_net *net, const Caffe__NetParameter *model, const char *path,
                             sl_arena *arena, sl_error *err)
{
    bool *loaded = sl_arena_alloc(arena, net->info.layer_count, sizeof *loaded);
    const sl_net_layer **targets = sl_arena_alloc(arena, model->n_layer + 1, sizeof *targets);
    if (!loaded || !targets)
        return sl_fail_memory(err);
    SL_TRY(match_layers(net, model, arena, targets, err));
    bool any_loaded = false;
    size_t folded_count = 0;
    for (size_t i = 0; i < model->n_layer; i++) {
        const Caffe__LayerParameter *saved = model->layer[i];
        const sl_net_layer *layer = targets[i];
        if (!layer)
            continue;
        if (layer->definition->retargeted && net->options.backward && check_blobs(layer, saved, err) != SL_OK)
            continue;
        bool should_fold = needs_folding(net, targets, model, i);
        folded_count += should_fold;
        sl_status status =
            should_fold ? load_folded(net, layer, model, i, err) : load_layer(net, layer, saved, err);
        if (status != SL_OK)
            return sl_fail_with_prefix(
                err, status, "%s: layer '%s' (%s)", path, sl_layer_get_name(saved),
                sl_document_get_location(net->document, layer->definition, nullptr).text);
        any_loaded = loaded[layer - net->layers] = true;
    }
    if (!any_loaded && net->first_weights)
        return sl_fail(
            err, SL_INVALID,
            "%s has weights for no layer of %s, such as '%s'; layers are matched by name, so check that "
            "the two files belong together",
            path, sl_document_get_path(net->document), sl_layer_get_name(net->first_weights->info.layer));
    if (folded_count)
        sl_log("BatchNorm layers of %s that were merged into the net's convolutions: %zu", path,
               folded_count);
    return log_loaded_layers(net, loaded, path, err);
}

sl_status sl_net_load_weights_document(sl_net *net, const sl_document *file, sl_error *err)
{
    sl_arena arena = {0};
    sl_status status = load_layers(net, sl_document_get_root(file), sl_document_get_path(file), &arena, err);
    sl_arena_free(&arena);
    return status;
}

sl_status sl_net_load_weights(sl_net *net, const char *path, sl_error *err)
{
    sl_document *file;
    SL_TRY(sl_document_read_binary(path, &caffe__net_parameter__descriptor, &file, err));
    sl_status status = sl_net_load_weights_document(net, file, err);
    sl_document_close(file);
    return status;
}

/* Bilinear upsampling is fixed, so it is often added to a net after training. */
static bool is_bilinear_upsampling(const Caffe__LayerParameter *layer)
{
    const Caffe__FillerParameter *filler =
        layer->convolution_param ? layer->convolution_param->weight_filler : nullptr;
    return sl_layer_has_type(layer, "Deconvolution") && filler && strcmp(filler->type, "bilinear") == 0;
}

sl_status sl_net_require_loaded_weights(const sl_net *net, const char *paths, sl_error *err)
{
    for (const sl_net_weights *weights = net->first_weights; weights; weights = weights->next) {
        const Caffe__LayerParameter *layer = weights->info.layer;
        if (!weights->is_loaded && !is_bilinear_upsampling(layer))
            return sl_fail(err, SL_INVALID,
                           "%s has no weights for layer '%s' (%s); layers are matched by name, so rename or "
                           "remove the layer, or give weights that were trained with it",
                           paths, sl_layer_get_name(layer),
                           sl_document_get_location(net->document, layer, nullptr).text);
    }
    return SL_OK;
}

static sl_status serialize_blob(const sl_net *net, const sl_net_parameter_use *use, sl_arena *arena,
                                Caffe__BlobProto **saved, sl_error *err)
{
    const sl_net_parameter *info = &use->weights->info;
    size_t count = sl_shape_count_elements(&use->shape);
    sl_blob *blob = sl_arena_alloc(arena, 1, sizeof *blob);
    float *values = sl_arena_alloc(arena, count, sizeof *values);
    if (!blob || !values)
        return sl_fail_memory(err);
    SL_TRY(sl_net_download(net, sl_download, &info->shape, info->channels_last, use->weights->values, values,
                           err));
    for (size_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return sl_fail(
                err, SL_DIVERGED,
                "layer '%s' has weights that are not finite, so they were not saved; lower base_lr or "
                "set clip_gradients",
                sl_layer_get_name(info->layer));
    *saved = sl_blob_fill(blob, use->shape.sizes, use->shape.axes, values);
    return SL_OK;
}

/* Omits most layer settings: loading never reads them, and those of data layers contain paths. */
static sl_status serialize_layer(const sl_net *net, const sl_net_layer *layer, sl_arena *arena,
                                 Caffe__LayerParameter **result, sl_error *err)
{
    Caffe__LayerParameter *saved = *result = sl_arena_alloc(arena, 1, sizeof *saved);
    Caffe__BlobProto **blobs = sl_arena_alloc(arena, layer->use_count, sizeof *blobs);
    if (!saved || !blobs)
        return sl_fail_memory(err);
    const Caffe__LayerParameter *definition = layer->definition;
    caffe__layer_parameter__init(saved);
    saved->name = definition->name;
    saved->type = definition->type;
    saved->bottom = definition->bottom;
    saved->n_bottom = definition->n_bottom;
    saved->top = definition->top;
    saved->n_top = definition->n_top;
    saved->batch_norm_param = definition->batch_norm_param;
    saved->blobs = blobs;
    saved->n_blobs = layer->use_count;
    for (size_t i = 0; i < layer->use_count; i++)
        SL_TRY(serialize_blob(net, &layer->uses[i], arena, &blobs[i], err));
    return SL_OK;
}

static sl_status write_caffemodel(const sl_net *net, const Caffe__ModelDescription *description,
                                  const char *path, sl_arena *arena, sl_error *err)
{
    Caffe__NetParameter model = CAFFE__NET_PARAMETER__INIT;
    model.name = net->definition->name;
    model.description = (Caffe__ModelDescription *)description;
    model.n_layer = net->info.layer_count;
    model.layer = sl_arena_alloc(arena, model.n_layer, sizeof *model.layer);
    if (!model.layer)
        return sl_fail_memory(err);
    for (size_t i = 0; i < model.n_layer; i++)
        SL_TRY(serialize_layer(net, &net->layers[i], arena, &model.layer[i], err));
    return sl_message_write(path, &model.base, err);
}

sl_status sl_net_save_weights(const sl_net *net, const Caffe__ModelDescription *description, const char *path,
                              sl_error *err)
{
    sl_arena arena = {0};
    sl_status status = write_caffemodel(net, description, path, &arena, err);
    sl_arena_free(&arena);
    return status;
}
