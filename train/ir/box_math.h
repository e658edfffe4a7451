/* Per-prior box encoding, decoding and loss for SSD, shared by all backends. NVRTC compiles this as C++: no
 * compound literals. */
#ifndef SL_IR_BOX_MATH_H
#define SL_IR_BOX_MATH_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "common/base/box.h"
#include "train/ir/detection.h"

static inline sl_rect sl_rect_load(const float *corners)
{
    sl_rect box = {corners[0], corners[1], corners[2], corners[3]};
    return box;
}

/* A sort key that packs a score and an index. Larger is better: higher score, then lower index. NaN sorts
 * highest, so that it is not hidden. */
typedef uint64_t sl_sort_key;

static inline sl_sort_key sl_sort_key_pack(float score, size_t index)
{
    uint32_t bits;
    score += 0; /* Makes -0 positive. */
    memcpy(&bits, &score, sizeof bits);
    bits = isnan(score) ? UINT32_MAX : bits >> 31 ? ~bits : bits | 1u << 31;
    return (uint64_t)bits << 32 | (uint32_t)~index;
}

static inline size_t sl_sort_key_get_index(sl_sort_key key)
{
    return (uint32_t)~key;
}

/* One image's slice of the operands. */
typedef struct sl_head_values {
    const sl_heads *heads;
    const float *offsets, *scores, *priors;
} sl_head_values;

/* The index of a prior's offsets for class `label`, within one image's offsets. */
static inline size_t sl_heads_get_offset_index(const sl_heads *heads, size_t prior, int label)
{
    return 4 * (heads->shared_offsets ? prior : prior * heads->classes + label);
}

static inline sl_head_values sl_heads_get_image(const sl_heads *heads, const float *const *in, size_t image)
{
    size_t first = image * heads->priors;
    sl_head_values values = {heads, in[0] + sl_heads_get_offset_index(heads, first, 0),
                             in[1] + first * heads->classes, in[2]};
    return values;
}

static inline const float *sl_heads_get_variances(sl_head_values image, size_t prior)
{
    return image.priors + 4 * (image.heads->priors + prior);
}

/* Encodes `box` as offsets from `prior`, before dividing by the variances. */
static inline void sl_box_encode(sl_box_code code, const float *prior, const float *box, float *offsets)
{
    for (int axis = 0; axis < 2; axis++) {
        float size = prior[axis + 2] - prior[axis], unit = code == SL_CODE_CORNER ? 1 : size;
        offsets[axis] = (box[axis] - prior[axis]) / unit;
        offsets[axis + 2] = (box[axis + 2] - prior[axis + 2]) / unit;
        if (code == SL_CODE_CENTER_SIZE) {
            offsets[axis] = (offsets[axis] + offsets[axis + 2]) / 2;
            offsets[axis + 2] = logf((box[axis + 2] - box[axis]) / size);
        }
    }
}

/* Decodes the box that prior `index` predicts for class `label`. */
static inline sl_rect sl_box_decode(sl_head_values image, size_t index, int label)
{
    const float *prior = image.priors + 4 * index,
                *predicted_offsets = image.offsets + sl_heads_get_offset_index(image.heads, index, label);
    float offsets[4], box[4];
    for (int i = 0; i < 4; i++)
        offsets[i] = predicted_offsets[i] *
                     (image.heads->variance_in_offsets ? 1 : sl_heads_get_variances(image, index)[i]);
    for (int axis = 0; axis < 2; axis++) {
        float size = prior[axis + 2] - prior[axis], unit = image.heads->code == SL_CODE_CORNER ? 1 : size;
        box[axis] = prior[axis] + offsets[axis] * unit;
        box[axis + 2] = prior[axis + 2] + offsets[axis + 2] * unit;
        if (image.heads->code == SL_CODE_CENTER_SIZE) {
            float center = box[axis] + size / 2, half = expf(offsets[axis + 2]) * size / 2;
            box[axis] = center - half;
            box[axis + 2] = center + half;
        }
    }
    return sl_rect_load(box);
}

static inline sl_rect sl_box_get_candidate(sl_head_values image, size_t prior, bool predicted, int label)
{
    return predicted ? sl_box_decode(image, prior, label) : sl_rect_load(image.priors + 4 * prior);
}

/* Writes every column of a detection row except the image. `item` is label * priors + prior. */
static inline void sl_write_detection(sl_head_values image, size_t item, float *row)
{
    size_t prior = item % image.heads->priors, label = item / image.heads->priors;
    sl_rect box = sl_box_decode(image, prior, (int)label);
    row[SL_DETECTION_LABEL] = (float)label;
    row[SL_DETECTION_SCORE] = image.scores[prior * image.heads->classes + label];
    memcpy(row + SL_DETECTION_CORNERS, &box, sizeof box);
}

