/* Parameter blobs: ownership, weight sharing and offsets in the flat buffers. */
#include <math.h>
#include <stdlib.h>

#include "formats/caffe/blob.h"
#include "train/layers/filler.h"
#include "train/model/internal.h"

/* In floats: one cache line, and the widest vector. */
enum { PARAMETER_ALIGNMENT = 16 };

static const Caffe__ParamSpec default_spec = CAFFE__PARAM_SPEC__INIT;

static sl_net_layer *get_net_layer(const sl_layer *layer)
{
    return &((sl_net *)layer->net)->layers[layer->graph->layer];
}

static const sl_net_layer *get_shared_layer(const sl_layer *layer)
{
    return get_net_layer(layer)->shared_layer;
}

/* Name-only matching is deferred until a layer requests parameters, so that a layer without any cannot claim
 * another's match. */
sl_status sl_net_match_shared_layers(sl_net *net, sl_error *err)
{
    const sl_net *share = net->options.share;
    net->shared_layer_matcher.arena = &net->arena;
    if (!share)
        return SL_OK;
    for (size_t i = 0; i < share->info.layer_count; i++)
        if (share->layers[i].use_count)
            SL_TRY(sl_layer_matcher_add(&net->shared_layer_matcher, share->info.layers[i], &share->layers[i],
                                        err));
    for (sl_layer_match_level level = 0; level < SL_MATCH_NAME; level++)
        for (size_t i = 0; i < net->info.layer_count; i++)
            SL_TRY(sl_layer_matcher_claim(&net->shared_layer_matcher, net->info.layers[i], level,
                                          &net->layers[i].shared_layer, err));
    return SL_OK;
}

/* Called when a layer requests its first parameter. */
static sl_status register_parameter_layer(sl_layer *layer, sl_error *err)
{
    sl_net *net = layer->net;
    sl_net_layer *net_layer = get_net_layer(layer);
    const char *name = sl_layer_get_name(layer->definition);
    const sl_net_layer *earlier = sl_string_map_get(&net->layers_by_name, name);
    net_layer->duplicate_index = earlier ? earlier->duplicate_index + 1 : 0;
    if (earlier && !net->warned_duplicate_name)
        sl_layer_warn(layer, nullptr, "name",
                      "an earlier layer with parameters has this name; each keeps its own weights, but stock "
                      "Caffe could not load them");
    net->warned_duplicate_name |= earlier != nullptr;
    SL_TRY(sl_layer_matcher_claim(&net->shared_layer_matcher, layer->definition, SL_MATCH_NAME,
                                  &net_layer->shared_layer, err));
    return sl_string_map_put(&net->layers_by_name, &net->arena, name, net_layer, err);
}

static sl_status append_weights(sl_net *net, sl_net_weights content, sl_net_weights **weights, sl_error *err)
{
    SL_NET_ALLOC(net, *weights, 1, err);
    **weights = content;
    (*weights)->tensor = sl_graph_add_tensor(&net->graph, sl_shape_count_elements(&content.info.shape));
    (*weights)->next = nullptr;
    *(net->last_weights ? &net->last_weights->next : &net->first_weights) = *weights;
    net->last_weights = *weights;
    return SL_OK;
}

static size_t get_aligned_count(const sl_shape *shape)
{
    return SL_ROUND_UP(sl_shape_count_elements(shape), PARAMETER_ALIGNMENT);
}

static sl_status create_weights(sl_layer *layer, const sl_parameter_request *request,
                                sl_net_weights **weights, sl_error *err)
{
    sl_net *net = layer->net;
    net->info.flat_count += get_aligned_count(&request->shape);
    if (net->info.flat_count > SL_MAX_TENSOR_VALUES)
        return sl_layer_fail_invalid(layer, nullptr, nullptr, err,
                                     "it takes the net past %d parameters; make the layers smaller",
                                     SL_MAX_TENSOR_VALUES);
    net->info.parameter_count++;
    float multiplier = request->statistic ? 0 : 1;
    sl_net_parameter info = {layer->definition, request->shape, request->channels_last, 0,
                             multiplier,        multiplier};
    sl_net_weights initial = {.info = info,
                              .request = *request,
                              .index = get_net_layer(layer)->use_count,
                              .duplicate_index = get_net_layer(layer)->duplicate_index};
    return append_weights(net, initial, weights, err);
}

