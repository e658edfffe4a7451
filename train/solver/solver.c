#include "train/solver/solver.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "train/model/out_of_memory.h"
#include "train/model/validate_data.h"
#include "train/runtime/device.h"
#include "train/solver/fingerprint.h"
#include "train/solver/internal.h"
#include "train/solver/settings.h"

static sl_status open_device(sl_solver *solver, sl_error *err)
{
    const Caffe__SolverParameter *settings = solver->settings;
    const sl_process_group *group = solver->options.group;
    sl_source_location mode_location = sl_document_get_location(solver->document, settings, "solver_mode");
    sl_source_location id_location = sl_document_get_location(solver->document, settings, "device_id");
    /* Caffe defaults to GPU, but we use one only if the file sets solver_mode explicitly. */
    bool is_gpu_mode =
        settings->has_solver_mode && settings->solver_mode == CAFFE__SOLVER_PARAMETER__SOLVER_MODE__GPU;
    sl_device_hints hints = {
        .local_rank = sl_comm_get_rank_info(sl_process_group_get_comm(group)).local_rank,
        .ranks_are_threads = sl_process_group_get_size(group) > 1 && !sl_job_is_launched(),
        .device_id = settings->device_id,
        .solver_mode_location = is_gpu_mode ? mode_location.text : nullptr,
        .device_id_location = settings->has_device_id ? id_location.text : nullptr,
    };
    return sl_device_select(solver->options.device, hints, &solver->device, err);
}

static sl_status read_settings(sl_solver *solver, sl_error *err)
{
    const sl_solver_options *options = &solver->options;
    sl_document *document;
    SL_TRY(sl_document_read_text(options->path, &caffe__solver_parameter__descriptor, &document, err));
    Caffe__SolverParameter *settings = sl_document_get_root(document);
    solver->document = document;
    solver->settings = settings;
    if (options->has_max_iter) {
        settings->has_max_iter = true;
        settings->max_iter = options->max_iter;
    }
    SL_TRY(sl_settings_check(document, err));
    if (settings->n_weights && (options->weights || options->snapshot))
        sl_log("%s: weights has no effect with --%s",
               sl_document_get_location(document, settings, "weights").text,
               options->weights ? "weights" : "snapshot");
    SL_TRY(open_device(solver, err));
    solver->policy = sl_lr_policy_find(settings->lr_policy);
    sl_net_overrides overrides = {options->model, options->test_model, options->test_data != nullptr,
                                  options->state};
    return sl_solver_nets_read(&solver->nets, document, &overrides, err);
}

/* An option overrides the snapshot, which overrides the solver file. */
static void resolve_seed_and_shuffle(sl_solver *solver, const Caffe__SolverState *saved)
{
    Caffe__SolverState *state = &solver->state;
    if (solver->options.has_seed)
        state->seed = solver->options.seed;
    else if (saved->has_seed)
        state->seed = saved->seed;
    else
        state->seed =
            solver->settings->random_seed >= 0 ? (uint64_t)solver->settings->random_seed : SL_DEFAULT_SEED;
    state->shuffle = !solver->options.no_shuffle && (!saved->has_shuffle || saved->shuffle);
    sl_log("Seed %" PRIu64 "; records come %s", state->seed, state->shuffle ? "shuffled" : "in key order");
}

static sl_status check_trainable(const sl_solver *solver, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(solver->model->net);
    bool has_loss = false;
    for (size_t i = 0; i < info->output_count; i++)
        has_loss |= info->outputs[i].loss_weight != 0;
    if (has_loss && info->parameter_count && info->gradients)
        return SL_OK;
    const sl_net_source *source = &solver->nets.train;
    return sl_fail(err, SL_INVALID, "%s: the training net has %s",
                   sl_document_get_location(source->document, source->definition, nullptr).text,
                   has_loss ? "nothing to learn; add a layer with weights"
                            : "no loss; add a layer such as SoftmaxWithLoss");
}

static sl_status open_train_net(sl_solver *solver, sl_error *err)
{
    sl_optimizer_config config = sl_settings_get_optimizer_config(solver->settings);
    sl_model_options model_options = {.source = solver->nets.train,
                                      .device = solver->device,
                                      .group = solver->options.group,
                                      .host = solver->options.host,
                                      .phase =
                                          sl_solver_resolve_phase(&solver->nets.train, CAFFE__PHASE__TRAIN),
                                      .backward = true,
                                      .history_count = sl_update_count_histories(config.method),
                                      .iter_size = config.iter_size,
                                      .shuffle = solver->state.shuffle,
                                      .seed = solver->state.seed,
                                      .batch_size = solver->options.batch_size,
                                      .data = solver->options.train_data,
                                      .classes = solver->options.classes,
                                      .cache_bytes = solver->options.cache_bytes};
    SL_TRY(sl_model_open(&model_options, &solver->model, err));
    SL_TRY(check_trainable(solver, err));
    SL_TRY(sl_scores_init(&solver->outputs, solver->model->net, err));
    sl_status status =
        sl_optimizer_init(&solver->optimizer, solver->model->net, model_options.device, &config, err);
    return sl_model_explain_out_of_memory(solver->model, status, err);
}

