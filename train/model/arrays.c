#include "train/model/arrays.h"

#include <stdlib.h>

#include "train/model/internal.h"

static_assert(SL_ARRAY_MAX_AXES - SL_MAX_AXES >= 0, "sl_array must hold SL_MAX_AXES axes");

static sl_array describe_array(const char *name, int parameter, const sl_shape *shape)
{
    sl_array info = {
        .name = name, .parameter = parameter, .axes = shape->axes, .count = sl_shape_count_elements(shape)};
    for (int axis = 0; axis < shape->axes; axis++)
        info.sizes[axis] = shape->sizes[axis];
    return info;
}

size_t sl_net_list_arrays(const sl_net *net, sl_net_array *list)
{
    size_t count = 0;
    for (size_t i = 0; i < net->blob_count; i++) {
        const sl_net_blob *blob = &net->blobs[i];
        if (blob->layer->n_top && sl_string_map_get(&net->blobs_by_name, blob->name) != blob)
            continue; /* A later in-place layer overwrites it. */
        sl_net_array array = {describe_array(blob->name, -1, &blob->view.shape), i, blob->origin->input,
                              blob->loss_weight != 0};
        array.info.output = !blob->has_consumer || array.is_loss;
        if (list)
            list[count] = array;
        count++;
    }
    for (size_t i = 0; i < net->info.layer_count; i++)
        for (size_t use = 0; use < net->layers[i].use_count; use++, count++)
            if (list)
                list[count] = (sl_net_array){describe_array(sl_layer_get_name(net->info.layers[i]), (int)use,
                                                            &net->layers[i].uses[use].shape),
                                             .index = i};
    return count;
}

static const sl_net_weights *get_array_weights(const sl_net *net, const sl_net_array *array)
{
    return array->info.parameter < 0 ? nullptr
                                     : net->layers[array->index].uses[array->info.parameter].weights;
}

/* As in Caffe, a blob's gradient, and an input's value, are those before any in-place layer. */
static const sl_view *get_array_view(const sl_net *net, const sl_net_array *array, bool gradient)
{
    const sl_net_blob *blob = &net->blobs[array->index];
    return gradient || array->info.input ? &blob->origin->view : &blob->view;
}

bool sl_net_is_array_retained(const sl_net *net, const sl_net_array *array)
{
    if (get_array_weights(net, array))
        return true;
    /* Constant-folded tensors are not retained once a backward pass is added. */
    const sl_tensor_info *tensor = &net->graph.tensors[get_array_view(net, array, false)->tensor];
    return tensor->kept && !tensor->is_constant;
}

sl_status sl_net_read_array(const sl_net *net, const sl_net_array *array, bool gradient, float *values,
                            sl_error *err)
{
    const sl_net_weights *weights = get_array_weights(net, array);
    sl_view view = weights ? (sl_view){weights->tensor, weights->info.shape, weights->info.channels_last}
                           : *get_array_view(net, array, gradient);
    if (gradient)
        return sl_net_download_gradient(net, &view, values, err);
    const float *from = weights ? weights->values : sl_program_get_address(net->program, view.tensor);
    return sl_net_download(net, sl_download, &view.shape, view.channels_last, from, values, err);
}

sl_status sl_net_write_array(sl_net *net, const sl_net_array *array, bool gradient, const float *values,
                             sl_error *err)
{
    const sl_net_weights *weights = get_array_weights(net, array);
    if (weights)
        return sl_net_upload(net, sl_upload_parameters, &weights->info.shape, weights->info.channels_last,
                             values, weights->values, err);
    const sl_net_blob *blob = &net->blobs[array->index];
    const sl_view *view = gradient ? &blob->view : &blob->origin->view;
    float *to = sl_program_get_address(net->program, gradient ? blob->seed : view->tensor);
    return sl_net_upload(net, sl_upload, &view->shape, view->channels_last, values, to, err);
}

sl_status sl_net_add_backward(sl_net *net, sl_error *err)
{
    void *gradients = net->info.gradients;
    if (!gradients && net->info.flat_count)
        SL_TRY(sl_device_alloc(net->options.device, net->info.flat_count * sizeof(float), &gradients, err));
    net->info.gradients = gradients;
    net->options.backward = true;
    return SL_OK;
}

void sl_net_seed_output_gradient(sl_net *net, const sl_net_array *output)
{
    net->blobs[output->index].seeded = true;
}

bool sl_net_has_run(const sl_net *net)
{
    return net->has_run;
}

sl_status sl_net_repeat_forward(sl_net *net, sl_error *err)
{
    for (size_t i = 0; i < net->graph.forward_count; i++)
        if (!sl_op_traits_table[net->graph.ops[i].kind].updates)
            SL_TRY(sl_program_run(net->program, i, i + 1, err));
    return SL_OK;
}

sl_status sl_net_copy_parameters(sl_net *to, const sl_net *from, sl_error *err)
{
    for (size_t i = 0; i < to->info.parameter_count; i++) {
        const sl_net_parameter *target = &to->info.parameters[i], *source = &from->info.parameters[i];
        if (!sl_shape_equal(&target->shape, &source->shape))
            return sl_fail(
                err, SL_INVALID,
                "%s: these input shapes would change the weights of layer '%s' from %s to %s; choose others",
                sl_document_get_location(to->document, target->layer, nullptr).text,
                sl_layer_get_name(target->layer), sl_shape_format(&source->shape).text,
                sl_shape_format(&target->shape).text);
    }
    for (size_t i = 0; i < to->info.parameter_count; i++) {
        float *values = malloc(sl_shape_count_elements(&to->info.parameters[i].shape) * sizeof *values);
        sl_status status =
            values ? sl_net_read_parameter(from, i, from->info.weights, values, err) : sl_fail_memory(err);
        if (status == SL_OK)
            status = sl_net_write_parameter(to, i, to->info.weights, values, err);
        free(values);
        SL_TRY(status);
    }
    return SL_OK;
}
