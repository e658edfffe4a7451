/* Copies of the log, in a run's directory and in the one that -log_dir names. */
#ifndef SL_CLI_LOG_FILE_H
#define SL_CLI_LOG_FILE_H

#include "common/base/error.h"

/* Creates `directory`, and logs to the first unused name of train.log, train-2.log and so on. Call it at most
 * twice. */
sl_status log_file_open(const char *directory, sl_error *err);
/* A failed log write is only a warning. */
void log_files_close(void);

#endif
