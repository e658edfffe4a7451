#include "tests/unit/train/layers/cases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/random.h"
#include "train/solver/lr_schedule.h"
#include "train/solver/settings.h"

#define RECORDED_MARKER "\n#="
#define SOLVER_MARKER "\n#!"

enum { STEP_COUNT = 5 };

test_cases test_cases_read(const char *path)
{
    sl_buffer file = {0};
    CHECK_OK(sl_read_file(path, UINT32_MAX, &file, &err));
    char *rest = test_alloc(file.size + 2, 1);
    memcpy(rest, file.data, file.size);
    rest[file.size] = '\n';
    size_t line_count = 1;
    for (size_t i = 0; i < file.size; i++)
        line_count += rest[i] == '\n';
    sl_buffer_free(&file);

    test_cases cases = {.texts = test_alloc(line_count, sizeof *cases.texts)};
    const char *probe_layer = rest;
    for (char *end; (end = strstr(rest, "\n\n")); rest = end + 2) {
        end[1] = '\0';
        if (rest != probe_layer)
            cases.texts[cases.count++] =
                strstr(rest, "top: 'y'") ? test_format_string("%s%s", rest, probe_layer) : rest;
    }
    return cases;
}

/* Scales weights down by their fan-in, so that deep nets neither saturate nor overflow. */
static void fill_scaled_weights(const test_net *net)
{
    test_net_fill(net);
    for (size_t i = 0; i < net->info->parameter_count; i++) {
        const sl_shape *shape = &net->info->parameters[i].shape;
        double scale = fmin(1, 2 / sqrt((double)sl_shape_count_between(shape, 1, shape->axes)));
        test_values weights = test_net_read_weights(net, i);
        for (size_t j = 0; j < weights.count; j++)
            weights.values[j] = (float)(weights.values[j] * scale);
        CHECK_OK(sl_net_write_parameter(net->net, i, net->info->weights, weights.values, &err));
    }
}

static void append_result(test_results *results, const char *description, const char *owner,
                          test_values values)
{
    results->names[results->count] = test_format_string("%s %s", description, owner);
    results->blobs[results->count++] = values;
}

static void run_passes(const test_net *net, test_results *results)
{
    const sl_net_info *info = net->info;
    const Caffe__NetParameter *definition = sl_document_get_root(net->document);
    float *loss = test_alloc(1, sizeof *loss);
    *loss = test_net_forward(net);
    CHECK_OK(sl_net_backward(net->net, &err));
    append_result(results, "the", "loss", (test_values){loss, 1});
    for (size_t i = 0; i < info->output_count; i++)
        append_result(results, "output", info->outputs[i].name, test_net_read_output(net, i));
    for (size_t i = 0; definition->force_backward && i < info->input_count; i++)
        append_result(results, "the gradient of input", info->inputs[i].name,
                      test_net_read_input_gradient(net, i));
    for (size_t i = 0; i < info->parameter_count; i++) {
        append_result(results, "a blob of", info->parameters[i].layer->name, test_net_read_weights(net, i));
        append_result(results, "a gradient of", info->parameters[i].layer->name,
                      test_net_read_gradient(net, i));
    }
}

static void run_solver_steps(const test_net *net, sl_device *device, const Caffe__SolverParameter *solver)
{
    sl_optimizer_config rule = sl_settings_get_optimizer_config(solver);
    sl_optimizer updater;
    CHECK_OK(sl_optimizer_init(&updater, net->net, device, &rule, &err));
    for (Caffe__SolverState state = CAFFE__SOLVER_STATE__INIT; state.iter < STEP_COUNT; state.iter++) {
        for (int pass = 0; pass < rule.iter_size; pass++) {
            test_net_forward(net);
            CHECK_OK(sl_net_backward(net->net, &err));
            CHECK_OK(sl_optimizer_accumulate(&updater, pass, &err));
        }
        float rate = sl_lr_policy_compute_rate(sl_lr_policy_find(solver->lr_policy), solver, &state, 0);
        CHECK_OK(sl_optimizer_step(&updater, state.iter, rate, &err));
    }
    sl_optimizer_free(&updater);
}

static void run_solver(const test_net *net, sl_device *device, const char *line, test_results *results)
{
    size_t first = results->count, count = net->info->parameter_count;
    for (size_t i = 0; i < count; i++)
        append_result(results, "the change in a blob of", net->info->parameters[i].layer->name,
                      test_net_read_weights(net, i));

    sl_document *solver;
    sl_bytes text = {(const uint8_t *)line, strcspn(line, "\n")};
    CHECK_OK(sl_document_parse_text("solver", text, &caffe__solver_parameter__descriptor, &solver, &err));
    CHECK_OK(sl_settings_check(solver, &err));
    run_solver_steps(net, device, sl_document_get_root(solver));
    sl_document_close(solver);

    for (size_t i = 0; i < count; i++) {
        test_values after = test_net_read_weights(net, i), change = results->blobs[first + i];
        for (size_t j = 0; j < change.count; j++)
            change.values[j] = after.values[j] - change.values[j];
    }
}

Caffe__Phase test_case_get_phase(const char *text)
{
    return strstr(text, "state { phase: TEST") ? CAFFE__PHASE__TEST : CAFFE__PHASE__TRAIN;
}

sl_status test_case_run(const char *text, sl_net_options options, test_results *results)
{
    options.phase = test_case_get_phase(text);
    options.backward = options.quiet = true;
    test_net net;
    SL_TRY(test_net_try_open(text, options, &net));
    size_t max_results = 1 + net.info->output_count + net.info->input_count + 3 * net.info->parameter_count;
    *results = (test_results){.blobs = test_alloc(max_results, sizeof *results->blobs),
                              .names = test_alloc(max_results, sizeof *results->names)};
    fill_scaled_weights(&net);
    run_passes(&net, results);
    const char *solver = strstr(text, SOLVER_MARKER);
    if (solver)
        run_solver(&net, options.device ? options.device : net.device, solver + strlen(SOLVER_MARKER),
                   results);
    test_net_close(&net);
    return SL_OK;
}

double test_get_tolerance(test_values result)
{
    double squares = 0;
    for (size_t i = 0; i < result.count; i++)
        squares += (double)result.values[i] * result.values[i];
    return isfinite(squares) ? 1e-4 * (1 + sqrt(squares)) : 0;
}

static double compute_digest(test_values result)
{
    sl_random random = {.key = 99};
    double sum = 0;
    for (size_t i = 0; i < result.count; i++)
        sum += (double)result.values[i] * sl_random_next_uniform(&random, -1, 1);
    return sum;
}

const char *test_case_compare_with_caffe(const char *text, sl_net_options options)
{
    char *recorded = strstr(text, RECORDED_MARKER);
    CHECK(recorded);
    recorded += strlen(RECORDED_MARKER);
    test_results actual;
    if (test_case_run(text, options, &actual) != SL_OK)
        return test_format_string("%s", err.message);
    for (size_t i = 0; i < actual.count; i++) {
        if (*recorded != ' ')
            return "Caffe has fewer results";
        double digest = compute_digest(actual.blobs[i]), expected = strtod(recorded, &recorded);
        if (!(fabs(digest - expected) <= test_get_tolerance(actual.blobs[i])))
            return test_format_string("%s has digest %.7g, and in Caffe %.7g", actual.names[i], digest,
                                      expected);
    }
    return *recorded == '\n' ? nullptr : "Caffe has more results";
}
