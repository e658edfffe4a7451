/* Progress reporting: a bar with rate and ETA on a terminal, and a periodic log line elsewhere. */
#ifndef SL_BASE_PROGRESS_H
#define SL_BASE_PROGRESS_H

#include <stdint.h>

typedef struct sl_progress {
    const char *task, *unit;
    uint64_t total, done;
    double start_time, last_display_time;
    double interval;
} sl_progress;

/* `task` and `unit` ("records") are borrowed. A `total` of 0 means unknown. */
sl_progress sl_progress_start(const char *task, const char *unit, uint64_t total);

/* Cheap enough to call for every record, from one thread at a time. */
void sl_progress_add(sl_progress *progress, uint64_t amount);

/* Each removes the bar; finishing also logs the count, time and rate. */
void sl_progress_finish(sl_progress *progress);
void sl_progress_cancel(sl_progress *progress);

/* Calls the host program's progress callback, if set. Returns false if it requests cancellation. */
bool sl_progress_notify_host(const char *task, uint64_t done, uint64_t total);

#endif
