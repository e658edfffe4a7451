#include "common/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/platform/process.h"
#include "common/platform/thread.h"

static sl_mutex lock = SL_MUTEX_INIT;
static sl_log_sink *host_sink, *listener;
static void *host_context, *listener_context;
static char status_line[256];
static thread_local bool muted;

/* Uses spaces, since older Windows consoles print escape codes literally. */
static void erase_status_line(void)
{
    if (*status_line)
        fprintf(stderr, "\r%*s\r", (int)strlen(status_line), "");
}

void sl_log(const char *format, ...)
{
    if (muted)
        return;
    char line[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);

    sl_mutex_lock(&lock);
    if (host_sink) {
        host_sink(host_context, line);
    } else {
        erase_status_line();
        fprintf(stderr, "%s\n%s", line, status_line);
        fflush(stderr);
    }
    if (listener)
        listener(listener_context, line);
    sl_mutex_unlock(&lock);
}

bool sl_log_set_muted(bool mute)
{
    bool was_muted = muted;
    muted = mute;
    return was_muted;
}

void sl_set_log_sink(sl_log_sink *sink, void *context)
{
    sl_mutex_lock(&lock);
    host_sink = sink;
    host_context = context;
    sl_mutex_unlock(&lock);
}

bool sl_log_has_terminal(void)
{
    sl_mutex_lock(&lock);
    bool on_stderr = !host_sink;
    sl_mutex_unlock(&lock);
    return on_stderr && sl_get_terminal_columns() > 0;
}

void sl_log_set_listener(sl_log_sink *callback, void *context)
{
    sl_mutex_lock(&lock);
    listener = callback;
    listener_context = context;
    sl_mutex_unlock(&lock);
}

void sl_log_set_status_line(const char *line)
{
    if (muted || !sl_log_has_terminal())
        return;
    sl_mutex_lock(&lock);
    erase_status_line();
    /* A line that wraps cannot be erased. */
    snprintf(status_line, sizeof status_line, "%.*s", sl_get_terminal_columns() - 1, line);
    fputs(status_line, stderr);
    fflush(stderr);
    sl_mutex_unlock(&lock);
}
