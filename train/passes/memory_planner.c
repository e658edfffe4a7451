#include "train/passes/memory_planner.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/checked_math.h"

/* A tensor's memory, live from op `first` to op `last`. Ops count from 1, and 0 is before the run. */
typedef struct block {
    size_t bytes, first, last, offset;
    struct block *alias; /* The block that an in-place op reuses for this one. */
} block;

static void compute_liveness(const sl_graph *graph, block *blocks)
{
    for (size_t i = 1; i <= graph->op_count; i++) {
        const sl_op *op = &graph->ops[i - 1];
        for (int j = 0; j < SL_OP_INPUTS; j++)
            blocks[op->in[j]].last = i;
        for (int j = 0; j < SL_OP_OUTPUTS; j++) {
            blocks[op->out[j]].last = i;
            if (!sl_op_traits_table[op->kind].updates)
                blocks[op->out[j]].first = i;
        }
    }
    for (size_t tensor = 1; tensor < graph->tensor_count; tensor++) {
        const sl_tensor_info *info = &graph->tensors[tensor];
        block *tensor_block = &blocks[tensor];
        if (!info->memory && (tensor_block->last || info->kept))
            tensor_block->bytes = SL_ROUND_UP(info->count * sizeof(float), SL_ARENA_ALIGNMENT);
        if (info->is_constant) /* It persists between runs. */
            tensor_block->first = 0;
        if (info->kept || !tensor_block->first)
            tensor_block->last = SIZE_MAX;
    }
}

static void alias_in_place_ops(const sl_graph *graph, block *blocks)
{
    for (size_t i = 1; i <= graph->op_count; i++) {
        const sl_op *op = &graph->ops[i - 1];
        block *in = &blocks[op->in[0]], *out = &blocks[op->out[0]];
        in = in->alias ? in->alias : in;
        if (sl_op_traits_table[op->kind].in_place && in->last == i && in->bytes && in->bytes == out->bytes) {
            in->last = out->last;
            out->alias = in;
        }
    }
}

static int compare_by_size_descending(const void *left, const void *right)
{
    const block *a = *(block *const *)left, *b = *(block *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a < b ? -1 : a > b;
}

/* Puts queue[placed] at the lowest offset that is free throughout its live range. The blocks before it stay
 * sorted by offset. */
static void assign_offset(block **queue, size_t placed)
{
    block *next = queue[placed];
    size_t index = 0;
    for (; index < placed && queue[index]->offset < next->offset + next->bytes; index++)
        if (queue[index]->first <= next->last && next->first <= queue[index]->last)
            next->offset = SL_MAX(next->offset, queue[index]->offset + queue[index]->bytes);
    while (index > 0 && queue[index - 1]->offset > next->offset)
        index--;
    memmove(queue + index + 1, queue + index, (placed - index) * sizeof *queue);
    queue[index] = next;
}

static size_t assign_offsets(const sl_graph *graph, bool reuse, block *blocks, block **queue)
{
    compute_liveness(graph, blocks);
    if (reuse)
        alias_in_place_ops(graph, blocks);
    size_t count = 0, bytes = 0;
    for (size_t tensor = 1; tensor < graph->tensor_count; tensor++)
        if (blocks[tensor].bytes && !blocks[tensor].alias)
            queue[count++] = &blocks[tensor];
    qsort(queue, count, sizeof *queue, compare_by_size_descending);
    for (size_t i = 0; i < count; i++) {
        block *next = queue[i];
        if (reuse)
            assign_offset(queue, i);
        else
            next->offset = bytes;
        bytes = SL_MAX(bytes, next->offset + next->bytes);
    }
    return bytes;
}

sl_status sl_plan_memory(const sl_graph *graph, bool reuse, size_t *offsets, size_t *bytes, sl_error *err)
{
    block *blocks = calloc(graph->tensor_count + 1, sizeof *blocks);
    block **queue = calloc(graph->tensor_count + 1, sizeof *queue);
    sl_status status = blocks && queue ? SL_OK : sl_fail_memory(err);
    if (status == SL_OK) {
        *bytes = assign_offsets(graph, reuse, blocks, queue);
        for (size_t tensor = 0; tensor < graph->tensor_count; tensor++)
            offsets[tensor] = blocks[tensor].alias ? blocks[tensor].alias->offset : blocks[tensor].offset;
    }
    free(blocks);
    free(queue);
    return status;
}
