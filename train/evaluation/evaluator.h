/* Evaluates a net on its test data, counting no record twice. Each rank runs a contiguous range of the
 * batches that a single rank would run, and all ranks get the scores. */
#ifndef SL_EVALUATION_EVALUATOR_H
#define SL_EVALUATION_EVALUATOR_H

#include "common/base/progress.h"
#include "train/evaluation/detection_evaluator.h"
#include "train/evaluation/predictions.h"
#include "train/evaluation/scores.h"
#include "train/model/model.h"

/* Callers only read these fields. A zeroed struct is safe to free. */
typedef struct sl_evaluator {
    sl_model *model;
    sl_process_group *group;
    sl_net *remainder_net; /* Runs a partial last batch; NULL if this rank has none. */
    uint64_t records;      /* Count per run. For sequences it counts slots; without a loader, batches. */
    uint64_t batches;      /* Excluding the partial batch. */
    uint64_t first, end;   /* This rank's record range. */
    uint64_t sequence_end; /* End of this rank's sequence range. */
    sl_detection_evaluator *detection_evaluators; /* One per score; used only for detections. */
    sl_scores scores;                             /* Of the latest run. */
    /* The only field that a caller may set: if not NULL, each run restarts it and adds this rank's
     * batches. */
    sl_predictions *predictions;
} sl_evaluator;

/* Each run evaluates the first `iterations` batches or, if that is 0 or exceeds the data, every record. Free
 * the evaluator even after a failure. */
sl_status sl_evaluator_init(sl_evaluator *evaluator, const sl_model_options *options, int iterations,
                            sl_ap_protocol protocol, sl_error *err);
/* Likewise, with the weights of a comma-separated list of .caffemodel files, which must cover every layer.
 * With `scores_labels`, the data's class names must be those that the weights record. */
sl_status sl_evaluator_init_trained(sl_evaluator *evaluator, const sl_model_options *options,
                                    const char *paths, int iterations, sl_ap_protocol protocol,
                                    bool scores_labels, sl_error *err);
void sl_evaluator_free(sl_evaluator *evaluator);

/* For a pass without scoring. Each step enqueues a forward pass of *net on the next batch and adds its record
 * count to *done, which starts at `first`. */
sl_status sl_evaluator_start(sl_evaluator *evaluator, sl_error *err);
sl_status sl_evaluator_step(sl_evaluator *evaluator, uint64_t *done, sl_net **net, sl_error *err);

/* `progress` may be NULL. Returns SL_INTERRUPTED soon after a caught Ctrl-C. */
sl_status sl_evaluator_run(sl_evaluator *evaluator, sl_progress *progress, sl_error *err);

#endif
