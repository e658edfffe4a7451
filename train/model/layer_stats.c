#include "train/model/layer_stats.h"

#include "train/model/internal.h"

static double count_multiplications(const sl_op *op)
{
    const sl_conv *conv = &op->conv;
    if (op->kind == SL_OP_MATMUL)
        return (double)op->matmul.m * op->matmul.n * op->matmul.k;
    if (op->kind != SL_OP_CONV && op->kind != SL_OP_CONV_BACKWARD_DATA)
        return 0;
    return (double)conv->batch * conv->h.out * conv->w.out * conv->out_channels * conv->h.kernel *
           conv->w.kernel * conv->channels / conv->groups;
}

void sl_net_compute_layer_stats(const sl_net *net, sl_layer_stats *stats)
{
    for (size_t i = 0; i < net->info.layer_count; i++) {
        const sl_net_layer *layer = &net->layers[i];
        stats[i] = (sl_layer_stats){0};
        for (size_t use = 0; use < layer->use_count; use++)
            if (layer->uses[use].weights->info.layer == layer->definition)
                stats[i].parameter_count += sl_shape_count_elements(&layer->uses[use].shape);
    }
    for (size_t i = 0; i < net->lowered.op_count; i++)
        stats[net->lowered.ops[i].layer].flops += 2 * count_multiplications(&net->lowered.ops[i]);
}
