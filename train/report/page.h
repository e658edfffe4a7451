/* report.html. Its size depends on neither the length of the run nor the number of classes. */
#ifndef SL_REPORT_PAGE_H
#define SL_REPORT_PAGE_H

#include "train/evaluation/predictions.h"
#include "train/report/metrics.h"

typedef enum sl_run_state { SL_RUN_RUNNING, SL_RUN_FINISHED, SL_RUN_STOPPED } sl_run_state;

/* The data that the page shows. */
typedef struct sl_run {
    const char *name;
    const char *settings; /* One line. */
    const char *unit;     /* The unit of the throughput. */
    sl_run_state state;
    const char *reason; /* Why it stopped. May be NULL. */
    int iteration, max_iter;
    sl_metrics metrics;
    sl_predictions *tests;
    size_t test_count;
} sl_run;

sl_status sl_run_write_page(const sl_run *run, const char *path, sl_error *err);

#endif
