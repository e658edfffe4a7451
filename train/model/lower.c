/* Lowering: connects the layers by blob name, and has each emit its ops. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe/data_layer.h"
#include "train/layers/registry.h"
#include "train/model/internal.h"
#include "train/model/lowered.h"

static sl_status describe_data(sl_layer *layer, sl_batch_shape *shape, sl_error *err)
{
    const sl_net_options *options = &((sl_net *)layer->net)->options;
    if (!options->describe_data && shape->batch)
        return SL_OK; /* The layer specifies its own shape, and is an ordinary input. */
    if (!options->describe_data)
        return sl_layer_fail_invalid(layer, nullptr, "type", err,
                                     "no data can be read here; use an Input layer instead");
    return options->describe_data(options->context, layer->definition, shape, err);
}

static void expect_labels(sl_layer *layer, size_t bottom, const sl_class_scores *classes)
{
    sl_net *net = layer->net;
    const sl_net_blob *labels = sl_string_map_get(&net->blobs_by_name, layer->definition->bottom[bottom]);
    sl_net_input *input = labels->input;
    if (!input)
        return;
    bool first = input->classes == 0;
    input->has_ignored_label =
        classes->has_ignored_label &&
        (first || (input->has_ignored_label && input->ignored_label == classes->ignored_label));
    input->ignored_label = input->has_ignored_label ? classes->ignored_label : 0;
    if (first || (int)classes->channels < input->classes) {
        input->classes = (int)classes->channels;
        input->classifier = layer->definition;
    }
}

static void expect_boxes(sl_layer *layer, size_t bottom, const sl_multibox *multibox, const float *priors)
{
    sl_net *net = layer->net;
    const sl_net_blob *boxes = sl_string_map_get(&net->blobs_by_name, layer->definition->bottom[bottom]);
    if (boxes->input && !boxes->input->classifier) {
        boxes->input->classifier = layer->definition;
        boxes->input->classes = multibox->heads.classes;
        boxes->input->multibox = *multibox;
        boxes->input->priors = priors;
    }
}

static sl_status add_constant(sl_layer *layer, size_t count, sl_tensor *tensor, float **values, sl_error *err)
{
    sl_net *net = layer->net;
    sl_net_constant *constant;
    SL_NET_ALLOC(net, constant, 1, err);
    SL_NET_ALLOC(net, *values, count, err);
    *tensor = sl_graph_add_tensor(&net->graph, count);
    *constant = (sl_net_constant){*tensor, *values, net->constants};
    net->constants = constant;
    return SL_OK;
}

static const float *get_constant_values(const sl_layer *layer, sl_tensor tensor)
{
    return sl_lowered_get_constant(layer->net, tensor);
}

static const sl_layer_host layer_host = {sl_net_add_parameter, describe_data, expect_labels,
                                         expect_boxes,         add_constant,  get_constant_values};

static sl_status fail_unknown_bottom(const sl_layer *layer, const char *name, sl_error *err)
{
    const sl_net *net = layer->net;
    sl_short_text hint = sl_net_suggest_blob_name(net, name);
    return sl_layer_fail_invalid(
        layer, nullptr, "bottom", err, "no earlier layer in phase %s has a top '%s'%s",
        net->options.phase == CAFFE__PHASE__TRAIN ? "TRAIN" : "TEST", name,
        *hint.text ? hint.text : "; check the order of the layers and their include rules");
}

static sl_status check_value_count(const sl_layer *layer, const char *field, size_t actual, const char *owner,
                                   size_t expected, sl_error *err)
{
    if (actual && actual != expected)
        return sl_layer_fail_invalid(layer, nullptr, field, err,
                                     "%s has %zu values; give none, or one for each %s (%zu)", field, actual,
                                     owner, expected);
    return SL_OK;
}

static sl_status connect_bottoms(sl_layer *layer, sl_error *err)
{
    sl_net *net = layer->net;
    const Caffe__LayerParameter *definition = layer->definition;
    SL_TRY(check_value_count(layer, "propagate_down", definition->n_propagate_down, "bottom",
                             layer->bottom_count, err));
    /* As in Caffe, force_backward overrides propagate_down. */
    bool may_detach = definition->n_propagate_down && (net->options.backward || net->options.hosted) &&
                      !net->definition->force_backward;
    sl_view *bottoms;
    SL_NET_ALLOC(net, bottoms, layer->bottom_count, err);
    for (size_t i = 0; i < layer->bottom_count; i++) {
        sl_net_blob *blob = sl_string_map_get(&net->blobs_by_name, definition->bottom[i]);
        if (!blob)
            return fail_unknown_bottom(layer, definition->bottom[i], err);
        if (i > 0 && blob->live_rows != layer->valid_rows && layer->top_count > 0)
            return sl_layer_fail(layer, nullptr, "bottom", err, SL_UNSUPPORTED,
                                 "'%s' and '%s' may differ in batch size; pass both through one Filter layer",
                                 definition->bottom[0], blob->name);
        layer->valid_rows = blob->live_rows;
        if (!layer->batch_axis.records) {
            layer->batch_axis = blob->batching;
            layer->batched_bottom = i;
        }
        blob->has_consumer = true;
        bottoms[i] = blob->view;
        if (may_detach && !definition->propagate_down[i] && !get_constant_values(layer, blob->view.tensor))
            bottoms[i].tensor = sl_emit_detach(&net->graph, blob->view.tensor);
    }
    layer->bottoms = bottoms;
    return SL_OK;
}

