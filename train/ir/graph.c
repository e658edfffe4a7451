#include "train/ir/graph.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/buffer.h"

sl_tensor sl_graph_add_tensor(sl_graph *graph, size_t count)
{
    sl_error ignored;
    size_t index = SL_MAX(graph->tensor_count, 1);
    if (graph->status == SL_OK && (count > SL_MAX_TENSOR_VALUES || index == INT32_MAX))
        graph->status = SL_INVALID;
    if (graph->status == SL_OK)
        graph->status = SL_RESERVE(graph->tensors, graph->tensor_capacity, index + 1, &ignored);
    if (graph->status == SL_OK) /* A net of only inputs has no ops, and passes must not add 0 to NULL. */
        graph->status = SL_RESERVE(graph->ops, graph->op_capacity, 1, &ignored);
    if (graph->status != SL_OK)
        return SL_NO_TENSOR;
    graph->tensors[SL_NO_TENSOR] = (sl_tensor_info){0};
    graph->tensors[index] = (sl_tensor_info){.count = count};
    graph->tensor_count = index + 1;
    return (sl_tensor)index;
}

sl_tensor sl_graph_emit(sl_graph *graph, sl_op op)
{
    sl_op_sizes sizes = sl_op_get_sizes(&op);
    bool has_outputs = false;
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        has_outputs |= op.out[i] != SL_NO_TENSOR;
    if (!has_outputs)
        op.out[0] = SL_NEW_TENSOR;
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        if (op.out[i] == SL_NEW_TENSOR)
            op.out[i] = sl_graph_add_tensor(graph, sizes.out[i]);

    sl_error ignored;
    if (graph->status == SL_OK)
        graph->status = SL_RESERVE(graph->ops, graph->op_capacity, graph->op_count + 1, &ignored);
    if (graph->status != SL_OK)
        return SL_NO_TENSOR;
    for (int i = 0; i < SL_OP_INPUTS; i++)
        assert(!op.in[i] || graph->tensors[op.in[i]].count == sizes.in[i]);
    for (int i = 0; i < SL_OP_OUTPUTS; i++)
        assert(!op.out[i] || graph->tensors[op.out[i]].count == sizes.out[i]);
    op.layer = graph->layer;
    graph->ops[graph->op_count++] = op;
    return op.out[0];
}

const sl_op *sl_graph_get_last_op(const sl_graph *graph)
{
    static const sl_op empty_op;
    return graph->status == SL_OK ? &graph->ops[graph->op_count - 1] : &empty_op;
}

void *sl_graph_alloc_per_tensor(sl_graph *graph, size_t item_size)
{
    if (graph->status != SL_OK)
        return nullptr;
    void *items = calloc(graph->tensor_count + 1, item_size);
    if (!items)
        graph->status = SL_NO_MEMORY;
    return items;
}

sl_status sl_graph_check(const sl_graph *graph, sl_error *err)
{
    if (graph->status == SL_INVALID)
        return sl_fail(err, SL_INVALID, "a blob would hold more than %d values; lower the batch size",
                       SL_MAX_TENSOR_VALUES);
    return graph->status == SL_OK ? SL_OK : sl_fail_memory(err);
}

void sl_graph_free(sl_graph *graph)
{
    free(graph->ops);
    free(graph->tensors);
    *graph = (sl_graph){0};
}
