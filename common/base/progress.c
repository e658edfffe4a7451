#include "common/base/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "common/platform/clock.h"
#include "common/platform/thread.h"

typedef struct host_callback {
    sl_progress_callback *callback;
    void *context;
} host_callback;

static sl_mutex host_lock = SL_MUTEX_INIT;
static host_callback registered_callback;

void sl_set_progress_callback(sl_progress_callback *callback, void *context)
{
    sl_mutex_lock(&host_lock);
    registered_callback = (host_callback){callback, context};
    sl_mutex_unlock(&host_lock);
}

static host_callback get_host_callback(void)
{
    sl_mutex_lock(&host_lock);
    host_callback current = registered_callback;
    sl_mutex_unlock(&host_lock);
    return current;
}

bool sl_progress_notify_host(const char *task, uint64_t done, uint64_t total)
{
    host_callback current = get_host_callback();
    return !current.callback || current.callback(current.context, task, done, total) == 0;
}

sl_progress sl_progress_start(const char *task, const char *unit, uint64_t total)
{
    double now = sl_clock_get_seconds();
    return (sl_progress){.task = task,
                         .unit = unit,
                         .total = total,
                         .start_time = now,
                         .last_display_time = now,
                         .interval = sl_log_has_terminal() ? 0.1 : 5};
}

static double compute_rate(const sl_progress *progress, double now)
{
    return (double)progress->done / fmax(now - progress->start_time, 1e-9);
}

static void display_progress(const sl_progress *progress, double now)
{
    bool terminal = sl_log_has_terminal();
    char line[256];
    if (progress->total && progress->done) {
        double fraction = fmin((double)progress->done / (double)progress->total, 1);
        char bar[] = "[                    ] ";
        memset(bar + 1, '#', (size_t)(fraction * (sizeof bar - sizeof "[] ")));
        snprintf(line, sizeof line, "%s: %s%d%%, %.0f %s/s, %s left", progress->task, terminal ? bar : "",
                 (int)(fraction * 100), compute_rate(progress, now), progress->unit,
                 sl_format_duration((now - progress->start_time) * (1 - fraction) / fraction).text);
    } else {
        snprintf(line, sizeof line, "%s: %" PRIu64 " %s, %.0f %s/s", progress->task, progress->done,
                 progress->unit, compute_rate(progress, now), progress->unit);
    }
    if (terminal)
        sl_log_set_status_line(line);
    else
        sl_log("%s", line);
}

void sl_progress_add(sl_progress *progress, uint64_t amount)
{
    progress->done += amount;
    double now = sl_clock_get_seconds();
    if (now - progress->last_display_time >= progress->interval) {
        progress->last_display_time = now;
        if (!get_host_callback().callback)
            display_progress(progress, now);
    }
}

void sl_progress_cancel(sl_progress *progress)
{
    if (progress->last_display_time > progress->start_time)
        sl_log_set_status_line("");
}

void sl_progress_finish(sl_progress *progress)
{
    double now = sl_clock_get_seconds();
    sl_progress_cancel(progress);
    sl_log("%s: %" PRIu64 " %s in %s, %.0f %s/s", progress->task, progress->done, progress->unit,
           sl_format_duration(now - progress->start_time).text, compute_rate(progress, now), progress->unit);
}
