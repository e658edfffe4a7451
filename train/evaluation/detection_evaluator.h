/* Detection evaluator: matches detections to a store's ground-truth boxes by IoU, in pixels of the original
 * images, and computes the mAP. */
#ifndef SL_EVALUATION_DETECTION_EVALUATOR_H
#define SL_EVALUATION_DETECTION_EVALUATOR_H

#include "common/base/arena.h"
#include "train/evaluation/average_precision.h"
#include "train/loader/source.h"

typedef struct sl_detection_eval_config {
    sl_ap_protocol protocol;
    int classes, background;
    float iou_threshold;     /* For a true positive. COCO uses its own ten thresholds. */
    bool evaluate_difficult; /* COCO always treats difficult boxes as crowds. */
} sl_detection_eval_config;

/* Reads the settings of a DetectionEvaluate or DetectionOutput layer. */
sl_detection_eval_config sl_detection_eval_get_config(const Caffe__LayerParameter *layer,
                                                      sl_ap_protocol protocol);

typedef struct sl_detection {
    uint64_t record;
    int32_t label;
    float score;
    sl_rect box; /* In pixels. */
    /* Private to the evaluator: the insertion index, and bit masks with one bit per IoU threshold. */
    uint32_t order;
    uint16_t true_positive, ignored;
} sl_detection;

/* A zeroed evaluator is safe to reset, compute and free. Callers read only `store`, the detections and
 * `result`. */
typedef struct sl_detection_evaluator {
    sl_store *store;
    sl_detection_eval_config config;
    sl_detection *detections;
    size_t count, capacity, first_unmatched;
    sl_ap_result result;
    sl_source_record ground_truth;
    uint16_t *matched;
    uint32_t *ranks;
    size_t matched_capacity, rank_capacity;
    sl_arena arena;
} sl_detection_evaluator;

/* Borrows the store. Free the evaluator even after a failure. */
sl_status sl_detection_evaluator_init(sl_detection_evaluator *evaluator, sl_store *store,
                                      sl_detection_eval_config config, sl_error *err);
void sl_detection_evaluator_free(sl_detection_evaluator *evaluator);
void sl_detection_evaluator_reset(sl_detection_evaluator *evaluator);

/* Add a record's detections, then end the record. End each evaluated record, even one without detections. */
sl_status sl_detection_evaluator_add(sl_detection_evaluator *evaluator, sl_detection detection,
                                     sl_error *err);
sl_status sl_detection_evaluator_end_record(sl_detection_evaluator *evaluator, uint64_t record, int height,
                                            int width, sl_error *err);

/* Adds rows of a DetectionOutput layer and ends the record. The boxes are clipped to the image. */
sl_status sl_detection_evaluator_add_rows(sl_detection_evaluator *evaluator, uint64_t record,
                                          const sl_frame *frame, const float *rows, size_t count,
                                          sl_error *err);
/* Returns such a row's box, in pixels of the source image. */
sl_rect sl_detection_get_pixel_box(const sl_frame *frame, const float *row);

/* For evaluation split across ranks: serializes an evaluator's state by appending to *state, and merges such
 * a state into another evaluator as if that had processed the records next. Call both between records. */
sl_status sl_detection_evaluator_serialize(const sl_detection_evaluator *evaluator, sl_buffer *state,
                                           sl_error *err);
sl_status sl_detection_evaluator_merge(sl_detection_evaluator *evaluator, sl_bytes state, sl_error *err);

/* Fills in `result`, and sorts the detections by label and descending score. */
void sl_detection_evaluator_compute_ap(sl_detection_evaluator *evaluator);

#endif
