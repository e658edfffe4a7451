/* Synthetic random input, for benchmarking a net without its data. */
#ifndef SL_MODEL_SYNTHETIC_INPUT_H
#define SL_MODEL_SYNTHETIC_INPUT_H

#include "train/model/net.h"

/* Fills the zero fields of *shape from the data layer, and applies its crop. */
sl_status sl_synthetic_input_infer_shape(const sl_document *document, const Caffe__LayerParameter *layer,
                                         sl_batch_shape *shape, sl_error *err);

/* Generated labels are valid. The caller frees *values. */
sl_status sl_synthetic_input_generate(const sl_net_input *input, uint64_t seed, float **values,
                                      sl_error *err);

#endif
