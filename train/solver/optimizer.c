#include "train/solver/optimizer.h"

#include <math.h>

/* With gradient accumulation, the program starts with these ops. */
enum { START_SUM_OP, ADD_TO_SUM_OP, FIRST_BUCKET_OP };

static sl_tensor create_view(sl_graph *graph, float *memory, size_t count)
{
    sl_tensor tensor = sl_graph_add_tensor(graph, count);
    if (tensor)
        graph->tensors[tensor].memory = memory;
    return tensor;
}

static void emit_accumulate(sl_graph *graph, float *accumulated, float *gradients, size_t count,
                            bool is_first)
{
    sl_tensor latest = create_view(graph, gradients, count), sum = create_view(graph, accumulated, count);
    sl_graph_emit(graph, (sl_op){.kind = SL_OP_ADD,
                                 .in = {is_first ? latest : sum, is_first ? SL_NO_TENSOR : latest},
                                 .out = {sum},
                                 .add = {.count = count, .alpha = 1, .beta = 1}});
}

static void emit_accumulate_ops(sl_graph *graph, const sl_net_info *net, float *accumulated)
{
    emit_accumulate(graph, accumulated, net->gradients, net->flat_count, true);
    emit_accumulate(graph, accumulated, net->gradients, net->flat_count, false);
    for (size_t i = 0; i < net->bucket_count; i++) {
        size_t offset = net->buckets[i].offset;
        emit_accumulate(graph, accumulated + offset, net->gradients + offset, net->buckets[i].count, false);
    }
}

static void emit_updates(sl_optimizer *optimizer, const sl_net_info *net, const sl_optimizer_config *config)
{
    sl_graph *graph = &optimizer->graph;
    float *gradients = optimizer->gradients;
    sl_tensor squared_norm = SL_NO_TENSOR;
    if (config->clip_norm >= 0) {
        sl_tensor all = create_view(graph, gradients, net->flat_count);
        squared_norm = sl_graph_emit(
            graph, (sl_op){.kind = SL_OP_SUM_SQUARES, .in = {all}, .fill = {net->flat_count, 0}});
    }
    for (size_t i = 0; i < net->parameter_count; i++) {
        const sl_net_parameter *parameter = &net->parameters[i];
        if (parameter->lr_mult == 0)
            continue;
        size_t count = sl_shape_count_elements(&parameter->shape);
        sl_op op = {.kind = SL_OP_UPDATE,
                    .in = {create_view(graph, gradients + parameter->offset, count), optimizer->learning_rate,
                           squared_norm},
                    .update = {.count = count,
                               .clip = config->clip_norm,
                               .gradient_scale = 1.0f / (float)config->iter_size,
                               .decay = config->weight_decay * parameter->decay_mult,
                               .rate_scale = parameter->lr_mult,
                               .momentum = config->momentum,
                               .l1 = config->l1,
                               .method = config->method,
                               .square_decay = config->square_decay,
                               .delta = config->delta}};
        op.out[0] = create_view(graph, net->weights + parameter->offset, count);
        for (size_t buffer = 0; buffer < optimizer->history.count; buffer++)
            op.out[1 + buffer] =
                create_view(graph, optimizer->history.buffers[buffer] + parameter->offset, count);
        sl_graph_emit(graph, op);
    }
}

static sl_status allocate_flat_buffer(sl_optimizer *optimizer, float **flat, sl_error *err)
{
    void *memory;
    SL_TRY(sl_device_alloc(optimizer->device, optimizer->bytes, &memory, err));
    *flat = memory;
    return SL_OK;
}

static sl_status build_program(sl_optimizer *optimizer, const sl_net_info *info, sl_error *err)
{
    const sl_optimizer_config *config = &optimizer->config;
    sl_graph *graph = &optimizer->graph;
    for (; optimizer->history.count < (size_t)sl_update_count_histories(config->method);
         optimizer->history.count++)
        SL_TRY(allocate_flat_buffer(optimizer, &optimizer->history.buffers[optimizer->history.count], err));
    if (config->iter_size > 1) {
        SL_TRY(allocate_flat_buffer(optimizer, &optimizer->accumulated_gradients, err));
        emit_accumulate_ops(graph, info, optimizer->accumulated_gradients);
    }
    optimizer->gradients =
        optimizer->accumulated_gradients ? optimizer->accumulated_gradients : info->gradients;
    optimizer->first_update_op = graph->op_count;
    optimizer->learning_rate = sl_graph_add_tensor(graph, 2);
    emit_updates(optimizer, info, config);
    SL_TRY(sl_graph_check(graph, err));
    graph->tensors[optimizer->learning_rate].kept = true;
    return sl_program_open(graph, optimizer->device, SL_ALL_PASSES, &optimizer->program, err);
}

sl_status sl_optimizer_init(sl_optimizer *optimizer, const sl_net *net, sl_device *device,
                            const sl_optimizer_config *config, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(net);
    *optimizer =
        (sl_optimizer){.config = *config, .device = device, .bytes = info->flat_count * sizeof(float)};
    sl_status status = build_program(optimizer, info, err);
    if (status != SL_OK)
        sl_optimizer_free(optimizer);
    return status;
}

void sl_optimizer_free(sl_optimizer *optimizer)
{
    if (optimizer->program)
        sl_program_close(optimizer->program);
    sl_graph_free(&optimizer->graph);
    sl_device_release(optimizer->device, optimizer->accumulated_gradients, optimizer->bytes);
    for (size_t buffer = 0; buffer < optimizer->history.count; buffer++)
        sl_device_release(optimizer->device, optimizer->history.buffers[buffer], optimizer->bytes);
    *optimizer = (sl_optimizer){0};
}

sl_status sl_optimizer_accumulate(sl_optimizer *optimizer, int pass, sl_error *err)
{
    size_t op = pass == 0 ? START_SUM_OP : ADD_TO_SUM_OP;
    return optimizer->accumulated_gradients ? sl_program_run(optimizer->program, op, op + 1, err) : SL_OK;
}

sl_status sl_optimizer_accumulate_bucket(sl_optimizer *optimizer, size_t bucket, sl_error *err)
{
    size_t op = FIRST_BUCKET_OP + bucket;
    return optimizer->accumulated_gradients ? sl_program_run(optimizer->program, op, op + 1, err) : SL_OK;
}

sl_status sl_optimizer_step(sl_optimizer *optimizer, int iteration, float learning_rate, sl_error *err)
{
    if (optimizer->first_update_op == optimizer->graph.op_count)
        return SL_OK;
    double steps = iteration + 1.0;
    float rates[2] = {learning_rate, 1};
    if (optimizer->config.method >= SL_ADAM)
        rates[1] = (float)(sqrt(1 - pow(optimizer->config.square_decay, steps)) /
                           (1 - pow(optimizer->config.momentum, steps)));
    sl_upload(optimizer->device, sl_program_get_address(optimizer->program, optimizer->learning_rate), rates,
              sizeof rates);
    return sl_program_run(optimizer->program, optimizer->first_update_op, optimizer->graph.op_count, err);
}
