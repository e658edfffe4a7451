#include "train/solver/recorder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/platform/clock.h"
#include "common/platform/locale.h"
#include "formats/caffe/data_layer.h"
#include "train/solver/internal.h"

enum { MAX_OUTPUTS = 32, MIN_ROWS = 200 };

/* An output that has a column. */
typedef struct column_source {
    const sl_scores *scores;
    const sl_score *score;
} column_source;

struct sl_recorder {
    const sl_solver *solver;
    sl_run run;
    sl_report_files files;
    bool is_writer;      /* This is the root rank, and it has opened the files. */
    bool tested;         /* Since the last update. */
    bool needs_finalize; /* Something was recorded since the report was last finalized. */
    column_source sources[MAX_OUTPUTS];
    size_t source_count;
    char settings[256];
    double start_time; /* When the run would have begun without interruptions. */
    int timed_iteration;
    double timed_seconds; /* The solver's step_seconds at that iteration. */
};

sl_workload sl_solver_get_workload(const sl_solver *solver)
{
    const sl_loader *loader = sl_model_get_loader(solver->model);
    uint64_t passes = (uint64_t)solver->settings->iter_size;
    const sl_net_info *net = sl_net_get_info(solver->model->net);
    if (!loader && net->input_count && net->inputs->shape.axes == 4)
        return (sl_workload){"images", passes * (uint64_t)net->inputs->shape.sizes[0] *
                                           (uint64_t)net->rank_info.world_size};
    if (!loader)
        return (sl_workload){"batches", passes};
    uint64_t records = passes * sl_model_get_global_batch_size(solver->model, 0);
    int steps = sl_loader_get_info(loader)->steps;
    return steps ? (sl_workload){"tokens", records * (uint64_t)steps} : (sl_workload){"images", records};
}

static const char *get_chart_name(const sl_net_output *output)
{
    if (sl_output_has_detections(output))
        return "mAP";
    if (output->loss_weight != 0)
        return SL_LOSS_CHART;
    return sl_layer_has_type(output->layer, "Accuracy") ? "Accuracy" : output->name;
}

/* For each output of one value. */
static sl_status add_columns(sl_recorder *recorder, const char *net, const sl_scores *scores, bool losses,
                             sl_error *err)
{
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++) {
        const sl_net_output *output = score->output;
        if (score->count != 1 || (output->loss_weight != 0 && !losses) ||
            (sl_output_has_detections(output) && !score->ap_result) || recorder->source_count == MAX_OUTPUTS)
            continue;
        SL_TRY(sl_metrics_add_column(&recorder->run.metrics, net, output->name, get_chart_name(output), err));
        recorder->sources[recorder->source_count++] = (column_source){scores, score};
    }
    return SL_OK;
}

static sl_status init_metric_columns(sl_recorder *recorder, sl_error *err)
{
    const sl_solver *solver = recorder->solver;
    SL_TRY(sl_metrics_init(&recorder->run.metrics, recorder->run.unit, err));
    for (size_t i = 0; i < solver->nets.test_count; i++) {
        sl_short_text net;
        snprintf(net.text, sizeof net.text, "test%.0zu", i); /* test, test1, test2 */
        SL_TRY(add_columns(recorder, net.text, &solver->tests[i].scores, true, err));
    }
    size_t losses = 0;
    for (size_t i = 0; i < solver->outputs.count; i++)
        losses += solver->outputs.outputs[i].output->loss_weight != 0;
    return add_columns(recorder, "train", &solver->outputs, losses > 1, err);
}

static void describe_run(sl_recorder *recorder)
{
    const sl_solver *solver = recorder->solver;
    const char *name = sl_net_get_info(solver->model->net)->name;
    sl_workload workload = sl_solver_get_workload(solver);
    int ranks = sl_process_group_get_size(solver->options.group);
    snprintf(recorder->settings, sizeof recorder->settings,
             "%s \xc2\xb7 %s schedule \xc2\xb7 %" PRIu64
             " %s a step \xc2\xb7 %d rank%s on %s \xc2\xb7 seed %" PRIu64,
             solver->settings->type, solver->policy->name, workload.count, workload.unit, ranks,
             ranks > 1 ? "s" : "", solver->device->backend->name, solver->state.seed);
    recorder->run =
        (sl_run){.name = name && *name ? name : sl_path_get_basename(solver->snapshot_prefix.text),
                 .settings = recorder->settings,
                 .unit = workload.unit,
                 .iteration = solver->state.iter,
                 .max_iter = solver->settings->max_iter};
}

