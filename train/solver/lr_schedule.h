/* Learning-rate policies, and the smoothed loss that the log shows and `plateau` monitors. */
#ifndef SL_SOLVER_LR_SCHEDULE_H
#define SL_SOLVER_LR_SCHEDULE_H

#include "common/base/error.h"
#include "formats/caffe/schema/solver.pb-c.h"

typedef struct sl_lr_policy {
    const char *name;
    const char *fields[3]; /* The solver fields that it reads, NULL-terminated. */
    /* Returns the multiplier of base_lr. */
    double (*factor)(const Caffe__SolverParameter *solver, const Caffe__SolverState *state);
    /* Advances state->current_step. May be NULL. */
    void (*advance)(const Caffe__SolverParameter *solver, Caffe__SolverState *state, float smoothed_loss);
} sl_lr_policy;

/* Terminated by an entry with a NULL name. */
extern const sl_lr_policy sl_lr_policies[];

/* NULL if there is none of that name. */
const sl_lr_policy *sl_lr_policy_find(const char *name);

/* The rate for iteration state->iter. Call it once for each iteration, in order. */
float sl_lr_policy_compute_rate(const sl_lr_policy *policy, const Caffe__SolverParameter *solver,
                                Caffe__SolverState *state, float smoothed_loss);

/* Returns the mean of `loss` and the preceding values in state->recent_loss, over at most `window` values. */
float sl_loss_window_compute_mean(const Caffe__SolverState *state, int window, float loss);
/* state->recent_loss must have capacity for window - 1 values, or for as many as are ever pushed. */
void sl_loss_window_push(Caffe__SolverState *state, int window, float loss);

#endif
