#include "train/ir/gradient_accumulation.h"

#include <stdlib.h>

#include "train/ir/emit.h"

typedef struct sl_deferred_gradient {
    sl_tensor a, b;
    sl_slice slice;
    sl_matmul matmul;
    size_t count; /* Nodes from this one to the end of the list. */
    struct sl_deferred_gradient *next;
} deferred_gradient;

static void *allocate_array(sl_gradient_accumulator *accumulator, size_t count, size_t size)
{
    void *items = sl_arena_alloc(&accumulator->arena, count, size);
    if (!items)
        accumulator->graph->status = SL_NO_MEMORY;
    return items;
}

static void defer_contribution(sl_gradient_accumulator *accumulator, deferred_gradient **list,
                               deferred_gradient contribution)
{
    deferred_gradient *head = allocate_array(accumulator, 1, sizeof *head);
    if (!head)
        return;
    *head = contribution;
    head->next = *list;
    head->count = *list ? (*list)->count + 1 : 1;
    *list = head;
}

void sl_gradient_add(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_tensor contribution)
{
    sl_tensor *sum = &accumulator->entries[tensor].gradient;
    *sum = *sum ? sl_emit_add(accumulator->graph, *sum, contribution) : contribution;
}

/* The deferred slices are in ascending order, and do not overlap. */
static void flush_slices(sl_gradient_accumulator *accumulator, sl_tensor tensor)
{
    const deferred_gradient *first = accumulator->entries[tensor].slices;
    sl_concat_part *parts =
        first ? allocate_array(accumulator, 2 * first->count + 1, sizeof *parts) : nullptr;
    if (!parts)
        return;
    size_t count = 0, end = 0;
    for (const deferred_gradient *contribution = first; contribution; contribution = contribution->next) {
        if (contribution->slice.start > end)
            parts[count++].length = contribution->slice.start - end;
        parts[count++] = (sl_concat_part){contribution->a, contribution->slice.length};
        end = contribution->slice.start + contribution->slice.length;
    }
    if (end < first->slice.total)
        parts[count++].length = first->slice.total - end;
    sl_gradient_add(accumulator, tensor,
                    sl_emit_concat(accumulator->graph, first->slice.outer, parts, count));
    accumulator->entries[tensor].slices = nullptr;
}

void sl_gradient_add_slice(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_slice slice,
                           sl_tensor contribution)
{
    const deferred_gradient *first = accumulator->entries[tensor].slices;
    if (first && (first->slice.total != slice.total || slice.start + slice.length > first->slice.start))
        flush_slices(accumulator, tensor);
    defer_contribution(accumulator, &accumulator->entries[tensor].slices,
                       (deferred_gradient){.a = contribution, .slice = slice});
}

/* Both operands of each matmul have k as their first axis, so concatenating them sums the products. */
static void flush_matmuls(sl_gradient_accumulator *accumulator, sl_tensor tensor)
{
    const deferred_gradient *first = accumulator->entries[tensor].matmuls;
    sl_concat_part *a_parts =
        first ? allocate_array(accumulator, 2 * first->count, sizeof *a_parts) : nullptr;
    if (!a_parts)
        return;
    sl_graph *graph = accumulator->graph;
    sl_concat_part *b_parts = a_parts + first->count;
    sl_matmul merged = first->matmul;
    merged.k = 0;
    for (const deferred_gradient *contribution = first; contribution; contribution = contribution->next) {
        a_parts[contribution->count - 1] =
            (sl_concat_part){contribution->a, sl_graph_get_element_count(graph, contribution->a)};
        b_parts[contribution->count - 1] =
            (sl_concat_part){contribution->b, sl_graph_get_element_count(graph, contribution->b)};
        merged.k += contribution->matmul.k;
    }
    sl_tensor a = sl_emit_concat(graph, 1, a_parts, first->count),
              b = sl_emit_concat(graph, 1, b_parts, first->count);
    sl_gradient_add(accumulator, tensor, sl_emit_matmul(graph, a, b, merged));
    accumulator->entries[tensor].matmuls = nullptr;
}

void sl_gradient_add_matmul(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_tensor a, sl_tensor b,
                            sl_matmul matmul)
{
    enum { LARGE_K = 1024 }; /* From this k on, a matmul costs far more than adding its result. */
    sl_gradient_entry *entry = &accumulator->entries[tensor];
    if (entry->matmuls && entry->matmuls->matmul.m != matmul.m)
        flush_matmuls(accumulator, tensor);
    if (matmul.transpose_a && !matmul.transpose_b && matmul.k < LARGE_K)
        defer_contribution(accumulator, &entry->matmuls,
                           (deferred_gradient){.a = a, .b = b, .matmul = matmul});
    else
        sl_gradient_add(accumulator, tensor, sl_emit_matmul(accumulator->graph, a, b, matmul));
    if (--entry->remaining_matmuls == 0 || (entry->matmuls && entry->matmuls->count == LARGE_K))
        flush_matmuls(accumulator, tensor);
}

sl_tensor sl_gradient_emit_total(sl_gradient_accumulator *accumulator, sl_tensor tensor)
{
    flush_slices(accumulator, tensor);
    flush_matmuls(accumulator, tensor);
    return accumulator->entries[tensor].gradient;
}

void sl_gradient_accumulator_free(sl_gradient_accumulator *accumulator)
{
    free(accumulator->entries);
    sl_arena_free(&accumulator->arena);
}
