#include "train/report/page.h"

#include <math.h>
#include <time.h>

#include "common/page/page.h"
#include "train/report/predictions_json.h"

enum { MAX_POINTS = 500 };

static const unsigned char page_html[] = {
#embed "train/report/page.html" suffix(, )
    0};
static const unsigned char page_css[] = {
#embed "train/report/page.css" suffix(, )
    0};
static const unsigned char page_js[] = {
#embed "train/report/charts.js" suffix(, )
#embed "train/report/page.js" suffix(, )
    0};

/* Downsamples adjacent rows into one point: [iteration, mean, min, max]. The last row is its own point. */
static json_t *build_points_json(const sl_metrics *metrics, size_t column)
{
    size_t remaining = 0, bucket_size = 0;
    for (size_t row = 0; row < metrics->row_count; row++)
        remaining += isfinite(sl_metrics_get_row(metrics, row)[column]) != 0;
    size_t rows_per_point = SL_DIV_UP(remaining, MAX_POINTS);
    double iterations = 0, sum = 0, min = 0, max = 0;
    json_t *points = json_array();
    for (size_t row = 0; row < metrics->row_count; row++) {
        const double *cells = sl_metrics_get_row(metrics, row), value = cells[column];
        if (!isfinite(value))
            continue;
        iterations += cells[SL_METRIC_ITERATION];
        sum += value;
        min = bucket_size ? fmin(min, value) : value;
        max = bucket_size ? fmax(max, value) : value;
        bucket_size++;
        if (--remaining > 1 && bucket_size < rows_per_point)
            continue;
        points = sl_json_append(points,
                                json_pack("[I o f f]", (json_int_t)llround(iterations / (double)bucket_size),
                                          sl_json_create_number(sum / (double)bucket_size), min, max));
        iterations = sum = 0;
        bucket_size = 0;
    }
    return points;
}

static json_t *build_curves_json(const sl_metrics *metrics)
{
    json_t *curves = json_array();
    for (size_t i = 0; i < metrics->column_count; i++) {
        const sl_metric *column = &metrics->columns[i];
        if (column->chart)
            curves =
                sl_json_append(curves, json_pack("{so so so}", "chart", sl_json_from_string(column->chart),
                                                 "name", sl_json_from_string(column->legend), "points",
                                                 build_points_json(metrics, i)));
    }
    return curves;
}

/* The harmonic mean of the latest rows, since one row may time a single step. */
static double compute_recent_throughput(const sl_metrics *metrics)
{
    double count = 0, inverse_sum = 0;
    for (size_t row = metrics->row_count; row-- > 0 && count < 100;) {
        double throughput = sl_metrics_get_row(metrics, row)[SL_METRIC_THROUGHPUT];
        count += throughput > 0;
        inverse_sum += throughput > 0 ? 1 / throughput : 0;
    }
    return count > 0 ? count / inverse_sum : NAN;
}

sl_status sl_run_write_page(const sl_run *run, const char *path, sl_error *err)
{
    static const char *const states[] = {
        [SL_RUN_RUNNING] = "Training", [SL_RUN_FINISHED] = "Finished", [SL_RUN_STOPPED] = "Stopped"};
    const sl_metrics *metrics = &run->metrics;
    json_t *tests = json_array();
    for (size_t i = 0; i < run->test_count; i++)
        tests = sl_json_append(tests, sl_predictions_to_json(&run->tests[i]));
    json_t *data = json_pack(
        "{so so ss ss so sI si si so so so so so}", "name", sl_json_from_string(run->name), "settings",
        sl_json_from_string(run->settings), "unit", run->unit, "state", states[run->state], "reason",
        sl_json_from_string(run->reason ? run->reason : ""), "written", (json_int_t)time(nullptr),
        "iteration", run->iteration, "max_iter", run->max_iter, "epoch",
        sl_json_create_number(sl_metrics_get_latest(metrics, SL_METRIC_EPOCH)), "seconds",
        sl_json_create_number(sl_metrics_get_latest(metrics, SL_METRIC_SECONDS)), "speed",
        sl_json_create_number(compute_recent_throughput(metrics)), "curves", build_curves_json(metrics),
        "tests", tests);
    sl_status status =
        data ? sl_page_write(path, (sl_page){page_html, page_css, page_js}, data, err) : sl_fail_memory(err);
    json_decref(data);
    return status;
}
