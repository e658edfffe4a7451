/* A run's metrics table: a row for each iteration that has any values. */
#ifndef SL_REPORT_METRICS_H
#define SL_REPORT_METRICS_H

#include "common/base/arena.h"
#include "common/base/buffer.h"

/* The columns that every table starts with. */
enum {
    SL_METRIC_ITERATION,
    SL_METRIC_EPOCH,
    SL_METRIC_SECONDS,
    SL_METRIC_THROUGHPUT,
    SL_METRIC_LEARNING_RATE,
    SL_METRIC_LOSS,
    SL_FIXED_METRICS
};

enum { SL_MAX_ROW_GAP = 100 }; /* In iterations. */

typedef struct sl_metric {
    const char *name;  /* In the CSV file. */
    const char *chart; /* The title of the chart that draws it, or NULL. */
    const char *legend;
} sl_metric;

/* A zeroed sl_metrics is safe to free. */
typedef struct sl_metrics {
    sl_metric *columns;
    size_t column_count, column_capacity;
    double *cells; /* [row][column], by ascending iteration. NaN where nothing was measured. */
    size_t row_count, cell_capacity;
    size_t unchanged_rows; /* Leading rows that have not been opened for writing since the owner set this. */
    sl_arena names;
} sl_metrics;

#define SL_LOSS_CHART "Loss"

/* `unit` is what the speed counts, such as "images". Free the table even after a failure. */
sl_status sl_metrics_init(sl_metrics *metrics, const char *unit, sl_error *err);
void sl_metrics_free(sl_metrics *metrics);

/* Call before the first row. `net` is a fixed prefix, such as "test", so that no name starts like a
 * spreadsheet formula. `chart` is borrowed. */
sl_status sl_metrics_add_column(sl_metrics *metrics, const char *net, const char *output, const char *chart,
                                sl_error *err);

/* Gets the row for `iteration`: the last one if it matches, else a new one. Valid until the next call. */
sl_status sl_metrics_open_row(sl_metrics *metrics, int iteration, double **row, sl_error *err);

static inline double *sl_metrics_get_row(const sl_metrics *metrics, size_t row)
{
    return metrics->cells + row * metrics->column_count;
}

/* NaN if the column is empty. */
double sl_metrics_get_latest(const sl_metrics *metrics, size_t column);

#endif
