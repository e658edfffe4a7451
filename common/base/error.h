/* Error reporting: functions return a status, and set a message that names the location and the remedy. */
#ifndef SL_BASE_ERROR_H
#define SL_BASE_ERROR_H

#include "common/platform/status.h"

/* Prepends "<context>: " to the message that a callee set. */
void sl_error_add_prefix(sl_error *err, const char *format, ...) SL_PRINTF(2, 3);

#define sl_fail_with_prefix(err, status, ...) (sl_error_add_prefix(err, __VA_ARGS__), (status))

#endif
