/* Compiles a net definition into a runnable program: layer selection, lowering, graph passes and
 * allocation. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/log.h"
#include "train/ir/emit.h"
#include "train/model/internal.h"

static void mark_outputs(sl_net *net)
{
    const sl_net_output *outputs = net->info.outputs;
    bool has_loss = false;
    for (size_t i = 0; i < net->info.output_count; i++)
        has_loss |= outputs[i].loss_weight != 0;
    for (size_t i = 0; i < net->info.output_count; i++) {
        sl_tensor_info *tensor = &net->graph.tensors[net->output_views[i].tensor];
        tensor->kept = true;
        /* The objective sums a sharded blob over the ranks, whose gradients are averaged. */
        float rank_factor = outputs[i].shard_chunks ? (float)net->info.rank_info.world_size : 1;
        if (net->options.backward)
            tensor->loss_weight +=
                rank_factor * (has_loss || net->options.hosted ? outputs[i].loss_weight : 1);
    }
}

static sl_status allocate_loss_buffer(sl_net *net, sl_error *err)
{
    size_t max_count = 1;
    for (size_t i = 0; i < net->info.output_count; i++)
        if (net->info.outputs[i].loss_weight != 0)
            max_count = SL_MAX(max_count, net->graph.tensors[net->output_views[i].tensor].count);
    SL_NET_ALLOC(net, net->losses, max_count, err);
    return SL_OK;
}

static void mark_sources(sl_net *net)
{
    sl_tensor_info *tensors = net->graph.tensors;
    bool backward = net->options.backward;
    tensors[net->random_key].kept = true;
    for (const sl_net_constant *constant = net->constants; constant; constant = constant->next)
        tensors[constant->tensor].kept = true;
    for (size_t i = 0; i < net->info.input_count; i++) {
        tensors[net->input_views[i].tensor].kept = true;
        tensors[net->input_views[i].tensor].trainable = backward && net->definition->force_backward;
    }
    for (const sl_net_weights *weights = net->first_weights; weights; weights = weights->next)
        tensors[weights->tensor].trainable = backward && !weights->is_shared && weights->info.lr_mult != 0;
}

/* A blob that is a parameter has a gradient only if the parameter has. */
static void mark_kept_blobs(sl_net *net)
{
    for (size_t i = 0; i < net->blob_count; i++) {
        const sl_net_blob *blob = &net->blobs[i];
        sl_tensor_info *tensor = &net->graph.tensors[blob->view.tensor];
        tensor->kept |= blob->kept;
        tensor->trainable |= blob->gradient_kept && !tensor->memory;
    }
}

/* The gradient of sum(blob * seed) with respect to the blob is the seed. */
static void add_gradient_seeds(sl_net *net)
{
    sl_graph *graph = &net->graph;
    for (sl_net_blob *blob = net->blobs; blob < net->blobs + net->blob_count; blob++) {
        if (!blob->seeded)
            continue;
        blob->seed = sl_graph_add_tensor(graph, sl_shape_count_elements(&blob->view.shape));
        sl_tensor product = sl_emit_multiply(graph, blob->view.tensor, blob->seed);
        if (!product)
            return;
        graph->tensors[blob->seed].kept = true;
        graph->tensors[product].loss_weight = 1;
    }
}

static void bind_gradient_memory(sl_net *net)
{
    sl_tensor_info *tensors = net->graph.tensors;
    for (const sl_net_weights *weights = net->first_weights; weights; weights = weights->next) {
        sl_tensor gradient = tensors[weights->tensor].gradient;
        if (gradient)
            tensors[gradient].memory = net->info.gradients + weights->info.offset;
    }
}

static sl_status compile_graph(sl_net *net, sl_error *err)
{
    unsigned passes = net->graph.op_count ? SL_ALL_PASSES & ~net->options.skipped_passes : 0;
    if (!net->options.device->backend->supports_conv_fusion)
        passes &= ~(unsigned)(SL_PASS_CONV_FUSION | SL_PASS_CONSTANT_FOLDING);
    if (net->options.backward)
        passes &= ~(unsigned)SL_PASS_CONSTANT_FOLDING;
    mark_outputs(net);
    mark_sources(net);
    mark_kept_blobs(net);
    add_gradient_seeds(net);
    if (passes & SL_PASS_ELEMENTWISE_FUSION)
        sl_graph_fuse_elementwise(&net->graph);
    if (passes & SL_PASS_CONSTANT_FOLDING)
        sl_graph_fold_batch_norm(&net->graph);
    sl_graph_differentiate(&net->graph);
    SL_TRY(sl_graph_check(&net->graph, err));
    bind_gradient_memory(net);
    sl_graph_eliminate_dead_code(&net->graph);
    if (passes & SL_PASS_CONV_FUSION)
        sl_graph_fuse_convolutions(&net->graph);
    if (passes & SL_PASS_CONSTANT_FOLDING)
        sl_graph_mark_constants(&net->graph);
    SL_TRY(sl_graph_check(&net->graph, err));
    sl_device *device = net->options.device;
    sl_status status = sl_program_open(&net->graph, device, passes, &net->program, err);
    net->info.arena_bytes =
        status == SL_OK ? sl_program_get_arena_size(net->program) : device->failed_alloc_bytes;
    SL_TRY(status);
    for (const sl_net_constant *constant = net->constants; constant; constant = constant->next)
        sl_upload(device, sl_program_get_address(net->program, constant->tensor), constant->values,
                  net->graph.tensors[constant->tensor].count * sizeof(float));
    if (net->info.rank_info.world_size == 1)
        return SL_OK;
    SL_TRY(sl_net_plan_sync_points(net, err));
    return net->options.backward ? sl_net_plan_buckets(net, err) : SL_OK;
}

