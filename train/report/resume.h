/* Restores the metrics rows up to a snapshot when training resumes. */
#ifndef SL_REPORT_RESUME_H
#define SL_REPORT_RESUME_H

#include "train/report/metrics.h"

/* Fills an empty table as far as it can; `iteration` is the snapshot's. True if the table then holds all of
 * the metrics.csv in `directory`, which may therefore be replaced. */
bool sl_metrics_resume(sl_metrics *metrics, const char *snapshot, int iteration, const char *directory);

#endif