static sl_ap_protocol resolve_ap_protocol(const sl_solver *solver)
{
    /* An absent field points to the schema's default, which is not ours. */
    bool is_set = solver->settings->ap_version != caffe__solver_parameter__ap_version__default_value;
    sl_ap_protocol protocol = SL_VOC07;
    if (solver->options.protocol || is_set)
        sl_ap_parse_protocol(
            solver->options.protocol ? solver->options.protocol : solver->settings->ap_version, &protocol);
    return protocol;
}

static sl_status open_test_nets(sl_solver *solver, sl_error *err)
{
    solver->tests = sl_arena_alloc(&solver->arena, solver->nets.test_count, sizeof *solver->tests);
    if (!solver->tests)
        return sl_fail_memory(err);
    const sl_loader *loader = sl_model_get_loader(solver->model);
    const sl_loader_info *train_info = loader ? sl_loader_get_info(loader) : nullptr;
    for (size_t i = 0; i < solver->nets.test_count; i++) {
        const sl_test_source *test = &solver->nets.tests[i];
        sl_model_options model_options = {.source = test->net,
                                          .device = solver->device,
                                          .group = solver->options.group,
                                          .host = solver->options.host,
                                          .phase = sl_solver_resolve_phase(&test->net, CAFFE__PHASE__TEST),
                                          .seed = solver->state.seed,
                                          .data = solver->options.test_data,
                                          .classes = solver->model->classes,
                                          .channels = train_info ? train_info->channels : 0,
                                          .cache_bytes = solver->options.cache_bytes,
                                          .share = solver->model->net};
        sl_status status = sl_evaluator_init(&solver->tests[i], &model_options, test->iterations,
                                             resolve_ap_protocol(solver), err);
        if (status != SL_OK)
            return sl_fail_with_prefix(err, status, "test net #%zu", i);
        if (train_info)
            SL_TRY(sl_data_check_class_names(train_info->class_names, train_info->class_count,
                                             train_info->source, sl_model_get_loader(solver->tests[i].model),
                                             err));
    }
    return SL_OK;
}

/* Caffe drops the spaces around each name in a solver's list. */
static void trim_names(char *list)
{
    char *to = list;
    for (const char *from = list; *from;) {
        size_t spaces = strspn(from, " \t");
        if (spaces && (to == list || to[-1] == ',' || from[spaces] == ',' || !from[spaces]))
            from += spaces;
        else
            for (size_t left = SL_MAX(spaces, 1); left > 0; left--)
                *to++ = *from++;
    }
    *to = 0;
}

static sl_status load_weights_into(const sl_solver *solver, sl_model *model, sl_error *err)
{
    if (solver->options.weights)
        return sl_model_load_weights(model, solver->options.weights, nullptr, err);
    for (size_t i = 0; i < solver->settings->n_weights; i++)
        SL_TRY(sl_model_load_weights(model, solver->settings->weights[i], solver->options.path, err));
    return SL_OK;
}

static sl_status load_weights(sl_solver *solver, sl_error *err)
{
    for (size_t i = 0; i < solver->settings->n_weights; i++)
        trim_names(solver->settings->weights[i]);
    /* Only a test net with layers of its own has anything to load. */
    for (size_t i = 0; i < solver->nets.test_count; i++)
        if (sl_net_get_info(solver->tests[i].model->net)->flat_count)
            SL_TRY(load_weights_into(solver, solver->tests[i].model, err));
    return load_weights_into(solver, solver->model, err);
}