static sl_status fail_blob_count(const sl_layer *layer, const sl_net_layer *shared_layer, sl_error *err)
{
    return sl_layer_fail_invalid(
        layer, nullptr, nullptr, err,
        "the training net's layer of this name has %zu parameter blobs, unlike this one; make "
        "the two alike, or rename one",
        shared_layer->use_count);
}

static sl_status share_weights(sl_layer *layer, const sl_net_layer *shared_layer,
                               const sl_parameter_request *request, sl_net_weights **weights, sl_error *err)
{
    size_t index = get_net_layer(layer)->use_count;
    if (index >= shared_layer->use_count)
        return fail_blob_count(layer, shared_layer, err);
    const sl_net_parameter_use *use = &shared_layer->uses[index];
    if (!sl_shape_equal(&use->shape, &request->shape) ||
        use->weights->request.statistic != request->statistic)
        return sl_layer_fail_invalid(
            layer, nullptr, nullptr, err,
            "its blob %zu is %s, and cannot share the training net's, which is %s; give both "
            "nets the same layer and image size, or rename one layer",
            index, sl_shape_format(&request->shape).text, sl_shape_format(&use->shape).text);
    sl_net_weights copy = *use->weights;
    copy.is_shared = true;
    copy.info.layer = layer->definition;
    return append_weights(layer->net, copy, weights, err);
}

static sl_status check_sharing(const sl_layer *layer, const Caffe__ParamSpec *spec,
                               const sl_parameter_request *request, const sl_net_weights *weights,
                               sl_error *err)
{
    const sl_shape *shape = &weights->info.shape;
    const char *owner = sl_layer_get_name(weights->info.layer);
    if (request->statistic != weights->request.statistic)
        return sl_layer_fail_invalid(
            layer, spec, "name", err,
            "'%s' cannot be both running statistics and trained weights; rename it here or in "
            "layer '%s'",
            spec->name, owner);
    bool permissive = spec->share_mode == CAFFE__PARAM_SPEC__DIM_CHECK_MODE__PERMISSIVE;
    if (permissive ? sl_shape_count_elements(shape) != sl_shape_count_elements(&request->shape)
                   : !sl_shape_equal(shape, &request->shape))
        return sl_layer_fail_invalid(
            layer, spec, "name", err, "'%s' is %s here but %s in layer '%s'; make them alike, or rename one",
            spec->name, sl_shape_format(&request->shape).text, sl_shape_format(shape).text, owner);
    return SL_OK;
}

/* Any layer that shares the parameter may set a multiplier, and those that do must agree. */
static sl_status set_multiplier(const sl_layer *layer, const Caffe__ParamSpec *spec, const char *field,
                                float value, float *multiplier, bool *is_set, sl_error *err)
{
    if (!isfinite(value))
        return sl_layer_fail_invalid(layer, spec, field, err, "%s is %g; give a finite value", field, value);
    if (*is_set && value != *multiplier)
        return sl_layer_fail_invalid(
            layer, spec, field, err,
            "%s is %g, but an earlier layer gives the shared '%s' %g; make them equal", field, value,
            spec->name, *multiplier);
    *multiplier = value;
    *is_set = true;
    return SL_OK;
}

static sl_status apply_spec(const sl_layer *layer, const Caffe__ParamSpec *spec, sl_net_weights *weights,
                            sl_error *err)
{
    sl_net *net = layer->net;
    sl_net_parameter *info = &weights->info;
    if (weights->request.statistic && spec->has_lr_mult && spec->lr_mult != 0 && !net->warned_statistics_lr) {
        sl_layer_warn(layer, spec, "lr_mult", "lr_mult has no effect on running statistics, here or later");
        net->warned_statistics_lr = true;
    }
    if (weights->request.statistic || weights->is_shared)
        return SL_OK;
    if (spec->has_lr_mult)
        SL_TRY(set_multiplier(layer, spec, "lr_mult", spec->lr_mult, &info->lr_mult, &weights->has_lr_mult,
                              err));
    if (spec->has_decay_mult)
        SL_TRY(set_multiplier(layer, spec, "decay_mult", spec->decay_mult, &info->decay_mult,
                              &weights->has_decay_mult, err));
    return SL_OK;
}

