/* Shared Windows helpers: wide paths, error messages and retries. */
#ifndef SL_PLATFORM_WINDOWS_SYSTEM_H
#define SL_PLATFORM_WINDOWS_SYSTEM_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "common/platform/status.h"
#include "common/platform/unicode.h"

typedef struct sl_wide_path {
    wchar_t text[4352]; /* SL_PATH_MAX plus a short working directory. */
} sl_wide_path;

/* Converts to the absolute \\?\ form, which has no 260-character limit. Like Win32 calls, this and
 * sl_convert_wide_to_utf8() return false and set GetLastError(). */
BOOL sl_widen_path(const char *path, sl_wide_path *wide);

/* Formats GetLastError() into *err. */
sl_status sl_fail_windows(sl_error *err, const char *action, const char *path);

/* Virus scanners and indexers briefly hold new files open. After an error that they could cause, this sleeps
 * and returns true, for about ten seconds in total. *attempts starts at 0. */
BOOL sl_wait_before_retry(int *attempts);

#endif