static sl_status restore_progress(sl_solver *solver, const Caffe__SolverState *saved, sl_error *err)
{
    Caffe__SolverParameter *settings = sl_document_get_root(solver->document);
    Caffe__SolverState *state = &solver->state;
    state->iter = saved->iter;
    state->current_step = saved->current_step;
    state->minimum_loss = saved->minimum_loss;
    state->iter_last_event = saved->iter_last_event;

    /* Caps a window that is far longer than the run, allowing for steps past max_iter. */
    size_t window_size =
        SL_MIN((size_t)settings->average_loss, saved->n_recent_loss + (size_t)settings->max_iter + (1 << 20));
    float *recent_loss = sl_arena_alloc(&solver->arena, window_size, sizeof *recent_loss);
    uint64_t *positions = sl_arena_alloc(&solver->arena, solver->model->feed_count, sizeof *positions);
    if (!recent_loss || !positions)
        return sl_fail_memory(err);
    settings->average_loss = (int32_t)window_size;
    state->recent_loss = recent_loss;
    state->n_recent_loss = 0;
    state->data_position = positions;
    state->n_data_position = solver->model->feed_count;
    for (size_t i = 0; i < saved->n_recent_loss; i++)
        sl_loss_window_push(state, settings->average_loss, saved->recent_loss[i]);

    /* Caffe saves no data position and restarts at the first record. We do the same in key order; when
     * shuffling, we seek to where an uninterrupted run would be. */
    uint64_t batches = state->shuffle ? (uint64_t)state->iter * (uint64_t)settings->iter_size : 0;
    for (size_t i = 0; i < state->n_data_position; i++)
        state->data_position[i] = i < saved->n_data_position
                                      ? saved->data_position[i]
                                      : batches * sl_model_get_global_batch_size(solver->model, i);
    return SL_OK;
}

/* Whether a net is scored by its mAP depends on its layers alone. */
static void warn_ignored_ap_fields(const sl_solver *solver)
{
    bool has_detector = false;
    for (size_t i = 0; i < solver->nets.test_count; i++)
        for (size_t at = 0; at < solver->tests[i].scores.count; at++)
            has_detector |= solver->tests[i].scores.outputs[at].ap_result != nullptr;
    sl_settings_warn_ignored_ap_fields(solver->document, has_detector);
}

static sl_status prepare_snapshots(sl_solver *solver, sl_error *err)
{
    const Caffe__SolverParameter *settings = solver->settings;
    const sl_process_group *group = solver->options.group;
    bool writes_snapshots = settings->snapshot || settings->snapshot_after_train ||
                            settings->snapshot_prefix || solver->options.output_directory;
    if (writes_snapshots && sl_process_group_is_root(group))
        SL_TRY(sl_snapshot_prepare(solver->document, solver->options.output_directory,
                                   &solver->snapshot_prefix, err));
    SL_TRY(sl_process_group_broadcast(group, &solver->snapshot_prefix, sizeof solver->snapshot_prefix, err));
    return sl_process_group_broadcast(group, &solver->last_snapshot, sizeof solver->last_snapshot, err);
}

static sl_status compare_rank_configs(const sl_solver *solver, sl_error *err)
{
    const Caffe__SolverState *state = &solver->state;
    sl_fingerprint fingerprint = {.group = solver->options.group};
    sl_fingerprint_add_settings(&fingerprint, solver->settings);
    sl_fingerprint_add_sync_options(&fingerprint, solver->options.replica_sync);
    sl_fingerprint_add_number(&fingerprint, resolve_ap_protocol(solver), "--ap");
    sl_fingerprint_add_number(&fingerprint, (uint64_t)solver->last_snapshot_iteration,
                              "the snapshot that it resumes");
    sl_fingerprint_add_number(&fingerprint, (uint64_t)state->shuffle, "whether the data is shuffled");
    sl_fingerprint_add_model(&fingerprint, solver->model, "training");
    for (size_t i = 0; i < state->n_data_position; i++)
        sl_fingerprint_add_number(&fingerprint, state->data_position[i], "its position in the training data");
    sl_fingerprint_add_number(&fingerprint, solver->nets.test_count, "the number of test nets");
    for (size_t i = 0; i < solver->nets.test_count; i++)
        sl_fingerprint_add_model(&fingerprint, solver->tests[i].model, "test");
    return sl_fingerprint_compare(&fingerprint, err);
}

static sl_status compare_rank_weights(const sl_solver *solver, sl_error *err)
{
    const sl_model *model = solver->model;
    sl_fingerprint fingerprint = {.group = solver->options.group};
    sl_fingerprint_add_flat_buffer(&fingerprint, model, sl_net_get_info(model->net)->weights,
                                   "the starting weights");
    for (size_t buffer = 0; buffer < solver->optimizer.history.count; buffer++)
        sl_fingerprint_add_flat_buffer(&fingerprint, model, solver->optimizer.history.buffers[buffer],
                                       "the snapshot's history");
    for (size_t i = 0; i < solver->nets.test_count; i++) {
        const sl_model *test = solver->tests[i].model;
        sl_fingerprint_add_flat_buffer(&fingerprint, test, sl_net_get_info(test->net)->weights,
                                       "the weights of the test net");
    }
    return sl_fingerprint_compare(&fingerprint, err);
}

static sl_status check_solver_type(const sl_solver *solver, const sl_document *snapshot, sl_error *err)
{
    const Caffe__SolverState *saved = sl_document_get_root(snapshot);
    if (saved->solver_type && !sl_equals_ignore_case(saved->solver_type, solver->settings->type))
        return sl_fail(
            err, SL_INVALID,
            "%s holds the history of a solver of type %s, not %s; start from its weights with --weights",
            sl_document_get_path(snapshot), saved->solver_type, solver->settings->type);
    return SL_OK;
}