static sl_status find_weights(sl_layer *layer, const Caffe__ParamSpec *spec,
                              const sl_parameter_request *request, sl_net_weights **weights, sl_error *err)
{
    sl_net *net = layer->net;
    const sl_net_layer *shared_layer = get_shared_layer(layer);
    bool named = spec->name && *spec->name;
    *weights = named && !shared_layer ? sl_string_map_get(&net->weights_by_name, spec->name) : nullptr;
    if (*weights)
        return check_sharing(layer, spec, request, *weights, err);
    SL_TRY(shared_layer ? share_weights(layer, shared_layer, request, weights, err)
                        : create_weights(layer, request, weights, err));
    return named ? sl_string_map_put(&net->weights_by_name, &net->arena, spec->name, *weights, err) : SL_OK;
}

sl_status sl_net_add_parameter(sl_layer *layer, sl_parameter_request request, sl_tensor *tensor,
                               sl_error *err)
{
    sl_net_layer *net_layer = get_net_layer(layer);
    size_t index = net_layer->use_count;
    const Caffe__ParamSpec *spec =
        index < layer->definition->n_param ? layer->definition->param[index] : &default_spec;
    SL_TRY(sl_layer_check_size(layer, "a parameter blob", &request.shape, err));
    SL_TRY(sl_filler_check(layer, &request, err));
    if (index == 0)
        SL_TRY(register_parameter_layer(layer, err));
    sl_net_weights *weights;
    SL_TRY(find_weights(layer, spec, &request, &weights, err));
    SL_TRY(apply_spec(layer, spec, weights, err));
    SL_TRY(SL_RESERVE(net_layer->uses, net_layer->use_capacity, index + 1, err));
    net_layer->uses[net_layer->use_count++] = (sl_net_parameter_use){weights, request.shape};

    sl_view view = {weights->tensor, weights->info.shape, weights->info.channels_last};
    if (!sl_shape_equal(&view.shape, &request.shape)) {
        view = sl_view_convert_layout(layer->graph, view, false);
        view.shape = request.shape;
    }
    *tensor = sl_view_convert_layout(layer->graph, view, request.channels_last).tensor;
    return SL_OK;
}

static sl_status check_inline_blobs(const sl_layer *layer, const sl_net_layer *net_layer, sl_error *err)
{
    const Caffe__LayerParameter *definition = layer->definition;
    if (definition->n_blobs && definition->n_blobs != net_layer->use_count)
        return sl_layer_fail_invalid(layer, nullptr, "blobs", err,
                                     "it takes %zu blobs, not %zu; give all of them or none",
                                     net_layer->use_count, definition->n_blobs);
    for (size_t i = 0; i < definition->n_blobs; i++) {
        const sl_shape *shape = &net_layer->uses[i].shape;
        const Caffe__BlobProto *blob = definition->blobs[i];
        size_t count = blob->n_double_data ? blob->n_double_data : blob->n_data;
        if (sl_blob_check_shape(blob, shape->sizes, shape->axes, err) != SL_OK ||
            count != sl_shape_count_elements(shape))
            return sl_layer_fail_invalid(layer, blob, nullptr, err,
                                         "blob %zu does not fit; give it the shape %s and %zu values", i,
                                         sl_shape_format(shape).text, sl_shape_count_elements(shape));
    }
    return SL_OK;
}

