/* Reads and writes detection result files in the VOC and COCO formats. An image is identified by its original
 * id or, without one, by its file name without the extension. */
#ifndef SL_EVALUATION_RESULTS_H
#define SL_EVALUATION_RESULTS_H

#include "train/evaluation/detection_evaluator.h"

/* Call these after sl_detection_evaluator_compute_ap(). VOC has one file per class. */
sl_status sl_results_write_voc(const sl_detection_evaluator *evaluator, const char *directory, sl_error *err);
sl_status sl_results_write_coco(const sl_detection_evaluator *evaluator, const char *path, sl_error *err);

/* Evaluates every record of the evaluator's store against the detections in a COCO result file. The file may
 * also give a category by name, and an image by file name. */
sl_status sl_results_evaluate_coco(sl_detection_evaluator *evaluator, const char *path, sl_error *err);

#endif
