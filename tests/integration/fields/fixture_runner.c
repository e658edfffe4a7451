#include "tests/integration/fields/fixture_runner.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/string_utils.h"
#include "common/platform/file.h"
#include "tests/integration/fields/edit.h"
#include "tests/integration/fields/fixture_files.h"
#include "tests/unit/train/layers/cases.h"
#include "train/runtime/device.h"
#include "train/solver/solver.h"

static void hash_bytes(run_outcome *outcome, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        outcome->result_hash = sl_random_hash(outcome->result_hash, ((const uint8_t *)data)[i]);
}

static void hash_values(run_outcome *outcome, test_values values)
{
    hash_bytes(outcome, values.values, values.count * sizeof(float));
}

/* Only log lines that report results are hashed, not those that echo a setting or give a timing. */
static void handle_log_line(void *context, const char *line)
{
    static const char *const result_prefixes[] = {"Iteration", "    Train", "    Test", "Test loss",
                                                  "class",     "Snapshott", "Using the"};
    run_outcome *outcome = context;
    if (strstr(line, ".prototxt:"))
        outcome->diagnostics = test_format_string("%s%s\n", outcome->diagnostics, line);
    for (size_t i = 0; i < SL_COUNT(result_prefixes); i++)
        if (sl_starts_with(line, result_prefixes[i]) && !strstr(line, "/s,"))
            hash_bytes(outcome, line, strlen(line));
}

static sl_status run_net(const char *text, run_outcome *outcome)
{
    test_net net;
    SL_TRY(test_net_try_open(text, (sl_net_options){.phase = test_case_get_phase(text)}, &net));
    for (size_t i = 0; i < net.info->parameter_count; i++)
        hash_values(outcome, test_net_read_weights(&net, i));
    test_net_close(&net);

    test_results results;
    SL_TRY(test_case_run(text, (sl_net_options){0}, &results));
    for (size_t i = 0; i < results.count; i++)
        hash_values(outcome, results.blobs[i]);
    return SL_OK;
}

static sl_status run_solver(const char *text)
{
    static const char *path; /* Shared by all runs, which are too many for a directory each. */
    path = path ? path : test_create_temp_path("fixture.prototxt");
    sl_file *file;
    CHECK_OK(sl_file_create(path, &file, &err));
    CHECK_OK(sl_file_write(file, text, strlen(text), &err));
    sl_file_close(file);
    sl_solver_options options = {.path = path,
                                 .output_directory = test_format_string("%s.snapshots", path),
                                 .device = {.gpu = SL_NO_GPU, .threads = 1}};
    sl_solver *solver;
    SL_TRY(sl_solver_open(&options, &solver, &err));
    sl_status status = sl_solver_solve(solver, &err);
    sl_solver_close(solver);
    return status;
}

/* Returns the body of a block that spans the whole fixture except its comments, or NULL. */
static const char *extract_block_body(const char *text, const char *name)
{
    const char *block = edit_find_block(text, name);
    if (!block)
        return nullptr;
    const char *end = strstr(block, "\n#");
    block = end ? test_format_string("%.*s", (int)(end - block), block) : block;
    return expand_fixture_placeholders(test_format_string("%.*s", (int)(strrchr(block, '}') - block), block));
}

run_outcome run_fixture(const char *text)
{
    run_outcome outcome = {.diagnostics = ""};
    const char *solver = extract_block_body(text, "solver"),
               *net = solver ? nullptr : extract_block_body(text, "net_param");
    sl_log_set_listener(handle_log_line, &outcome);
    outcome.status = solver ? run_solver(solver) : run_net(net ? net : text, &outcome);
    sl_log_set_listener(nullptr, nullptr);
    if (outcome.status != SL_OK)
        outcome.diagnostics = test_format_string("%s", err.message);
    return outcome;
}