static sl_status register_top(sl_layer *layer, size_t top, sl_net_blob *blob, sl_error *err)
{
    sl_net *net = layer->net;
    const Caffe__LayerParameter *definition = layer->definition;
    blob->origin = blob;
    if (top >= definition->n_top) {
        blob->name = *sl_layer_get_name(definition) ? definition->name : "loss";
        return SL_OK;
    }
    blob->name = definition->top[top];
    bool in_place = top < definition->n_bottom && strcmp(blob->name, definition->bottom[top]) == 0;
    const sl_net_blob *earlier = sl_string_map_get(&net->blobs_by_name, blob->name);
    if (earlier && sl_shape_equal(&earlier->view.shape, &blob->view.shape))
        blob->origin = earlier->origin;
    if (!in_place && earlier)
        return sl_layer_fail_invalid(
            layer, nullptr, "top", err,
            "there is already a top '%s'; rename one, or give the layers include rules that "
            "keep them apart",
            blob->name);
    return sl_string_map_put(&net->blobs_by_name, &net->arena, blob->name, blob, err);
}

static void add_input(sl_layer *layer, size_t top, sl_net_blob *blob)
{
    sl_net *net = layer->net;
    net->input_views[net->info.input_count] = blob->view;
    blob->input = &net->inputs[net->info.input_count++];
    *blob->input = (sl_net_input){.name = blob->name,
                                  .layer = layer->definition,
                                  .top = (int)top,
                                  .shape = blob->view.shape,
                                  .is_sharded = layer->ranks > 1 && blob->batching.records};
}

/* A Filter's row mask propagates through row-wise layers and ends at a loss. */
static sl_status propagate_live_rows(const sl_layer *layer, const sl_layer_type *type, size_t top,
                                     sl_net_blob *blob, sl_error *err)
{
    if (!layer->valid_rows || (type->is_loss && top == 0))
        return SL_OK;
    const sl_shape *shape = &blob->view.shape;
    if (!shape->axes ||
        (size_t)shape->sizes[0] != sl_graph_get_element_count(layer->graph, layer->valid_rows))
        return sl_layer_fail(layer, nullptr, nullptr, err, SL_UNSUPPORTED,
                             "it reshapes a batch that a Filter layer changes; move the Filter after it");
    blob->live_rows = layer->valid_rows;
    blob->view.tensor = sl_layer_mask_rows(layer, blob->view.tensor);
    return SL_OK;
}

static sl_status propagate_batch_axis(sl_layer *layer, size_t top, sl_net_blob *blob, sl_error *err)
{
    sl_reduction_kind kind =
        top < SL_COUNT(layer->reductions) ? layer->reductions[top].kind : SL_NO_REDUCTION;
    blob->is_count_normalized = kind == SL_REDUCE_WEIGHTED_MEAN && top == 0;
    if (kind == SL_NO_REDUCTION)
        blob->batching = sl_layer_infer_batch_axis(layer, top);
    else if (layer->ranks > 1 && layer->batch_axis.records)
        return sl_net_add_reduction(layer, top, err);
    return SL_OK;
}

static sl_status register_tops(sl_layer *layer, const sl_layer_type *type, sl_error *err)
{
    sl_net *net = layer->net;
    const Caffe__LayerParameter *definition = layer->definition;
    SL_TRY(check_value_count(layer, "loss_weight", definition->n_loss_weight, "top", layer->top_count, err));
    for (size_t top = 0; top < layer->top_count; top++) {
        sl_net_blob *blob = &net->blobs[net->blob_count++];
        blob->view = layer->tops[top];
        blob->layer = definition;
        blob->loss_weight =
            definition->n_loss_weight ? definition->loss_weight[top] : (float)(type->is_loss && top == 0);
        if (!isfinite(blob->loss_weight))
            return sl_layer_fail_invalid(layer, nullptr, "loss_weight", err,
                                         "loss_weight is %g; give a finite value", blob->loss_weight);
        SL_TRY(propagate_live_rows(layer, type, top, blob, err));
        SL_TRY(propagate_batch_axis(layer, top, blob, err));
        SL_TRY(register_top(layer, top, blob, err));
        if (type->is_input && !get_constant_values(layer, blob->view.tensor))
            add_input(layer, top, blob);
    }
    return SL_OK;
}

