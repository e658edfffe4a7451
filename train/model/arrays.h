/* Exposes a net's blobs and parameters to the public API as one indexed list of arrays, in Caffe's NCHW
 * layout. */
#ifndef SL_MODEL_ARRAYS_H
#define SL_MODEL_ARRAYS_H

#include "train/model/net.h"

typedef struct sl_net_array {
    sl_array info;             /* The caller sets `input`, since it knows what feeds the net. */
    size_t index;              /* The top index or, for a parameter, the layer index. */
    const sl_net_input *input; /* NULL unless the array is a net input. */
    bool is_loss;
} sl_net_array;

/* Returns the array count, and fills `list` unless it is NULL. */
size_t sl_net_list_arrays(const sl_net *net, sl_net_array *list);

/* Whether the values can be read without sl_net_keep_blobs(). */
bool sl_net_is_array_retained(const sl_net *net, const sl_net_array *array);

/* A gradient that the net does not compute reads as zeros. */
sl_status sl_net_read_array(const sl_net *net, const sl_net_array *array, bool gradient, float *values,
                            sl_error *err);
/* Sets a parameter, an input, or the gradient of a seeded output. */
sl_status sl_net_write_array(sl_net *net, const sl_net_array *array, bool gradient, const float *values,
                             sl_error *err);

/* For a net with options.hosted. Call sl_net_keep_blobs() after each, even with an empty list, to
 * recompile. */
sl_status sl_net_add_backward(sl_net *net, sl_error *err);
void sl_net_seed_output_gradient(sl_net *net, const sl_net_array *output);

bool sl_net_has_run(const sl_net *net);
/* Reruns the last forward pass without updating running statistics or recurrent state. */
sl_status sl_net_repeat_forward(sl_net *net, sl_error *err);

/* `from` has the same layers but other input shapes. Fails if a parameter's shape differs. */
sl_status sl_net_copy_parameters(sl_net *to, const sl_net *from, sl_error *err);

#endif