/* `snapshot` is NULL for a new run. */
static sl_status build_solver(sl_solver *solver, const sl_document *snapshot, sl_error *err)
{
    static const Caffe__SolverState initial_state = CAFFE__SOLVER_STATE__INIT;
    const Caffe__SolverState *saved = snapshot ? sl_document_get_root(snapshot) : &initial_state;
    solver->state = initial_state;
    solver->last_snapshot_iteration = snapshot ? saved->iter : -1;

    SL_TRY(read_settings(solver, err));
    solver->state.solver_type = solver->settings->type;
    if (snapshot)
        SL_TRY(check_solver_type(solver, snapshot, err));
    resolve_seed_and_shuffle(solver, saved);
    SL_TRY(open_train_net(solver, err));
    SL_TRY(open_test_nets(solver, err));
    warn_ignored_ap_fields(solver);
    SL_TRY(restore_progress(solver, saved, err));
    SL_TRY(compare_rank_configs(solver, err));
    SL_TRY(sl_replica_sync_open(&solver->replica_sync, solver->model, &solver->optimizer,
                                solver->options.replica_sync, err));
    if (snapshot)
        SL_TRY(sl_snapshot_restore(snapshot, solver->model->net, &solver->optimizer.history,
                                   &solver->last_snapshot, err));
    else
        SL_TRY(load_weights(solver, err));
    SL_TRY(compare_rank_weights(solver, err));
    return prepare_snapshots(solver, err);
}

sl_status sl_solver_open(const sl_solver_options *options, sl_solver **solver, sl_error *err)
{
    if (options->snapshot && options->weights)
        return sl_fail(err, SL_USAGE,
                       "give --snapshot to resume or --weights to start a new run, but not both");
    sl_solver *created = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    created->options = *options;
    sl_document *snapshot = nullptr;
    sl_status status = options->snapshot ? sl_snapshot_read(options->snapshot, &snapshot, err) : SL_OK;
    if (status == SL_OK)
        status = build_solver(created, snapshot, err);
    sl_document_close(snapshot);
    if (status == SL_OK)
        *solver = created;
    else
        sl_solver_free(created);
    return status;
}

static sl_status resume_from_snapshot(sl_solver *solver, const sl_document *snapshot, sl_error *err)
{
    const Caffe__SolverState *saved = sl_document_get_root(snapshot);
    SL_TRY(check_solver_type(solver, snapshot, err));
    solver->last_snapshot_iteration = -1;
    SL_TRY(sl_snapshot_restore(snapshot, solver->model->net, &solver->optimizer.history,
                               &solver->last_snapshot, err));
    solver->loaders_running = false;
    resolve_seed_and_shuffle(solver, saved);
    sl_model_reseed(solver->model, solver->state.seed, solver->state.shuffle);
    for (size_t i = 0; i < solver->nets.test_count; i++)
        sl_model_reseed(solver->tests[i].model, solver->state.seed, false);
    SL_TRY(restore_progress(solver, saved, err));
    solver->last_snapshot_iteration = saved->iter;
    return SL_OK;
}

sl_status sl_solver_resume(sl_solver *solver, const char *path, sl_error *err)
{
    sl_document *snapshot;
    SL_TRY(sl_snapshot_read(path, &snapshot, err));
    sl_status status = resume_from_snapshot(solver, snapshot, err);
    sl_document_close(snapshot);
    return status;
}

void sl_solver_free(sl_solver *solver)
{
    if (!solver)
        return;
    sl_recorder_close(solver->recorder);
    sl_replica_sync_close(&solver->replica_sync);
    for (size_t i = 0; solver->tests && i < solver->nets.test_count; i++)
        sl_evaluator_free(&solver->tests[i]);
    sl_scores_free(&solver->outputs);
    sl_optimizer_free(&solver->optimizer);
    sl_model_close(solver->model);
    sl_device_close(solver->device);
    sl_solver_nets_free(&solver->nets);
    sl_document_close(solver->document);
    sl_arena_free(&solver->arena);
    free(solver);
}

int sl_solver_iteration(const sl_solver *solver)
{
    return solver->state.iter;
}

const char *sl_solver_saved_weights(const sl_solver *solver)
{
    return solver->last_snapshot_iteration >= 0 ? solver->last_snapshot.weights.text : nullptr;
}

size_t sl_solver_test_count(const sl_solver *solver)
{
    return solver->nets.test_count;
}

const sl_scores *sl_solver_get_test_scores(const sl_solver *solver, size_t test)
{
    return &solver->tests[test].scores;
}
