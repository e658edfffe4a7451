/* Forward and backward passes, output readback, profiling and NaN/Inf tracing. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/platform/clock.h"
#include "train/model/internal.h"

static float *get_tensor_address(const sl_net *net, sl_tensor tensor)
{
    return sl_program_get_address(net->program, tensor);
}

/* Sums in doubles, so the sum is finite exactly if every value is. `values` must hold the whole tensor. */
static sl_status sum_tensor(const sl_net *net, sl_download_fn *download, sl_tensor tensor, float *values,
                            double *sum, sl_error *err)
{
    size_t count = net->graph.tensors[tensor].count;
    SL_TRY(
        download(net->options.device, values, get_tensor_address(net, tensor), count * sizeof *values, err));
    *sum = 0;
    for (size_t i = 0; i < count; i++)
        *sum += values[i];
    return SL_OK;
}

void sl_net_set_input(sl_net *net, size_t input, const float *values)
{
    const sl_view *view = &net->input_views[input];
    sl_upload(net->options.device, get_tensor_address(net, view->tensor), values,
              sl_shape_count_elements(&view->shape) * sizeof *values);
}

void sl_net_set_input_bytes(sl_net *net, size_t input, sl_byte_batch batch)
{
    const sl_view *view = &net->input_views[input];
    sl_device *device = net->options.device;
    batch.count = sl_shape_count_elements(&view->shape);
    device->backend->memory->upload_bytes(device, get_tensor_address(net, view->tensor), &batch);
}

sl_status sl_net_start_forward(sl_net *net, uint64_t random_key, sl_error *err)
{
    sl_upload(net->options.device, get_tensor_address(net, net->random_key), &random_key, sizeof random_key);
    SL_TRY(sl_net_run_forward(net, err));
    net->has_run = true;
    sl_device_record_event(net->options.device);
    return SL_OK;
}

/* Outputs are kept and each tensor is assigned once, so the backward pass writes none of them. */
sl_status sl_net_read_loss(sl_net *net, float *loss, sl_error *err)
{
    double total = 0;
    for (size_t i = 0; i < net->info.output_count; i++) {
        const sl_net_output *output = &net->info.outputs[i];
        sl_tensor tensor = net->output_views[i].tensor;
        double sum = 0;
        if (output->loss_weight != 0 && !sl_net_find_reduction(net, tensor))
            SL_TRY(sum_tensor(net, sl_download_after_event, tensor, net->losses, &sum, err));
        total += output->loss_weight * sum / (output->shard_chunks ? 1 : net->info.rank_info.world_size);
    }
    if (net->info.rank_info.world_size > 1)
        SL_TRY(sl_net_all_reduce_loss(net, &total, err));
    *loss = (float)total;
    return SL_OK;
}

sl_status sl_net_forward(sl_net *net, uint64_t random_key, float *loss, sl_error *err)
{
    SL_TRY(sl_net_start_forward(net, random_key, err));
    return sl_net_read_loss(net, loss, err);
}

sl_status sl_net_backward(sl_net *net, sl_error *err)
{
    return sl_program_run(net->program, net->graph.forward_count, net->graph.op_count, err);
}

sl_status sl_net_read_output(sl_net *net, size_t output, float *values, sl_error *err)
{
    const sl_view *view = &net->output_views[output];
    const sl_net_reduction *reduction = sl_net_find_reduction(net, view->tensor);
    if (reduction) {
        memcpy(values, reduction->values, reduction->count * sizeof *values);
        return SL_OK;
    }
    return sl_net_download(net, sl_download_after_event, &view->shape, view->channels_last,
                           get_tensor_address(net, view->tensor), values, err);
}

sl_status sl_net_download_gradient(const sl_net *net, const sl_view *view, float *values, sl_error *err)
{
    sl_tensor gradient = net->graph.tensors[view->tensor].gradient;
    if (gradient)
        return sl_net_download(net, sl_download, &view->shape, view->channels_last,
                               get_tensor_address(net, gradient), values, err);
    memset(values, 0, sl_shape_count_elements(&view->shape) * sizeof *values);
    return SL_OK;
}

sl_status sl_net_read_input_gradient(sl_net *net, size_t input, float *values, sl_error *err)
{
    return sl_net_download_gradient(net, &net->input_views[input], values, err);
}

sl_status sl_net_profile(sl_net *net, double *forward, double *backward, sl_error *err)
{
    SL_TRY(sl_device_synchronize(net->options.device, err));
    for (size_t i = 0; i < net->graph.op_count; i++) {
        double started = sl_clock_get_seconds();
        SL_TRY(sl_program_run(net->program, i, i + 1, err));
        SL_TRY(sl_device_synchronize(net->options.device, err));
        double *seconds = i < net->graph.forward_count ? forward : backward;
        seconds[net->graph.ops[i].layer] += sl_clock_get_seconds() - started;
    }
    return SL_OK;
}

/* If *diverged_layer is NULL and `tensor` has a non-finite value, sets it to `producer`. */
static sl_status check_tensor_finite(const sl_net *net, sl_tensor tensor,
                                     const Caffe__LayerParameter *producer,
                                     const Caffe__LayerParameter **diverged_layer, sl_error *err)
{
    if (!tensor || *diverged_layer)
        return SL_OK;
    double sum = 0;
    float *values = malloc(net->graph.tensors[tensor].count * sizeof *values);
    sl_status status = values ? sum_tensor(net, sl_download, tensor, values, &sum, err) : sl_fail_memory(err);
    free(values);
    if (!isfinite(sum))
        *diverged_layer = producer;
    return status;
}

static const Caffe__LayerParameter *find_parameter_owner(const sl_net *net, sl_tensor parameter)
{
    const sl_net_weights *weights = net->first_weights;
    while (weights->tensor != parameter)
        weights = weights->next;
    return weights->info.layer;
}

/* A parameter is attributed to the layer that owns it, since a fused op reads those of several. */
static sl_status check_op_finite(sl_net *net, size_t index, const Caffe__LayerParameter **diverged_layer,
                                 sl_error *err)
{
    const sl_op *op = &net->graph.ops[index];
    const Caffe__LayerParameter *layer = net->info.layers[op->layer];
    for (int i = 0; i < SL_OP_INPUTS; i++) {
        if (!net->graph.tensors[op->in[i]].memory)
            continue;
        SL_TRY(check_tensor_finite(net, op->in[i], layer, diverged_layer, err));
        if (*diverged_layer) {
            *diverged_layer = find_parameter_owner(net, op->in[i]);
            return SL_OK;
        }
    }
    /* Running statistics must not count the batch twice. */
    if (!sl_op_traits_table[op->kind].updates)
        SL_TRY(sl_program_run(net->program, index, index + 1, err));
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        if (!(sl_op_traits_table[op->kind].integer_outputs >> i & 1))
            SL_TRY(check_tensor_finite(net, op->out[i], layer, diverged_layer, err));
    return SL_OK;
}

sl_status sl_net_find_divergence(sl_net *net, const Caffe__LayerParameter **layer, sl_error *err)
{
    *layer = nullptr;
    for (size_t i = 0; i < net->info.input_count; i++)
        SL_TRY(check_tensor_finite(net, net->input_views[i].tensor, net->inputs[i].layer, layer, err));
    for (size_t i = 0; i < net->graph.forward_count && !*layer; i++)
        SL_TRY(check_op_finite(net, i, layer, err));
    return SL_OK;
}
