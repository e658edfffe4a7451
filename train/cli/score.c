#include "train/cli/commands.h"
#include "train/cli/options.h"
#include "train/cli/results.h"
#include "train/evaluation/results.h"

static sl_status print_result(const sl_ap_result *result, bool json, sl_error *err)
{
    if (!json) {
        print_ap_result(result);
        return SL_OK;
    }
    json_t *object = json_object();
    bool complete = add_ap_result_json(object, result);
    sl_status status = sl_json_print(complete ? json_incref(object) : nullptr, err);
    json_decref(object);
    return status;
}

static sl_status score_results(sl_store *store, const char *path, sl_ap_protocol protocol, bool json,
                               sl_error *err)
{
    const sl_store_summary *summary = sl_store_get_summary(store);
    if (summary->kind != SL_RECORD_ANNOTATED_DATUM || !summary->class_count)
        return sl_fail(err, SL_INVALID,
                       "%s: is not a detection store with class names; make one with 'dbtool import'",
                       sl_store_get_path(store));
    sl_detection_evaluator evaluator;
    sl_status status = sl_detection_evaluator_init(
        &evaluator, store, (sl_detection_eval_config){protocol, (int)summary->class_count, 0, 0.5f, false},
        err);
    if (status == SL_OK)
        status = sl_results_evaluate_coco(&evaluator, path, err);
    if (status == SL_OK) {
        sl_detection_evaluator_compute_ap(&evaluator);
        status = print_result(&evaluator.result, json, err);
    }
    sl_detection_evaluator_free(&evaluator);
    return status;
}

sl_status run_score(int argc, char **argv, sl_error *err)
{
    const char *name = "voc07";
    bool json = false;
    const sl_option options[] = {
        AP_PROTOCOL_OPTION(name), {"json", nullptr, "print the result as JSON", .flag = &json}, {0}};
    const sl_syntax syntax = {
        .usage = "train score STORE RESULTS.json [options]",
        .description =
            "Scores any detector's output, in COCO's result format, against a store. An image_id may "
            "also be\n"
            "a file's name, and a category_id a class's name.",
        .examples = "  train score coco/val detections.json --ap coco\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    SL_TRY(start_single_rank(1, err));
    sl_ap_protocol protocol = SL_VOC07;
    sl_ap_parse_protocol(name, &protocol);
    sl_store *store;
    SL_TRY(sl_store_open(argv[0], &store, err));
    sl_status status = score_results(store, argv[1], protocol, json, err);
    sl_store_close(store);
    return status;
}
