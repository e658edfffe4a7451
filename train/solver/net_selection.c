#include "train/solver/net_selection.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "formats/caffe/path_resolver.h"
#include "train/solver/settings.h"

static sl_status read_net_file(sl_solver_nets *nets, const char *path, sl_net_source *source, sl_error *err)
{
    sl_document *document;
    SL_TRY(sl_document_read_text(path, &caffe__net_parameter__descriptor, &document, err));
    nets->files[nets->file_count++] = document;
    *source = (sl_net_source){.document = document, .definition = sl_document_get_root(document)};
    return SL_OK;
}

static sl_status read_referenced_net(sl_solver_nets *nets, const sl_document *solver, const char *field,
                                     const char *name, sl_net_source *source, sl_error *err)
{
    sl_path path;
    sl_error cause;
    sl_status status = sl_resolve_path(name, SL_FILE, sl_document_get_path(solver), &path, &cause);
    if (status != SL_OK)
        return sl_fail(err, status, "%s: %s: %s\nName the net with %s FILE",
                       sl_document_get_location(solver, sl_document_get_root(solver), field).text, field,
                       cause.message, strcmp(field, "test_net") == 0 ? "--test-model" : "--model");
    return read_net_file(nets, path.text, source, err);
}

static sl_status read_train_net(sl_solver_nets *nets, const sl_document *solver, const char *model,
                                sl_error *err)
{
    const Caffe__SolverParameter *settings = sl_document_get_root(solver);
    if (model)
        return read_net_file(nets, model, &nets->train, err);
    int source_count =
        !!settings->net + !!settings->net_param + !!settings->train_net + !!settings->train_net_param;
    if (source_count != 1)
        return sl_fail_setting(err, SL_INVALID, solver, nullptr,
                               "%d nets to train; set exactly one of net, net_param, train_net and "
                               "train_net_param, or give --model",
                               source_count);
    if (settings->net)
        return read_referenced_net(nets, solver, "net", settings->net, &nets->train, err);
    if (settings->train_net)
        return read_referenced_net(nets, solver, "train_net", settings->train_net, &nets->train, err);
    nets->train.document = solver;
    nets->train.definition = settings->net_param ? settings->net_param : settings->train_net_param;
    return SL_OK;
}

static size_t count_dedicated_test_nets(const Caffe__SolverParameter *settings)
{
    return settings->n_test_net_param + settings->n_test_net;
}

static sl_status count_tests(const sl_document *solver, const sl_net_overrides *overrides, size_t *count,
                             sl_error *err)
{
    const Caffe__SolverParameter *settings = sl_document_get_root(solver);
    for (size_t i = 0; i < settings->n_test_iter; i++)
        if (settings->test_iter[i] < 1)
            return sl_fail_setting(err, SL_INVALID, solver, "test_iter",
                                   "test_iter must be at least 1, not %d", settings->test_iter[i]);
    *count = overrides->test_model ? 1 : SL_MAX(settings->n_test_iter, overrides->needs_test);
    if (overrides->test_model)
        return SL_OK;

    size_t dedicated = count_dedicated_test_nets(settings);
    bool train_only = settings->train_net || settings->train_net_param;
    if (*count < dedicated || (*count > dedicated && train_only))
        return sl_fail_setting(err, SL_INVALID, solver, "test_iter",
                               "%zu test nets for %zu tests; give each test_net one test_iter, or give "
                               "--test-model",
                               dedicated, *count);
    if (settings->n_test_state && settings->n_test_state != *count)
        return sl_fail_setting(err, SL_INVALID, solver, "test_state",
                               "%zu test_state for %zu test nets; give one for each, or none",
                               settings->n_test_state, *count);
    return SL_OK;
}

/* Caffe's order: nets inline in the solver, nets in files, then the training net's own file. */
static sl_status read_test_net(sl_solver_nets *nets, const sl_document *solver, size_t index, sl_error *err)
{
    const Caffe__SolverParameter *settings = sl_document_get_root(solver);
    sl_net_source *source = &nets->tests[index].net;
    if (index < settings->n_test_net_param)
        *source = (sl_net_source){.document = solver, .definition = settings->test_net_param[index]};
    else if (index < count_dedicated_test_nets(settings))
        return read_referenced_net(nets, solver, "test_net",
                                   settings->test_net[index - settings->n_test_net_param], source, err);
    else
        *source = nets->train;
    return SL_OK;
}

static sl_status override_state(sl_solver_nets *nets, const Caffe__NetState *overrides, sl_error *err)
{
    Caffe__NetState *state = &nets->train_state;
    caffe__net_state__init(state);
    const Caffe__NetState base_state = nets->train.state ? *nets->train.state : *state;
    *state = base_state;
    state->n_stage = base_state.n_stage + overrides->n_stage;
    state->stage = calloc(state->n_stage + 1, sizeof *state->stage);
    if (!state->stage)
        return sl_fail_memory(err);
    for (size_t i = 0; i < state->n_stage; i++)
        state->stage[i] =
            i < base_state.n_stage ? base_state.stage[i] : overrides->stage[i - base_state.n_stage];
    state->has_level |= overrides->has_level;
    state->level = overrides->has_level ? overrides->level : base_state.level;
    nets->train.state = state;
    return SL_OK;
}

sl_status sl_solver_nets_read(sl_solver_nets *nets, const sl_document *solver,
                              const sl_net_overrides *overrides, sl_error *err)
{
    const Caffe__SolverParameter *settings = sl_document_get_root(solver);
    *nets = (sl_solver_nets){0};
    SL_TRY(count_tests(solver, overrides, &nets->test_count, err));
    if (!nets->test_count && (settings->test_interval || settings->test_compute_loss))
        sl_log("%s: there is no test_iter, so nothing is tested", sl_document_get_path(solver));
    nets->tests = calloc(nets->test_count + 1, sizeof *nets->tests);
    nets->files = calloc(nets->test_count + 1, sizeof *nets->files);
    if (!nets->tests || !nets->files)
        return sl_fail_memory(err);

    SL_TRY(read_train_net(nets, solver, overrides->model, err));
    nets->train.state = settings->train_state;
    if (overrides->state)
        SL_TRY(override_state(nets, overrides->state, err));
    for (size_t i = 0; i < nets->test_count; i++) {
        sl_test_source *test = &nets->tests[i];
        SL_TRY(overrides->test_model ? read_net_file(nets, overrides->test_model, &test->net, err)
                                     : read_test_net(nets, solver, i, err));
        test->net.state = i < settings->n_test_state ? settings->test_state[i] : nullptr;
        test->iterations = i < settings->n_test_iter ? settings->test_iter[i] : 0;
    }
    return SL_OK;
}

void sl_solver_nets_free(sl_solver_nets *nets)
{
    for (size_t i = 0; i < nets->file_count; i++)
        sl_document_close(nets->files[i]);
    free(nets->files);
    free(nets->tests);
    free(nets->train_state.stage);
}

Caffe__Phase sl_solver_resolve_phase(const sl_net_source *net, Caffe__Phase default_phase)
{
    if (net->state && net->state->has_phase)
        return net->state->phase;
    const Caffe__NetState *base_state = net->definition->state;
    return base_state && base_state->has_phase ? base_state->phase : default_phase;
}
