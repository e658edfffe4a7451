/* Random crop sampling (SSD batch samplers, RandomResizedCrop). Windows are normalized, and lie within the
 * image. */
#ifndef SL_LOADER_SAMPLER_H
#define SL_LOADER_SAMPLER_H

#include "train/loader/geometry.h"

/* One of the windows that Caffe-SSD's batch samplers accept, or the whole image if there is none. */
sl_rect sl_sample_window(const Caffe__AnnotatedDataParameter *settings, sl_box_list boxes, sl_random *random);

/* For training, a random fraction of the area with a random aspect ratio; otherwise a center square. */
sl_rect sl_sample_resized_crop(const Caffe__RandomResizedCropParameter *settings, bool training, int height,
                               int width, sl_random *random);

#endif
