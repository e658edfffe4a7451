/* Public API: a solver with sl_network views of its nets. The `run_training` command's solver has none. */
#include <stdlib.h>

#include "common/platform/clock.h"
#include "train/api/network.h"
#include "train/solver/internal.h"

#define TASK "Training"
#define SECONDS_BETWEEN_REPORTS 0.1

typedef struct solver_host {
    sl_host host;
    sl_solver *solver;
    sl_arena arena;
    sl_network *networks; /* The training net's, and then one for each test net. */
    size_t network_count;

    /* Of the current training call. */
    int first_iteration, end_iteration;
    double next_report;
} solver_host;

static solver_host *get_solver_host(const sl_solver *solver)
{
    return (solver_host *)solver->options.host;
}

static void free_host(solver_host *host)
{
    if (!host)
        return;
    for (size_t i = 0; i < host->network_count; i++)
        sl_arena_free(&host->networks[i].arena);
    sl_arena_free(&host->arena);
    free(host);
}

static sl_status read_settings(const sl_solver_settings *caller_settings, solver_host *host,
                               sl_solver_options *options, sl_error *err)
{
    sl_solver_settings s;
    SL_TRY(SL_API_COPY_SETTINGS(sl_solver_settings, caller_settings, &s, err));
    if (!s.solver)
        return sl_fail(err, SL_USAGE, "a solver needs its prototxt");
    if (s.out && !*s.out)
        return sl_fail(err, SL_USAGE, "out needs the name of a directory");
    SL_TRY(sl_api_check_range("batch_size", s.batch_size, 0, INT32_MAX, err));
    SL_TRY(sl_api_check_range("classes", s.classes, SL_CLASSES_FROM_DATA, SL_MAX_MODEL_CLASSES, err));
    SL_TRY(sl_api_check_range("max_iter", s.max_iter, 0, INT32_MAX, err));
    const char **strings[] = {&s.solver,     &s.weights,    &s.snapshot,  &s.model,
                              &s.test_model, &s.train_data, &s.test_data, &s.out};
    for (size_t i = 0; i < SL_COUNT(strings); i++)
        SL_TRY(sl_api_copy_string(&host->arena, strings[i], err));
    *options = (sl_solver_options){.path = s.solver,
                                   .host = &host->host,
                                   .replica_sync = {SL_WIRE_FP32, 1},
                                   .model = s.model,
                                   .test_model = s.test_model,
                                   .train_data = s.train_data,
                                   .test_data = s.test_data,
                                   .weights = s.weights,
                                   .snapshot = s.snapshot,
                                   .output_directory = s.out,
                                   .batch_size = s.batch_size,
                                   .classes = s.classes,
                                   .cache_bytes = SL_DEFAULT_CACHE_BYTES,
                                   .has_max_iter = s.max_iter > 0,
                                   .max_iter = s.max_iter,
                                   .has_seed = s.seed > 0,
                                   .seed = s.seed,
                                   .no_shuffle = s.no_shuffle};
    return sl_api_parse_device(s.device, s.precision, s.threads, &options->device, err);
}

/* A forward pass of the training net takes the solver's next batch, as in Caffe. */
static void share_data_position(const solver_host *host)
{
    host->networks->positions = host->solver->state.data_position;
    host->networks->loaders_running = &host->solver->loaders_running;
}

static sl_status create_solver(const sl_solver_settings *settings, solver_host *host, sl_error *err)
{
    sl_solver_options options;
    SL_TRY(read_settings(settings, host, &options, err));
    SL_TRY(sl_solver_open(&options, &host->solver, err));
    const sl_solver *solver = host->solver;
    if (options.classes && !solver->model->classes)
        return sl_fail(err, SL_USAGE,
                       "classes needs a net with a data layer; change num_output in the prototxt instead");
    size_t count = solver->nets.test_count + 1;
    host->networks = sl_arena_alloc(&host->arena, count, sizeof *host->networks);
    if (!host->networks)
        return sl_fail_memory(err);
    host->network_count = count;
    for (size_t i = 0; i < count; i++) {
        host->networks[i].model = i ? solver->tests[i - 1].model : solver->model;
        SL_TRY(sl_network_init_arrays(&host->networks[i], err));
        host->networks[i].sibling = &host->networks[(i + 1) % count];
    }
    share_data_position(host);
    return SL_OK;
}

sl_status sl_solver_create(const sl_solver_settings *settings, sl_solver **solver, sl_error *err)
{
    solver_host *host = calloc(1, sizeof *host);
    if (!host)
        return sl_fail_memory(err);
    sl_status status;
    SL_WITH_C_LOCALE(status, create_solver(settings, host, err));
    if (status == SL_OK) {
        *solver = host->solver;
        return SL_OK;
    }
    sl_solver_free(host->solver);
    free_host(host);
    return status;
}

void sl_solver_close(sl_solver *solver)
{
    solver_host *host = solver ? get_solver_host(solver) : nullptr;
    sl_solver_free(solver);
    free_host(host);
}

