/* The memory planner: assigns arena offsets to the tensors that have no external memory. */
#ifndef SL_PASSES_MEMORY_PLANNER_H
#define SL_PASSES_MEMORY_PLANNER_H

#include "train/ir/graph.h"

enum { SL_ARENA_ALIGNMENT = 64 };

/* Fills offsets[tensor] and the arena's size, in bytes. With `reuse`, tensors with disjoint live ranges may
 * share memory. */
sl_status sl_plan_memory(const sl_graph *graph, bool reuse, size_t *offsets, size_t *bytes, sl_error *err);

#endif
