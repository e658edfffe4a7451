#include "train/evaluation/average_precision.h"

#include <math.h>

#include "common/base/checked_math.h"
#include "common/base/string_utils.h"

static const struct {
    const char *name, *caffe_name;
} protocols[] = {{"VOC07", "11point"}, {"VOC12", "MaxIntegral"}, {"Integral", "Integral"}, {"COCO", "COCO"}};

bool sl_ap_parse_protocol(const char *name, sl_ap_protocol *protocol)
{
    for (size_t i = 0; i < SL_COUNT(protocols); i++) {
        if (sl_equals_ignore_case(name, protocols[i].name) ||
            sl_equals_ignore_case(name, protocols[i].caffe_name)) {
            *protocol = (sl_ap_protocol)i;
            return true;
        }
    }
    return false;
}

const char *sl_ap_get_protocol_name(sl_ap_protocol protocol)
{
    return protocols[protocol].name;
}

/* VOC's recall levels are compared exactly. COCO's are the doubles that pycocotools uses, some slightly too
 * high. */
static bool reaches_recall(sl_ap_protocol protocol, size_t true_positives, size_t ground_truth_count,
                           int level)
{
    return protocol == SL_VOC07 ? 10 * true_positives >= level * ground_truth_count
                                : (double)true_positives / (double)ground_truth_count >= level * 0.01;
}

double sl_ap_compute(sl_ap_protocol protocol, const uint32_t *true_positive_ranks, size_t true_positives,
                     size_t ground_truth_count)
{
    int levels = protocol == SL_VOC07 ? 11 : protocol == SL_COCO ? 101 : 0, level = levels - 1;
    double sum = 0, max_precision = 0;
    for (size_t count = true_positives; count > 0; count--) { /* From the highest recall down. */
        for (; level >= 0 && !reaches_recall(protocol, count, ground_truth_count, level); level--)
            sum += max_precision;
        double precision = (double)count / true_positive_ranks[count - 1];
        max_precision = fmax(max_precision, precision);
        if (!levels)
            sum += (protocol == SL_VOC12 ? max_precision : precision) / (double)ground_truth_count;
    }
    return levels ? (sum + max_precision * (level + 1)) / levels : sum;
}