static bool notify_progress(const solver_host *host)
{
    return sl_progress_notify_host(TASK, (uint64_t)(host->solver->state.iter - host->first_iteration),
                                   (uint64_t)(host->end_iteration - host->first_iteration));
}

/* Called before each batch, also in tests, so that a long test can be interrupted. */
static sl_status report_progress(sl_host *base, sl_error *err)
{
    solver_host *host = (solver_host *)base;
    double now = sl_clock_get_seconds();
    if (now < host->next_report)
        return SL_OK;
    host->next_report = now + SECONDS_BETWEEN_REPORTS;
    return notify_progress(host)
               ? SL_OK
               : sl_fail(err, SL_INTERRUPTED, "interrupted at iteration %d", host->solver->state.iter);
}

static sl_status run_training(sl_solver *solver, int steps, sl_error *err)
{
    return steps == SL_TO_MAX_ITER ? sl_solver_solve(solver, err) : sl_solver_step(solver, steps, err);
}

/* `prior_status` is the result of the preceding work, whose error message is preserved. */
static sl_status refresh_networks(const solver_host *host, sl_status prior_status, sl_error *err)
{
    sl_error secondary_error;
    for (size_t i = 0; i < host->network_count; i++) {
        unsigned kinds = SL_NETWORK_BLOBS | SL_NETWORK_GRADIENTS | (i ? 0 : SL_NETWORK_PARAMETERS);
        sl_status status =
            sl_network_download(&host->networks[i], kinds, prior_status == SL_OK ? err : &secondary_error);
        prior_status = prior_status == SL_OK ? status : prior_status;
    }
    return prior_status;
}

static sl_status train_hosted(solver_host *host, int steps, sl_error *err)
{
    sl_solver *solver = host->solver;
    for (size_t i = 0; i < host->network_count; i++)
        SL_TRY(
            sl_network_upload(&host->networks[i], SL_NETWORK_BLOBS | (i ? 0 : SL_NETWORK_PARAMETERS), err));
    host->first_iteration = solver->state.iter;
    int64_t end =
        steps == SL_TO_MAX_ITER ? solver->settings->max_iter : (int64_t)host->first_iteration + steps;
    host->end_iteration = (int)SL_MIN(SL_MAX(end, host->first_iteration), INT32_MAX);
    host->next_report = 0;
    host->host.before_fetch = report_progress;
    sl_status status = run_training(solver, steps, err);
    host->host.before_fetch = nullptr;
    if (status == SL_OK)
        notify_progress(host);
    host->networks->has_gradients |= solver->state.iter > host->first_iteration;
    for (size_t i = 0; i < host->network_count; i++)
        host->networks[i].activations_valid = host->networks[i].own_loaders_running = false;
    return refresh_networks(host, status, err);
}

sl_status sl_solver_train(sl_solver *solver, int steps, sl_error *err)
{
    sl_status status;
    SL_WITH_C_LOCALE(status, get_solver_host(solver) ? train_hosted(get_solver_host(solver), steps, err)
                                                     : run_training(solver, steps, err));
    return status;
}

sl_status sl_solver_save(sl_solver *solver, sl_error *err)
{
    SL_TRY(sl_network_upload(sl_solver_network(solver), SL_NETWORK_PARAMETERS, err));
    sl_status status;
    SL_WITH_C_LOCALE(status, sl_solver_write_snapshot(solver, err));
    return status;
}

sl_status sl_solver_restore(sl_solver *solver, const char *path, sl_error *err)
{
    solver_host *host = get_solver_host(solver);
    SL_TRY(sl_network_upload(host->networks, SL_NETWORK_PARAMETERS, err));
    sl_status status;
    SL_WITH_C_LOCALE(status, sl_solver_resume(solver, path, err));
    share_data_position(host);
    for (size_t i = 0; i < host->network_count; i++)
        host->networks[i].own_loaders_running = false;
    return refresh_networks(host, status, err);
}

sl_network *sl_solver_network(const sl_solver *solver)
{
    return get_solver_host(solver)->networks;
}

sl_network *sl_solver_test_network(const sl_solver *solver, size_t test)
{
    return test < sl_solver_test_count(solver) ? &get_solver_host(solver)->networks[test + 1] : nullptr;
}

bool sl_solver_test_result(const sl_solver *solver, size_t test, size_t result, const char **name,
                           double *value)
{
    if (test >= sl_solver_test_count(solver))
        return false;
    const sl_scores *scores = sl_solver_get_test_scores(solver, test);
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++) {
        bool scored =
            score->ap_result ? score->ap_result->class_count > 0 : score->count == 1 && score->weights[0] > 0;
        if (scored && result-- == 0) {
            *name = score->ap_result ? "mAP" : score->output->name;
            *value = sl_score_get_mean(score, 0);
            return true;
        }
    }
    return false;
}
