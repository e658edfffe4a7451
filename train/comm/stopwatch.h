/* Elapsed time, for timeouts. */
#ifndef SL_COMM_STOPWATCH_H
#define SL_COMM_STOPWATCH_H

/* Excludes long gaps between readings, so that a job that is suspended as a whole does not time out. */
typedef struct sl_stopwatch {
    double last, elapsed;
} sl_stopwatch;

sl_stopwatch sl_stopwatch_start(void);
double sl_stopwatch_read(sl_stopwatch *stopwatch);

#endif
