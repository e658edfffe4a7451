/* Scores and shapes, as text on stdout and as JSON. */
#ifndef SL_CLI_RESULTS_H
#define SL_CLI_RESULTS_H

#include "common/base/json_builders.h"
#include "train/evaluation/scores.h"

#define AP_PROTOCOL_OPTION(variable)                                                                         \
    {"ap", "NAME", "how to compute mAP: " SL_AP_PROTOCOL_NAMES " (default: voc07)", .text = &(variable),     \
     .choices = SL_AP_PROTOCOL_NAMES}

/* "accuracy = 0.99" on stdout, for each value. */
void print_scores(const sl_scores *scores);
/* {"accuracy": 0.99}; an output with several values is a list. NULL if memory runs out. */
json_t *scores_to_json(const sl_scores *scores);
/* Prints each class's AP and the mAP, or adds them as members of `object`. False if memory runs out. */
void print_ap_result(const sl_ap_result *result);
bool add_ap_result_json(json_t *object, const sl_ap_result *result);
/* [64, 1, 28, 28]. NULL if memory runs out. */
json_t *shape_to_json(const sl_shape *shape);

#endif
