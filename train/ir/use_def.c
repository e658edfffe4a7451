#include "train/ir/use_def.h"

sl_use *sl_graph_compute_uses(sl_graph *graph)
{
    sl_use *uses = sl_graph_alloc_per_tensor(graph, sizeof *uses);
    for (size_t i = 0; uses && i < graph->op_count; i++) {
        for (int j = 0; j < SL_OP_INPUTS; j++)
            uses[graph->ops[i].in[j]].consumer_count++;
        if (graph->ops[i].out[0])
            uses[graph->ops[i].out[0]].producer = &graph->ops[i];
    }
    return uses;
}

bool sl_tensor_is_internal(const sl_graph *graph, sl_tensor tensor)
{
    const sl_tensor_info *info = &graph->tensors[tensor];
    return !info->kept && !info->trainable && !info->memory && info->loss_weight == 0;
}

sl_op *sl_get_single_use_producer(const sl_graph *graph, const sl_use *uses, sl_tensor tensor)
{
    sl_op *producer = uses[tensor].producer;
    bool has_other_uses = uses[tensor].consumer_count != 1 || !sl_tensor_is_internal(graph, tensor);
    return has_other_uses || !producer || producer->out[0] != tensor || producer->detached ? nullptr
                                                                                           : producer;
}

void sl_merge_into_producer(sl_op *producer, sl_op *consumer, sl_use *uses)
{
    producer->out[0] = consumer->out[0];
    uses[consumer->out[0]].producer = producer;
    consumer->kind = SL_OP_REMOVED;
}

void sl_graph_erase_removed_ops(sl_graph *graph)
{
    size_t count = 0, forward = 0;
    for (size_t i = 0; i < graph->op_count; i++) {
        if (graph->ops[i].kind == SL_OP_REMOVED)
            continue;
        graph->ops[count++] = graph->ops[i];
        forward += i < graph->forward_count;
    }
    graph->op_count = count;
    graph->forward_count = forward;
}
