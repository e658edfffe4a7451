/* Gradient accumulation: sums the contributions to each tensor's gradient.
 *
 * A tensor that is split into T slices, or multiplied at each of T time steps, would cost T passes over its
 * whole gradient. Such contributions are therefore deferred, and become one concat or one matmul. */
#ifndef SL_IR_GRADIENT_ACCUMULATION_H
#define SL_IR_GRADIENT_ACCUMULATION_H

#include "common/base/arena.h"
#include "train/ir/graph.h"

typedef struct sl_gradient_entry {
    bool requires_grad; /* It is, or depends on, a trainable tensor. */
    size_t remaining_matmuls;
    sl_tensor gradient;
    struct sl_deferred_gradient *slices, *matmuls;
} sl_gradient_entry;

typedef struct sl_gradient_accumulator {
    sl_graph *graph;
    sl_gradient_entry *entries; /* Indexed by tensor; from malloc(). */
    sl_arena arena;
} sl_gradient_accumulator;

void sl_gradient_add(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_tensor contribution);
/* Adds a contribution that is zero outside `slice`. */
void sl_gradient_add_slice(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_slice slice,
                           sl_tensor contribution);
/* Adds the matmul of `a` and `b`, and decrements `remaining_matmuls`. */
void sl_gradient_add_matmul(sl_gradient_accumulator *accumulator, sl_tensor tensor, sl_tensor a, sl_tensor b,
                            sl_matmul matmul);
/* Returns the accumulated gradient, or SL_NO_TENSOR if nothing was added. */
sl_tensor sl_gradient_emit_total(sl_gradient_accumulator *accumulator, sl_tensor tensor);
void sl_gradient_accumulator_free(sl_gradient_accumulator *accumulator);

#endif