static sl_status init_recorder(sl_recorder *recorder, sl_error *err)
{
    const sl_solver *solver = recorder->solver;
    sl_run *run = &recorder->run;
    describe_run(recorder);
    run->tests = calloc(solver->nets.test_count + 1, sizeof *run->tests);
    if (!run->tests)
        return sl_fail_memory(err);
    for (const sl_evaluator *test = solver->tests; run->test_count < solver->nets.test_count; test++)
        SL_TRY(sl_predictions_init(&run->tests[run->test_count++], test->model->net, test->remainder_net,
                                   sl_model_get_loader(test->model), test->records, err));
    if (!sl_process_group_is_root(solver->options.group))
        return SL_OK;
    SL_TRY(init_metric_columns(recorder, err));
    SL_TRY(sl_report_files_open(&recorder->files, run, solver->options.output_directory,
                                solver->snapshot_prefix.text,
                                solver->state.iter > 0 ? solver->last_snapshot.state.text : nullptr, err));
    recorder->is_writer = true;
    recorder->start_time =
        sl_clock_get_seconds() - fmax(sl_metrics_get_latest(&run->metrics, SL_METRIC_SECONDS), 0);
    recorder->timed_iteration = solver->state.iter;
    recorder->timed_seconds = solver->step_seconds;
    return SL_OK;
}

static void attach_recorder(sl_solver *solver, sl_recorder *recorder)
{
    solver->recorder = recorder;
    for (size_t i = 0; i < solver->nets.test_count; i++)
        solver->tests[i].predictions = recorder ? &recorder->run.tests[i] : nullptr;
}

sl_status sl_recorder_start(sl_solver *solver, sl_error *err)
{
    if (!*solver->snapshot_prefix.text ||
        (solver->recorder && solver->recorder->run.iteration == solver->state.iter))
        return SL_OK;
    sl_recorder_close(solver->recorder);
    attach_recorder(solver, nullptr);
    sl_recorder *created = calloc(1, sizeof *created);
    if (!created)
        return sl_process_group_sync_status(solver->options.group, sl_fail_memory(err), nullptr, err);
    created->solver = solver;
    sl_status status =
        sl_process_group_sync_status(solver->options.group, init_recorder(created, err), nullptr, err);
    if (status == SL_OK)
        attach_recorder(solver, created);
    else
        sl_recorder_close(created);
    return status;
}

void sl_recorder_close(sl_recorder *recorder)
{
    if (!recorder)
        return;
    if (recorder->needs_finalize) {
        void *locale = sl_locale_set_c(); /* The host application's locale may use decimal commas. */
        sl_recorder_end(recorder, nullptr);
        sl_locale_restore(locale);
    }
    sl_report_files_close(&recorder->files);
    for (size_t i = 0; i < recorder->run.test_count; i++)
        sl_predictions_free(&recorder->run.tests[i]);
    free(recorder->run.tests);
    sl_metrics_free(&recorder->run.metrics);
    free(recorder);
}

/* The row of the solver's iteration, with the latest `scores` unless that is NULL. NULL if memory ran out. */
static double *fill_row(sl_recorder *recorder, const sl_scores *scores)
{
    const sl_solver *solver = recorder->solver;
    double *row;
    sl_error ignored;
    if (sl_metrics_open_row(&recorder->run.metrics, solver->state.iter, &row, &ignored) != SL_OK)
        return nullptr;
    const sl_loader *loader = sl_model_get_loader(solver->model);
    if (loader && !sl_loader_get_info(loader)->steps)
        row[SL_METRIC_EPOCH] =
            (double)solver->state.data_position[0] / (double)sl_loader_get_info(loader)->records;
    row[SL_METRIC_SECONDS] = round((sl_clock_get_seconds() - recorder->start_time) * 1000) / 1000;
    for (size_t i = 0; i < recorder->source_count; i++)
        if (recorder->sources[i].scores == scores)
            row[SL_FIXED_METRICS + i] = sl_score_get_mean(recorder->sources[i].score, 0);
    return row;
}