sl_status sl_net_finish_parameters(sl_layer *layer, sl_error *err)
{
    sl_net_layer *net_layer = get_net_layer(layer);
    if (layer->definition->n_param > net_layer->use_count)
        return sl_layer_fail_invalid(layer, nullptr, "param", err,
                                     "it has %zu param entries for %zu parameter blobs; remove the rest",
                                     layer->definition->n_param, net_layer->use_count);
    SL_TRY(check_inline_blobs(layer, net_layer, err));
    if (net_layer->use_count == 0)
        return SL_OK;
    const sl_net_layer *shared_layer = get_shared_layer(layer);
    if (shared_layer && shared_layer->use_count != net_layer->use_count)
        return fail_blob_count(layer, shared_layer, err);
    return SL_OK;
}

static sl_status allocate_flat_buffer(sl_net *net, float **flat, sl_error *err)
{
    void *memory = nullptr;
    if (net->info.flat_count)
        SL_TRY(sl_device_alloc(net->options.device, net->info.flat_count * sizeof(float), &memory, err));
    *flat = memory;
    return SL_OK;
}

/* Ranks all-reduce each kind except FROZEN as one contiguous range. */
typedef enum weights_kind { TRAINABLE, STATISTICS, FROZEN } weights_kind;

/* Returns the end offset of the parameters of `kind`. `is_statistic` is indexed by tensor. */
static size_t assign_kind_offsets(sl_net *net, weights_kind kind, const bool *is_statistic, size_t offset)
{
    for (sl_net_weights *weights = net->first_weights; weights; weights = weights->next) {
        weights_kind actual_kind = weights->info.lr_mult != 0      ? TRAINABLE
                                   : is_statistic[weights->tensor] ? STATISTICS
                                                                   : FROZEN;
        if (weights->is_shared || actual_kind != kind)
            continue;
        weights->info.offset = offset;
        offset += get_aligned_count(&weights->info.shape);
    }
    return offset;
}

static sl_status assign_offsets(sl_net *net, sl_error *err)
{
    bool *is_statistic = sl_graph_alloc_per_tensor(&net->graph, sizeof *is_statistic);
    if (!is_statistic)
        return sl_graph_check(&net->graph, err);
    for (size_t op = 0; op < net->graph.op_count; op++)
        for (int i = 0; i < SL_OP_OUTPUTS && net->graph.ops[op].kind == SL_OP_UPDATE_RUNNING_STATS; i++)
            is_statistic[net->graph.ops[op].out[i]] = true;
    net->info.trained_count = assign_kind_offsets(net, TRAINABLE, is_statistic, 0);
    size_t statistics_end = assign_kind_offsets(net, STATISTICS, is_statistic, net->info.trained_count);
    net->info.statistics_count = statistics_end - net->info.trained_count;
    assign_kind_offsets(net, FROZEN, is_statistic, statistics_end);
    free(is_statistic);
    return SL_OK;
}

sl_status sl_net_allocate_parameters(sl_net *net, sl_error *err)
{
    SL_TRY(assign_offsets(net, err));
    sl_net_parameter *list;
    SL_NET_ALLOC(net, list, net->info.parameter_count, err);
    net->info.parameters = list;
    SL_TRY(allocate_flat_buffer(net, &net->info.weights, err));
    if (net->options.backward)
        SL_TRY(allocate_flat_buffer(net, &net->info.gradients, err));
    for (sl_net_weights *weights = net->first_weights; weights; weights = weights->next) {
        if (!weights->is_shared) {
            *list++ = weights->info;
            weights->values = net->info.weights + weights->info.offset;
        }
        net->graph.tensors[weights->tensor].memory = weights->values;
    }
    return SL_OK;
}

sl_status sl_net_fill_parameters(sl_net *net, sl_error *err)
{
    for (const sl_net_weights *weights = net->first_weights; weights; weights = weights->next) {
        if (weights->is_shared)
            continue;
        sl_layer owner = {.document = net->document, .definition = weights->info.layer};
        const Caffe__BlobProto *inline_blob =
            owner.definition->n_blobs ? owner.definition->blobs[weights->index] : nullptr;
        sl_status status = sl_net_set_weights(net, weights, inline_blob, err);
        if (status != SL_OK) {
            sl_layer_prefix_error(&owner, inline_blob, nullptr, err);
            return status;
        }
    }
    return SL_OK;
}