/* The target class of a ground-truth row, or -1 if the row is ignored. */
static inline int sl_box_get_class(const sl_multibox *multibox, const float *row)
{
    float label = multibox->agnostic ? (float)multibox->heads.background + 1 : row[SL_BOX_LABEL];
    bool skipped = multibox->skips_difficult && row[SL_BOX_DIFFICULT] != 0;
    return skipped || !(label >= 0 && label < (float)multibox->heads.classes) ? -1 : (int)label;
}

/* The unweighted localization loss of a positive prior. Also writes `gradient` unless it is NULL. */
static inline float sl_compute_localization_loss(const sl_multibox *multibox, sl_head_values image,
                                                 size_t prior, const float *row, float *gradient)
{
    int label = sl_box_get_class(multibox, row);
    const float *predicted_offsets = image.offsets + sl_heads_get_offset_index(image.heads, prior, label);
    const float *variances = sl_heads_get_variances(image, prior);
    sl_rect matched = sl_box_get_candidate(
        image, prior, multibox->backprop_inside_only && multibox->matches_predictions, label);
    float corners[4] = {matched.x1, matched.y1, matched.x2, matched.y2}, targets[4], loss = 0;
    sl_box_encode(image.heads->code, image.priors + 4 * prior, row + SL_BOX_CORNERS, targets);
    for (int i = 0; i < 4; i++) {
        float delta = image.heads->variance_in_offsets ? (predicted_offsets[i] - targets[i]) / variances[i]
                                                       : predicted_offsets[i] - targets[i] / variances[i];
        if (multibox->backprop_inside_only && (corners[i] < 0 || corners[i] > 1))
            delta = 0;
        bool quadratic = multibox->squared || fabsf(delta) < 1;
        loss += quadratic ? delta * delta / 2 : fabsf(delta) - 0.5f;
        if (gradient)
            gradient[i] = quadratic ? delta : copysignf(1, delta);
    }
    return loss;
}

/* The confidence loss of a prior for `label`. Also writes `gradient` unless it is NULL. */
static inline float sl_compute_confidence_loss(const sl_multibox *multibox, sl_head_values image,
                                               size_t prior, int label, float *gradient)
{
    int classes = image.heads->classes;
    const float *scores = image.scores + prior * classes;
    float max_score = scores[0], sum = 0;
    if (multibox->logistic) {
        for (int c = 0; c < classes; c++) {
            sum += log1pf(expf(-fabsf(scores[c]))) + scores[c] * (float)((scores[c] > 0) - (c == label));
            if (gradient)
                gradient[c] = 1 / (1 + expf(-scores[c])) - (float)(c == label);
        }
        return sum;
    }
    for (int c = 1; c < classes; c++)
        max_score = SL_MAX(max_score, scores[c]);
    for (int c = 0; c < classes; c++)
        sum += expf(scores[c] - max_score);
    for (int c = 0; gradient && c < classes; c++)
        gradient[c] = expf(scores[c] - max_score) / sum - (float)(c == label);
    float loss = logf(sum) + (max_score - scores[label]), max_loss = -logf(FLT_MIN);
    return loss > max_loss ? max_loss : loss;
}

/* Gradient buffers for the whole batch. Either may be NULL. */
typedef struct sl_head_gradients {
    float *offsets, *scores;
    float scale;
} sl_head_gradients;

static inline void sl_scale_values(float *values, int count, float factor)
{
    for (int i = 0; values && i < count; i++)
        values[i] *= factor;
}

/* A prior's weighted loss, from the operands of SL_OP_MULTIBOX_LOSS. Writes only nonzero gradients. */
static inline float sl_compute_prior_loss(const sl_multibox *multibox, const float *const *in, size_t index,
                                          size_t prior, sl_head_gradients gradients)
{
    const sl_heads *heads = &multibox->heads;
    size_t priors = heads->priors, rounds = sl_match_count_rounds(multibox), item = index * priors + prior;
    const int32_t *match_indices = (const int32_t *)in[4] + index * rounds * priors + prior;
    if (*match_indices == SL_MATCH_IGNORED)
        return 0;
    sl_head_values image = sl_heads_get_image(heads, in, index);
    int label = heads->background;
    float loss = 0;
    for (size_t round = rounds; round-- > 0;) { /* The first round with a match sets the label. */
        if (match_indices[round * priors] < 0)
            continue;
        const float *row = in[3] + (size_t)match_indices[round * priors] * SL_BOX_VALUES;
        label = sl_box_get_class(multibox, row);
        float *gradient =
            gradients.offsets ? gradients.offsets + sl_heads_get_offset_index(heads, item, label) : nullptr;
        loss += multibox->localization_weight *
                sl_compute_localization_loss(multibox, image, prior, row, gradient);
        sl_scale_values(gradient, 4, multibox->localization_weight * gradients.scale);
    }
    float *gradient = gradients.scores ? gradients.scores + item * heads->classes : nullptr;
    loss += multibox->confidence_weight * sl_compute_confidence_loss(multibox, image, prior, label, gradient);
    sl_scale_values(gradient, heads->classes, multibox->confidence_weight * gradients.scale);
    return loss;
}

#endif
