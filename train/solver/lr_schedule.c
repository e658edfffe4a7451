#include "train/solver/lr_schedule.h"

#include <math.h>
#include <string.h>

#include "common/base/checked_math.h"

static double compute_fixed_factor(const Caffe__SolverParameter *, const Caffe__SolverState *)
{
    return 1;
}

static double compute_step_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return pow(solver->gamma, state->current_step);
}

static double compute_exp_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return pow(solver->gamma, state->iter);
}

static double compute_inv_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return pow(1 + (double)solver->gamma * state->iter, -solver->power);
}

static double compute_poly_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return pow(1 - (double)state->iter / solver->max_iter, solver->power);
}

static double compute_cosine_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return (1 + cos(3.141592653589793 * state->iter / solver->max_iter)) / 2;
}

static double compute_sigmoid_factor(const Caffe__SolverParameter *solver, const Caffe__SolverState *state)
{
    return 1 / (1 + exp(-solver->gamma * ((double)state->iter - solver->stepsize)));
}

static void advance_step(const Caffe__SolverParameter *solver, Caffe__SolverState *state, float)
{
    state->current_step = state->iter / solver->stepsize;
}

static void advance_multistep(const Caffe__SolverParameter *solver, Caffe__SolverState *state, float)
{
    size_t step = (size_t)state->current_step;
    if (step < solver->n_stepvalue && state->iter >= solver->stepvalue[step])
        state->current_step++;
}

static void advance_plateau(const Caffe__SolverParameter *solver, Caffe__SolverState *state,
                            float smoothed_loss)
{
    if (smoothed_loss < state->minimum_loss) {
        state->minimum_loss = smoothed_loss;
        state->iter_last_event = state->iter;
    }
    size_t step = (size_t)state->current_step;
    if (step < solver->n_plateau_winsize &&
        (int64_t)state->iter - state->iter_last_event >= solver->plateau_winsize[step]) {
        state->current_step++;
        state->iter_last_event = state->iter;
    }
}

const sl_lr_policy sl_lr_policies[] = {
    {"fixed", {nullptr}, compute_fixed_factor, nullptr},
    {"step", {"gamma", "stepsize"}, compute_step_factor, advance_step},
    {"exp", {"gamma"}, compute_exp_factor, nullptr},
    {"inv", {"gamma", "power"}, compute_inv_factor, nullptr},
    {"multistep", {"gamma", "stepvalue"}, compute_step_factor, advance_multistep},
    {"poly", {"power"}, compute_poly_factor, nullptr},
    {"cosine", {nullptr}, compute_cosine_factor, nullptr},
    {"sigmoid", {"gamma", "stepsize"}, compute_sigmoid_factor, nullptr},
    {"plateau", {"gamma", "plateau_winsize"}, compute_step_factor, advance_plateau},
    {0},
};

const sl_lr_policy *sl_lr_policy_find(const char *name)
{
    for (const sl_lr_policy *policy = sl_lr_policies; policy->name; policy++)
        if (strcmp(policy->name, name) == 0)
            return policy;
    return nullptr;
}

float sl_lr_policy_compute_rate(const sl_lr_policy *policy, const Caffe__SolverParameter *solver,
                                Caffe__SolverState *state, float smoothed_loss)
{
    if (policy->advance)
        policy->advance(solver, state, smoothed_loss);
    double warmup_factor = state->iter < solver->warmup_iter ? (state->iter + 1.0) / solver->warmup_iter : 1;
    return (float)(solver->base_lr * warmup_factor * policy->factor(solver, state));
}

/* Recomputed each time: a running mean would drift, and could not be resumed from the losses alone. */
float sl_loss_window_compute_mean(const Caffe__SolverState *state, int window, float loss)
{
    size_t earlier = SL_MIN(state->n_recent_loss, (size_t)window - 1);
    double sum = loss;
    for (size_t i = state->n_recent_loss - earlier; i < state->n_recent_loss; i++)
        sum += state->recent_loss[i];
    return (float)(sum / (double)(earlier + 1));
}

void sl_loss_window_push(Caffe__SolverState *state, int window, float loss)
{
    if (window == 1)
        return;
    if (state->n_recent_loss == (size_t)window - 1)
        memmove(state->recent_loss, state->recent_loss + 1, --state->n_recent_loss * sizeof(float));
    state->recent_loss[state->n_recent_loss++] = loss;
}
