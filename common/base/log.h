/* Logging to stderr or to the host program's sink. Thread-safe. */
#ifndef SL_BASE_LOG_H
#define SL_BASE_LOG_H

#include "common/base/error.h"

/* Writes one line; the newline is added. */
void sl_log(const char *format, ...) SL_PRINTF(1, 2);

/* Suppresses or re-enables this thread's log lines and status line. Returns the previous setting. */
bool sl_log_set_muted(bool mute);

/* Also passes each later line to `callback`, which must not log. NULL removes the listener. */
void sl_log_set_listener(sl_log_sink *callback, void *context);

bool sl_log_has_terminal(void);

/* Shows a status line below the log, which the next call replaces; "" removes it. Only on terminals. */
void sl_log_set_status_line(const char *line);

#endif
