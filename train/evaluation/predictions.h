/* Collects a test's predictions for the report: samples, the confusion matrix and detections. */
#ifndef SL_EVALUATION_PREDICTIONS_H
#define SL_EVALUATION_PREDICTIONS_H

#include "train/evaluation/confusion_matrix.h"
#include "train/evaluation/detection_evaluator.h"
#include "train/model/net.h"

enum {
    SL_SAMPLE_IMAGES = 12, /* Spread evenly over the tested records. */
    SL_SAMPLE_MISCLASSIFIED = 12,
    SL_SAMPLE_BOXES = 30, /* Per image. */
    SL_SAMPLE_STREAMS = 16,
    SL_SAMPLE_TOKENS = 64, /* Per stream. */
};

#define SL_MIN_DISPLAY_SCORE 0.3f

/* Absent if its confidence is 0. */
typedef struct sl_class_prediction {
    uint64_t record;
    int32_t true_label, predicted_label;
    float confidence;
} sl_class_prediction;

typedef struct sl_prediction_samples {
    sl_class_prediction images[SL_SAMPLE_IMAGES];
    sl_class_prediction misclassified[SL_SAMPLE_MISCLASSIFIED]; /* The most confident misclassifications, in
                                                                   descending order. */
    sl_class_prediction tokens[SL_SAMPLE_STREAMS][SL_SAMPLE_TOKENS]; /* Of the first batch of sequences. */
} sl_prediction_samples;

typedef struct sl_top_detections {
    sl_detection items[SL_SAMPLE_BOXES];
    size_t count;
} sl_top_detections;

/* Read-only for callers. A zeroed struct is safe to free. */
typedef struct sl_predictions {
    sl_loader *loader; /* NULL if the net's input is synthetic. */
    uint64_t records;

    const char *scores; /* The blob of class scores, or NULL if the net classifies nothing. */
    size_t classes;
    int ignored_label;
    float *values;
    /* Of the test in progress. */
    sl_confusion confusion;
    sl_prediction_samples pending;
    bool has_batches;

    /* Of the latest completed test; an interrupted test leaves them unchanged. */
    int iteration; /* -1 before the first. */
    sl_prediction_samples samples;
    sl_confusion_matrix matrix;
    sl_ap_result precision; /* Has no classes unless the net is a detector. */
    sl_top_detections detections[SL_SAMPLE_IMAGES];
} sl_predictions;

/* Makes `net` retain its class scores, and likewise `partial_net`, its copy for a partial batch, which may be
 * NULL. `loader` feeds their first data layer with `records` per test. Free the predictions even after a
 * failure. */
sl_status sl_predictions_init(sl_predictions *predictions, sl_net *net, sl_net *partial_net,
                              sl_loader *loader, uint64_t records, sl_error *err);
void sl_predictions_free(sl_predictions *predictions);

/* A test starts, adds each batch after the net's forward pass on it, and ends. */
void sl_predictions_start(sl_predictions *predictions);
sl_status sl_predictions_add(sl_predictions *predictions, sl_net *net, const sl_batch *batch, sl_error *err);
/* The detection evaluator must have finished, or be NULL. */
sl_status sl_predictions_end(sl_predictions *predictions, int iteration,
                             const sl_detection_evaluator *evaluator, sl_error *err);

/* For a distributed test: serializes one rank's predictions so far, and merges them into another's. */
sl_status sl_predictions_export(sl_predictions *predictions, sl_buffer *bytes, sl_error *err);
sl_status sl_predictions_import(sl_predictions *predictions, sl_bytes bytes, sl_error *err);

/* The number of sampled images, and the record of each. */
size_t sl_predictions_count_samples(const sl_predictions *predictions);
uint64_t sl_predictions_get_sample_record(const sl_predictions *predictions, size_t sample);

#endif
