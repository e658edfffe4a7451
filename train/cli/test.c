#include "train/cli/commands.h"
#include "train/cli/job.h"
#include "train/cli/net_options.h"
#include "train/cli/results.h"
#include "train/evaluation/evaluator.h"
#include "train/evaluation/results.h"
#include "train/solver/fingerprint.h"

typedef struct test_request {
    cli_net net; /* Each rank opens a copy. */
    const char *weights, *protocol, *voc_results, *coco_results;
    int64_t iterations;
} test_request;

static sl_status write_results(const sl_evaluator *evaluator, const test_request *request, sl_error *err)
{
    const sl_detection_evaluator *detection_evaluator = evaluator->detection_evaluators;
    while (detection_evaluator < evaluator->detection_evaluators + evaluator->scores.count &&
           !detection_evaluator->store)
        detection_evaluator++;
    if (!detection_evaluator->store && (request->voc_results || request->coco_results))
        return sl_fail(err, SL_USAGE, "result files need a net with a DetectionOutput layer");
    if (request->voc_results)
        SL_TRY(sl_results_write_voc(detection_evaluator, request->voc_results, err));
    return request->coco_results ? sl_results_write_coco(detection_evaluator, request->coco_results, err)
                                 : SL_OK;
}

static sl_status compare_ranks(const sl_evaluator *evaluator, sl_ap_protocol protocol, sl_error *err)
{
    const sl_model *model = evaluator->model;
    sl_fingerprint fingerprint = {.group = evaluator->group};
    sl_fingerprint_add_model(&fingerprint, model, "test");
    sl_fingerprint_add_number(&fingerprint, evaluator->records, "--iterations");
    sl_fingerprint_add_number(&fingerprint, protocol, "--ap");
    sl_fingerprint_add_flat_buffer(&fingerprint, model, sl_net_get_info(model->net)->weights, "the weights");
    return sl_fingerprint_compare(&fingerprint, err);
}

static sl_status run_evaluation(sl_evaluator *evaluator, const test_request *request, bool json,
                                sl_error *err)
{
    sl_progress progress = sl_progress_start("Testing", "records", evaluator->records);
    SL_TRY(sl_evaluator_run(evaluator, &progress, err));
    sl_progress_finish(&progress);
    if (!sl_process_group_is_root(evaluator->group))
        return SL_OK;
    SL_TRY(write_results(evaluator, request, err));
    if (json)
        return sl_json_print(scores_to_json(&evaluator->scores), err);
    print_scores(&evaluator->scores);
    return SL_OK;
}

static sl_status test_on_rank(const void *context, const shared_options *rank_options, sl_error *err)
{
    const test_request *request = context;
    cli_net net = request->net;
    sl_ap_protocol protocol = SL_VOC07;
    sl_ap_parse_protocol(request->protocol, &protocol);
    sl_model_options options;
    sl_evaluator evaluator = {0};
    sl_status status = open_cli_net(&net, rank_options, CAFFE__PHASE__TEST, &options, err);
    if (status == SL_OK)
        status = sl_evaluator_init_trained(&evaluator, &options, request->weights, (int)request->iterations,
                                           protocol, true, err);
    if (status == SL_OK)
        status = compare_ranks(&evaluator, protocol, err);
    if (status == SL_OK)
        status = run_evaluation(&evaluator, request, rank_options->json, err);
    sl_evaluator_free(&evaluator);
    close_cli_net(&net);
    return status;
}

sl_status run_test(int argc, char **argv, sl_error *err)
{
    test_request request = {.protocol = "voc07"};
    const sl_option command_options[] = {
        {"model", "FILE", "the net's prototxt", .text = &request.net.path, .required = true},
        {"weights", "FILE", "the .caffemodel to score", .text = &request.weights, .required = true},
        {"iterations", "N", "score at most this many batches (default: every record)",
         .integer = &request.iterations, .min = 1},
        AP_PROTOCOL_OPTION(request.protocol),
        {"voc-results", "DIR", "write detections there, in VOC's format", .text = &request.voc_results},
        {"coco-results", "FILE", "write detections there, in COCO's format", .text = &request.coco_results},
        NET_STATE_OPTIONS(request.net),
        {0},
    };
    sl_syntax syntax = {
        .usage = "train test --model FILE --weights FILE [options]",
        .description =
            "Prints the mean of each of the test net's outputs or, for a detector, each class's AP "
            "and\nthe mAP. No record is scored twice.",
        .examples = "  train test --model lenet.prototxt --weights lenet.caffemodel --test-data mnist/test\n"
                    "  train test --model lenet.prototxt --weights lenet.caffemodel --iterations 10 --json\n",
        .options = command_options,
    };
    shared_options shared;
    SL_TRY(parse_job_options(syntax, &shared, &argc, argv, err));
    return run_job(&shared, test_on_rank, &request, err);
}