static sl_status lower_layer(sl_net *net, const Caffe__LayerParameter *definition, sl_error *err)
{
    Caffe__Phase phase = definition->has_phase ? definition->phase : net->options.phase;
    sl_layer layer = {.document = net->document,
                      .definition = definition,
                      .training = phase == CAFFE__PHASE__TRAIN,
                      .quiet = net->options.quiet,
                      .batch_size = net->options.batch_size,
                      .defined_batch_size = sl_layer_get_data_settings(net->info.layers[0]).batch_size,
                      .graph = &net->graph,
                      .rank = net->info.rank_info.rank,
                      .ranks = net->info.rank_info.world_size,
                      .memory = &net->arena,
                      .random_key = net->random_key,
                      .host = &layer_host,
                      .net = net};
    const sl_layer_type *type;
    SL_TRY(sl_layer_prepare(&layer, &net->arena, &type, err));
    SL_TRY(connect_bottoms(&layer, err));
    if (layer.valid_rows && type->mixes_rows)
        return sl_layer_fail(&layer, nullptr, "bottom", err, SL_UNSUPPORTED,
                             "%s cannot take a batch that a Filter layer changes; move the Filter after it",
                             type->name);
    SL_NET_ALLOC(net, layer.tops, layer.top_count, err);
    SL_TRY(type->lower(&layer, err));
    sl_status status = sl_graph_check(&net->graph, err);
    if (status != SL_OK) {
        sl_layer_prefix_error(&layer, nullptr, nullptr, err);
        return status;
    }
    SL_TRY(sl_net_finish_parameters(&layer, err));
    return register_tops(&layer, type, err);
}

/* By name, and then in order of appearance. */
static int compare_blobs(const void *a, const void *b)
{
    const sl_net_blob *first = *(const sl_net_blob *const *)a, *second = *(const sl_net_blob *const *)b;
    int order = strcmp(first->name, second->name);
    return order ? order : (first > second) - (first < second);
}

static sl_status list_outputs(sl_net *net, sl_error *err)
{
    const sl_net_blob **output_blobs;
    size_t count = 0;
    SL_NET_ALLOC(net, output_blobs, net->blob_count, err);
    for (size_t i = 0; i < net->blob_count; i++)
        if (!net->blobs[i].has_consumer || net->blobs[i].loss_weight != 0)
            output_blobs[count++] = &net->blobs[i];
    qsort(output_blobs, count, sizeof *output_blobs, compare_blobs);

    sl_net_output *outputs;
    SL_NET_ALLOC(net, outputs, count, err);
    SL_NET_ALLOC(net, net->output_views, count, err);
    for (size_t i = 0; i < count; i++) {
        outputs[i] = (sl_net_output){
            .name = output_blobs[i]->name,
            .shape = output_blobs[i]->view.shape,
            .loss_weight = output_blobs[i]->loss_weight,
            .layer = output_blobs[i]->layer,
            .shard_chunks = net->info.rank_info.world_size > 1 ? output_blobs[i]->batching.segments : 0,
            .is_count_normalized = output_blobs[i]->is_count_normalized};
        net->output_views[i] = output_blobs[i]->view;
    }
    net->info.outputs = outputs;
    net->info.output_count = count;
    return SL_OK;
}

sl_status sl_net_lower_layers(sl_net *net, sl_error *err)
{
    size_t max_tops = 0;
    for (size_t i = 0; i < net->info.layer_count; i++)
        max_tops += SL_MAX(net->info.layers[i]->n_top, 1);
    SL_NET_ALLOC(net, net->blobs, max_tops, err);
    SL_NET_ALLOC(net, net->inputs, max_tops, err);
    SL_NET_ALLOC(net, net->input_views, max_tops, err);
    net->info.inputs = net->inputs;
    net->random_key = sl_graph_add_tensor(&net->graph, sizeof(uint64_t) / sizeof(float));
    for (size_t i = 0; i < net->info.layer_count; i++) {
        net->graph.layer = (int)i;
        SL_TRY(lower_layer(net, net->info.layers[i], err));
    }
    for (size_t i = 0; i < net->graph.op_count; i++)
        net->info.is_stateful |= net->graph.ops[i].kind == SL_OP_SAVE_STATE;
    return list_outputs(net, err);
}
