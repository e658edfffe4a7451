/* The prescan: a pass over a dataset before any image is imported. */
#ifndef SL_DATASETS_PRESCAN_H
#define SL_DATASETS_PRESCAN_H

#include "formats/datasets/dataset.h"

/* Sizes the selected splits, and finalizes the classes, the fingerprint and the box frame. All
 * `total_split_count` splits contribute classes, so that selecting a split changes no label. */
sl_status sl_source_scan(sl_dataset *dataset, size_t total_split_count, sl_error *err);

#endif
