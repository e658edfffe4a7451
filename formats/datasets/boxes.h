/* Normalizes annotated bounding boxes to the coordinates that a record stores. */
#ifndef SL_DATASETS_BOXES_H
#define SL_DATASETS_BOXES_H

#include "common/image/decode.h"
#include "formats/datasets/dataset.h"

/* Writes up to sample->box_count boxes, normalized to the upright image: clipped to it, and none empty. Their
 * values are exactly representable as floats. Reports each warning on the sample to `visit`, and fails only
 * if that does. Has no other side effects, so it is thread-safe. */
sl_status sl_sample_normalize_boxes(const sl_dataset *dataset, const sl_sample *sample,
                                    const sl_image_info *image, sl_sample_box *boxes, size_t *count,
                                    sl_sample_warning_visitor *visit, void *context, sl_error *err);

/* Infers the boxes' coordinate frame from this sample alone. */
sl_box_frame sl_sample_infer_box_frame(const sl_sample *sample, const sl_image_info *image);

#endif
