/* UTF-8 path manipulation. Slashes and backslashes are both separators, since users' files move between
 * systems. */
#ifndef SL_BASE_PATH_H
#define SL_BASE_PATH_H

#include "common/base/error.h"

enum { SL_PATH_MAX = 4096 };

typedef struct sl_path {
    char text[SL_PATH_MAX];
} sl_path;

/* The arguments may point into *path. Fails if the result is too long. */
sl_status sl_path_format(sl_path *path, sl_error *err, const char *format, ...) SL_PRINTF(3, 4);
/* An absolute `name` is returned unchanged. */
sl_status sl_path_join(sl_path *path, const char *directory, const char *name, sl_error *err);
/* The lexical parent of `child`, as dirname(): "." for a bare name, and a root for itself. */
sl_status sl_path_get_parent(sl_path *path, const char *child, sl_error *err);

/* The part after the last slash. */
const char *sl_path_get_basename(const char *path);
/* Removes trailing slashes, except that of a root. */
void sl_path_trim_slashes(sl_path *path);
/* Starts with a slash or a drive letter. */
bool sl_path_is_absolute(const char *path);

#endif
