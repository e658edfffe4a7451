#include "train/report/metrics.h"

#include <math.h>
#include <stdlib.h>

static sl_status append_column(sl_metrics *metrics, sl_metric column, sl_error *err)
{
    if (!column.name || !column.legend)
        return sl_fail_memory(err);
    SL_TRY(SL_RESERVE(metrics->columns, metrics->column_capacity, metrics->column_count + 1, err));
    metrics->columns[metrics->column_count++] = column;
    return SL_OK;
}

sl_status sl_metrics_init(sl_metrics *metrics, const char *unit, sl_error *err)
{
    *metrics = (sl_metrics){0};
    const sl_metric fixed[SL_FIXED_METRICS] = {
        [SL_METRIC_ITERATION] = {"iteration", nullptr, ""},
        [SL_METRIC_EPOCH] = {"epoch", nullptr, ""},
        [SL_METRIC_SECONDS] = {"seconds", nullptr, ""},
        [SL_METRIC_THROUGHPUT] = {sl_arena_printf(&metrics->names, "%s_per_second", unit), nullptr, ""},
        [SL_METRIC_LEARNING_RATE] = {"lr", "Learning rate", "rate"},
        [SL_METRIC_LOSS] = {"loss", SL_LOSS_CHART, "train"},
    };
    for (size_t i = 0; i < SL_COUNT(fixed); i++)
        SL_TRY(append_column(metrics, fixed[i], err));
    return SL_OK;
}

void sl_metrics_free(sl_metrics *metrics)
{
    free(metrics->columns);
    free(metrics->cells);
    sl_arena_free(&metrics->names);
}

sl_status sl_metrics_add_column(sl_metrics *metrics, const char *net, const char *output, const char *chart,
                                sl_error *err)
{
    char *name = sl_arena_printf(&metrics->names, "%s_%s", net, output);
    /* Some spreadsheets start a new cell at these even between quotes, and that cell could be a formula. */
    for (char *cursor = name; cursor && *cursor; cursor++)
        if ((unsigned char)*cursor < ' ' || *cursor == ';')
            *cursor = '_';
    return append_column(
        metrics, (sl_metric){name, chart, sl_arena_printf(&metrics->names, "%s %s", net, output)}, err);
}

sl_status sl_metrics_open_row(sl_metrics *metrics, int iteration, double **row, sl_error *err)
{
    size_t count = metrics->row_count;
    if (!count || sl_metrics_get_row(metrics, count - 1)[SL_METRIC_ITERATION] != iteration) {
        SL_TRY(SL_RESERVE(metrics->cells, metrics->cell_capacity, (count + 1) * metrics->column_count, err));
        double *new_row = sl_metrics_get_row(metrics, metrics->row_count++);
        for (size_t i = 0; i < metrics->column_count; i++)
            new_row[i] = i == SL_METRIC_ITERATION ? (double)iteration : NAN;
    }
    metrics->unchanged_rows = SL_MIN(metrics->unchanged_rows, metrics->row_count - 1);
    *row = sl_metrics_get_row(metrics, metrics->row_count - 1);
    return SL_OK;
}

double sl_metrics_get_latest(const sl_metrics *metrics, size_t column)
{
    for (size_t row = metrics->row_count; row-- > 0;)
        if (!isnan(sl_metrics_get_row(metrics, row)[column]))
            return sl_metrics_get_row(metrics, row)[column];
    return NAN;
}
