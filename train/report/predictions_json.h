/* Serializes a test's predictions as JSON for the report's script, with thumbnails and class names. */
#ifndef SL_REPORT_PREDICTIONS_JSON_H
#define SL_REPORT_PREDICTIONS_JSON_H

#include "common/base/json.h"
#include "train/evaluation/predictions.h"

/* The size is bounded. NULL if out of memory; a record that cannot be drawn only lacks its thumbnail. */
json_t *sl_predictions_to_json(const sl_predictions *predictions);

#endif
