/* Process utilities: startup, terminal, environment and signal handling. */
#ifndef SL_PLATFORM_PROCESS_H
#define SL_PLATFORM_PROCESS_H

#include <stddef.h>

#include "common/platform/status.h"

/* For programs, not libraries. Afterwards the arguments and the console are UTF-8, stdout is binary, and a
 * write past a file size limit fails instead of killing the process. */
sl_status sl_process_init(int *argc, char ***argv, sl_error *err);

unsigned long sl_process_get_id(void);
/* Exits immediately, regardless of other threads. Nothing is flushed. */
__attribute__((noreturn)) void sl_process_exit(int status);

/* The executable's path. False if it is unknown or exceeds `capacity`. */
bool sl_get_executable_path(char *path, size_t capacity);

/* The user's cache directory. False if it is unknown or exceeds `capacity`. */
bool sl_get_user_cache_directory(char *path, size_t capacity);

/* The width of the terminal on stderr, or 0 if stderr is not one. */
int sl_get_terminal_columns(void);

/* From now on, a write to a closed pipe only fails, so the work outlives a `head` that reads the log. */
void sl_ignore_closed_pipes(void);

/* From now on, SIGINT (Ctrl-C) or SIGTERM only sets a flag. A second one kills the process. Also ignores
 * closed pipes, since Ctrl-C kills a `tee` too. */
void sl_install_interrupt_handler(void);
bool sl_is_interrupted(void);

typedef enum sl_signal_effect { SL_SIGNAL_STOPS, SL_SIGNAL_SAVES, SL_SIGNAL_IGNORED } sl_signal_effect;

/* Like sl_install_interrupt_handler(), with configurable effects for SIGINT and SIGHUP; SIGTERM always stops.
 * Returns false if this system has no SIGHUP. */
bool sl_install_signal_handlers(sl_signal_effect on_interrupt, sl_signal_effect on_hangup);
/* Whether a signal with the effect SL_SIGNAL_SAVES has arrived since the last call. */
bool sl_consume_save_request(void);

#endif
