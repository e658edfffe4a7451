#include <stdio.h>
#include <string.h>

#include "common/base/json_builders.h"
#include "train/cli/commands.h"
#include "train/cli/job.h"
#include "train/cli/net_options.h"
#include "train/cli/timing.h"
#include "train/layers/layer.h"
#include "train/solver/fingerprint.h"

typedef struct time_request {
    cli_net net; /* Each rank opens a copy. */
    Caffe__Phase phase;
    int64_t iterations;
    bool data_only, forward_only;
    sl_replica_sync_options replica_sync;
} time_request;

static sl_status print_json(const sl_net_info *net, const sl_timing *timing, int ranks, sl_error *err)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < net->layer_count; i++)
        layers = sl_json_append(layers,
                                json_pack("{s:s?, s:s, s:f, s:f}", "name", net->layers[i]->name, "type",
                                          net->layers[i]->type, "forward_ms", timing->layer_forward[i] * 1e3,
                                          "backward_ms", timing->layer_backward[i] * 1e3));
    return sl_json_print(json_pack("{s:f, s:f, s:f, s:f, s:i, s:o, s:o}", "forward_ms", timing->forward * 1e3,
                                   "backward_ms", timing->backward * 1e3, "update_ms", timing->update * 1e3,
                                   "step_ms", timing->step * 1e3, "ranks", ranks, "images_per_second",
                                   sl_json_create_number(timing->images_per_second), "layers", layers),
                         err);
}

static void print_table(const sl_net_info *net, const sl_timing *timing)
{
    double total = 0;
    int width = (int)strlen("layer");
    for (size_t i = 0; i < net->layer_count; i++) {
        total += timing->layer_forward[i] + timing->layer_backward[i];
        width = SL_MAX(width, (int)strlen(sl_layer_get_name(net->layers[i])));
    }
    printf("%-*s  %-16s %11s %12s %6s\n", width, "layer", "type", "forward ms", "backward ms", "share");
    for (size_t i = 0; i < net->layer_count; i++) {
        double forward = timing->layer_forward[i], backward = timing->layer_backward[i];
        printf("%-*s  %-16s %11.3f %12.3f %5.1f%%\n", width, sl_layer_get_name(net->layers[i]),
               net->layers[i]->type, forward * 1e3, backward * 1e3,
               total > 0 ? 100 * (forward + backward) / total : 0);
    }
    printf("\nForward pass:  %9.3f ms\nBackward pass: %9.3f ms\nUpdate:        %9.3f ms\n"
           "Whole step:    %9.3f ms (%.1f a second)\n",
           timing->forward * 1e3, timing->backward * 1e3, timing->update * 1e3, timing->step * 1e3,
           1 / timing->step);
}

static sl_status time_steps(sl_model *model, const time_request *request, bool json, sl_arena *arena,
                            sl_error *err)
{
    sl_timing timing;
    int ranks = sl_process_group_get_size(model->options.group);
    SL_TRY(sl_time_steps(model, (int)request->iterations, request->replica_sync, arena, &timing, err));
    if (!sl_process_group_is_root(model->options.group))
        return SL_OK;
    if (json)
        return print_json(sl_net_get_info(model->net), &timing, ranks, err);
    print_table(sl_net_get_info(model->net), &timing);
    if (ranks > 1)
        printf("%d ranks together: %.0f images a second\n", ranks, timing.images_per_second);
    return SL_OK;
}

static sl_status time_loader(sl_model *model, const time_request *request, bool json, sl_error *err)
{
    double rate;
    SL_TRY(sl_time_loader(model, (int)request->iterations, &rate, err));
    if (!sl_process_group_is_root(model->options.group))
        return SL_OK;
    if (json)
        return sl_json_print(json_pack("{s:o, s:i}", "images_per_second", sl_json_create_number(rate),
                                       "ranks", sl_process_group_get_size(model->options.group)),
                             err);
    printf("%.0f images a second\n", rate);
    return SL_OK;
}

static sl_status compare_ranks(const sl_model *model, const time_request *request, sl_error *err)
{
    sl_fingerprint fingerprint = {.group = model->options.group};
    sl_fingerprint_add_number(&fingerprint, (uint64_t)request->iterations, "--iterations");
    sl_fingerprint_add_number(&fingerprint, request->data_only, "--data-only");
    sl_fingerprint_add_number(&fingerprint, request->forward_only, "--forward-only");
    sl_fingerprint_add_sync_options(&fingerprint, request->replica_sync);
    sl_fingerprint_add_model(&fingerprint, model, "timed");
    return sl_fingerprint_compare(&fingerprint, err);
}

static sl_status run_benchmark(cli_net *net, const time_request *request, const shared_options *rank_options,
                               sl_error *err)
{
    sl_model_options options;
    SL_TRY(open_cli_net(net, rank_options, request->phase, &options, err));
    options.synthetic_data = !request->data_only;
    options.backward = !request->data_only && !request->forward_only;
    options.history_count = 1;
    sl_model *model;
    SL_TRY(open_model_for_profiling(net, options, &model, err));
    sl_status status = compare_ranks(model, request, err);
    if (status == SL_OK)
        status = request->data_only ? time_loader(model, request, rank_options->json, err)
                                    : time_steps(model, request, rank_options->json, &net->arena, err);
    sl_model_close(model);
    return status;
}

static sl_status time_on_rank(const void *context, const shared_options *rank_options, sl_error *err)
{
    const time_request *request = context;
    cli_net net = request->net;
    sl_status status = run_benchmark(&net, request, rank_options, err);
    close_cli_net(&net);
    return status;
}

sl_status run_time(int argc, char **argv, sl_error *err)
{
    time_request request = {.iterations = 50};
    replica_sync_args sync_args = {0};
    const char *shape = nullptr, *phase = nullptr;
    const sl_option command_options[] = {
        {"model", "FILE", "the net's prototxt", .text = &request.net.path, .required = true},
        {"iterations", "N", "steps to time (default: 50)", .integer = &request.iterations, .min = 1},
        {"shape", "C,H,W", "feed random images of this size instead of the net's own", .text = &shape},
        {"data-only", nullptr, "time the loader alone", .flag = &request.data_only},
        {"forward-only", nullptr, "time inference, with no backward pass", .flag = &request.forward_only},
        {"phase", nullptr, "which of the file's nets to time (default: TRAIN, or TEST for inference)",
         .text = &phase, .choices = "TRAIN|TEST"},
        NET_STATE_OPTIONS(request.net),
        REPLICA_SYNC_OPTIONS(sync_args),
        {0},
    };
    sl_syntax syntax = {
        .usage = "train time --model FILE [options]",
        .description =
            "Times whole training steps, and then each layer. If the net's data is absent, it uses random\n"
            "input. A layer that was fused into the one before it shows no time of its own.",
        .examples = "  train time --model lenet.prototxt --train-data mnist/train\n"
                    "  train time --model lenet.prototxt --shape 1,28,28 --batch-size 128 --json\n"
                    "  train time --model lenet.prototxt --train-data mnist/train --data-only\n",
        .options = command_options,
    };
    shared_options shared;
    SL_TRY(parse_job_options(syntax, &shared, &argc, argv, err));
    if (request.forward_only && !phase)
        phase = "TEST";
    request.net.infer_phase = !phase;
    request.phase = parse_phase(phase);
    request.replica_sync = get_replica_sync_options(sync_args);
    if (shape)
        SL_TRY(parse_shape(shape, &request.net.shape, err));
    return run_job(&shared, time_on_rank, &request, err);
}
