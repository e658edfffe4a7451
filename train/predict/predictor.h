/* Inference on single images. */
#ifndef SL_PREDICT_PREDICTOR_H
#define SL_PREDICT_PREDICTOR_H

#include "common/base/box.h"
#include "common/image/image.h"
#include "train/predict/deployment.h"

typedef struct sl_predictor sl_predictor;
typedef sl_deployment_options sl_predictor_options;

sl_status sl_predictor_open(const sl_predictor_options *options, sl_predictor **predictor, sl_error *err);
/* Accepts NULL. */
void sl_predictor_close(sl_predictor *predictor);

/* Whether the predictions are detections rather than class scores. */
bool sl_predictor_is_detector(const sl_predictor *predictor);

/* Overrides the class names in the weights' metadata. `names` is borrowed. */
void sl_predictor_set_class_names(sl_predictor *predictor, const char *const *names, size_t count);

typedef struct sl_prediction {
    int label;
    const char *name; /* May be NULL. */
    float score;
    sl_rect box; /* In normalized coordinates, clipped to the image. */
} sl_prediction;

/* Returns the class name or, without one, the label as text. */
sl_short_text sl_prediction_get_name(const sl_prediction *prediction);

/* *predictions is sorted by descending score, and is valid until the next call. */
sl_status sl_predictor_run(sl_predictor *predictor, const sl_image *image, const sl_prediction **predictions,
                           size_t *count, sl_error *err);

#endif
