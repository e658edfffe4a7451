/* Generates the samples of Caffe's siamese example: two grayscale images as the channels of one. */
#ifndef SL_DBTOOL_IMPORT_SIAMESE_H
#define SL_DBTOOL_IMPORT_SIAMESE_H

#include "formats/datasets/dataset.h"

extern const char *const siamese_class_names[2];

/* Visits as many pairs as the split has images, sampled with a fixed seed. Loads the split into memory. */
sl_status read_siamese_pairs(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                             void *context, sl_error *err);

#endif
