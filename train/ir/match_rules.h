/* The rules of SSD's prior matching and hard negative mining, shared by all backends. */
#ifndef SL_IR_MATCH_RULES_H
#define SL_IR_MATCH_RULES_H

#include "train/ir/box_math.h"

#define SL_MIN_MATCH_IOU 1e-6f /* For a match; exclusive. */
#define SL_MIN_NMS_AREA 1e-5f  /* For a box to enter the mining NMS. */

/* Whether a ground-truth row is to be matched in `image`. `label` is -1 for all classes. */
static inline bool sl_match_is_ground_truth(const sl_multibox *multibox, const float *row, size_t image,
                                            int label)
{
    int row_label = row[SL_BOX_IMAGE] == (float)image ? sl_box_get_class(multibox, row) : -1;
    return row_label >= 0 && row_label != multibox->heads.background && (label < 0 || row_label == label);
}

static inline int32_t sl_match_get_initial_index(const sl_multibox *multibox, sl_rect box)
{
    bool outside = box.x1 < 0 || box.y1 < 0 || box.x2 > 1 || box.y2 > 1;
    return outside && multibox->ignores_cross_boundary ? SL_MATCH_IGNORED : SL_MATCH_NEGATIVE;
}

/* Whether a prior may be mined, given its IoU with its best ground-truth box. */
static inline bool sl_match_is_mining_candidate(const sl_multibox *multibox, int32_t match_index, float iou)
{
    return multibox->mining == SL_MINE_EXAMPLES ||
           (match_index == SL_MATCH_NEGATIVE && iou < multibox->negative_iou);
}

static inline float sl_match_compute_mining_loss(const sl_multibox *multibox, sl_head_values image,
                                                 const float *rows, size_t prior, int32_t match_index)
{
    if (match_index < 0)
        return sl_compute_confidence_loss(multibox, image, prior, multibox->heads.background, nullptr);
    const float *row = rows + (size_t)match_index * SL_BOX_VALUES;
    return sl_compute_confidence_loss(multibox, image, prior, sl_box_get_class(multibox, row), nullptr) +
           sl_compute_localization_loss(multibox, image, prior, row, nullptr);
}

static inline size_t sl_match_count_mined(const sl_multibox *multibox, size_t positives, size_t candidates)
{
    float requested = multibox->mining == SL_MINE_EXAMPLES
                          ? (float)multibox->example_count
                          : (float)positives * multibox->negatives_per_positive;
    return (size_t)fminf(requested, (float)candidates);
}

#endif
