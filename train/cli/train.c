#include <stdio.h>

#include "common/base/log.h"
#include "common/platform/process.h"
#include "train/cli/commands.h"
#include "train/cli/job.h"
#include "train/cli/log_file.h"
#include "train/cli/net_options.h"
#include "train/cli/results.h"
#include "train/solver/solver.h"

#define SIGNAL_EFFECTS "stop|snapshot|none"

typedef struct train_request {
    sl_solver_options options;
    shared_options shared;
    cli_net net; /* Only its stages and level. */
    const char *on_interrupt, *on_hangup;
} train_request;

static sl_signal_effect parse_signal_effect(const char *name)
{
    if (sl_equals_ignore_case(name, "none"))
        return SL_SIGNAL_IGNORED;
    return sl_equals_ignore_case(name, "snapshot") ? SL_SIGNAL_SAVES : SL_SIGNAL_STOPS;
}

static void catch_signals(const train_request *request)
{
    sl_signal_effect on_hangup =
        request->on_hangup ? parse_signal_effect(request->on_hangup) : SL_SIGNAL_SAVES;
    if (!sl_install_signal_handlers(parse_signal_effect(request->on_interrupt), on_hangup) &&
        request->on_hangup)
        sl_log("--sighup-effect has no effect: this system has no such signal");
}

static sl_status print_json(const sl_solver *solver, const sl_process_group *group, sl_error *err)
{
    json_t *tests = json_array();
    for (size_t i = 0; i < sl_solver_test_count(solver); i++)
        tests = sl_json_append(tests, scores_to_json(sl_solver_get_test_scores(solver, i)));
    return sl_json_print(json_pack("{s:i, s:s?, s:o, s:i, s:I}", "iterations", sl_solver_iteration(solver),
                                   "weights", sl_solver_saved_weights(solver), "tests", tests, "ranks",
                                   sl_process_group_get_size(group), "bytes_sent",
                                   (json_int_t)sl_comm_get_bytes_sent(sl_process_group_get_comm(group))),
                         err);
}

static void print_text(const sl_solver *solver)
{
    if (sl_solver_saved_weights(solver))
        printf("Weights: %s\n", sl_solver_saved_weights(solver));
    for (size_t i = 0; i < sl_solver_test_count(solver); i++) {
        printf("Test net #%zu after %d iterations:\n", i, sl_solver_iteration(solver));
        print_scores(sl_solver_get_test_scores(solver, i));
    }
}

static sl_status train_on_rank(const void *context, const shared_options *rank_options, sl_error *err)
{
    const train_request *request = context;
    sl_solver_options options = request->options;
    options.device = rank_options->device;
    options.group = rank_options->group;
    bool is_root = sl_process_group_is_root(rank_options->group);
    if (options.output_directory && is_root)
        SL_TRY(log_file_open(options.output_directory, err));
    sl_solver *solver;
    SL_TRY(sl_solver_open(&options, &solver, err));
    catch_signals(request);
    sl_status status = sl_solver_train(solver, SL_TO_MAX_ITER, err);
    if (status == SL_OK && is_root && rank_options->json)
        status = print_json(solver, rank_options->group, err);
    else if (status == SL_OK && is_root)
        print_text(solver);
    sl_solver_close(solver);
    return status;
}

static sl_status parse_train_options(int argc, char **argv, train_request *request, sl_error *err)
{
    sl_solver_options *options = &request->options;
    shared_options *shared = &request->shared;
    int64_t max_iter = -1;
    replica_sync_args sync_args = {0};
    const sl_option command_options[] = {
        {"solver", "FILE", "the solver's prototxt", .text = &options->path, .required = true},
        {"weights", "FILE", "start from this .caffemodel, or several with commas between",
         .text = &options->weights},
        {"snapshot", "FILE", "resume from this .solverstate", .text = &options->snapshot},
        {"out", "DIR", "the directory for snapshots, a log, metrics.csv and report.html",
         .text = &options->output_directory},
        {"model", "FILE", "replace the solver's net", .text = &options->model},
        {"test-model", "FILE", "replace the solver's test nets", .text = &options->test_model},
        {"max-iter", "N", "replace the solver's max_iter", .integer = &max_iter},
        AP_PROTOCOL_OPTION(options->protocol),
        {"no-shuffle", nullptr, "read records in key order, as Caffe does", .flag = &options->no_shuffle},
        NET_STATE_OPTIONS(request->net),
        REPLICA_SYNC_OPTIONS(sync_args),
        {"sigint-effect", "NAME", SIGNAL_EFFECTS ": what Ctrl-C does (default: stop)",
         .text = &request->on_interrupt, .choices = SIGNAL_EFFECTS},
        {"sighup-effect", "NAME", "likewise for a hang-up (default: snapshot)", .text = &request->on_hangup,
         .choices = SIGNAL_EFFECTS},
        {0},
    };
    sl_syntax syntax = {
        .usage = "train [train] --solver FILE [options]",
        .description =
            "Trains a net. Ctrl-C writes a snapshot and stops; resuming from it gives exactly the weights\n"
            "of an uninterrupted run.",
        .examples =
            "  train --solver solver.prototxt --train-data mnist/train --test-data mnist/test --out run\n"
            "  train --solver solver.prototxt --snapshot run/lenet_iter_5000.solverstate --out run\n"
            "  train --solver solver.prototxt --weights pretrained.caffemodel --max-iter 1000\n"
            "  train --solver solver.prototxt --gpu 0,1,2,3\n"
            "  mpirun -n 4 train --solver solver.prototxt\n",
        .options = command_options,
    };
    SL_TRY(parse_job_options(syntax, shared, &argc, argv, err));
    if (options->output_directory && !*options->output_directory)
        return sl_fail(err, SL_USAGE, "--out needs the name of a directory");
    options->replica_sync = get_replica_sync_options(sync_args);
    options->state = &request->net.state;
    options->train_data = shared->train_data;
    options->test_data = shared->test_data;
    options->batch_size = (int)shared->batch_size;
    options->classes = shared->classes;
    options->cache_bytes = shared->cache_bytes;
    options->has_max_iter = max_iter >= 0;
    options->max_iter = (int)max_iter;
    options->has_seed = shared->seed >= 0;
    options->seed = (uint64_t)shared->seed;
    return SL_OK;
}

sl_status run_train(int argc, char **argv, sl_error *err)
{
    train_request request = {.on_interrupt = "stop"};
    SL_TRY(parse_train_options(argc, argv, &request, err));
    sl_ignore_closed_pipes();
    sl_status status = parse_net_state(&request.net, err);
    if (status == SL_OK)
        status = run_job(&request.shared, train_on_rank, &request, err);
    close_cli_net(&request.net);
    return status;
}
