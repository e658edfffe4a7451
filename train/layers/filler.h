/* Fillers: weight initialization for parameter blobs. */
#ifndef SL_LAYERS_FILLER_H
#define SL_LAYERS_FILLER_H

#include "train/layers/layer.h"

sl_status sl_filler_check(const sl_layer *layer, const sl_parameter_request *request, sl_error *err);

/* Generates the values, in Caffe's layout, for a request that passed sl_filler_check(). */
void sl_filler_generate(const sl_parameter_request *request, uint64_t key, float *values);

#endif
