/* Overrides the input image size of a deploy net. */
#ifndef SL_MODEL_RESIZE_H
#define SL_MODEL_RESIZE_H

#include "formats/caffe/schema/net.pb-c.h"
#include "train/layers/shape.h"

/* Changes the channels, height and width of the first Input shape with four axes, and of the others that have
 * the same ones. False if there is no such shape. */
bool sl_net_resize_input_layers(Caffe__NetParameter *net, sl_batch_shape images);

#endif
