/* Gradient buckets: splits the backward pass into segments that each complete one range of the flat
 * gradients, so that all-reduce overlaps with computation. */
#include <stdlib.h>

#include "train/model/internal.h"

/* Each bucket costs a message and, on a GPU, a kernel launch. */
enum { MIN_BUCKET_FLOATS = 64 << 10, MAX_BUCKETS = 16 };

/* For each parameter, finds the op index after the last read or write of its gradient. */
static sl_status find_gradient_end_ops(sl_net *net, size_t *end_ops, sl_error *err)
{
    const sl_graph *graph = &net->graph;
    size_t *end_op_by_tensor = sl_graph_alloc_per_tensor(&net->graph, sizeof *end_op_by_tensor);
    if (!end_op_by_tensor)
        return sl_graph_check(graph, err);
    for (size_t op = graph->forward_count; op < graph->op_count; op++) {
        for (int i = 0; i < SL_OP_INPUTS; i++)
            end_op_by_tensor[graph->ops[op].in[i]] = op + 1;
        for (int i = 0; i < SL_OP_OUTPUTS; i++)
            end_op_by_tensor[graph->ops[op].out[i]] = op + 1;
    }
    end_op_by_tensor[SL_NO_TENSOR] = 0;
    for (const sl_net_weights *weights = net->first_weights; weights; weights = weights->next)
        if (!weights->is_shared)
            *end_ops++ = end_op_by_tensor[graph->tensors[weights->tensor].gradient];
    free(end_op_by_tensor);
    return SL_OK;
}

/* The ranges depend only on parameter sizes, so ranks on different backends get the same buckets. */
sl_status sl_net_plan_buckets(sl_net *net, sl_error *err)
{
    sl_net_info *info = &net->info;
    sl_net_bucket *buckets;
    size_t *end_ops;
    SL_NET_ALLOC(net, buckets, MAX_BUCKETS, err);
    SL_NET_ALLOC(net, end_ops, info->parameter_count, err);
    SL_TRY(find_gradient_end_ops(net, end_ops, err));
    info->buckets = buckets;
    info->bucket_count = 0;
    size_t target_size = SL_MAX(SL_DIV_UP(info->trained_count, MAX_BUCKETS), MIN_BUCKET_FLOATS);
    size_t remaining = info->trained_count, end_op = net->graph.forward_count;
    for (size_t i = info->parameter_count; i-- > 0;) {
        size_t offset = info->parameters[i].offset;
        if (offset >= info->trained_count)
            continue;
        end_op = offset ? SL_MAX(end_op, end_ops[i]) : net->graph.op_count;
        if (offset && remaining - offset < target_size)
            continue;
        buckets[info->bucket_count++] = (sl_net_bucket){offset, remaining - offset, end_op};
        remaining = offset;
    }
    return SL_OK;
}

sl_status sl_net_backward_bucket(sl_net *net, size_t bucket, sl_error *err)
{
    const sl_net_bucket *buckets = net->info.buckets;
    size_t first = bucket ? buckets[bucket - 1].end_op : net->graph.forward_count;
    return sl_program_run(net->program, first, buckets[bucket].end_op, err);
}