static sl_status gather_predictions(sl_predictions *predictions, sl_process_group *group, sl_error *err)
{
    sl_buffer local = {0}, *gathered = nullptr;
    sl_status status =
        sl_process_group_is_root(group) ? SL_OK : sl_predictions_export(predictions, &local, err);
    status = sl_process_group_sync_status(group, status, nullptr, err);
    if (status == SL_OK)
        status = sl_process_group_all_gather(group, sl_buffer_get_bytes(&local), &gathered, err);
    for (int rank = 1;
         status == SL_OK && sl_process_group_is_root(group) && rank < sl_process_group_get_size(group);
         rank++)
        status = sl_predictions_import(predictions, sl_buffer_get_bytes(&gathered[rank]), err);
    sl_buffer_free(&local);
    sl_process_group_free_gathered(group, gathered);
    return status;
}

static const sl_detection_evaluator *find_detection_evaluator(const sl_evaluator *evaluator)
{
    for (size_t i = 0; i < evaluator->scores.count; i++)
        if (evaluator->scores.outputs[i].ap_result)
            return &evaluator->detection_evaluators[i];
    return nullptr;
}

sl_status sl_recorder_record_test(sl_recorder *recorder, size_t test, sl_error *err)
{
    if (!recorder)
        return SL_OK;
    const sl_solver *solver = recorder->solver;
    sl_predictions *predictions = &recorder->run.tests[test];
    if (predictions->scores && sl_process_group_get_size(solver->options.group) > 1)
        SL_TRY(gather_predictions(predictions, solver->options.group, err));
    if (!recorder->is_writer)
        return SL_OK;
    fill_row(recorder, &solver->tests[test].scores);
    recorder->tested = recorder->needs_finalize = true;
    return sl_predictions_end(predictions, solver->state.iter, find_detection_evaluator(&solver->tests[test]),
                              err);
}

/* The interval between the rows that `display` does not request: 1, 10 or 100 iterations. */
static int get_row_interval(const sl_solver *solver)
{
    int length = SL_MAX(solver->settings->max_iter, solver->state.iter), interval = 1;
    while (interval < SL_MAX_ROW_GAP && length / (interval * 10) >= MIN_ROWS)
        interval *= 10;
    return interval;
}

void sl_recorder_record_loss(sl_recorder *recorder, float loss, float rate, bool displayed)
{
    if (!recorder || !recorder->is_writer)
        return;
    const sl_solver *solver = recorder->solver;
    recorder->needs_finalize = true;
    bool needs_row = displayed || isnan(rate) || solver->state.iter % get_row_interval(solver) == 0;
    double *row = needs_row ? fill_row(recorder, displayed ? &solver->outputs : nullptr) : nullptr;
    if (!row)
        return;
    row[SL_METRIC_LOSS] = loss;
    row[SL_METRIC_LEARNING_RATE] = rate;
    double steps = solver->state.iter - recorder->timed_iteration;
    double seconds = solver->step_seconds - recorder->timed_seconds;
    if (steps > 0 && seconds > 0)
        row[SL_METRIC_THROUGHPUT] = steps * (double)sl_solver_get_workload(solver).count / seconds;
    recorder->timed_iteration = solver->state.iter;
    recorder->timed_seconds = solver->step_seconds;
}

void sl_recorder_update(sl_recorder *recorder, sl_report_trigger event)
{
    if (!recorder)
        return;
    if (event == SL_AFTER_STEP) {
        recorder->run.iteration = recorder->solver->state.iter;
        event = recorder->tested ? SL_AFTER_RESULTS : event;
        recorder->tested = false;
    }
    if (recorder->is_writer)
        sl_report_files_update(&recorder->files, &recorder->run, event);
}

void sl_recorder_end(sl_recorder *recorder, const char *reason)
{
    if (!recorder)
        return;
    sl_run *run = &recorder->run;
    run->state = reason || run->iteration < run->max_iter ? SL_RUN_STOPPED : SL_RUN_FINISHED;
    run->reason = reason;
    sl_recorder_update(recorder, SL_AT_END);
    run->state = SL_RUN_RUNNING;
    run->reason = nullptr;
    recorder->needs_finalize = false;
}
