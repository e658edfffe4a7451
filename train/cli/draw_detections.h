/* Draws detections and class labels on images. */
#ifndef SL_CLI_DRAW_DETECTIONS_H
#define SL_CLI_DRAW_DETECTIONS_H

#include "common/image/image.h"
#include "train/predict/predictor.h"

/* Draws boxes with their class names or, unless `has_boxes`, the first label in the corner. A negative score
 * is omitted. */
void draw_predictions(sl_image *image, const sl_prediction *predictions, size_t count, bool has_boxes);

/* Writes JPEG if the extension says so, else PNG. */
sl_status write_image_file(const char *path, const sl_image *image, sl_error *err);

#endif
