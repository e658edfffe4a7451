/* Average precision (AP and mAP), as the VOC and COCO benchmarks define it. */
#ifndef SL_EVALUATION_AVERAGE_PRECISION_H
#define SL_EVALUATION_AVERAGE_PRECISION_H

#include <stddef.h>
#include <stdint.h>

typedef enum sl_ap_protocol { SL_VOC07, SL_VOC12, SL_INTEGRAL, SL_COCO } sl_ap_protocol;

#define SL_AP_PROTOCOL_NAMES "voc07|voc12|integral|coco"

/* Also accepts the values of Caffe-SSD's ap_version. */
bool sl_ap_parse_protocol(const char *name, sl_ap_protocol *protocol);
const char *sl_ap_get_protocol_name(sl_ap_protocol protocol);

typedef struct sl_class_ap {
    int label;
    const char *name;
    size_t ground_truth_count;
    double ap;
} sl_class_ap;

typedef struct sl_ap_result {
    sl_ap_protocol protocol;
    sl_class_ap *classes; /* All but the background. */
    size_t class_count;
    double mean;
    double ap50, ap75; /* For COCO: the mAP at IoU 0.5 and 0.75. */
} sl_ap_result;

/* `true_positive_ranks` are the 1-based ranks of the true positives among a class's detections, sorted by
 * descending score. */
double sl_ap_compute(sl_ap_protocol protocol, const uint32_t *true_positive_ranks, size_t true_positives,
                     size_t ground_truth_count);

#endif
