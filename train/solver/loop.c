/* The training loop. As in Caffe, an iteration tests before its update and writes a snapshot after it.
 *
 * Ranks synchronize the fetch status of each batch before any of them computes on it, and then all see the
 * same loss. So they stop at the same step, in a state that can be saved. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/platform/clock.h"
#include "common/platform/process.h"
#include "train/solver/divergence.h"
#include "train/solver/internal.h"

static bool is_due(const sl_solver *solver, int interval)
{
    return interval > 0 && solver->state.iter % interval == 0;
}

static sl_status save_snapshot(sl_solver *solver, sl_error *err)
{
    if (solver->last_snapshot_iteration == solver->state.iter || !*solver->snapshot_prefix.text)
        return SL_OK;
    sl_process_group *group = solver->options.group;
    SL_TRY(sl_replica_sync_average_weights(&solver->replica_sync, err));
    sl_status status = sl_process_group_is_root(group)
                           ? sl_snapshot_write(solver->snapshot_prefix.text, &solver->state, solver->model,
                                               &solver->optimizer.history, &solver->last_snapshot, err)
                           : SL_OK;
    SL_TRY(sl_process_group_sync_status(group, status, nullptr, err));
    solver->last_snapshot_iteration = solver->state.iter;
    sl_recorder_update(solver->recorder, SL_AFTER_SNAPSHOT);
    return sl_process_group_broadcast(group, &solver->last_snapshot, sizeof solver->last_snapshot, err);
}

/* Between steps: synchronizes `local_status` across the ranks, and saves a snapshot if any rank was signaled
 * to. */
static sl_status sync_between_steps(sl_solver *solver, sl_status local_status, sl_error *err)
{
    double requests = sl_consume_save_request();
    SL_TRY(sl_process_group_sync_status(solver->options.group, local_status, &requests, err));
    if (requests > 0 && !*solver->snapshot_prefix.text)
        sl_log("A snapshot was asked for, but the solver writes none; give it a snapshot_prefix");
    return requests > 0 ? save_snapshot(solver, err) : SL_OK;
}

static void log_class_aps(const sl_scores *scores)
{
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++)
        for (size_t i = 0; score->ap_result && i < score->ap_result->class_count; i++)
            sl_log("class%d: %g", score->ap_result->classes[i].label, score->ap_result->classes[i].ap);
}

static sl_status run_tests(sl_solver *solver, sl_error *err)
{
    for (size_t i = 0; i < solver->nets.test_count; i++) {
        SL_TRY(sl_replica_sync_average_weights(&solver->replica_sync, err));
        sl_log("Iteration %d, Testing net (#%zu)", solver->state.iter, i);
        SL_TRY(sl_evaluator_run(&solver->tests[i], nullptr, err));
        SL_TRY(sl_recorder_record_test(solver->recorder, i, err));
        if (solver->settings->test_compute_loss)
            sl_log("Test loss: %g", sl_scores_get_loss(&solver->tests[i].scores));
        sl_scores_log(&solver->tests[i].scores, "Test");
        if (solver->settings->show_per_class_result)
            log_class_aps(&solver->tests[i].scores);
    }
    return SL_OK;
}

static sl_status start_forward(sl_solver *solver, int pass, sl_error *err)
{
    const Caffe__SolverState *state = &solver->state;
    uint64_t passes = (uint64_t)state->iter * (uint64_t)solver->settings->iter_size + (uint64_t)pass;
    uint64_t key = sl_random_hash(sl_random_derive_key(state->seed, "dropout"), passes);
    return sl_model_start_forward(solver->model, solver->model->net, key, err);
}

static sl_status fetch_batch(sl_solver *solver, sl_error *err)
{
    return sl_process_group_sync_status(solver->options.group, sl_model_fetch_batch(solver->model, err),
                                        nullptr, err);
}

static sl_status fetch_first_batch(sl_solver *solver, sl_error *err)
{
    if (sl_is_interrupted())
        return sl_fail(err, SL_INTERRUPTED, "interrupted at iteration %d", solver->state.iter);
    double started = sl_clock_get_seconds();
    SL_TRY(sl_model_fetch_batch(solver->model, err));
    solver->step_seconds += sl_clock_get_seconds() - started;
    return SL_OK;
}

static sl_status read_loss(sl_solver *solver, float *loss, sl_error *err)
{
    SL_TRY(sl_net_read_loss(solver->model->net, loss, err));
    return isfinite(*loss) ? SL_OK : sl_divergence_report(solver->model, solver->state.iter, *loss, err);
}

/* The first batch is fetched already. The loss is read last, so that a GPU has the backward pass to work on
 * while the host waits for it. */
