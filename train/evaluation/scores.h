/* Weighted means of a net's outputs over batches. */
#ifndef SL_EVALUATION_SCORES_H
#define SL_EVALUATION_SCORES_H

#include "common/base/arena.h"
#include "common/base/string_utils.h"
#include "train/comm/process_group.h"
#include "train/evaluation/average_precision.h"
#include "train/model/net.h"

typedef struct sl_score {
    const sl_net_output *output;
    size_t index; /* Among the net's outputs. */
    size_t count; /* For a sharded output, the total over all ranks. */
    /* For a detection output, whose single value is then the mAP. Set by the evaluator. */
    const sl_ap_result *ap_result;
    double *sums, *weights; /* A partial batch omits some values of a per-record output. */
    float *latest;
} sl_score;

/* A zeroed struct is safe to free. */
typedef struct sl_scores {
    sl_score *outputs;
    size_t count;
    sl_arena arena;
} sl_scores;

/* Whether the output holds rows as train/ir/detection.h describes. */
bool sl_output_has_detections(const sl_net_output *output);

/* `net` must outlive the scores. Boxes that no layer reads get no score. */
sl_status sl_scores_init(sl_scores *scores, const sl_net *net, sl_error *err);
void sl_scores_free(sl_scores *scores);

void sl_scores_reset(sl_scores *scores);
/* Adds the latest outputs of that net, or of a shared net with a smaller batch. */
sl_status sl_scores_add(sl_scores *scores, sl_net *net, double weight, sl_error *err);

/* Sums the accumulated scores over all ranks. */
sl_status sl_scores_all_reduce(sl_scores *scores, const sl_process_group *group, sl_error *err);

double sl_score_get_mean(const sl_score *score, size_t index);
/* In Caffe's format: "0.99", or "0.03 (* 1 = 0.03 loss)". */
sl_short_text sl_score_format(const sl_score *score, size_t index);
/* The weighted sum of the losses. */
double sl_scores_get_loss(const sl_scores *scores);
/* "    Test net output #0: accuracy = 0.99", where `kind` is "Test". */
void sl_scores_log(const sl_scores *scores, const char *kind);

#endif
