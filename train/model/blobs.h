/* Access to intermediate blobs by name. Fusion and memory reuse eliminate a blob unless it is kept.
 *
 * As in Caffe, with in-place layers a blob's values are those after the last layer, and its gradient is that
 * before the first. Both are in Caffe's layout. */
#ifndef SL_MODEL_BLOBS_H
#define SL_MODEL_BLOBS_H

#include "train/model/net.h"

/* One top blob. An in-place layer creates a new one with the same name. */
typedef struct sl_net_top {
    const char *name;
    sl_shape shape;
    const Caffe__LayerParameter *layer;
} sl_net_top;

/* Tops are in the order of their layers. */
size_t sl_net_get_top_count(const sl_net *net);
sl_net_top sl_net_get_top(const sl_net *net, size_t index);

/* SL_NOT_FOUND, with a suggestion, if there is no such blob. */
sl_status sl_net_get_blob_shape(const sl_net *net, const char *name, sl_shape *shape, sl_error *err);

/* Also retains these blobs, or all if `names` is NULL, from the next pass on. `gradients` requires a net with
 * a backward pass. Parameter and input values are preserved.
 *
 * SL_NOT_FOUND and SL_USAGE leave the net unchanged. After any other failure it can only be closed. */
sl_status sl_net_keep_blobs(sl_net *net, const char *const *names, size_t count, bool gradients,
                            sl_error *err);

/* After a forward pass. Inputs and outputs need not be kept. */
sl_status sl_net_read_blob(sl_net *net, const char *name, float *values, sl_error *err);
/* After a backward pass. Zeros if the loss does not depend on the blob. */
sl_status sl_net_read_blob_gradient(sl_net *net, const char *name, float *values, sl_error *err);

#endif