static sl_status compute_gradients(sl_solver *solver, float *mean_loss, sl_error *err)
{
    double sum = 0;
    for (int pass = 0; pass < solver->settings->iter_size; pass++) {
        if (pass > 0)
            SL_TRY(fetch_batch(solver, err));
        SL_TRY(start_forward(solver, pass, err));
        SL_TRY(sl_replica_sync_backward(&solver->replica_sync, pass, err));
        float loss;
        SL_TRY(read_loss(solver, &loss, err));
        sum += loss;
    }
    *mean_loss = (float)(sum / solver->settings->iter_size);
    return SL_OK;
}

static void log_loss(const sl_solver *solver, float smoothed_loss)
{
    sl_log("Iteration %d, loss = %g", solver->state.iter, smoothed_loss);
}

/* Until a step has ended, the only time counted is the wait for its batch. */
static void log_data_wait(const sl_solver *solver)
{
    if (solver->has_stepped && solver->step_seconds > 0)
        sl_log("    Waiting for data: %.1f%% of the training time so far",
               fmin(100 * sl_model_get_data_wait_seconds(solver->model) / solver->step_seconds, 100));
}

static void log_bytes_sent(const sl_process_group *group)
{
    uint64_t bytes = sl_comm_get_bytes_sent(sl_process_group_get_comm(group));
    if (sl_process_group_get_size(group) > 1)
        sl_log("Rank 0 of %d sent %" PRIu64 " bytes (%s)", sl_process_group_get_size(group), bytes,
               sl_format_size(bytes).text);
}

static sl_status log_iteration(sl_solver *solver, float smoothed_loss, float rate, sl_error *err)
{
    sl_scores_reset(&solver->outputs);
    SL_TRY(sl_scores_add(&solver->outputs, solver->model->net, 1, err));
    SL_TRY(sl_scores_all_reduce(&solver->outputs, solver->options.group, err));
    log_loss(solver, smoothed_loss);
    sl_scores_log(&solver->outputs, "Train");
    sl_log("Iteration %d, lr = %g", solver->state.iter, rate);
    log_data_wait(solver);
    return SL_OK;
}

static sl_status run_step(sl_solver *solver, sl_error *err)
{
    const Caffe__SolverParameter *settings = solver->settings;
    Caffe__SolverState *state = &solver->state;
    float loss;
    SL_TRY(compute_gradients(solver, &loss, err));
    float smoothed_loss = sl_loss_window_compute_mean(state, settings->average_loss, loss);
    float rate = sl_lr_policy_compute_rate(solver->policy, settings, state, smoothed_loss);
    if (!(rate >= 0 && isfinite(rate))) {
        sl_error_set(err, "%s: the rate at iteration %d is %g; check gamma and power", solver->options.path,
                     state->iter, rate);
        return sl_process_group_sync_status(solver->options.group, SL_INVALID, nullptr, err);
    }
    bool displayed = is_due(solver, settings->display);
    if (displayed)
        SL_TRY(log_iteration(solver, smoothed_loss, rate, err));
    sl_recorder_record_loss(solver->recorder, smoothed_loss, rate, displayed);
    SL_TRY(sl_optimizer_step(&solver->optimizer, state->iter, rate, err));

    sl_loss_window_push(state, settings->average_loss, loss);
    for (size_t i = 0; i < state->n_data_position; i++)
        state->data_position[i] +=
            sl_model_get_global_batch_size(solver->model, i) * (uint64_t)settings->iter_size;
    state->iter++;
    return sl_replica_sync_end_step(&solver->replica_sync, state->iter, err);
}

/* The loaders keep running between calls. */
static sl_status start_loaders(sl_solver *solver, sl_error *err)
{
    if (solver->loaders_running)
        return SL_OK;
    int steps = SL_MAX(solver->settings->max_iter - solver->state.iter, 0);
    sl_model_expect_batches(solver->model, (uint64_t)steps * (uint64_t)solver->settings->iter_size);
    SL_TRY(sl_model_start_loaders(solver->model, solver->state.data_position, SL_UNBOUNDED, err));
    solver->loaders_running = true;
    return SL_OK;
}

static sl_status run_iterations(sl_solver *solver, int end, sl_progress *progress, sl_error *err)
{
    const Caffe__SolverParameter *settings = solver->settings;
    SL_TRY(sl_recorder_start(solver, err));
    SL_TRY(start_loaders(solver, err));
    while (solver->state.iter < end) {
        SL_TRY(sync_between_steps(solver, fetch_first_batch(solver, err), err));
        if (is_due(solver, settings->test_interval) && (solver->state.iter || settings->test_initialization))
            SL_TRY(run_tests(solver, err));
        double started = sl_clock_get_seconds();
        SL_TRY(run_step(solver, err));
        solver->step_seconds += sl_clock_get_seconds() - started;
        solver->has_stepped = true;
        sl_recorder_update(solver->recorder, SL_AFTER_STEP);
        if (is_due(solver, settings->snapshot))
            SL_TRY(save_snapshot(solver, err));
        if (progress)
            sl_progress_add(progress, sl_solver_get_workload(solver).count);
    }
    SL_TRY(sl_replica_sync_average_weights(&solver->replica_sync, err));
    return sync_between_steps(solver, SL_OK, err);
}

