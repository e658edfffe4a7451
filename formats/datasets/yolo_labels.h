/* Finds and parses YOLO's per-image label files. */
#ifndef SL_DATASETS_YOLO_LABELS_H
#define SL_DATASETS_YOLO_LABELS_H

#include "formats/datasets/sample_builder.h"

bool sl_is_yolo_labels(const sl_source_file *file);

/* Finds the label file of the current image of `builder`, or sets *file to NULL. `label_files` is built
 * lazily. */
sl_status sl_yolo_labels_find(const sl_sample_builder *builder, sl_stem_index *label_files,
                              const sl_source_file **file, sl_error *err);

/* Likewise for an image outside the dataset's directory. */
sl_status sl_yolo_labels_find_on_disk(const char *image, sl_resolved_file *storage,
                                      const sl_source_file **file, sl_error *err);

/* With `keypoints`, what follows a box is not a polygon. */
sl_status sl_yolo_labels_read(sl_sample_builder *builder, const sl_source_file *file, bool keypoints,
                              sl_error *err);

#endif
