/* Caffe-SSD's noise_param. */
#ifndef SL_LOADER_NOISE_H
#define SL_LOADER_NOISE_H

#include "common/base/random.h"
#include "common/image/image.h"
#include "formats/caffe/schema/layers.pb-c.h"

/* Applies every enabled effect to an image of 1 or 3 channels. */
sl_status sl_noise_apply(const Caffe__NoiseParameter *settings, sl_image *image, sl_image *scratch,
                         sl_random *random, sl_error *err);

#endif
