/* The attributes of the SSD detection ops, and the layout of their operands. */
#ifndef SL_IR_DETECTION_H
#define SL_IR_DETECTION_H

/* The columns of a ground-truth row. Rows whose image is -1 are unused. */
enum { SL_BOX_IMAGE, SL_BOX_LABEL, SL_BOX_INSTANCE, SL_BOX_CORNERS, SL_BOX_DIFFICULT = 7, SL_BOX_VALUES };
/* The columns of a detection row. An image's rows are sorted by label, then by descending score; unused rows
 * follow, with label -1. */
enum {
    SL_DETECTION_IMAGE,
    SL_DETECTION_LABEL,
    SL_DETECTION_SCORE,
    SL_DETECTION_CORNERS,
    SL_DETECTION_VALUES = 7
};
/* Match indices are int32 [batch][round][prior]: a positive prior's ground-truth row, or one of these. */
enum { SL_MATCH_NEGATIVE = -1, SL_MATCH_IGNORED = -2 };

typedef enum sl_box_code { SL_CODE_CORNER, SL_CODE_CENTER_SIZE, SL_CODE_CORNER_SIZE } sl_box_code;

/* Offsets are [batch][priors][4], or [batch][priors][classes][4] unless shared. Scores are
 * [batch][priors][classes]. Priors are [2][priors][4]: corners, then variances. */
typedef struct sl_heads {
    int batch, priors, classes;
    int background; /* Need not be a valid class index. */
    bool shared_offsets;
    bool variance_in_offsets; /* Offsets are not divided by the variances. */
    sl_box_code code;
} sl_heads;

/* Non-maximum suppression (NMS): keeps the `top_k` best boxes (all if negative), then drops each whose IoU
 * with a better one exceeds `threshold`. While above 0.5, the threshold is multiplied by `eta` for each box
 * kept. */
typedef struct sl_nms_params {
    float threshold, eta;
    int top_k;
} sl_nms_params;

typedef enum sl_mining { SL_MINE_NONE, SL_MINE_NEGATIVES, SL_MINE_EXAMPLES } sl_mining;

typedef struct sl_multibox {
    sl_heads heads;
    int box_rows;
    bool skips_difficult, agnostic;

    bool matches_predictions; /* Matches the predicted boxes instead of the priors. */
    bool bipartite_only, ignores_cross_boundary;
    float match_iou;

    sl_mining mining;
    float negative_iou, negatives_per_positive;
    int example_count;
    sl_nms_params mining_nms; /* Applied to the mining candidates, if its threshold is positive. */
    bool nms_uses_priors;     /* Instead of the predicted boxes. */

    bool squared, logistic, backprop_inside_only;
    float localization_weight, confidence_weight;
    float divisor; /* 0 means the number of positives in the batch, or 1 if there is none. */
} sl_multibox;

/* Per-class predictions are matched once per class. */
static inline int sl_match_count_rounds(const sl_multibox *multibox)
{
    return multibox->matches_predictions && !multibox->heads.shared_offsets ? multibox->heads.classes : 1;
}

typedef struct sl_detect {
    sl_heads heads;
    float score_threshold; /* Exclusive. */
    sl_nms_params nms;
    int keep_top_k; /* Detections per image, over all classes. */
} sl_detect;

#endif