/* A training forward pass updates BatchNorm's statistics. They are restored, so the last test evaluates the
 * saved weights. */
static sl_status display_final_loss(sl_solver *solver, sl_error *err)
{
    SL_TRY(fetch_batch(solver, err));
    const sl_net_info *info = sl_net_get_info(solver->model->net);
    size_t bytes = info->flat_count * sizeof(float);
    void *weights = malloc(bytes);
    if (!weights)
        return sl_fail_memory(err);
    float loss = 0;
    sl_status status = sl_download(solver->device, weights, info->weights, bytes, err);
    if (status == SL_OK) {
        status = start_forward(solver, 0, err);
        if (status == SL_OK)
            status = read_loss(solver, &loss, err);
        sl_upload_parameters(solver->device, info->weights, weights, bytes);
    }
    free(weights);
    SL_TRY(status);
    loss = sl_loss_window_compute_mean(&solver->state, solver->settings->average_loss, loss);
    log_loss(solver, loss);
    sl_recorder_record_loss(solver->recorder, loss, NAN, false);
    return SL_OK;
}

static sl_status finish_training(sl_solver *solver, sl_error *err)
{
    if (solver->settings->snapshot_after_train)
        SL_TRY(save_snapshot(solver, err));
    if (is_due(solver, solver->settings->display))
        SL_TRY(display_final_loss(solver, err));
    SL_TRY(run_tests(solver, err));
    sl_recorder_end(solver->recorder, nullptr);
    sl_log("Optimization Done.");
    return SL_OK;
}

/* Saves a snapshot if the weights are valid and the ranks are in sync, and appends to the message where to
 * resume. */
static sl_status stop_early(sl_solver *solver, sl_status cause, sl_error *err)
{
    sl_error saved_error;
    const sl_process_group *group = solver->options.group;
    bool can_save = cause != SL_DIVERGED && (sl_process_group_get_size(group) == 1 || group->failure_synced);
    if (can_save && solver->state.iter > 0 && save_snapshot(solver, &saved_error) != SL_OK)
        sl_log("No snapshot of iteration %d could be written: %s", solver->state.iter, saved_error.message);
    saved_error = *err;
    if (solver->last_snapshot_iteration >= 0)
        sl_error_set(err, "%s\nThe last good snapshot is kept; resume with --snapshot %s",
                     saved_error.message, solver->last_snapshot.state.text);
    sl_recorder_end(solver->recorder, err->message);
    return cause;
}

sl_status sl_solver_solve(sl_solver *solver, sl_error *err)
{
    int remaining = solver->settings->max_iter - solver->state.iter;
    if (remaining > 0)
        sl_log("Solving %s\nLearning Rate Policy: %s", sl_document_get_path(solver->nets.train.document),
               solver->policy->name);
    else
        sl_log("Nothing is left to train: max_iter is %d", solver->settings->max_iter);
    sl_workload workload = sl_solver_get_workload(solver);
    sl_progress progress =
        sl_progress_start("Training", workload.unit, (uint64_t)SL_MAX(remaining, 0) * workload.count);
    sl_status status = run_iterations(solver, solver->settings->max_iter, &progress, err);
    if (status == SL_OK) {
        sl_progress_finish(&progress);
        log_data_wait(solver);
        log_bytes_sent(solver->options.group);
        status = finish_training(solver, err);
    } else {
        sl_progress_cancel(&progress);
    }
    solver->loaders_running = false;
    return status == SL_OK ? SL_OK : stop_early(solver, status, err);
}

sl_status sl_solver_step(sl_solver *solver, int steps, sl_error *err)
{
    if (steps < 0 || steps > INT_MAX - solver->state.iter)
        return sl_fail(err, SL_USAGE, "cannot take %d steps from iteration %d", steps, solver->state.iter);
    sl_status status = run_iterations(solver, solver->state.iter + steps, nullptr, err);
    if (status == SL_OK) {
        sl_recorder_update(solver->recorder, SL_AFTER_RESULTS); /* The caller may not step again soon. */
        return SL_OK;
    }
    solver->loaders_running = false;
    return stop_early(solver, status, err);
}

sl_status sl_solver_write_snapshot(sl_solver *solver, sl_error *err)
{
    if (!*solver->snapshot_prefix.text)
        return sl_fail(err, SL_USAGE, "%s writes no snapshots; give it a snapshot_prefix",
                       solver->options.path);
    solver->last_snapshot_iteration = -1; /* The caller may have changed the weights since. */
    return save_snapshot(solver, err);
}
