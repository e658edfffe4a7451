#include "train/model/lowered.h"

#include "train/model/internal.h"

const sl_graph *sl_lowered_get_graph(const sl_net *net)
{
    return &net->lowered;
}

sl_view sl_lowered_get_top(const sl_net *net, size_t top)
{
    return net->blobs[top].view;
}

const float *sl_lowered_get_constant(const sl_net *net, sl_tensor tensor)
{
    const sl_net_constant *constant = net->constants;
    while (constant && constant->tensor != tensor)
        constant = constant->next;
    return constant ? constant->values : nullptr;
}

sl_view sl_lowered_get_parameter(const sl_net *net, size_t layer, size_t index)
{
    if (index >= net->layers[layer].use_count)
        return (sl_view){0};
    const sl_net_parameter_use *use = &net->layers[layer].uses[index];
    return (sl_view){use->weights->tensor, use->shape, use->weights->info.channels_last};
}

sl_status sl_lowered_read_parameter(const sl_net *net, size_t layer, size_t index, float *values,
                                    sl_error *err)
{
    const sl_net_weights *weights = net->layers[layer].uses[index].weights;
    return sl_net_download(net, sl_download, &weights->info.shape, weights->info.channels_last,
                           weights->values, values, err);
}