/* `to` must have enough capacity. */
static void copy_graph(const sl_graph *from, sl_graph *to)
{
    to->op_count = from->op_count;
    to->tensor_count = from->tensor_count;
    if (from->op_count)
        memcpy(to->ops, from->ops, from->op_count * sizeof *to->ops);
    memcpy(to->tensors, from->tensors, from->tensor_count * sizeof *to->tensors);
}

static sl_status save_lowered_graph(sl_net *net, sl_error *err)
{
    SL_NET_ALLOC(net, net->lowered.ops, net->graph.op_count, err);
    SL_NET_ALLOC(net, net->lowered.tensors, net->graph.tensor_count, err);
    copy_graph(&net->graph, &net->lowered);
    return SL_OK;
}

/* Indexes the inputs and then the random key: every tensor that is set before a forward pass. */
static sl_tensor get_source_tensor(const sl_net *net, size_t index)
{
    return index < net->info.input_count ? net->input_views[index].tensor : net->random_key;
}

static sl_status recompile_preserving_inputs(sl_net *net, sl_arena *arena, sl_error *err)
{
    sl_device *device = net->options.device;
    size_t count = net->info.input_count + 1;
    sl_bytes *saved = sl_arena_alloc(arena, count, sizeof *saved);
    if (!saved)
        return sl_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        size_t bytes = net->graph.tensors[get_source_tensor(net, i)].count * sizeof(float);
        void *values = sl_arena_alloc(arena, bytes, 1);
        if (!values)
            return sl_fail_memory(err);
        SL_TRY(sl_download(device, values, sl_program_get_address(net->program, get_source_tensor(net, i)),
                           bytes, err));
        saved[i] = (sl_bytes){values, bytes};
    }
    /* Folding shrinks the op array to the ops that it kept. */
    SL_TRY(SL_RESERVE(net->graph.ops, net->graph.op_capacity, net->lowered.op_count, err));
    sl_program_close(net->program);
    net->program = nullptr;
    copy_graph(&net->lowered, &net->graph);
    SL_TRY(compile_graph(net, err));
    for (size_t i = 0; i < count; i++)
        sl_upload(device, sl_program_get_address(net->program, get_source_tensor(net, i)), saved[i].data,
                  saved[i].size);
    return SL_OK;
}

sl_status sl_net_recompile(sl_net *net, sl_error *err)
{
    sl_arena arena = {0};
    sl_status status = recompile_preserving_inputs(net, &arena, err);
    sl_arena_free(&arena);
    return status;
}

static void warn_ignored_fields(const sl_net *net)
{
    const Caffe__NetParameter *definition = net->definition;
    const Caffe__NetState *state = definition->state;
    if (definition->debug_info)
        sl_log("%s: debug_info has no effect; a run that diverges names the layer anyway",
               sl_document_get_location(net->document, definition, "debug_info").text);
    if (definition->description)
        sl_log("%s: description has no effect outside a .caffemodel",
               sl_document_get_location(net->document, definition, "description").text);
    if (state && state->has_phase && state->phase != net->options.phase)
        sl_log("%s: phase has no effect here: the command or the solver chooses the other one",
               sl_document_get_location(net->document, state, "phase").text);
}

static sl_status build_net(sl_net *net, sl_error *err)
{
    if (!net->options.quiet)
        warn_ignored_fields(net);
    SL_TRY(sl_net_select_layers(net, err));
    SL_TRY(sl_net_match_shared_layers(net, err));
    SL_TRY(sl_net_lower_layers(net, err));
    SL_TRY(allocate_loss_buffer(net, err));
    sl_status status = sl_net_allocate_parameters(net, err);
    if (status == SL_OK)
        status = save_lowered_graph(net, err);
    if (status == SL_OK)
        status = compile_graph(net, err);
    if (status != SL_OK)
        return sl_fail_with_prefix(err, status, "%s", sl_document_get_path(net->document));
    return sl_net_fill_parameters(net, err);
}

static sl_net_footprint compute_footprint(const sl_net_info *info)
{
    bool batched = info->input_count && info->inputs->shape.axes;
    return (sl_net_footprint){info->flat_count * sizeof(float), info->arena_bytes,
                              batched ? info->inputs->shape.sizes[0] : 1};
}

sl_status sl_net_open(const sl_document *document, const Caffe__NetParameter *definition,
                      const sl_net_options *options, sl_net **net, sl_error *err)
{
    sl_net *created = malloc(sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    *created = (sl_net){.document = document, .definition = definition, .options = *options};
    created->info.name = definition->name ? definition->name : "";
    created->info.rank_info = sl_comm_get_rank_info(options->comm);
    sl_status status = build_net(created, err);
    if (options->footprint)
        *options->footprint = compute_footprint(&created->info);
    if (status == SL_OK)
        *net = created;
    else
        sl_net_close(created);
    return status;
}

void sl_net_close(sl_net *net)
{
    if (!net)
        return;
    if (net->program)
        sl_program_close(net->program);
    sl_device_release(net->options.device, net->info.weights, net->info.flat_count * sizeof(float));
    sl_device_release(net->options.device, net->info.gradients, net->info.flat_count * sizeof(float));
    for (size_t i = 0; i < net->info.layer_count; i++)
        free(net->layers[i].uses);
    sl_graph_free(&net->graph);
    sl_arena_free(&net->arena);
    free(net);
}

const sl_net_info *sl_net_get_info(const sl_net *net)
{
    return &net->info;
}

uint64_t sl_net_hash_constants(const sl_net *net)
{
    uint64_t digest = 0;
    for (const sl_net_constant *constant = net->constants; constant; constant = constant->next)
        digest = XXH3_64bits_withSeed(constant->values,
                                      net->graph.tensors[constant->tensor].count * sizeof(float), digest);
    return digest;
}
