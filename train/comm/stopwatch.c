#include "train/comm/stopwatch.h"

#include "common/base/checked_math.h"
#include "common/platform/clock.h"

static const double max_clock_gap = 0.5; /* In seconds. */

sl_stopwatch sl_stopwatch_start(void)
{
    return (sl_stopwatch){.last = sl_clock_get_seconds()};
}

double sl_stopwatch_read(sl_stopwatch *stopwatch)
{
    double now = sl_clock_get_seconds();
    stopwatch->elapsed += SL_MIN(now - stopwatch->last, max_clock_gap);
    stopwatch->last = now;
    return stopwatch->elapsed;
}
