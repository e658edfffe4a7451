/* Helpers that emit common ops. Like sl_graph_emit(), they do nothing after a failure. */
#ifndef SL_IR_EMIT_H
#define SL_IR_EMIT_H

#include "train/ir/graph.h"

/* The tensor's element count, or 1 after a failure. */
size_t sl_graph_get_element_count(const sl_graph *graph, sl_tensor tensor);

/* A copy of `x` that stops the gradient. */
sl_tensor sl_emit_detach(sl_graph *graph, sl_tensor x);
/* Fills in unary.count. */
sl_tensor sl_emit_unary(sl_graph *graph, sl_tensor x, sl_unary unary);
sl_tensor sl_emit_function(sl_graph *graph, sl_tensor x, sl_function function);
/* (scale x + shift)^power */
sl_tensor sl_emit_power(sl_graph *graph, sl_tensor x, float scale, float shift, float power);
sl_tensor sl_emit_scaled(sl_graph *graph, sl_tensor x, float factor);
sl_tensor sl_emit_add(sl_graph *graph, sl_tensor a, sl_tensor b);
sl_tensor sl_emit_subtract(sl_graph *graph, sl_tensor a, sl_tensor b);
sl_tensor sl_emit_multiply(sl_graph *graph, sl_tensor a, sl_tensor b);
sl_tensor sl_emit_matmul(sl_graph *graph, sl_tensor a, sl_tensor b, sl_matmul matmul);

/* Splits `x` into `segment_count` equal segments, and returns each one's sum times `factor`. */
sl_tensor sl_emit_segment_sums(sl_graph *graph, sl_tensor x, size_t segment_count, float factor);
/* Repeats each element of `x` `repeat_count` times. */
sl_tensor sl_emit_repeat(sl_graph *graph, sl_tensor x, size_t repeat_count);
/* Views `x` as [outer][rows][inner], and gathers the rows at `indices`. */
sl_tensor sl_emit_gather(sl_graph *graph, sl_tensor x, size_t outer, size_t rows, sl_tensor indices);
/* Adds `bias`, broadcast over the leading elements of `x`. */
sl_tensor sl_emit_bias(sl_graph *graph, sl_tensor x, sl_tensor bias);

/* Emits nothing if the slice covers all of `x`. */
sl_tensor sl_emit_slice(sl_graph *graph, sl_tensor x, sl_slice slice);

/* One input of a concat, [outer][length]. Without a tensor it is zeros. */
typedef struct sl_concat_part {
    sl_tensor tensor;
    size_t length;
} sl_concat_part;

/* Concatenates `count` parts, at least one. Overwrites `parts`. */
sl_tensor sl_emit_concat(sl_graph *graph, size_t outer, sl_concat_part *parts, size_t count);

#endif
